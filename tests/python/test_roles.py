"""Exclusion of the label from the features, and independence of calls with similar inputs."""

import polars as pl
import polars.selectors as cs
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, assert_identical, compute_scores, make_blob_frame
from polars.exceptions import ComputeError
from polars_cvi._input.selection import select_inputs

DF = make_blob_frame()
COMPUTED_LABEL = pl.col("label").fill_null(-1)
INDEX_NAMES = ["n3", "silhouette"]


def compute_two_indices(df, features, label):
    return compute_scores(df, features, label, indices=INDEX_NAMES)


SCORES_WITHOUT_LEAK = compute_two_indices(DF, FEATURES, "label")
SCORES_WITH_LEAK = compute_two_indices(DF.with_columns(copy="label"), [*FEATURES, "copy"], "label")


@pytest.mark.parametrize(
    "label",
    [
        COMPUTED_LABEL,
        pl.when(pl.col("label") >= 0).then("label").otherwise(-1).alias("x"),
        cs.integer().as_expr() * 1,
        pl.col("label").map_batches(lambda label: label, return_dtype=pl.Int64),
    ],
    ids=["filled", "conditional", "selected", "mapped"],
)
@pytest.mark.parametrize(
    "features",
    [
        pl.all(),
        cs.numeric(),
        "^.*$",
        pl.exclude("other"),
        ["x", cs.all() - cs.by_name("x")],
        pl.struct(pl.all()),
        pl.all().name.suffix("_z"),
        0 - pl.all(),
    ],
    ids=["all", "dtype", "regex", "exclude", "mixed", "struct", "renamed", "computed"],
)
def test_label_sources_are_excluded_from_wildcard(features, label):
    assert compute_two_indices(DF, features, label) == SCORES_WITHOUT_LEAK
    grouped = DF.with_columns(other=True).group_by("other")
    assert (
        grouped.agg(cvi.scores(features, label, INDEX_NAMES))["scores"].item()
        == SCORES_WITHOUT_LEAK
    )


@pytest.mark.parametrize(
    "features",
    [
        DF.columns,
        pl.col(DF.columns),
        pl.col(DF.columns) * 1,
        pl.nth(0, 1, 2),
        pl.struct(DF.columns),
    ],
    ids=["names", "col", "computed", "positions", "struct"],
)
def test_explicitly_named_label_source_remains_a_feature(features):
    assert (
        compute_two_indices(DF, features, COMPUTED_LABEL) == SCORES_WITH_LEAK != SCORES_WITHOUT_LEAK
    )


def test_column_named_wildcard_is_not_a_wildcard():
    df = DF.rename({"x": "Wildcard"})
    assert compute_two_indices(df, df.columns, COMPUTED_LABEL) == SCORES_WITH_LEAK


def test_all_label_sources_are_excluded():
    df = DF.with_columns(fallback=pl.col("label") * 5)
    assert (
        compute_two_indices(df, pl.all(), pl.coalesce("label", "fallback")) == SCORES_WITHOUT_LEAK
    )


@pytest.mark.parametrize("features", ["row", pl.all(), pl.col("row").struct.unnest()])
def test_label_source_field_is_excluded_without_its_struct(features):
    df = DF.select(row=pl.struct(pl.all()))
    assert (
        compute_two_indices(df, features, pl.col("row").struct.field("label").fill_null(-1))
        == SCORES_WITHOUT_LEAK
    )


def test_struct_with_label_as_first_field_keeps_other_fields():
    assert (
        compute_two_indices(DF.select("label", "x", "y"), pl.struct(pl.all()), "label")
        == SCORES_WITHOUT_LEAK
    )


def test_label_is_excluded_from_structs_in_lists():
    points = pl.concat_list(pl.struct(v="x", label="label"), pl.struct(v="y", label="label"))
    assert compute_two_indices(DF.with_columns(f=points), "f", "label") == SCORES_WITHOUT_LEAK


@pytest.mark.parametrize("label", ["label", COMPUTED_LABEL], ids=["plain", "computed"])
@pytest.mark.parametrize("merge_columns", [pl.concat_arr, pl.concat_list, pl.sum_horizontal])
def test_wildcard_that_merges_label_with_features_is_rejected(merge_columns, label):
    with pytest.raises(ComputeError, match=r'merges .* exclude\("label"\)'):
        compute_two_indices(DF.cast(pl.Float64), merge_columns(pl.all()), label)
    assert compute_two_indices(DF, pl.concat_arr(pl.exclude("label")), label) == SCORES_WITHOUT_LEAK


def test_select_inputs_excludes_label_sources():
    df = DF.with_columns(id=pl.lit("a"), meta=pl.struct("label", z="x"))
    features, label, metadata = select_inputs(
        df.lazy(), None, COMPUTED_LABEL, excluded_names=["id"], metadata_names=["id"]
    )
    assert_identical(features, df.select(*FEATURES, meta=pl.struct(z="x")))
    assert_identical(label.to_frame().hstack(metadata), df.select("label", "id"))


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_calls_whose_inputs_differ_only_in_name_are_not_merged(engine):
    renamed = [pl.col("label").alias(name) for name in "ab"]
    query = DF.lazy().select(
        clean=cvi.scores([*FEATURES, "label"], "label", INDEX_NAMES),
        leaked=cvi.scores([*FEATURES, pl.col("label").alias("copy")], "label", INDEX_NAMES),
        a=cvi.compare(FEATURES, renamed[0]).struct.field("labels").first(),
        b=cvi.compare(FEATURES, renamed[1]).struct.field("labels").first(),
    )
    assert query.collect(engine=engine).row(0) == (SCORES_WITHOUT_LEAK, SCORES_WITH_LEAK, "a", "b")


POINTS = pl.concat([DF.select(FEATURES), DF.select(pl.col(FEATURES) + 100)])
CLUSTER_LABEL = cvi.cluster(pl.all())


@pytest.mark.parametrize(
    "label",
    [
        CLUSTER_LABEL,
        CLUSTER_LABEL.alias("x"),
        CLUSTER_LABEL.cast(pl.String),
        CLUSTER_LABEL.replace(-1, None).fill_null(-1) * 1,
        pl.when(CLUSTER_LABEL >= 0).then(CLUSTER_LABEL).otherwise(-1),
        CLUSTER_LABEL.map_batches(lambda label: label, return_dtype=pl.Int32),
        cvi.cluster(FEATURES),
        cvi.cluster(cs.numeric() * 2),
        cvi.cluster(pl.struct(pl.all())),
    ],
    ids=["plain", "alias", "cast", "filled", "when", "mapped", "names", "computed", "struct"],
)
def test_features_of_nested_cluster_call_remain_in_wildcard(label):
    expected = compute_two_indices(
        POINTS.with_columns(label=cvi.cluster(FEATURES)), FEATURES, "label"
    )
    assert expected["silhouette"] > 0
    assert compute_two_indices(POINTS, pl.all(), label) == expected
    assert cvi.audit(POINTS, label, indices="n3").counts["features"] == len(FEATURES)


def test_columns_read_outside_cluster_are_still_excluded():
    df = POINTS.with_columns(fallback=pl.int_range(pl.len()) * 1000)
    label = cvi.cluster(FEATURES).fill_null(pl.col("fallback"))
    assert compute_two_indices(df, pl.all(), label) == compute_two_indices(
        POINTS, FEATURES, CLUSTER_LABEL
    )


@pytest.mark.parametrize("label", ["label", COMPUTED_LABEL], ids=["plain", "computed"])
def test_nested_call_excludes_its_label_but_not_its_features(label):
    suggested = cvi.diagnose(pl.all(), label).struct.field("suggested")
    expected = compute_two_indices(DF.with_columns(label=suggested), FEATURES, "label")
    assert compute_two_indices(DF, pl.all(), suggested) == expected
