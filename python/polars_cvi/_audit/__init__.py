"""The audit of a labeled data set: its input, tables, findings, thresholds and summaries."""
