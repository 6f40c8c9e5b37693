"""The rules for features, labels, nulls and noise, which all expressions share."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import polars_cvi as cvi
import pyarrow as pa
import pytest
from expression_helpers import (
    ALL_FUNCTIONS,
    FEATURES,
    PER_ROW_FUNCTIONS,
    TABLE_FUNCTIONS,
    assert_identical,
    compute_scores,
    make_blob_frame,
    run_all_expressions,
    select_table,
    split_into_chunks,
)
from polars.exceptions import ComputeError, PolarsError

DF = make_blob_frame()
ROW_INDEX = pl.int_range(pl.len())
SIGNED_DTYPES = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128]
UNSIGNED_DTYPES = [pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128]
FLOAT_DTYPES = [pl.Float16, pl.Float32, pl.Float64]

NESTINGS = {
    "array": pl.concat_arr(FEATURES),
    "list": pl.concat_list(FEATURES),
    "struct": pl.struct(FEATURES),
    "array of arrays": pl.concat_arr(FEATURES).reshape((-1, 2, 1)),
    "list of lists": pl.concat_list(FEATURES).list.eval(pl.concat_list(pl.element())),
    "list of structs": pl.concat_list(pl.struct(v="x"), pl.struct(v="y")),
    "struct of nested": pl.struct(a=pl.concat_arr("x"), b=pl.concat_list("y")),
}
parametrize_nestings = pytest.mark.parametrize("nesting", NESTINGS.values(), ids=list(NESTINGS))


def replace_cell(row_index, column, value=None):
    return pl.when(row_index != ROW_INDEX).then(column).otherwise(value)


class TestFeatures:
    @pytest.mark.parametrize(
        "features",
        [
            ("x", "y"),
            pl.col("x", "y"),
            ["x", pl.col("y")],
            "^[xy]$",
            cs.float(),
            [DF["x"], DF["y"]],
            [pl.col("x"), pl.col("y").alias("x")],
        ],
    )
    def test_features_accept_names_expressions_selectors_and_series(self, features):
        assert_identical(run_all_expressions(DF, features), run_all_expressions(DF))

    @parametrize_nestings
    def test_nested_features_are_flattened(self, nesting):
        assert_identical(
            run_all_expressions(DF.with_columns(f=nesting), "f"), run_all_expressions(DF)
        )

    def test_nested_and_scalar_features_can_be_combined(self):
        df = DF.with_columns(f=pl.concat_arr(FEATURES), z=pl.col("x") * pl.col("y"))
        assert_identical(
            run_all_expressions(df, ["z", "f"]), run_all_expressions(df, ["z", "x", "y"])
        )

    @parametrize_nestings
    def test_nested_features_can_be_sliced_filtered_or_chunked(self, nesting):
        df = DF.with_columns(f=replace_cell(20, nesting))
        for part in [
            df[13:70],
            df.filter(pl.col("x") > 0),
            split_into_chunks(df, 3),
            split_into_chunks(df, 9)[5:],
        ]:
            expected_frame = pl.DataFrame(
                part.filter(pl.col("f").is_not_null()).drop("f").to_dicts()
            )
            assert compute_scores(part, "f") == compute_scores(expected_frame)

    @pytest.mark.parametrize(
        "dtype", [*SIGNED_DTYPES, *UNSIGNED_DTYPES, *FLOAT_DTYPES, pl.Decimal(10, 2), pl.Boolean]
    )
    def test_numeric_dtypes_score_as_float64(self, dtype):
        df = DF.with_columns((pl.col("x").abs() * 4).floor().cast(dtype))
        expected = compute_scores(df.cast({"x": pl.Float64}))
        assert compute_scores(df) == pytest.approx(expected, rel=1e-9, abs=1e-9)

    def test_decimal_features_keep_fractional_part(self):
        df = DF.cast({"x": pl.Decimal(20, 6)})
        assert compute_scores(df) == pytest.approx(
            compute_scores(df.cast({"x": pl.Float64})), rel=1e-9
        )

    @pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b", "c", "d"])])
    def test_text_features_are_categorical_only_under_gower(self, dtype):
        colors = pl.Series("color", list("abc" * 30), dtype=dtype)
        df = DF.with_columns(colors)
        # A category mismatch adds 1 to the distance, as do two indicators of 1/2 each.
        scaled = [pl.col(name) / (pl.col(name).max() - pl.col(name).min()) for name in FEATURES]
        indicators = [(pl.col("color") == color) / 2 for color in "abc"]
        gower = cvi.silhouette([*FEATURES, "color"], "label", metric="gower", noise=None)
        manhattan = cvi.silhouette([*scaled, *indicators], "label", metric="manhattan", noise=None)
        assert df.select(gower).item() == pytest.approx(df.select(manhattan).item(), abs=1e-9)
        for name in ["disco", "calinski_harabasz", "dcsi_pairs", "diagnose"]:
            with pytest.raises(ComputeError, match=r'column "color".*gower'):
                df.select(getattr(cvi, name)([*FEATURES, "color"], "label"))

    @pytest.mark.parametrize(
        "dtype", [pl.Date, pl.Datetime("ms", "UTC"), pl.Duration("ms"), pl.Time, pl.Binary]
    )
    @pytest.mark.parametrize("wrap_column", [pl.col, pl.struct, pl.concat_list])
    def test_temporal_and_binary_features_are_rejected(self, dtype, wrap_column):
        df = DF.with_columns(when=ROW_INDEX.cast(dtype))
        with pytest.raises(ComputeError, match=f"'when.*' has dtype {dtype.base_type()}"):
            df.select(cvi.disco(["x", wrap_column("when")], "label"))

    def test_extension_type_features_are_rejected(self):
        with pytest.raises(ComputeError, match="'x' has dtype Extension"):
            DF.select(cvi.disco(pl.col("x").ext.to(pl.Extension("unit", pl.Float64)), "label"))

    def test_object_features_are_rejected(self):
        df = DF.with_columns(things=pl.Series([object()] * DF.height, dtype=pl.Object))
        # Polars rejects them before the plugin is called, and names the column only in 2.x.
        message = "object" if pl.__version__.startswith("1.") else r"(?s)object.*things"
        with pytest.raises(PolarsError, match=message):
            df.select(cvi.disco("things", "label"))

    def test_lists_of_unequal_length_are_rejected(self):
        df = DF.with_columns(f=replace_cell(17, pl.concat_list(FEATURES), pl.concat_list("x")))
        with pytest.raises(ComputeError, match="'f' differ in length: 1 in row 17, but 2 in row 0"):
            df.select(cvi.disco("f", "label"))

    @pytest.mark.parametrize("features", [["x", "e"], ["e", "x"]])
    @pytest.mark.parametrize(("x", "label"), [(None, 1), (9, None)])
    def test_list_length_is_ignored_in_excluded_rows(self, features, x, label):
        lists = [[0], [1], [5], [7], []]
        df = pl.DataFrame({"x": [0, 1, 5, 7, x], "e": lists, "label": [0, 0, 1, 1, label]})
        assert df.select(cvi.dunn(features, "label")).item() == pytest.approx(2)

    def test_map_features_are_rejected(self):
        maps = pa.array([[(1, 2.0)]] * DF.height, pa.map_(pa.int8(), pa.float64()))
        with pytest.raises(ComputeError, match="'m' has dtype Map"):
            DF.with_columns(m=pl.Series(maps)).select(cvi.disco("m", "label"))

    @pytest.mark.parametrize("wrap_column", [pl.col, pl.struct])
    def test_zero_length_arrays_are_rejected(self, wrap_column):
        with pytest.raises(ComputeError, match="'z' is an Array of width 0"):
            DF.with_columns(z=np.zeros((DF.height, 0))).select(cvi.disco(wrap_column("z"), "label"))

    @pytest.mark.parametrize("wrap_column", [pl.col, pl.struct, pl.concat_list])
    def test_dense_spark_vector_scores_as_its_values(self, wrap_column):
        dense = [
            {"type": 1, "size": None, "indices": None, "values": xy}
            for xy in DF[FEATURES].to_numpy().tolist()
        ]
        df = DF.with_columns(v=pl.Series(dense))
        assert compute_scores(df, wrap_column("v")) == compute_scores(DF)

    def test_list_length_can_differ_between_groups(self):
        short, long = (
            DF.with_columns(f=pl.concat_list(names), n=len(names)) for names in (["x"], FEATURES)
        )
        result = pl.concat([short, long]).group_by("n").agg(cvi.disco("f", "label")).sort("n")
        assert list(result["disco"]) == [compute_scores(df, "f")["disco"] for df in (short, long)]

    @pytest.mark.parametrize("features", [cs.string(), "label", pl.lit([], pl.List(pl.Float64))])
    def test_empty_feature_selection_is_rejected(self, features):
        with pytest.raises(ComputeError, match="no feature"):
            DF.select(cvi.disco(features, "label"))

    @pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinite")])
    @pytest.mark.parametrize("features", [FEATURES, pl.concat_arr("y", "x"), pl.struct(FEATURES)])
    def test_non_finite_features_are_rejected(self, value, message, features):
        df = DF.with_columns(replace_cell(41, "y", value))
        with pytest.raises(ComputeError, match=rf'y" has .*{message}.* in row 41') as error:
            df.select(cvi.n3(features, "label"))
        assert ("fill_nan(None)" in str(error.value)) == (message == "NaN")

    @pytest.mark.parametrize("name", ALL_FUNCTIONS)
    def test_feature_and_label_length_mismatch_is_rejected(self, name):
        with pytest.raises(ComputeError, match="'x' has 5 rows, 'label' has 90"):
            DF.select(getattr(cvi, name)(pl.col("x").head(5), "label"))

    def test_literal_is_broadcast_to_constant_column(self):
        assert compute_scores(DF, ["x", pl.lit(2)]) == compute_scores(DF.with_columns(y=2))
        assert compute_scores(DF, label=pl.lit("a")) == compute_scores(
            DF.with_columns(label=pl.lit("a"))
        )


class TestLabelAmongFeatures:
    @pytest.mark.parametrize("features", [pl.all(), cs.numeric(), pl.struct(pl.all()), DF.columns])
    @pytest.mark.parametrize(
        "label",
        [
            "label",
            pl.col("label").alias("x"),
            pl.col("label").cast(pl.Int8, strict=False),
            pl.col("label").alias("a").cast(pl.String).cast(pl.Categorical).alias("b"),
            pl.nth(2).alias("c"),
            cs.integer().cast(pl.Float32),
        ],
    )
    def test_label_is_excluded_from_features(self, features, label):
        assert compute_scores(DF, features, label) == compute_scores(DF)
        grouped = DF.with_columns(g=True).group_by("g").agg(cvi.scores(features, label))
        assert grouped["scores"].item() == compute_scores(DF)

    def test_label_field_is_excluded_from_its_struct(self):
        df = DF.select(row=pl.struct(pl.all()))
        assert compute_scores(df, "row", pl.col("row").struct.field("label")) == compute_scores(DF)

    @pytest.mark.parametrize(
        "label",
        [
            pl.col("x") > 0,
            (pl.col("x") > 0).cast(pl.Int8),
            pl.col("x").cast(pl.Int8).abs(),
            pl.col("x").map_batches(lambda x: x > 0, return_dtype=pl.Boolean),
        ],
    )
    def test_computed_label_does_not_exclude_named_features(self, label):
        assert compute_scores(DF, FEATURES, label) == compute_scores(DF.with_columns(label=label))


class TestLabels:
    TEXT_LABELS = pl.col("label").replace_strict({-1: "-1", 0: "a", 1: "b", 2: "c"})
    BASE_DATE = date(2020, 1, 1)

    @pytest.mark.parametrize(
        ("label", "noise"),
        [
            *(
                (pl.col("label").cast(dtype), "auto")
                for dtype in [*SIGNED_DTYPES, *FLOAT_DTYPES, pl.String]
            ),
            *(((pl.col("label") + 1).cast(dtype), 0) for dtype in UNSIGNED_DTYPES),
            (pl.col("label") * 2**61, -(2**61)),
            (pl.col("label") * 1000 - 5000, -6000),
            ((pl.col("label") + 1).cast(pl.UInt64) + (2**64 - 4), 2**64 - 4),
            ((pl.col("label") / 10).cast(pl.Float32), -0.1),
            (TEXT_LABELS.cast(pl.Categorical), "auto"),
            (TEXT_LABELS.cast(pl.Enum(["unused", "a", "-1", "b", "c"])), "auto"),
            (
                TEXT_LABELS.replace("-1", "a long name for the outliers"),
                "a long name for the outliers",
            ),
            (pl.lit(BASE_DATE) + pl.duration(days="label"), BASE_DATE - timedelta(1)),
        ],
    )
    def test_labels_of_any_dtype_keep_their_dtype_in_results(self, label, noise):
        df = DF.with_columns(label=label)
        assert compute_scores(df, noise=noise) == compute_scores(DF)

        classes = df.filter(DF["label"] >= 0)["label"].unique().sort()
        for name in ["dcsi_pairs", "by_pair"]:
            pairs = select_table(df, getattr(cvi, name)(FEATURES, "label", noise=noise))
            expected = pl.DataFrame({"label_a": classes[[0, 0, 1]], "label_b": classes[[1, 2, 2]]})
            assert_identical(pairs.select("label_a", "label_b"), expected)
        clusters = select_table(df, cvi.dbcv_clusters(FEATURES, "label", noise=noise))
        assert_identical(clusters.select("label"), classes.to_frame())
        other_classes = select_table(df, cvi.diagnose(FEATURES, "label", noise=noise))["rival"]
        assert_identical(
            other_classes.drop_nulls().unique().sort().to_frame("label"), classes.to_frame()
        )

    def test_boolean_labels_form_two_classes(self):
        boolean_frame = DF.with_columns(pl.col("label") > 0)
        assert compute_scores(boolean_frame) == compute_scores(
            boolean_frame.cast({"label": pl.Int8})
        )
        assert compute_scores(boolean_frame, noise=True) == compute_scores(
            boolean_frame.cast({"label": pl.Int8}), noise=1
        )
        assert select_table(boolean_frame, cvi.by_pair(FEATURES, "label")).row(0)[:2] == (
            False,
            True,
        )

    def test_positive_and_negative_zero_are_one_class(self):
        signs = pl.when(pl.col("label") == 0).then((ROW_INDEX % 2 - 0.5) * 0.0).otherwise("label")
        assert compute_scores(DF.with_columns(label=signs)) == compute_scores(DF)

    def test_classes_follow_polars_sort_order(self):
        levels = pl.Series(["z", "unused", "m", "a"], dtype=pl.Categorical)
        df = DF.with_columns(label=levels.gather([0, 2, 3] * 30))
        for dtype, order in [(pl.Categorical, "amz"), (pl.Enum(["m", "z", "a"]), "mza")]:
            clusters = select_table(df.cast({"label": dtype}), cvi.dbcv_clusters(FEATURES, "label"))
            assert "".join(clusters["label"]) == order

    @pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum([str(n) for n in range(-1, 300)])])
    def test_categorical_labels_can_be_sliced_chunked_or_null(self, dtype):
        text = DF.with_columns(replace_cell(20, pl.col("label").cast(pl.String)))
        assert compute_scores(
            split_into_chunks(text.cast({"label": dtype}), 9)[5:]
        ) == compute_scores(text[5:])

    def test_label_encoding_is_consistent_across_blocks(self):
        df = pl.select(label=pl.int_range(100_000).shuffle(0) // 7 * 3).with_columns(x=ROW_INDEX)
        clusters = select_table(df.cast({"label": pl.String}), cvi.dbcv_clusters("x", "label"))
        sizes = df["label"].cast(pl.String).value_counts(name="size").sort("label")
        assert_identical(clusters.select("label", "size"), sizes)

    @pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
    def test_non_finite_labels_are_rejected(self, value):
        df = DF.with_columns(replace_cell(41, "label", value))
        with pytest.raises(ComputeError, match=r"label column 'label' holds .* in row 41"):
            compute_scores(df)

    @pytest.mark.parametrize("label", [pl.col("x").cast(pl.Datetime), pl.concat_list("x")])
    def test_unsupported_label_dtypes_are_rejected(self, label):
        with pytest.raises(ComputeError, match=r"label column 'x' has dtype (Datetime|List)"):
            compute_scores(DF, "y", label)

    @pytest.mark.parametrize(
        ("label", "message"), [(cs.float(), "2 match"), (cs.string(), "matches no column")]
    )
    def test_label_must_select_one_column(self, label, message):
        with pytest.raises(ComputeError, match=message):
            compute_scores(DF, "label", label)


class TestNulls:
    @pytest.mark.parametrize(
        "frame_with_null",
        [
            DF.with_columns(replace_cell(4, "label"), f=pl.struct(FEATURES)),
            DF.with_columns(
                replace_cell(4, "label"), f=pl.struct(replace_cell(4, "x", np.nan), "y")
            ),
            *(DF.with_columns(f=replace_cell(4, nesting)) for nesting in NESTINGS.values()),
            *(
                DF.with_columns(replace_cell(4, "y")).with_columns(f=nesting)
                for nesting in NESTINGS.values()
            ),
        ],
    )
    def test_null_excludes_its_row(self, frame_with_null):
        frame_without_row = DF.filter(ROW_INDEX != 4)
        assert compute_scores(frame_with_null, "f", metric="euclidean") == compute_scores(
            frame_without_row, metric="euclidean"
        )
        for name in PER_ROW_FUNCTIONS:
            rows = frame_with_null.select(getattr(cvi, name)("f", "label"))
            assert rows.item(4, 0) is None
            expected = frame_without_row.select(getattr(cvi, name)(FEATURES, "label"))
            assert_identical(rows.filter(ROW_INDEX != 4), expected)

    def test_excluded_rows_count_in_row_indices(self):
        pairs = select_table(DF, cvi.dcsi_pairs(FEATURES, "label"))
        padded = select_table(pl.concat([DF.clear(3), DF]), cvi.dcsi_pairs(FEATURES, "label"))
        assert_identical(padded, pairs.with_columns(pl.col("row_a", "row_b") + 3))

    @pytest.mark.parametrize(
        "dtype",
        [
            pl.Null,
            pl.Int8,
            pl.Float64,
            pl.List(pl.Float32),
            pl.Array(pl.Float32, 2),
            pl.List(pl.Null),
        ],
    )
    @pytest.mark.parametrize("row_count", [0, 9])
    def test_all_null_feature_gives_null_results(self, dtype, row_count):
        df = DF.head(row_count).with_columns(y=pl.lit(None, dtype))
        assert set(compute_scores(df, "y").values()) == {None}
        result = run_all_expressions(df, metric="euclidean").row(0, named=True)
        assert set(result["scores"].values()) == {None}
        assert all(result[name] == [None] * row_count for name in PER_ROW_FUNCTIONS)
        assert all(result[name] == [] for name in TABLE_FUNCTIONS)


class TestNoise:
    SIGNED_LABEL_FRAME = DF.with_columns(label=(pl.col("label") > 0) * 2 - 1)

    @pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
    def test_labels_of_only_minus_one_and_one_are_ambiguous(self, dtype):
        df = self.SIGNED_LABEL_FRAME.cast({"label": dtype})
        for name in ALL_FUNCTIONS:
            with pytest.raises(ComputeError, match=r"noise=None .* noise=-1"):
                df.select(getattr(cvi, name)(FEATURES, "label"))
        shifted = self.SIGNED_LABEL_FRAME.with_columns(pl.col("label") + 5)
        assert compute_scores(df, noise=None) == compute_scores(shifted)
        assert compute_scores(df, noise=-1) == compute_scores(shifted, noise=4)

    def test_ambiguity_check_ignores_unused_enum_levels(self):
        label = pl.col("label").cast(pl.String).cast(pl.Enum(["-1", "0", "1"]))
        with pytest.raises(ComputeError, match="only -1 and 1"):
            compute_scores(self.SIGNED_LABEL_FRAME, label=label)

    @pytest.mark.parametrize("noise", [None, 99, 0.5])
    def test_minus_one_is_a_class_if_noise_is_another_value(self, noise):
        shifted = DF.with_columns(pl.col("label") + 1)
        assert compute_scores(DF, noise=noise) == compute_scores(shifted)


def test_column_named_like_label_field_remains_a_feature():
    df = make_blob_frame().with_columns(meta=pl.struct(x="label"))
    assert compute_scores(df, FEATURES, pl.col("meta").struct.field("x")) == compute_scores(df)


@pytest.mark.parametrize("options", [{"noise": "atuo"}, {"min_pts": {"one": 3}}])
def test_text_option_is_rejected_for_numeric_labels(options):
    with pytest.raises(pl.exceptions.ComputeError, match="cannot be a label of column 'label'"):
        make_blob_frame().select(cvi.dcsi(FEATURES, "label", **options))
