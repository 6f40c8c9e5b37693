"""Time every function on many kinds of input, to find inputs on which it is unexpectedly slow.

Each case differs from its baseline, usually blobs of the same size, in one property. The reported
ratio is the time of the case divided by the time of the baseline and by the growth that the
function's complexity predicts. Slowdowns, errors and timeouts are listed again at the end.
"""

import argparse
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import batched, pairwise

import polars as pl

import generators
from cvi_calls import ExpressionCall, QueryRunner, run_group_by, run_over, run_select, run_streaming
from dataset import DatasetSpec
from harness import Job, JobError, Worker
from indices import COST_EXPONENTS, EUCLIDEAN_ONLY_INDICES, make_metric_options
from reporting import format_duration, format_ratio

FUNCTION_COST_EXPONENTS = {
    **COST_EXPONENTS,
    **dict.fromkeys(["disco_samples", "dcsi_core", "dcsi_pairs", "diagnose"], 1),
    **dict.fromkeys(["by_pair", "compare", "neighbors", "cluster", "sweep", "umap"], 1),
    **dict.fromkeys(["silhouette_samples", "dbcv_clusters"], 2),
    "scores": 3,
}
TABLE_FUNCTIONS = ("dcsi_pairs", "dbcv_clusters", "by_pair", "compare", "sweep")
"""The functions that return a table, which `over` cannot map back to the input rows."""
CLASS_PAIR_FUNCTIONS = ("dcsi_pairs", "by_pair")
"""The functions that return one row for each pair of classes."""
ROW_COUNTS_BY_EXPONENT = {1: 50_000, 2: 8_000, 3: 4_000}
MIN_SLOWDOWN_SECONDS = 0.02
"""A case that takes less time than this is never reported as a slowdown."""

LOW_DIMENSIONAL_GENERATORS = (
    generators.generate_rings,
    generators.generate_spirals,
    generators.generate_heavy_tails,
    generators.generate_imbalanced_classes,
    generators.generate_random_labels,
    generators.generate_grid,
    generators.generate_duplicates,
    generators.generate_few_unique_points,
    generators.generate_sorted_rows,
    generators.generate_mostly_at_origin,
    generators.generate_zero_inflated,
)
HIGH_DIMENSIONAL_GENERATORS = (
    generators.generate_sentinel_value,
    generators.generate_dominant_feature,
    generators.generate_near_duplicates,
    generators.generate_sparse_binary,
)


@dataclass(frozen=True)
class StressCase:
    """A job and the baseline job that its time is compared with."""

    name: str
    job: Job
    baseline_job: Job
    expected_ratio: float = 1.0
    """The time ratio between the two jobs that the function's complexity predicts."""


class CaseFactory:
    """The source of the stress cases for one function."""

    def __init__(self, function_name: str, row_scale: float) -> None:
        """Prepare the cases of `function_name`, with row counts multiplied by `row_scale`."""
        self._function_name = function_name
        self._row_scale = row_scale
        self._cost_exponent = FUNCTION_COST_EXPONENTS[function_name]
        self._row_count = int(ROW_COUNTS_BY_EXPONENT[self._cost_exponent] * row_scale)
        labeling_count = 5 if function_name == "compare" else 0
        self._default_spec = DatasetSpec(self._row_count, labeling_count=labeling_count)
        self._default_job = self._make_job()

    def generate_cases(self) -> Iterator[StressCase]:
        yield from self._generate_distribution_cases()
        yield from self._generate_row_count_cases()
        yield from self._generate_feature_count_cases()
        yield from self._generate_class_count_cases()
        if self._function_name not in EUCLIDEAN_ONLY_INDICES:
            yield from self._generate_metric_cases()
        yield from self._generate_dtype_cases()
        yield from self._generate_query_cases()

    def _make_job(
        self, metric: str = "euclidean", run_query: QueryRunner = run_select, **overrides: object
    ) -> Job:
        """Return a job on the default data set, with the fields in `overrides` replaced."""
        options = make_metric_options(self._function_name, metric)
        call = ExpressionCall(self._function_name, options, run_query)
        return Job(replace(self._default_spec, **overrides), call)

    def _make_generator_case(
        self, generator: generators.PointGenerator, **overrides: object
    ) -> StressCase:
        """Return a case that compares `generator` with blobs, both with the same `overrides`."""
        job = self._make_job(generator=generator, **overrides)
        name = f"{generators.get_generator_name(generator)}×{job.spec.feature_count}"
        return StressCase(name, job, self._make_job(**overrides))

    def _generate_distribution_cases(self) -> Iterator[StressCase]:
        for feature_count in (2, 8):
            for generator in LOW_DIMENSIONAL_GENERATORS:
                yield self._make_generator_case(generator, feature_count=feature_count)
        yield StressCase("60%_noise", self._make_job(noise_fraction=0.6), self._default_job)

        reduced_row_count, large_class_count = self._row_count // 4, self._row_count // 40
        for generator in (generators.generate_subspace, generators.generate_one_hot):
            yield self._make_generator_case(
                generator, row_count=reduced_row_count, feature_count=50
            )
        if self._function_name not in CLASS_PAIR_FUNCTIONS:
            yield self._make_generator_case(
                generators.generate_half_at_origin, class_count=large_class_count
            )

        embedding_fields = {
            "row_count": reduced_row_count,
            "feature_count": 384,
            "use_float32": True,
            "use_array_column": True,
        }
        for generator in HIGH_DIMENSIONAL_GENERATORS:
            yield self._make_generator_case(generator, **embedding_fields)
        yield StressCase(
            "small_classes×384",
            self._make_job(class_count=large_class_count, **embedding_fields),
            self._make_job(**embedding_fields),
        )
        yield self._make_generator_case(generators.sample_digits, row_count=1797, feature_count=64)

    def _generate_row_count_cases(self) -> Iterator[StressCase]:
        yield StressCase("rows=150", self._make_job(row_count=150), self._default_job)
        for factor in (4, 20) if self._cost_exponent == 1 else (3,):
            row_count = factor * self._row_count
            job, expected_ratio = self._make_job(row_count=row_count), factor**self._cost_exponent
            yield StressCase(f"rows={row_count}", job, self._default_job, expected_ratio)

    def _generate_feature_count_cases(self) -> Iterator[StressCase]:
        # A k-d tree prunes less as the dimension grows, so each feature count is compared with the
        # previous one rather than with the default.
        for previous_count, feature_count in pairwise((1, 2, 4, 8, 16, 32, 128, 384, 4096)):
            row_count = min(self._row_count, int(self._row_scale * 120_000 / feature_count**0.5))
            job, baseline_job = (
                self._make_job(row_count=row_count, feature_count=count, use_array_column=True)
                for count in (feature_count, previous_count)
            )
            expected_ratio = feature_count / previous_count
            yield StressCase(f"features={feature_count}", job, baseline_job, expected_ratio)
        yield StressCase("features=1", self._make_job(feature_count=1), self._default_job)

    def _generate_class_count_cases(self) -> Iterator[StressCase]:
        is_pairwise = self._function_name in CLASS_PAIR_FUNCTIONS
        max_class_count = 1_000 if is_pairwise else self._row_count // 2
        for class_count in (2, 100, 1_000, 10_000):
            if class_count <= max_class_count:
                # A function of class pairs processes each row once for every other class.
                class_ratio = class_count / self._default_spec.class_count
                expected_ratio = max(1, class_ratio) if is_pairwise else 1
                job = self._make_job(class_count=class_count)
                yield StressCase(f"classes={class_count}", job, self._default_job, expected_ratio)

    def _generate_metric_cases(self) -> Iterator[StressCase]:
        for metric in ("sqeuclidean", "manhattan", "cosine", "gower"):
            for row_count, feature_count in [(self._row_count, 3), (self._row_count // 4, 50)]:
                yield StressCase(
                    f"{metric}×{feature_count}",
                    self._make_job(metric, row_count=row_count, feature_count=feature_count),
                    self._make_job(row_count=row_count, feature_count=feature_count),
                )
        generator = generators.generate_high_cardinality
        yield StressCase(
            "high_cardinality",
            self._make_job("gower", generator=generator, feature_count=3, text_feature_count=1),
            self._make_job("gower", feature_count=3),
        )
        yield StressCase(
            "mixed_gower",
            self._make_job("gower", feature_count=6, text_feature_count=3),
            self._make_job(feature_count=6),
        )

    def _generate_dtype_cases(self) -> Iterator[StressCase]:
        string_label_job = self._make_job(label_dtype=pl.String)
        label_dtypes = {"categorical": pl.Categorical, "enum": pl.Enum(list("0123456789"))}
        for name, dtype in label_dtypes.items():
            yield StressCase(f"{name}_label", self._make_job(label_dtype=dtype), string_label_job)
        float64_job = self._make_job(feature_count=8)
        float32_job = self._make_job(feature_count=8, use_float32=True)
        array_job = self._make_job(feature_count=8, use_array_column=True)
        yield StressCase("float32", float32_job, float64_job)
        yield StressCase("array", array_job, float64_job)

    def _generate_query_cases(self) -> Iterator[StressCase]:
        yield StressCase("streaming", self._make_job(run_query=run_streaming), self._default_job)
        grouped_queries = {"group_by": run_group_by}
        if self._function_name not in TABLE_FUNCTIONS:
            grouped_queries["over"] = run_over
        for name, run_query in grouped_queries.items():
            uniform_job = self._make_job(run_query=run_query, group_count=self._row_count // 100)
            skewed_job = self._make_job(
                run_query=run_query, group_count=self._row_count // 10, has_skewed_groups=True
            )
            yield StressCase(name, uniform_job, self._default_job)
            yield StressCase(f"{name}_skewed", skewed_job, self._default_job)


class StressRunner:
    """A runner that times cases in one worker process and records slowdowns and failures."""

    def __init__(self, worker: Worker, timeout: float, slowdown_threshold: float) -> None:
        self._worker = worker
        self._timeout = timeout
        self._slowdown_threshold = slowdown_threshold
        self._seconds_cache: dict[str, float] = {}
        self.findings: list[str] = []

    def run_case(self, function_name: str, case: StressCase) -> str:
        """Time `case` and return a short summary. Append any slowdown or failure to `findings`."""
        description = f"{function_name} {case.name} ({case.job.spec})"
        try:
            baseline_seconds = self._time_job(case.baseline_job)
            seconds = self._time_job(case.job)
        except JobError as error:
            self.findings.append(f"{description}: {error}")
            return f"{case.name} FAILED"

        ratio = seconds / baseline_seconds / case.expected_ratio
        summary = f"{case.name} {format_duration(seconds)} {format_ratio(ratio)}"
        if ratio > self._slowdown_threshold and seconds > MIN_SLOWDOWN_SECONDS:
            self.findings.append(
                f"{description}: {format_duration(seconds)} with a baseline of"
                f" {format_duration(baseline_seconds)} is {format_ratio(ratio)} the expected time"
            )
            return f"{summary} SLOW"
        return summary

    def _time_job(self, job: Job) -> float:
        cache_key = repr(job)
        if cache_key not in self._seconds_cache:
            measurement = self._worker.run_job(job, min_seconds=0.02, timeout=self._timeout)
            self._seconds_cache[cache_key] = measurement.seconds
        return self._seconds_cache[cache_key]


def build_argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--functions", default=".*", help="run the functions whose whole name matches this regex"
    )
    parser.add_argument("--cases", default="", help="run the cases whose name matches this regex")
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="multiply the row counts by this factor; at 10, the largest case has 10 million rows",
    )
    parser.add_argument("--timeout", type=float, default=10, help="the timeout per job in seconds")
    parser.add_argument(
        "--threshold", type=float, default=4, help="report a ratio above this value as a slowdown"
    )
    return parser


def main() -> None:
    arguments = build_argument_parser().parse_args()
    function_names = filter(re.compile(arguments.functions).fullmatch, FUNCTION_COST_EXPONENTS)
    with closing(Worker()) as worker:
        runner = StressRunner(worker, arguments.timeout, arguments.threshold)
        for function_name in function_names:
            cells = [
                runner.run_case(function_name, case).ljust(44)
                for case in CaseFactory(function_name, arguments.scale).generate_cases()
                if re.search(arguments.cases, case.name)
            ]
            lines = ("  " + "".join(line_cells).rstrip() for line_cells in batched(cells, 3))
            print(function_name, *lines, sep="\n", flush=True)
    print(f"\nSlowdowns and failures: {len(runner.findings)}", *runner.findings, sep="\n")


if __name__ == "__main__":
    main()
