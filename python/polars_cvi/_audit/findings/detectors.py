"""The table of finding kinds and their detectors.

A detector returns at most one `Detection`, which covers all cases of its kind.
"""

from collections.abc import Callable

from polars_cvi._audit.findings import classes, features, labels, noise, splits
from polars_cvi._audit.findings.detection import Detection
from polars_cvi._audit.tables import AuditTables
from polars_cvi._audit_data import Finding

# The keys are the public values of `Finding.kind`. They are ordered by importance: problems that
# invalidate every score, then problems of the labels, then of the structure, and then remarks.
DETECTORS: dict[str, Callable[[AuditTables], Detection | None]] = {
    "too_few_classes": classes.detect_too_few_classes,
    "leak": features.detect_leak,
    "split_leakage": splits.detect_split_leakage,
    "id_column": features.detect_id_column,
    "nulls_by_class": features.detect_nulls_by_class,
    "chance": labels.detect_chance,
    "scale": features.detect_scale,
    "similar_labels": labels.detect_similar_labels,
    "noise_label": noise.detect_noise_label,
    "wrong_labels": labels.detect_wrong_labels,
    "outlier_cells": features.detect_outlier_cells,
    "missing_classes": splits.detect_missing_classes,
    "split_drift": splits.detect_split_drift,
    "equal_rows": labels.detect_equal_rows,
    "near_duplicates": labels.detect_near_duplicates,
    "overlap": labels.detect_overlap,
    "mixed": classes.detect_mixed,
    "touching": classes.detect_touching,
    "pieces": classes.detect_pieces,
    "noise_cluster": noise.detect_noise_cluster,
    "noise_inside": noise.detect_noise_inside,
    "duplicates": labels.detect_duplicates,
    "imbalance": classes.detect_imbalance,
    "small_classes": classes.detect_small_classes,
    "nulls": features.detect_nulls,
    "empty_rows": features.detect_empty_rows,
    "high_dimensions": features.detect_high_dimensions,
}
# A finding of these kinds moves to the front if it excludes over a tenth of the rows.
_ROW_EXCLUSION_KINDS = ("nulls", "empty_rows")


def detect_findings(tables: AuditTables) -> list[Finding]:
    """Run every detector on `tables`, and return the findings in order of importance."""
    findings = [
        Finding(kind, *detection)
        for kind, detector in DETECTORS.items()
        if (detection := detector(tables))
    ]

    def excludes_many_rows(finding: Finding) -> bool:
        return finding.kind in _ROW_EXCLUSION_KINDS and (
            finding.evidence["count"] > tables.rows.height / 10
        )

    return sorted(findings, key=lambda finding: not excludes_many_rows(finding))
