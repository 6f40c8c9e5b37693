"""Metric-specific input: distance matrices, sparse rows, nulls, and values of any dtype."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import (
    FEATURES,
    PER_ROW_FUNCTIONS,
    TABLE_FUNCTIONS,
    compute_scores,
    make_blob_frame,
    select_table,
    to_approx,
)
from polars.exceptions import ComputeError
from polars.testing import assert_frame_equal
from polars_cvi._input.frames import to_frame
from polars_cvi._registry import INDICES
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph

DF = make_blob_frame()
ROW_INDEX = pl.int_range(pl.len())
X, Y = DF[FEATURES].to_numpy(order="c"), DF["label"].to_numpy()
DISTANCES = squareform(pdist(X))
INDICES_WITH_METRIC = [name for name, index in INDICES.items() if not index.needs_centres]


def build_options(name, metric, dimensions=2):
    index_options = {"dimensions": dimensions} if name.startswith("dbcv") else {}
    return {"metric": metric, **index_options}


def compute_all_indices(data, labels, metric):
    indices = {name: build_options(name, metric) for name in INDICES_WITH_METRIC}
    return cvi.evaluate(data, labels, indices)


def assert_close(actual, expected):
    if isinstance(expected, pl.DataFrame):
        assert_frame_equal(actual, expected, rel_tol=1e-9, abs_tol=1e-9)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), atol=1e-9)


class TestPrecomputed:
    @pytest.mark.parametrize(
        "matrix",
        [
            DISTANCES,
            np.asfortranarray(DISTANCES),
            pdist(X),
            pd.DataFrame(DISTANCES),
            pl.DataFrame(DISTANCES),
        ],
        ids=["square", "fortran", "condensed", "pandas", "columns"],
    )
    def test_precomputed_indices_match_euclidean(self, matrix):
        assert compute_all_indices(matrix, Y, "precomputed") == to_approx(
            compute_all_indices(X, Y, "euclidean")
        )

    @pytest.mark.parametrize("matrix", [DISTANCES, pdist(X)], ids=["square", "condensed"])
    @pytest.mark.parametrize("name", [*PER_ROW_FUNCTIONS, *TABLE_FUNCTIONS])
    def test_precomputed_rows_and_tables_match_euclidean(self, name, matrix):
        actual = cvi.evaluate(matrix, Y, name, **build_options(name, "precomputed"))
        expected = cvi.evaluate(X, Y, name, **build_options(name, "euclidean"))
        if name == "diagnose":
            # A distance matrix has no coordinates for the label-noise model's ridge regression.
            actual, expected = (rows.drop("p_wrong", "suggested") for rows in (actual, expected))
        assert_close(actual, expected)

    def test_default_indices_omit_dbcv_and_centroid_indices(self):
        assert {*cvi.evaluate(DISTANCES, Y, None, metric="precomputed"), "dbcv"} == set(
            INDICES_WITH_METRIC
        )

    @pytest.mark.parametrize("sizes", [(30, 30), (20, 35)], ids=["array", "list"])
    def test_each_group_has_its_own_distance_matrix(self, sizes):
        groups = [
            make_blob_frame(row_count, seed).with_columns(g=seed)
            for seed, row_count in enumerate(sizes)
        ]
        dtype = pl.Array(pl.Float64, 30) if len(set(sizes)) == 1 else pl.List(pl.Float64)
        df = pl.concat(
            group.with_columns(d=pl.Series(squareform(pdist(group[FEATURES]))).cast(dtype))
            for group in groups
        ).sort(ROW_INDEX.over("g"), maintain_order=True)
        actual = df.select(cvi.disco_samples("d", "label", metric="precomputed").over("g"))
        assert_close(actual, df.select(cvi.disco_samples(FEATURES, "label").over("g")))

    @pytest.mark.parametrize(
        "convert_matrix", [lambda square: square, squareform], ids=["square", "condensed"]
    )
    def test_missing_label_or_distance_excludes_rows(self, convert_matrix):
        labels, with_nan = np.where(np.arange(len(Y)) == 5, np.nan, Y), DISTANCES.copy()
        with_nan[2, 8] = with_nan[8, 2] = np.inf
        matrix = np.where(np.isinf(convert_matrix(with_nan)), np.nan, convert_matrix(with_nan))
        is_scored = ~np.isin(np.arange(len(Y)), [2, 5, 8])
        expected = compute_all_indices(X[is_scored], Y[is_scored], "euclidean")
        assert compute_all_indices(matrix, labels, "precomputed") == to_approx(expected)

    @pytest.mark.parametrize(
        "matrix", [DISTANCES, DISTANCES.T, pdist(X)], ids=["c", "fortran", "condensed"]
    )
    def test_distance_matrix_is_not_copied(self, matrix):
        values = to_frame(matrix, "precomputed").to_series().to_arrow().values
        assert values.buffers()[1].address == matrix.ctypes.data

    @pytest.mark.parametrize(
        "matrix",
        [
            DISTANCES,
            DISTANCES.astype("f4"),
            DISTANCES + 1e-15,
            pd.DataFrame(DISTANCES),
            DISTANCES.round().astype(int),
        ],
        ids=["plain", "float32", "rounded", "columns", "integers"],
    )
    @pytest.mark.parametrize("name", ["silhouette", "n3", "davies_bouldin", "diagnose"])
    def test_distance_matrix_without_precomputed_metric_is_rejected(self, matrix, name):
        with pytest.raises(ComputeError, match='metric="precomputed"'):
            cvi.evaluate(matrix, Y, name)

    def test_condensed_matrix_without_precomputed_metric_is_rejected(self):
        with pytest.raises(ValueError, match='metric="precomputed"'):
            cvi.evaluate(pdist(X), Y)

    @pytest.mark.parametrize(
        "features",
        [
            np.exp(-DISTANCES),
            (DISTANCES > 1) * 1.0,
            np.where(DISTANCES < 1, DISTANCES, 0),
            np.triu(DISTANCES),
        ],
        ids=["similarities", "adjacency", "sparse weights", "asymmetric"],
    )
    def test_square_matrix_that_is_not_distances_is_scored_as_features(self, features):
        actual = cvi.evaluate(features, Y, "silhouette", noise=None)
        assert actual == pytest.approx(silhouette_score(features, Y))

    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_rounding_error_in_cosine_matrix_is_accepted(self, dtype):
        points = (X + 30).astype(dtype)
        matrix = 1 - cosine_similarity(points)
        actual = cvi.evaluate(matrix, Y, "silhouette", metric="precomputed")
        assert actual == to_approx(cvi.evaluate(points, Y, "silhouette", metric="cosine"), 1e-3)

    @pytest.mark.parametrize("label", [None, 0])
    def test_all_nan_row_is_excluded(self, label):
        matrix = DISTANCES.copy()
        matrix[0] = matrix[:, 0] = np.nan
        actual = cvi.evaluate(matrix, [label, *Y[1:].tolist()], "disco", metric="precomputed")
        assert actual == to_approx(cvi.evaluate(X[1:], Y[1:], "disco"))

    @pytest.mark.parametrize(
        ("matrix", "name", "error", "message"),
        [
            (DISTANCES, "dbcv", ComputeError, "dimensions"),
            (DISTANCES, ["davies_bouldin"], ValueError, "centroids"),
            (DISTANCES, "davies_bouldin", ValueError, "centroids"),
            (DISTANCES[:, :50], "disco", ComputeError, "square"),
            (np.triu(DISTANCES), "disco", ComputeError, "symmetric"),
            (np.where(DISTANCES < 2, DISTANCES, 0), "disco", ComputeError, "neighbor graph"),
            (kneighbors_graph(X, 9, mode="distance").toarray(), "n3", ComputeError, "graph"),
            (pdist(X)[1:], "disco", ValueError, "do not form a condensed matrix"),
            (sparse.csr_array(DISTANCES), "disco", ValueError, "every distance"),
        ],
    )
    def test_invalid_precomputed_input_is_rejected(self, matrix, name, error, message):
        with pytest.raises(error, match=message):
            cvi.evaluate(matrix, Y, name, metric="precomputed")


class TestSparse:
    RNG = np.random.default_rng(0)
    DENSE = np.c_[X, RNG.normal(size=(len(X), 200)) * (RNG.random((len(X), 200)) < 0.05)]

    @pytest.mark.parametrize(
        "metric", ["euclidean", "sqeuclidean", "manhattan", "cosine", "correlation", "gower"]
    )
    def test_sparse_indices_match_dense(self, metric):
        actual = cvi.evaluate(sparse.csr_array(self.DENSE), Y, None, metric=metric)
        assert actual == to_approx(cvi.evaluate(self.DENSE, Y, None, metric=metric))

    @pytest.mark.parametrize("metric", ["jaccard", "hamming"])
    def test_sparse_booleans_match_dense(self, metric):
        bits = self.DENSE > 0
        actual = cvi.evaluate(sparse.csr_array(bits), Y, None, metric=metric)
        assert actual == to_approx(cvi.evaluate(bits, Y, None, metric=metric))

    @pytest.mark.parametrize("name", [*PER_ROW_FUNCTIONS, *TABLE_FUNCTIONS])
    def test_sparse_rows_and_tables_match_dense(self, name):
        actual = cvi.evaluate(sparse.csr_matrix(self.DENSE), Y, name)
        assert_close(actual, cvi.evaluate(self.DENSE, Y, name))

    @pytest.mark.parametrize("sparse_format", ["csc", "coo", "lil", "dok", "bsr"])
    def test_every_sparse_format_matches_dense(self, sparse_format):
        matrix = sparse.csr_array(self.DENSE).asformat(sparse_format)
        assert cvi.evaluate(matrix, Y) == to_approx(cvi.evaluate(self.DENSE, Y))

    def test_duplicate_entries_are_summed_without_modifying_input(self):
        halves = np.c_[X[:, ::-1] / 2, X / 2].ravel()
        parts = halves, np.tile([1, 0, 0, 1], len(X)), np.arange(len(X) + 1) * 4
        matrix = sparse.csr_array(parts, copy=True)
        assert cvi.evaluate(matrix, Y) == to_approx(cvi.evaluate(X, Y))
        for after, before in zip((matrix.data, matrix.indices, matrix.indptr), parts, strict=True):
            np.testing.assert_array_equal(after, before)

    def test_nan_entry_excludes_its_row(self):
        with_nan = self.DENSE.copy()
        with_nan[0, 9] = np.nan
        actual = cvi.evaluate(sparse.csr_array(with_nan), Y, ["disco", "n2"])
        assert actual == to_approx(cvi.evaluate(with_nan, Y, ["disco", "n2"]))

    def test_sparse_matrix_is_not_densified(self):
        """As dense rows, these would take 60 GB."""
        dense = self.RNG.normal(size=(3_600, 20)) * (self.RNG.random((3_600, 20)) < 0.3)
        compact, labels = sparse.csr_array(dense), np.tile(Y, 40)
        high_dimensional = sparse.csr_array(
            (compact.data, compact.indices * 9, compact.indptr), (3_600, 2**21)
        )
        indices = ["disco", "silhouette", "dcsi"]
        assert cvi.evaluate(high_dimensional, labels, indices) == to_approx(
            cvi.evaluate(dense, labels, indices)
        )

    def test_sparse_column_works_in_groups_and_with_dense_columns(self):
        df = DF.with_columns(
            d=self.DENSE, s=to_frame(sparse.csr_array(self.DENSE))["X"], g=ROW_INDEX % 2
        )
        for others in ([], ["y"]):
            actual = df.select(cvi.disco_samples(["s", *others], "label").over("g"))
            assert_close(actual, df.select(cvi.disco_samples(["d", *others], "label").over("g")))

    def test_out_of_range_sparse_index_is_rejected(self):
        vector = {"type": 0, "size": 2, "indices": [2], "values": [1.0]}
        with pytest.raises(ComputeError, match=r"sparse vector in row 0 .* below its size"):
            cvi.evaluate(pl.DataFrame({"v": [vector] * 4}), [0, 0, 1, 1])


class TestGowerWithNulls:
    FRAME_WITH_NULLS = DF.select(
        pl.when(ROW_INDEX % 4 != 0).then("x"),
        pl.when(ROW_INDEX % 5 != 0).then("y"),
        t=pl.when(ROW_INDEX % 3 != 0).then(pl.lit(pl.Series(list("ab" * 45)))),
    )
    IS_SCORED = FRAME_WITH_NULLS.select(pl.sum_horizontal(pl.all().is_null()) < 2).to_series()

    @pytest.mark.parametrize(
        "features",
        [
            pl.all(),
            pl.struct(pl.all()),
            [pl.concat_arr(FEATURES), "t"],
            [pl.when(pl.col("x").is_not_null()).then(pl.concat_list("x")), "y", "t"],
            [
                "x",
                "y",
                pl.when(pl.col("t").is_not_null()).then(pl.struct(pl.col("t").fill_null("a"))),
            ],
            [pl.all(), pl.lit(None), pl.lit(None, pl.List(pl.Float64))],
        ],
        ids=["plain", "struct", "array", "null lists", "null structs", "null columns"],
    )
    def test_nulls_are_imputed_identically_at_any_depth(self, features):
        def compute_silhouettes(features):
            samples = cvi.silhouette_samples(features, DF["label"], metric="gower", noise=None)
            return self.FRAME_WITH_NULLS.select(samples).to_series()

        scores = compute_silhouettes(features)
        assert scores.is_not_null().to_list() == self.IS_SCORED.to_list()
        assert_close(scores.to_numpy(), compute_silhouettes(["x", "y", "t"]).to_numpy())

    @pytest.mark.parametrize("function", [cvi.scores, cvi.by_pair, cvi.compare])
    def test_each_index_excludes_rows_by_its_own_metric(self, function):
        df = self.FRAME_WITH_NULLS.with_columns(DF["label"])
        combined = select_table(df, function(FEATURES, "label", ["n2", "dunn"]))
        imputed, complete = (
            select_table(rows, function(FEATURES, "label", ["n2", "dunn"]))
            for rows in (df.filter(ROW_INDEX % 20 != 0), df.drop_nulls(FEATURES))
        )
        assert combined["dunn"].equals(complete["dunn"])
        assert combined["n2"].equals(imputed["n2"])
        assert not combined["n2"].equals(complete["n2"])

    def test_imputation_is_per_group(self):
        df = self.FRAME_WITH_NULLS.with_columns(DF["label"], g=ROW_INDEX // 45)
        grouped = df.group_by("g", maintain_order=True).agg(cvi.n2(pl.all(), "label"))
        expected = [
            part.select(cvi.n2(pl.exclude("g"), "label")).item() for part in df.partition_by("g")
        ]
        assert grouped["n2"].to_list() == expected

    def test_nan_in_polars_frame_is_rejected(self):
        df = self.FRAME_WITH_NULLS.with_columns(
            DF["label"], pl.col("x") * pl.when(ROW_INDEX == 7).then(np.nan).otherwise(1)
        )
        with pytest.raises(ComputeError, match='"x" has NaN in row 7'):
            df.select(cvi.n2(pl.all(), "label"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda codes: codes + 2**62,
        lambda codes: codes.cast(pl.Float32),
        lambda codes: codes.cast(pl.Decimal(30, 2)) + 10**20,
        lambda codes: codes.cast(pl.String),
        lambda codes: codes.cast(pl.String).cast(pl.Categorical),
        lambda codes: codes.cast(pl.String).cast(pl.Binary),
        lambda codes: codes.cast(pl.Date),
        lambda codes: pl.lit(datetime(2020, 1, 1)) + codes.cast(pl.Duration("us")),
        lambda codes: pl.concat_list(codes.cast(pl.Duration("ms"))),
    ],
    ids=["int64", "float", "decimal", "text", "category", "bytes", "date", "datetime", "durations"],
)
def test_hamming_compares_values_of_any_dtype(convert):
    df = DF.with_columns(pl.col(FEATURES).floor().cast(pl.Int64))
    actual = compute_scores(
        df, [convert(pl.col("x")), "y"], indices="silhouette", metric="hamming", noise=None
    )
    assert actual["silhouette"] == pytest.approx(
        silhouette_score(df[FEATURES], Y, metric="hamming")
    )


def test_haversine_takes_latitude_and_longitude_in_radians():
    actual = DF.select(
        cvi.silhouette(pl.col(FEATURES).radians(), "label", metric="haversine", noise=None)
    )
    assert actual.item() == pytest.approx(silhouette_score(np.radians(X), Y, metric="haversine"))
    with pytest.raises(ComputeError, match=r"radians\(\)"):
        DF.select(cvi.silhouette(FEATURES, "label", metric="haversine"))


class TestHaversine:
    COORDINATES = DF.select("label", lat=pl.col("x") / 100, lon=pl.col("y") / 100)

    @pytest.mark.parametrize("names", [("longitude", "latitude"), ("pickup_lng", "pickup_lat")])
    def test_longitude_before_latitude_is_rejected(self, names):
        frame = self.COORDINATES.rename(dict(zip(["lat", "lon"], names, strict=True)))
        with pytest.raises(ComputeError, match=names[0]):
            frame.select(cvi.disco(list(names), "label", metric="haversine"))
        assert frame.select(cvi.disco(list(names[::-1]), "label", metric="haversine")).item()

    @pytest.mark.parametrize("name", ["dcsi", "density", "cluster"])
    def test_radius_above_pi_is_rejected(self, name):
        labels = None if name == "cluster" else Y
        with pytest.raises((ValueError, ComputeError), match="radians"):
            cvi.evaluate(self.COORDINATES.drop("label"), labels, name, metric="haversine", eps=5)
