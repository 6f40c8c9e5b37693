"""The detectors that derive findings from an audit's tables, one for each kind."""
