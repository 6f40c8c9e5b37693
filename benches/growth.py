"""Benchmarks of how the time and memory of polars-cvi depend on the input and thread count."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import generators
import inspection
import peers
from case_types import (
    Case,
    MemoryGrowthCase,
    MemoryOverheadCase,
    MemoryPerRowCase,
    SerialFractionCase,
    ThreadSpeedupCase,
    TimeRatioCase,
    TimingCase,
)
from cvi_calls import AuditCall, ExpressionCall, SequentialCalls
from dataset import EMBEDDINGS, PACKAGES, WORDNET, DatasetSpec, make_noisy_blobs_spec
from harness import Job
from indices import COST_EXPONENTS, make_blobs_spec, make_metric_options

MAIN_INDICES = ("disco", "dcsi", "dbcv", "silhouette")
ALTERNATIVE_DENSITY_INDICES = ("lccv", "mmj_sc", "cvdd", "cdbw")


def _make_million_row_job(index: str, **spec_overrides: object) -> Job:
    spec = replace(make_blobs_spec(index, 1_000_000), **spec_overrides)
    return Job(spec, ExpressionCall(index))


def _generate_row_count_cases(index: str) -> Iterator[Case]:
    small_job = _make_million_row_job(index)
    large_job = _make_million_row_job(index, row_count=10_000_000)
    yield TimeRatioCase(
        f"{index}: 10 million rows vs. 1 million", large_job, small_job, max_ratio=13
    )
    yield MemoryPerRowCase(
        f"{index}: memory per row at 10 million rows", large_job, max_bytes_per_row=300
    )


def _generate_degenerate_input_cases(index: str) -> Iterator[Case]:
    # Uniform noise is disabled because it would remove some of the ties and of the ordering.
    blobs_job = _make_million_row_job(index, noise_fraction=0)
    for generator in (
        generators.generate_duplicates,
        generators.generate_grid,
        generators.generate_sorted_rows,
    ):
        job = _make_million_row_job(index, generator=generator, noise_fraction=0)
        yield TimeRatioCase(f"{index}: {job.spec} vs. blobs", job, blobs_job, max_ratio=2)


def _generate_cluster_count_cases() -> Iterator[Case]:
    baseline_job = _make_million_row_job("disco")
    max_ratios = {generators.generate_blobs: 1.5, generators.generate_random_labels: 3}
    for generator, max_ratio in max_ratios.items():
        job = _make_million_row_job("disco", generator=generator, class_count=10_000)
        yield TimeRatioCase(f"disco: {job.spec} vs. 10 blobs", job, baseline_job, max_ratio)


def _generate_shared_computation_cases() -> Iterator[Case]:
    """Yield the cases in which one call reuses its intermediate results for many scores."""
    spec = replace(make_noisy_blobs_spec(1_000_000), labeling_count=20)
    yield TimeRatioCase(
        "compare: 20 labelings vs. one disco",
        Job(spec, ExpressionCall("compare")),
        _make_million_row_job("disco"),
        max_ratio=6,
    )

    spec = replace(EMBEDDINGS, row_count=8_000, feature_count=128, labeling_count=20)
    yield TimeRatioCase(
        "compare: 20 labelings vs. one n3",
        Job(spec, ExpressionCall("compare", {"indices": "n3"})),
        Job(spec, ExpressionCall("n3")),
        max_ratio=2,
    )

    spec = DatasetSpec(200_000, 8)
    for index in ("n3", "n1"):
        yield TimeRatioCase(
            f"baseline: 99 permutations vs. one {index}",
            Job(spec, ExpressionCall("baseline", {"indices": index})),
            Job(spec, ExpressionCall(index)),
            max_ratio=3,
        )

    spec = make_noisy_blobs_spec(50_000, 8)
    excluded_indices = ("dsi", "cls_coef", *ALTERNATIVE_DENSITY_INDICES)
    indices = [index for index in COST_EXPONENTS if index not in excluded_indices]
    calls = (ExpressionCall(index, make_metric_options(index, "euclidean")) for index in indices)
    yield TimeRatioCase(
        f"scores: {spec} vs. separate calls",
        Job(spec, ExpressionCall("scores", {"indices": indices, "metric": "euclidean"})),
        Job(spec, SequentialCalls(tuple(calls))),
        max_ratio=0.9,
    )


def _generate_specialized_metric_cases() -> Iterator[Case]:
    """Yield the cases for metrics that have a dedicated algorithm."""
    spec = DatasetSpec(1_000_000, 2, generators.generate_geographic_points)
    yield TimeRatioCase(
        "disco: haversine vs. euclidean on 3 features",
        Job(spec, ExpressionCall("disco", {"metric": "haversine"})),
        Job(replace(spec, feature_count=3), ExpressionCall("disco")),
        max_ratio=1.5,
    )

    spec = DatasetSpec(200_000, 8, generators.generate_random_labels)
    call = ExpressionCall("silhouette", {"metric": "manhattan"})
    yield TimeRatioCase(
        "silhouette: manhattan, 200,000 × 8 vs. 20,000 × 8",
        Job(spec, call),
        Job(replace(spec, row_count=20_000), call),
        max_ratio=16,
    )


def _generate_alternative_index_cases() -> Iterator[Case]:
    disco_job = _make_million_row_job("disco", noise_fraction=0)
    for index, max_ratio in {"mmj_sc": 1.5, "cdbw": 1.5, "cvdd": 5}.items():
        job = _make_million_row_job(index)
        yield TimeRatioCase(f"{index}: time vs. disco", job, disco_job, max_ratio)
    spec = make_noisy_blobs_spec(100_000)
    for index in ("lccv", "disco"):
        yield TimingCase(f"{index}: {spec}", Job(spec, ExpressionCall(index)))


def _generate_corpus_cases() -> Iterator[Case]:
    for spec in (WORDNET, PACKAGES):
        yield TimeRatioCase(
            f"audit: {spec} vs. pynndescent's k-NN graph",
            Job(spec, AuditCall()),
            Job(spec, peers.build_pynndescent_graph),
            max_ratio=4,
        )
        yield TimeRatioCase(
            f"umap: {spec} vs. neighbors k=15 exact=False",
            Job(spec, ExpressionCall("umap")),
            Job(spec, ExpressionCall("neighbors", {"k": 15, "exact": False})),
            max_ratio=4,
        )
    yield TimeRatioCase(
        "audit: 1 million rows vs. wordnet",
        Job(replace(WORDNET, row_count=1_000_000), AuditCall()),
        Job(WORDNET, AuditCall()),
        max_ratio=13,
    )
    cluster_call = ExpressionCall("cluster", {"exact": False})
    million_row_job = Job(replace(WORDNET, row_count=1_000_000), cluster_call)
    yield TimeRatioCase(
        "cluster: 1 million rows vs. wordnet",
        million_row_job,
        Job(WORDNET, cluster_call),
        max_ratio=13,
    )
    yield MemoryOverheadCase(
        "cluster: memory vs. input size, 1 million rows", million_row_job, max_ratio=2
    )
    yield TimeRatioCase(
        "silhouette: exact=False vs. exact=True, wordnet",
        Job(WORDNET, ExpressionCall("silhouette", {"exact": False})),
        Job(WORDNET, ExpressionCall("silhouette")),
        max_ratio=1 / 20,
    )
    for call in (
        AuditCall(),
        ExpressionCall("neighbors"),
        ExpressionCall("neighbors", {"exact": False}),
        ExpressionCall("disco", {"exact": False}),
        ExpressionCall("dcsi", {"exact": False}),
        ExpressionCall("silhouette"),
    ):
        yield MemoryOverheadCase(f"{call}: memory vs. input size, wordnet", Job(WORDNET, call))


def _generate_small_input_cases() -> Iterator[Case]:
    """Yield the cases whose time is dominated by the fixed overhead of a call."""
    spec = DatasetSpec(150, 4, class_count=3)
    for function_name in (*MAIN_INDICES, "scores"):
        job = Job(spec, ExpressionCall(function_name))
        yield TimingCase(f"{function_name}: blobs 150 × 4", job)
    indices = [index for index in COST_EXPONENTS if index not in ALTERNATIVE_DENSITY_INDICES]
    job = Job(spec, ExpressionCall("scores", {"indices": indices}))
    yield TimingCase(f"scores with {len(indices)} indices: blobs 150 × 4", job)


def _generate_large_input_cases() -> Iterator[Case]:
    spec = make_noisy_blobs_spec(1_000_000)
    call = AuditCall(write_report=True)
    yield TimingCase(f"{call}: {spec}", Job(spec, call))
    for call in (*map(ExpressionCall, ("disco", "dcsi", "cluster", "umap")), AuditCall()):
        yield SerialFractionCase(f"{call}: serial fraction, {spec}", Job(spec, call))


def _generate_far_field_cases() -> Iterator[Case]:
    dbcv_job, disco_job = map(_make_million_row_job, ("dbcv", "disco"))
    yield TimeRatioCase(f"dbcv: {dbcv_job.spec} vs. disco", dbcv_job, disco_job, max_ratio=3)
    calls = [*map(ExpressionCall, ("dbcv", "silhouette")), ExpressionCall("dbcv", {"exact": False})]
    for call, feature_count in product(calls, (2, 3)):
        large_job, small_job = (
            Job(make_blobs_spec(call.function_name, row_count, feature_count), call)
            for row_count in (1_000_000, 100_000)
        )
        name = f"{call}: {large_job.spec} vs. 100,000 rows"
        yield TimeRatioCase(name, large_job, small_job, max_ratio=15)


def _generate_gower_cases() -> Iterator[Case]:
    blobs = DatasetSpec(30_000, 3)
    text_table = replace(
        blobs, generator=generators.generate_high_cardinality, text_feature_count=1
    )
    for index in ("n3", "disco"):
        call = ExpressionCall(index, {"metric": "gower"})
        name = f"{call}: a text column of 12,000 values vs. blobs"
        yield TimeRatioCase(name, Job(text_table, call), Job(blobs, call), max_ratio=4)
    table = DatasetSpec(30_000, 8, text_feature_count=2)
    for function_name in ("n3", "disco", "dcsi", "cluster"):
        call = ExpressionCall(function_name, {"metric": "gower"})
        name = f"{call}: 10% of the cells null vs. none"
        job = Job(replace(table, null_fraction=0.1), call)
        yield TimeRatioCase(name, job, Job(table, call), max_ratio=2)


def _generate_metric_cases(index: str) -> Iterator[Case]:
    row_count = 1_000_000 if COST_EXPONENTS[index] == 1 else 50_000
    for spec in (make_blobs_spec(index, row_count), make_blobs_spec(index, 50_000, 16)):
        for metric in ("manhattan", "cosine", "gower"):
            yield TimeRatioCase(
                f"{index}: {metric} vs. euclidean, {spec}",
                Job(spec, ExpressionCall(index, {"metric": metric})),
                Job(spec, ExpressionCall(index, {"metric": "euclidean"})),
                max_ratio=3,
            )


def _generate_thread_speedup_cases() -> Iterator[Case]:
    jobs = [_make_million_row_job(index) for index in ("disco", "dcsi", "n1", "n3")]
    jobs += [
        Job(make_blobs_spec(index, 50_000, 16), ExpressionCall(index))
        for index in ("dbcv", "silhouette")
    ]
    jobs += [Job(EMBEDDINGS, ExpressionCall(index)) for index in MAIN_INDICES]
    for job in jobs:
        name = f"{job.call}: two threads vs. one, {job.spec}"
        yield ThreadSpeedupCase(name, job, min_speedup=1.7)


def _generate_memory_growth_cases() -> Iterator[Case]:
    for index, exponent in COST_EXPONENTS.items():
        row_count = 100_000 if exponent == 1 else 10_000
        spec = replace(make_blobs_spec(index, row_count), class_count=250)
        job = Job(spec, ExpressionCall(index))
        yield MemoryGrowthCase(f"{index}: memory at 4 times {spec}", job)


def _generate_all_cases() -> Iterator[Case]:
    for index in ("disco", "dcsi"):
        yield from _generate_row_count_cases(index)
        yield from _generate_degenerate_input_cases(index)
    yield from _generate_cluster_count_cases()
    yield from _generate_shared_computation_cases()
    yield from _generate_specialized_metric_cases()
    yield from _generate_alternative_index_cases()
    yield from _generate_corpus_cases()
    yield from _generate_far_field_cases()
    yield from _generate_gower_cases()
    yield from inspection.generate_cases()
    yield from _generate_small_input_cases()
    yield from _generate_large_input_cases()
    for index in MAIN_INDICES:
        yield from _generate_metric_cases(index)
    yield from _generate_thread_speedup_cases()
    yield from _generate_memory_growth_cases()


CASES = list(_generate_all_cases())
