"""The verdict: a summary of an audit in two or three sentences, ending with the next step."""

import polars as pl

from polars_cvi._audit.splits import DEFAULT_MAX_LEAKED_FRACTION
from polars_cvi._audit.tables import AuditTables
from polars_cvi._audit_data import Finding, NoiseRate
from polars_cvi._format import format_count, format_list, format_percent, quote_value

# The recommendation for each kind of finding that has one. The fields are keys of its evidence.
_NEXT_STEP_TEMPLATES = {
    "too_few_classes": "check that the right column was given as the label",
    "leak": "drop {feature}, which copies the label, and audit again",
    "split_leakage": "remove the leaked rows from {split}, or split the data again by group",
    "id_column": "drop {feature} if it only numbers or dates the rows",
    "nulls_by_class": "find out why {feature} is null for {labels}",
    "outlier_cells": "check the extreme values of {feature}, and make any placeholder null",
    "duplicates": "find out whether rows were repeated by mistake, as by a join",
    "chance": "check that the labels are in the order of the rows, or try other features",
    "scale": "audit again with standardize=True, since {feature} dominates the distances",
    "similar_labels": "merge the labels {labels}, and audit again",
    "noise_label": "audit again with noise={labels}, if that label marks noise",
    "wrong_labels": "review the suspect rows from the top, each beside its suggested label",
    "missing_classes": "find out why {split} lacks {labels}, or stratify the split",
    "split_drift": "find out why the features of {split} are distributed differently",
    "equal_rows": "settle the labels of the rows that are equal",
    "near_duplicates": "settle the labels of the rows that are nearly equal",
    "overlap": "look for features that tell the classes apart, before changing any label",
    "mixed": "look for features that set {labels} apart, before changing any label",
    "touching": "decide whether {labels} are really two classes",
    "pieces": "decide whether {labels} is really one class",
    "noise_cluster": "look at the noise rows that lie together, which may be a class",
    "noise_inside": "look at the noise rows that lie inside a class",
    "nulls": "fill the nulls in {columns}",
    "empty_rows": "find out why some rows are empty",
}


def build_verdict(tables: AuditTables, findings: list[Finding]) -> str:
    """Describe how well the labels fit the features, how many are wrong, and what to do next."""
    kinds = {finding.kind for finding in findings}
    subject = f"The labels in {quote_value(tables.audit_input.labels.name)}"
    if tables.noise_rate is None:
        status = f"{subject} cannot be judged, as there are no two classes to compare."
    elif "chance" in kinds:
        status = f"{subject} fit the features no better than chance."
    else:
        errors = _describe_errors(tables.noise_rate, tables.suspect_rows.height, findings)
        status = f"{subject} {_describe_fit(tables, kinds)} {errors}"
    return f"{status} {_recommend_next_step(findings)}"


def _describe_fit(tables: AuditTables, kinds: set[str]) -> str:
    # The mean is over classes, because one large class would dominate a mean over rows.
    classes = tables.large_classes if tables.large_classes.height > 1 else tables.classes
    agreement = classes.select(pl.col("agreement").mean()).item()
    if agreement >= 0.9:
        fit = "match the features well"
    elif agreement >= 0.7:
        fit = "mostly match the features"
    else:
        fit = "match the features only in part"
    if "leak" in kinds:
        return f"{fit}, but a feature copies them."
    if not all(tables.audit_input.id_columns.values()):
        return f"{fit}, but a feature follows the order of the rows."
    return (
        f"{fit}: in the average class, {format_percent(agreement)} of a row's "
        "nearest neighbours share its label."
    )


def _describe_errors(noise_rate: NoiseRate, suspect_count: int, findings: list[Finding]) -> str:
    """Describe the label errors. Labels are called wrong only if overlap cannot explain them."""
    evidence = {finding.kind: finding.evidence for finding in findings}
    error_count = evidence.get("wrong_labels", {}).get("count", 0)
    low, high = map(format_percent, noise_rate)
    if not suspect_count and "overlap" not in evidence:
        return "No label looks wrong."
    suspects = format_count(suspect_count, "row") if suspect_count else "no row"
    suspects += " are suspect" if suspect_count > 1 else " is suspect"
    if not suspect_count or error_count < suspect_count:
        exception = f"except in {format_count(error_count, 'row')}, " if error_count else ""
        return (
            f"Up to {high} of the labels disagree with the features, but {exception}errors cannot "
            f"be told from class overlap: {suspects}, and the ranking is only a review queue."
        )
    rate = f"About {low}" if low == high else f"Between {low} and {high}"
    caveat = " (overlap hides how many)" if "overlap" in evidence else ""
    return f"{rate} of the labels are wrong{caveat}, and {suspects}."


def _recommend_next_step(findings: list[Finding]) -> str:
    for finding in findings:
        # An ID column that was dropped, or a few duplicates, need no action.
        if finding.evidence.get("is_left_out") or (
            finding.kind in ("duplicates", "split_leakage")
            and finding.evidence["share"] < DEFAULT_MAX_LEAKED_FRACTION
        ):
            continue
        if template := _NEXT_STEP_TEMPLATES.get(finding.kind):
            fields = {
                key: format_list(value) if isinstance(value, list) else quote_value(value)
                for key, value in finding.evidence.items()
            }
            return f"Next, {template.format(**fields)}."
    return "Nothing needs to be done."
