"""`audit(split=...)`: leakage, missing classes and drift."""

import json

import numpy as np
import pandas as pd
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import list_finding_kinds
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

SPLIT_KINDS = {"split_leakage", "split_drift", "missing_classes"}
FEATURE_NAMES = list("abcde")
TRAIN_COUNT, TEST_COUNT = 900, 300


def make_split(name, row_count, seed):
    labels = np.arange(row_count) % 3
    points = np.random.default_rng(seed).normal(size=(row_count, 5)) + 6 * np.eye(5)[labels]
    return pl.DataFrame(points, FEATURE_NAMES).with_columns(label=labels, part=pl.lit(name))


def make_frame(leaked_count=0, jitter=0.0):
    """Return a training split and a test split, whose last `leaked_count` rows are copies."""
    train = make_split("train", TRAIN_COUNT, seed=0)
    offsets = jitter * np.random.default_rng(2).normal(size=leaked_count)
    copies = train.head(leaked_count).with_columns(pl.col("a") + offsets, part=pl.lit("test"))
    return pl.concat([train, make_split("test", TEST_COUNT - leaked_count, seed=1), copies])


def change_test_rows(frame, **expressions):
    is_test = pl.col("part") == "test"
    return frame.with_columns(
        **{name: pl.when(is_test).then(new).otherwise(name) for name, new in expressions.items()}
    )


def run_audit(frame, **options):
    return cvi.audit(frame, "label", split="part", indices="n3", **options)


def get_split_evidence(audit):
    return {found.kind: found.evidence for found in audit.findings if found.kind in SPLIT_KINDS}


def list_leaked_rows(audit):
    return sorted(audit.rows.filter("leaked")["row"])


def test_random_split_has_no_finding_and_does_not_change_other_results():
    frame = make_frame()
    audit = run_audit(frame)
    expected = cvi.audit(frame.drop("part"), "label", indices="n3")
    assert audit.findings == expected.findings
    assert audit.rows.drop("part", "leaked").equals(expected.rows)
    assert audit.rows.sort("row")["part"].equals(frame["part"])
    assert audit.rows["leaked"].to_list() == [False] * frame.height
    audit.check()


@pytest.mark.parametrize("jitter", [0.0, 1e-3])
def test_copies_of_training_rows_are_leaked(jitter):
    audit = run_audit(make_frame(30, jitter))
    assert list_leaked_rows(audit) == list(range(1170, 1200))
    evidence = get_split_evidence(audit)
    assert list(evidence) == ["split_leakage"]
    assert [evidence["split_leakage"][key] for key in ("split", "count")] == ["test", 30]
    assert "remove the leaked rows from 'test'" in audit.verdict
    assert json.loads(audit.to_json())["finding_counts"]["split_leakage"] == 1


def test_leakage_fails_every_check_by_default():
    audit = run_audit(make_frame(30))
    with pytest.raises(cvi.AuditError, match="10% of the rows of 'test' duplicate"):
        audit.check(n3=0.9)
    audit.check(n3=0.9, leaked_share=0.1)


def test_leaked_share_requires_split():
    audit = cvi.audit(make_frame().drop("part"), "label", indices="n3")
    with pytest.raises(ValueError, match="leaked_share needs an audit with a split"):
        audit.check(leaked_share=0.01)


@pytest.mark.parametrize("test_label", [None, (pl.col("label") + 1) % 3])
def test_leakage_is_found_under_null_or_different_labels(test_label):
    audit = run_audit(change_test_rows(make_frame(30), label=test_label))
    assert list_leaked_rows(audit) == list(range(1170, 1200))
    assert "missing_classes" not in list_finding_kinds(audit)


def test_duplicates_within_one_split_are_not_leaked():
    frame = make_frame()
    assert not get_split_evidence(run_audit(pl.concat([frame, frame.head(50), frame.tail(50)])))


def test_chance_collisions_of_discrete_features_are_not_leaked():
    frame = make_frame().select(pl.col("a", "b").round(), "label", "part")
    assert not get_split_evidence(run_audit(frame))


def test_training_split_is_recognized_by_name_even_if_smaller():
    frame = make_frame(30).with_columns(pl.col("part").replace({"train": "test", "test": "train"}))
    assert list_leaked_rows(run_audit(frame)) == list(range(30))


def test_rows_with_null_split_are_not_compared():
    frame = make_frame(30).with_columns(part=pl.when(pl.int_range(1200) >= 10).then("part"))
    audit = run_audit(frame)
    assert list_leaked_rows(audit) == list(range(1180, 1200))
    assert audit.rows["leaked"].null_count() == 10


def test_class_that_a_split_lacks_is_reported():
    frame = make_frame().filter((pl.col("part") == "test") | (pl.col("label") != 2))
    assert get_split_evidence(run_audit(frame))["missing_classes"] == {
        "split": "train",
        "labels": [2],
    }


def test_drift_names_the_columns_that_moved():
    regions = np.random.default_rng(0).choice(["north", "south", "east"], (2, 1200))
    frame = make_frame().with_columns(region=regions[0], channel=regions[1])
    frame = change_test_rows(
        frame,
        d=pl.col("d") + 2,
        e=pl.when(pl.col("a") < 0).then("e"),
        region=pl.col("region").replace("east", "west"),
    )
    evidence = get_split_evidence(run_audit(frame))
    assert sorted(evidence["split_drift"]["columns"]) == ["d", "e", "region"]


def test_drift_of_only_the_joint_distribution_is_found():
    frame = make_frame().with_columns(e=pl.col("d") + pl.col("e") / 10)
    evidence = get_split_evidence(run_audit(change_test_rows(frame, e=-pl.col("e"))))
    assert evidence["split_drift"]["columns"] == []


def test_column_of_rare_categories_is_neither_drift_nor_leakage():
    cities = np.random.default_rng(0).integers(0, 200, 1200)
    frame = make_frame().with_columns(city=pl.format("city {}", pl.Series(cities)))
    assert not get_split_evidence(run_audit(frame))


def test_sampled_drift_is_independent_of_row_order():
    frame = pl.concat([make_split("train", 7000, seed=0), make_split("test", 6000, seed=1)])
    frame = change_test_rows(frame, d=pl.col("d") + 1).select(
        "label", "part", embedding=pl.concat_arr("a", "b", "d")
    )
    first, second = (
        get_split_evidence(run_audit(rows))
        for rows in (frame, frame.sample(fraction=1, shuffle=True, seed=0))
    )
    assert first["split_drift"]["columns"] == ["embedding[2]"]
    assert first == second


@pytest.mark.parametrize("kind", ["numpy", "pandas", "sparse", "precomputed"])
def test_split_may_be_a_sequence_beside_any_matrix(kind):
    frame = make_frame(30)
    points = frame.select(FEATURE_NAMES).to_numpy()
    convert = {
        "numpy": np.asarray,
        "pandas": pd.DataFrame,
        "sparse": csr_array,
        "precomputed": lambda points: cdist(points, points),
    }[kind]
    audit = cvi.audit(
        convert(points),
        frame["label"].to_numpy(),
        split=(frame["part"] == "test").to_numpy(),
        metric="precomputed" if kind == "precomputed" else None,
        indices="n3",
    )
    assert list_leaked_rows(audit) == list(range(1170, 1200))
    assert audit.rows["split"].sum() == TEST_COUNT


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("fold", "split='fold' is not a column"),
        ("a", "1,200 distinct values, and must have from 2 to 100"),
        (["train"] * 1200, "1 distinct value, and must have"),
        (["train", "test"], "there are 2 split values for 1,200 rows"),
    ],
)
def test_invalid_split_is_rejected(split, message):
    with pytest.raises(ValueError, match=message):
        cvi.audit(make_frame().drop("part"), "label", split=split)
