"""Benchmarks that compare polars-cvi with the fastest peer of each function, on the same data."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

import generators
import peers
from cvi_calls import EvaluateCall, ExpressionCall, run_group_by, run_select
from dataset import (
    EMBEDDINGS,
    MNIST,
    PACKAGES,
    WORDNET,
    Dataset,
    DatasetSpec,
    make_noisy_blobs_spec,
)
from harness import BenchmarkCall, Job, Measurement, ValueExtractor, measure_job
from reporting import TableRow, format_duration, format_memory, format_ratio, format_target

COLUMN_WIDTHS = {
    "call": 31,
    "data": 40,
    "time": 8,
    "peak memory": 11,
    "peer": 26,
    "peer time": 9,
    "peer memory": 11,
    "speedup": 7,
    "target": 13,
    "values": 9,
}
MISMATCH_MARKER = "DIFFER"


def convert_to_array(_dataset: Dataset, result: Any) -> np.ndarray:
    """Convert a result that is already a score, or one score per group, to a float array."""
    return np.array(result, dtype=float, ndmin=1)


@dataclass(frozen=True)
class Comparison:
    """A function of polars-cvi and a peer, which are timed on the same data set."""

    function_name: str
    spec: DatasetSpec
    peer_name: str
    peer_call: BenchmarkCall
    min_speedup: float
    """The target for the peer's time divided by the time of polars-cvi."""
    extract_peer_value: ValueExtractor | None = convert_to_array
    """The function that derives the score from the peer's result, or None to compare only times."""
    options: dict[str, Any] = field(default_factory=dict)
    peer_variant: str | None = None
    """The `variant` that reproduces the peer's value. The timed call uses the default variant."""

    @property
    def name(self) -> str:
        return f"{self.job.call} {self.spec}"

    @property
    def job(self) -> Job:
        """The timed job of polars-cvi."""
        return self._make_job(self.options)

    def measure_row(self, *, include_cvi: bool, include_peer: bool) -> TableRow:
        """Measure polars-cvi, the peer or both, and return the cells of the table row."""
        peer_job = Job(self.spec, self.peer_call, self.extract_peer_value)
        cvi_result = measure_job(self.job) if include_cvi else None
        peer_result = measure_job(peer_job) if include_peer else None

        speedup_cell, target_cell, values_cell = "", format_ratio(self.min_speedup), ""
        if cvi_result and peer_result:
            speedup = peer_result.seconds / cvi_result.seconds
            speedup_cell = format_ratio(speedup)
            target_cell = format_target(target_cell, speedup >= self.min_speedup)
            values_cell = self._compare_values(peer_result.value)
        return (
            str(self.job.call),
            str(self.spec),
            *_format_time_and_memory(cvi_result),
            self.peer_name,
            *_format_time_and_memory(peer_result),
            speedup_cell,
            target_cell,
            values_cell,
        )

    def _make_job(self, options: dict[str, Any]) -> Job:
        if self.spec.generator is generators.generate_sparse_texts:
            return Job(self.spec, EvaluateCall(self.function_name, options), convert_to_array)
        run_query = run_group_by if self.spec.group_count else run_select
        call = ExpressionCall(self.function_name, options, run_query)
        return Job(self.spec, call, convert_to_array if self.extract_peer_value else None)

    def _compare_values(self, peer_value: Any) -> str:
        """Return a table cell that says whether polars-cvi computes `peer_value`."""
        if self.extract_peer_value is None:
            return "time only"
        options = self.options | ({"variant": self.peer_variant} if self.peer_variant else {})
        value = measure_job(self._make_job(options), min_seconds=0).value
        max_error = np.max(np.abs(value - peer_value) / np.maximum(1, np.abs(peer_value)))
        tolerance = 1e-5 if self.spec.use_float32 else 1e-9
        return "agree" if max_error <= tolerance else f"{MISMATCH_MARKER} by {max_error:.1e}"


def _format_time_and_memory(measurement: Measurement | None) -> tuple[str, str]:
    if measurement is None:
        return "", ""
    return format_duration(measurement.seconds), format_memory(measurement.peak_bytes)


def _make_mst_comparison(spec: DatasetSpec, min_speedup: float) -> Comparison:
    """Compare all of `disco` with a peer that only builds the minimum spanning tree."""
    peer_call = peers.build_mutual_reachability_mst
    return Comparison(
        "disco", spec, "quitefastmst, tree only", peer_call, min_speedup, extract_peer_value=None
    )


def _make_sklearn_comparison(
    index: str, spec: DatasetSpec, min_speedup: float, **options: str
) -> Comparison:
    peer_call = partial(peers.compute_sklearn_score, index, **options)
    return Comparison(index, spec, "scikit-learn", peer_call, min_speedup, options=options)


def _make_problexity_comparison(index: str, measure_name: str) -> Comparison:
    spec = DatasetSpec(4_000, 4, class_count=2)
    peer_call = partial(peers.compute_problexity_measure, measure_name)
    return Comparison(index, spec, "problexity", peer_call, 50, extract_peer_value=None)


MILLION_ROW_BLOBS = DatasetSpec(1_000_000)
GROUPED_BLOBS = replace(make_noisy_blobs_spec(100_000), group_count=1_000)
DISTANCE_MATRIX = DatasetSpec(20_000, 8, generators.generate_distances, use_array_column=True)
SPARSE_TEXTS = DatasetSpec(20_000, 100_000, generators.generate_sparse_texts)

INDEX_COMPARISONS = [
    Comparison(
        "disco", make_noisy_blobs_spec(10_000), "ClustPy", peers.compute_clustpy_disco, 1000
    ),
    _make_mst_comparison(make_noisy_blobs_spec(1_000_000), 2),
    _make_mst_comparison(make_noisy_blobs_spec(200_000, 8), 2),
    _make_mst_comparison(EMBEDDINGS, 20),
    Comparison("disco", GROUPED_BLOBS, "ClustPy", peers.compute_clustpy_disco, 50),
    *(
        Comparison("dcsi", spec, "quitefastmst, SciPy", peers.compute_scipy_dcsi, 2)
        for spec in (MILLION_ROW_BLOBS, DatasetSpec(100_000, 16))
    ),
    Comparison("dcsi", EMBEDDINGS, "quitefastmst, scikit-learn", peers.compute_sklearn_dcsi, 10),
    *(
        Comparison(
            "dbcv", spec, "dbcv-revisit", peers.compute_revisit_dbcv, 6, peer_variant="matlab"
        )
        for spec in (make_noisy_blobs_spec(50_000), make_noisy_blobs_spec(50_000, 16))
    ),
    Comparison(
        "dbcv", EMBEDDINGS, "hdbscan", peers.compute_hdbscan_dbcv, 6, peer_variant="hdbscan"
    ),
    *(
        Comparison("silhouette", spec, "genieclust", peers.compute_genieclust_silhouette, 8)
        for spec in (DatasetSpec(50_000), DatasetSpec(50_000, 16))
    ),
    _make_sklearn_comparison("silhouette", EMBEDDINGS, 2),
    Comparison("dunn", DatasetSpec(30_000), "genieclust", peers.compute_genieclust_dunn, 100),
    _make_sklearn_comparison("calinski_harabasz", DatasetSpec(2_000_000, 16), 3),
    _make_sklearn_comparison("davies_bouldin", DatasetSpec(2_000_000, 16), 3),
    Comparison(
        "n1",
        MILLION_ROW_BLOBS,
        "quitefastmst, tree only",
        peers.build_euclidean_mst,
        min_speedup=2,
        extract_peer_value=peers.compute_n1_from_mst,
        options={"metric": "euclidean"},
    ),
    Comparison(
        "n3",
        MILLION_ROW_BLOBS,
        "scikit-learn",
        peers.find_sklearn_neighbors,
        min_speedup=3,
        extract_peer_value=peers.compute_n3_from_neighbors,
        options={"metric": "euclidean"},
    ),
    *(_make_problexity_comparison(index, index) for index in ("n2", "lsc", "density")),
    _make_problexity_comparison("cls_coef", "clsCoef"),
    Comparison("dsi", DatasetSpec(8_000, 4), "NumPy", peers.compute_numpy_dsi, 30),
    Comparison("cvnn", DatasetSpec(8_000, 4), "NumPy", peers.compute_numpy_cvnn, 30),
]

MATRIX_INPUT_COMPARISONS = [
    _make_sklearn_comparison("silhouette", DISTANCE_MATRIX, 3, metric="precomputed"),
    _make_sklearn_comparison("silhouette", SPARSE_TEXTS, 2, metric="cosine"),
    Comparison(
        "n3",
        SPARSE_TEXTS,
        "scikit-learn",
        partial(peers.find_sklearn_neighbors, metric="cosine"),
        min_speedup=2,
        extract_peer_value=peers.compute_n3_from_neighbors,
        options={"metric": "cosine"},
    ),
]

CLUSTERING_COMPARISONS = [
    Comparison(
        "cluster", MILLION_ROW_BLOBS, "fast-plscan", peers.run_plscan, 2, extract_peer_value=None
    ),
    Comparison(
        "cluster",
        MILLION_ROW_BLOBS,
        "scikit-learn",
        peers.run_dbscan,
        min_speedup=5,
        extract_peer_value=None,
        options={"eps": peers.DBSCAN_EPS},
    ),
    Comparison(
        "sweep",
        MILLION_ROW_BLOBS,
        "scikit-learn, one eps",
        peers.run_dbscan,
        min_speedup=1,
        extract_peer_value=None,
    ),
    Comparison(
        "ari",
        DatasetSpec(10_000_000, 1, generators.generate_second_labeling, class_count=100),
        "genieclust",
        peers.compute_genieclust_ari,
        min_speedup=2,
    ),
    *(
        Comparison(
            "ami",
            DatasetSpec(100_000, 1, generators.generate_second_labeling, class_count=1_000),
            peer_name,
            peer_call,
            min_speedup=20,
        )
        for peer_name, peer_call in [
            ("scikit-learn", peers.compute_sklearn_ami),
            ("genieclust", peers.compute_genieclust_ami),
        ]
    ),
]


def _make_corpus_comparisons(spec: DatasetSpec) -> list[Comparison]:
    compare_times = partial(Comparison, extract_peer_value=None)
    approximate = {"exact": False}
    find_exact_neighbors = partial(peers.find_sklearn_neighbors, k=10)
    return [
        compare_times("cluster", spec, "evoc-rs", peers.run_evoc, 2, options=approximate),
        compare_times(
            "neighbors", spec, "pynndescent", peers.build_pynndescent_graph, 2, options=approximate
        ),
        compare_times("neighbors", spec, "scikit-learn", find_exact_neighbors, 2),
        *(
            Comparison(
                "silhouette",
                spec,
                "NumPy, by centroids",
                peers.compute_numpy_silhouette,
                min_speedup=3,
                options={"metric": metric},
            )
            for metric in ("cosine", "sqeuclidean")
        ),
    ]


UMAP_COMPARISONS = [
    Comparison("umap", spec, "umap-learn", peers.embed_with_umap_learn, 10, extract_peer_value=None)
    for spec in (MNIST, WORDNET)
]

CASES = [
    *INDEX_COMPARISONS,
    *MATRIX_INPUT_COMPARISONS,
    *CLUSTERING_COMPARISONS,
    *_make_corpus_comparisons(WORDNET),
    *_make_corpus_comparisons(PACKAGES),
    *UMAP_COMPARISONS,
]
