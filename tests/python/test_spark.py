"""`spark.scores` on a local Spark, against `group_by`."""

import doctest

import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, assert_identical, make_blob_frame
from pyspark.errors import AnalysisException, PythonException
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sf

DF = pl.concat(
    [
        make_blob_frame(60).with_columns(site=pl.lit("north"), day=1),
        make_blob_frame(40, seed=1).with_columns(site=pl.lit("north"), day=2),
        make_blob_frame(50, seed=2).with_columns(
            pl.when(pl.col("y") > 0).then("x"), site=None, day=1
        ),
        make_blob_frame(1).with_columns(site=pl.lit("south"), day=1),
    ]
)


def assert_matches_group_by(result, by, *arguments, **options):
    expected = DF.group_by(by).agg(cvi.scores(FEATURES, "label", *arguments, **options))
    assert_identical(pl.DataFrame(result.toArrow()).sort(by), expected.unnest("scores").sort(by))


def test_spark_scores_match_group_by(spark):
    result = cvi.spark.scores(
        spark.createDataFrame(DF.to_arrow()), FEATURES, "label", ["site", "day"]
    )
    assert_matches_group_by(result, ["site", "day"])


def test_spark_scores_accept_options_vectors_and_dotted_names(spark):
    packed = DF.drop_nulls("x").select("day", "label", pl.concat_list(FEATURES).alias("a"))
    sdf = spark.createDataFrame(packed.to_arrow()).withColumn("a.vector", array_to_vector("a"))
    indices = {"dcsi": {"min_pts": {0: 2}}, "dunn": {}}
    options = {"metric": "manhattan", "normalize": True, "noise": None, "on_undefined": -9}
    result = cvi.spark.scores(sdf, "a.vector", "label", "day", indices, **options)
    assert_matches_group_by(result, "day", indices, **options)


def test_invalid_options_are_rejected_on_driver(spark):
    sdf = spark.createDataFrame(DF.filter(day=2).to_arrow())
    with pytest.raises(ValueError, match="min_pts"):
        cvi.spark.scores(sdf, FEATURES, "label", "day", {"disco": {"min_pts": 0}})


def test_labels_of_only_minus_one_and_one_are_ambiguous(spark):
    sdf = spark.createDataFrame(DF.with_columns(pl.col("label") % 2 * 2 - 1).to_arrow())
    with pytest.raises(PythonException, match="only -1 and 1"):
        cvi.spark.scores(sdf, FEATURES, "label", "day", "n3").collect()


def test_spark_vectors_can_be_null_sparse_or_nested(spark):
    def make_vector(x, y):
        return (
            None if x is None else Vectors.dense(x, y) if x > 2 else Vectors.sparse(2, {0: x, 1: y})
        )

    rows = [
        (day, label, make_vector(x, y)) for day, label, x, y in DF["day", "label", "x", "y"].rows()
    ]
    sdf = spark.createDataFrame(rows, ["day", "label", "v"])
    sdf = sdf.withColumns({"struct": sf.struct("v"), "array": sf.array("v")})
    expected = DF.group_by("day").agg(cvi.disco(FEATURES, "label")).sort("day")["disco"].to_list()
    for features in ["v", "struct", "array"]:
        result = cvi.spark.scores(sdf, features, "label", "day", "disco").sort("day").collect()
        assert [row.disco for row in result] == pytest.approx(expected, abs=1e-9)


def test_keys_can_be_zoned_timestamps_or_named_like_an_index(spark):
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "Europe/Berlin")
    try:
        timestamp = sf.timestamp_seconds(sf.col("day") * 86_400)
        sdf = spark.createDataFrame(DF.to_arrow()).withColumns(
            {"at": timestamp, "Dunn": sf.col("day")}
        )
        sdf = sdf.select("*", sf.window("at", "1 day"))
        keys = ["Dunn", "at", "window"]
        result = cvi.spark.scores(sdf, FEATURES, "label", keys, "dunn").sort("Dunn")
        rows = result.collect()
        assert [row[:3] for row in rows] == sdf.select(keys).distinct().sort("Dunn").collect()
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    expected = DF.group_by("day").agg(cvi.dunn(FEATURES, "label")).sort("day")
    assert [row.dunn_score for row in rows] == expected["dunn"].to_list()


def test_spark_agreement_matches_group_by(spark):
    df = DF.with_columns(truth=pl.col("y") > 0)
    sdf = spark.createDataFrame(df.to_arrow())
    result = cvi.spark.agreement(sdf, "truth", "label", "day", noise_as="singletons")
    expressions = (
        function("truth", "label", noise_as="singletons")
        for function in (cvi.ari, cvi.nmi, cvi.ami)
    )
    expected = df.group_by("day").agg(expressions).sort("day")
    assert_identical(pl.DataFrame(result.toArrow()).sort("day"), expected)


@pytest.mark.parametrize(
    ("features", "label", "by"),
    [
        (["x", "y", "label"], "Label", "day"),
        (["X", "y", "LABEL"], "label", "day"),
        (["x", "X", "y"], "label", ["day", "DAY"]),
        ("record", "label", "day"),
        ("records", "Label", "day"),
    ],
)
def test_names_are_case_insensitive_by_default(spark, features, label, by):
    sdf = spark.createDataFrame(DF.drop_nulls("x").to_arrow())
    sdf = sdf.withColumn("record", sf.struct("x", "y", "LABEL"))
    sdf = sdf.withColumn("records", sf.array("record"))
    result = cvi.spark.scores(sdf, features, label, by, "silhouette")
    assert_matches_group_by(result, "day", "silhouette")


def test_agreement_names_are_case_insensitive_by_default(spark):
    sdf = spark.createDataFrame(DF.filter(day=2).to_arrow())
    [row] = cvi.spark.agreement(sdf, "LABEL", "Label", ["Day", "day"]).collect()
    assert row.asDict() == pytest.approx({"Day": 2, "ari": 1, "nmi": 1, "ami": 1})


def test_case_sensitive_session_keeps_names_distinct(spark):
    spark.conf.set("spark.sql.caseSensitive", "true")
    try:
        df = DF.select("day", "label", Label="x", record=pl.struct(LABEL="y"))
        sdf = spark.createDataFrame(df.to_arrow())
        result = cvi.spark.scores(sdf, ["Label", "record"], "label", "day", "silhouette")
        assert_matches_group_by(result, "day", "silhouette")
        with pytest.raises(AnalysisException, match="DAY"):
            cvi.spark.scores(sdf, "Label", "label", "DAY")
    finally:
        spark.conf.unset("spark.sql.caseSensitive")


def test_standardize_and_exact_are_passed_on(spark):
    options = {"standardize": True, "exact": False}
    frame = spark.createDataFrame(DF.to_arrow())
    result = cvi.spark.scores(frame, FEATURES, "label", "day", "disco", **options)
    assert_matches_group_by(result, "day", "disco", **options)


@pytest.mark.parametrize("name", cvi.spark.__all__)
def test_docstring_example_runs_with_a_session(spark, name):
    docstring = getattr(cvi.spark, name).__doc__.replace("# doctest: +SKIP", "")
    example = doctest.DocTestParser().get_doctest(docstring, {"spark": spark}, name, None, 0)
    assert not doctest.DocTestRunner().run(example).failed
