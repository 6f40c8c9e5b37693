"""`scores`, `by_pair` and `compare` equal the results of separate calls."""

from itertools import combinations

import polars as pl
import polars.selectors as cs
import polars_cvi as cvi
import pytest
from expression_helpers import (
    FEATURES,
    assert_identical,
    compute_scores,
    make_blob_frame,
    select_table,
    to_approx,
)
from polars.exceptions import ComputeError
from polars_cvi._registry import INDICES

DF = make_blob_frame(120)
PER_INDEX_OPTIONS = {
    "n2": {"variant": "ecol"},
    "dcsi": {"min_pts": {1: 2}, "eps": {2: 1.0}},
    "dbcv": {"variant": "permetrics", "noise": None},
    "silhouette": {"average": "macro", "metric": "cosine", "normalize": True},
    "disco": {"min_pts": 3, "noise": 2},
}


def compute_separately(df, indices, label="label"):
    expressions = (
        getattr(cvi, name)(FEATURES, label, **{"on_undefined": None, **options})
        for name, options in indices.items()
    )
    return df.select(expressions).row(0, named=True)


def to_tight_approx(values):
    return to_approx(values, 1e-12)


class TestScores:
    @pytest.mark.parametrize("indices", [{name: {} for name in INDICES}, PER_INDEX_OPTIONS])
    def test_scores_equal_separate_calls_in_requested_order(self, indices):
        combined = compute_scores(DF, indices=indices)
        assert list(combined) == list(indices)
        assert combined == to_tight_approx(compute_separately(DF, indices))

    def test_scores_accepts_one_or_several_index_names(self):
        assert list(compute_scores(DF)) == list(INDICES)
        assert list(compute_scores(DF, indices="n3")) == ["n3"]
        assert list(compute_scores(DF, indices=("n3", "dunn", "n3"))) == ["n3", "dunn"]

    def test_shared_options_apply_to_indices_that_have_them(self):
        shared = {"metric": "manhattan", "normalize": True}
        expected = {
            name: {option: value for option, value in shared.items() if option in index.defaults}
            for name, index in INDICES.items()
            if "metric" in index.defaults
        }
        assert len(expected) == 16
        assert compute_scores(DF, **shared) == to_tight_approx(compute_separately(DF, expected))

    def test_per_index_options_override_shared_options(self):
        indices = {"dunn": {"normalize": False}, "calinski_harabasz": {"metric": "euclidean"}}
        expected = {"dunn": {"metric": "cosine"}, "calinski_harabasz": {"normalize": True}}
        combined = compute_scores(DF, indices=indices, metric="cosine", normalize=True)
        assert combined == to_tight_approx(compute_separately(DF, expected))

    def test_undefined_dbcv_is_null(self):
        indices = {"dbcv": {}, "n1": {"on_undefined": 3}}
        assert compute_scores(DF.with_columns(label=0), indices=indices) == {
            "dbcv": None,
            "n1": 3.0,
        }


class TestByPair:
    @pytest.mark.parametrize("options", [{}, {"metric": "gower"}, {"metric": "cosine"}])
    def test_by_pair_equals_filtering_to_each_pair(self, options):
        df = pl.concat([DF, pl.DataFrame({"x": 9.0, "y": 9.0, "label": 7})])
        pairs = select_table(df, cvi.by_pair(FEATURES, "label", None, **options)).to_dicts()
        for pair, (label_a, label_b) in zip(pairs, combinations([0, 1, 2, 7], 2), strict=True):
            expected = compute_scores(
                df.filter(pl.col("label").is_in([label_a, label_b])), **options
            )
            assert pair == to_tight_approx({"label_a": label_a, "label_b": label_b, **expected})

    def test_by_pair_gives_nulls_for_class_that_is_noise_to_one_index(self):
        indices = {"n3": {}, "dunn": {"noise": 2}}
        pairs = select_table(DF, cvi.by_pair(FEATURES, "label", indices))
        n3, dunn = (
            select_table(DF, cvi.by_pair(FEATURES, "label", {name: options}))
            for name, options in indices.items()
        )
        keys = ["label_a", "label_b"]
        assert_identical(pairs, n3.join(dunn, on=keys, how="full", coalesce=True).sort(keys))

    def test_by_pair_defaults_to_dcsi(self):
        expected = select_table(DF, cvi.dcsi_pairs(FEATURES, "label"))
        pairs = select_table(DF, cvi.by_pair(FEATURES, "label"))
        assert_identical(pairs, expected.select("label_a", "label_b", "dcsi"))


class TestCompare:
    RANK = (pl.col("x") ** 2 + pl.col("y") ** 2).rank("ordinal").cast(pl.Int64)
    ROW_INDEX = pl.int_range(pl.len())
    LABELINGS = DF.select(
        *FEATURES,
        truth="label",
        text=(pl.col("label") % 2 + 1).cast(pl.String),
        with_nulls=pl.when(ROW_INDEX % 4 > 0).then(pl.col("label") + 1),
        imbalanced=(ROW_INDEX < 6).cast(pl.Int8),
        mostly_noise=pl.when(RANK <= 30).then(RANK % 2).otherwise(-1),
        only_noise=-1,
    )
    NAMES = LABELINGS.columns[2:]

    @pytest.mark.parametrize("indices", [{name: {} for name in INDICES}, PER_INDEX_OPTIONS])
    def test_compare_equals_separate_calls(self, indices):
        rows = select_table(self.LABELINGS, cvi.compare(FEATURES, self.NAMES, indices))
        for name, row in zip(self.NAMES, rows.select(list(indices)).to_dicts(), strict=True):
            assert row == to_tight_approx(compute_separately(self.LABELINGS, indices, name))

    def test_compare_reports_cluster_count_and_fractions(self):
        rows = select_table(self.LABELINGS, cvi.compare(FEATURES, self.NAMES)).drop("disco")
        assert rows.columns == ["labels", "clusters", "noise_share", "largest_share", "degenerate"]
        assert rows.row(0) == ("truth", 3, 0.1, 1 / 3, False)
        assert rows.rows()[3:] == [
            ("imbalanced", 2, 0.0, 0.95, True),
            ("mostly_noise", 2, 0.75, 0.5, True),
            ("only_noise", 0, 1.0, None, True),
        ]

    def test_compare_applies_max_share_and_max_noise(self):
        expression = cvi.compare(FEATURES, self.NAMES[3:], max_share=0.95, max_noise=0.75)
        assert list(select_table(self.LABELINGS, expression)["degenerate"]) == [False, False, True]

    def test_compare_excludes_all_labelings_from_features(self):
        rows = select_table(self.LABELINGS, cvi.compare(pl.all(), (~cs.float()).name.suffix("!")))
        expected = select_table(self.LABELINGS, cvi.compare(FEATURES, self.NAMES))
        assert_identical(rows, expected.with_columns(pl.col("labels") + "!"))

    def test_compare_error_names_undefined_labeling(self):
        with pytest.raises(ComputeError, match=r"'only_noise'.*dbcv is undefined"):
            self.LABELINGS.select(cvi.compare(FEATURES, self.NAMES, "dbcv", on_undefined="raise"))
