"""Measure the coverage and the width of the 95% intervals of `compare_features` by simulation.

Each population has two feature spaces: its own features, and the same with added noise. The true
value of an index is its mean over many independent samples. An interval's width is relative to
3.92 standard deviations of those values, which is what a 95% interval needs.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
import polars_cvi as cvi
from sklearn.preprocessing import scale

from dataset import REAL_DATA_DIRECTORY
from reporting import MarkdownTable, format_target

type Sample = tuple[np.ndarray, np.ndarray]
type Population = Callable[[np.random.Generator, int], Sample]

MIN_COVERAGE = 0.9
MAX_RELATIVE_WIDTH = 1.5
TRUTH_SAMPLES_PER_RUN = 4
# Within this many rows of its maximum, a fraction needs a binomial bound however little it varies,
# so the relative width of its interval is not reported.
MIN_ERROR_COUNT = 10
SPACES = {"clean": "clean", "noisy": "noisy"}


def sample_blobs(
    rng: np.random.Generator,
    row_count: int,
    *,
    separation: float,
    feature_count: int = 2,
    weights: tuple[float, ...] = (1 / 3, 1 / 3, 1 / 3),
) -> Sample:
    """Sample unit Gaussians, each `separation` away from the first along an axis of its own."""
    labels = rng.choice(len(weights), row_count, p=weights)
    centers = separation * np.eye(len(weights), feature_count, k=-1)
    return centers[labels] + rng.normal(size=(row_count, feature_count)), labels


def sample_moons(rng: np.random.Generator, row_count: int) -> Sample:
    """Sample two interleaved half circles of radius 10."""
    labels, angles = rng.integers(2, size=row_count), rng.uniform(0, np.pi, row_count)
    arcs = np.column_stack([np.cos(angles), np.sin(angles)])
    points = np.where(labels[:, None], [1, 0.5] - arcs, arcs)
    return 10 * points + rng.normal(scale=0.6, size=(row_count, 2)), labels


def load_table(name: str) -> Population:
    """Return a population that samples the z-scored rows of a public table."""
    frame = pl.read_parquet(REAL_DATA_DIRECTORY / "tables" / f"{name}.parquet")
    points = 2 * scale(frame.drop("label").to_numpy())
    labels = frame["label"].rank("dense").to_numpy()

    def sample_rows(rng: np.random.Generator, row_count: int) -> Sample:
        rows = rng.choice(len(labels), row_count, replace=False)
        return points[rows], labels[rows]

    return sample_rows


def list_populations() -> dict[str, Population]:
    populations: dict[str, Population] = {
        "overlapping": partial(sample_blobs, separation=3),
        "separate": partial(sample_blobs, separation=12),
        "10 features": partial(sample_blobs, separation=5, feature_count=10),
        "imbalanced": partial(sample_blobs, separation=5, weights=(0.87, 0.13)),
        "moons": sample_moons,
    }
    if REAL_DATA_DIRECTORY.exists():
        return populations | {"dry_bean": load_table("dry_bean")}
    print(f"Skipping the public table: {REAL_DATA_DIRECTORY} is absent.")
    return populations


def draw_samples(population: Population, sample_count: int, row_count: int) -> pl.DataFrame:
    rng = np.random.default_rng([sample_count, row_count])
    samples = [population(rng, row_count) for _ in range(sample_count)]
    points, labels = map(np.concatenate, zip(*samples, strict=True))
    return pl.DataFrame(
        {
            "clean": points,
            "noisy": points + rng.normal(scale=0.6, size=points.shape),
            "label": labels,
            "run": np.arange(len(labels)) // row_count,
        }
    )


def list_indices_with_intervals() -> list[str]:
    frame = draw_samples(sample_moons, 1, 200)
    table = frame.select(cvi.compare_features(SPACES, "label", None)).to_series().struct.unnest()
    return table.drop_nulls("low")["index"].unique(maintain_order=True).to_list()


def simulate(
    population: Population, indices: list[str], run_count: int, row_count: int
) -> pl.DataFrame:
    """Return the `coverage` and `width` of each `index` in each space, and of its difference."""
    samples = draw_samples(population, TRUTH_SAMPLES_PER_RUN * run_count, row_count)
    scores = samples.group_by("run").agg(
        cvi.scores(features, "label", indices).alias(name) for name, features in SPACES.items()
    )
    clean, noisy = (scores[name].struct.unnest() for name in SPACES)
    truths = pl.concat(
        values.unpivot(variable_name="index").with_columns(features=pl.lit(name))
        for name, values in [("clean", clean), ("noisy", noisy), ("difference", noisy - clean)]
    )
    truths = truths.group_by("features", "index").agg(
        truth=pl.mean("value"), needed_width=3.92 * pl.std("value")
    )
    runs = draw_samples(population, run_count, row_count)
    table = runs.group_by("run").agg(cvi.compare_features(SPACES, "label", indices))
    table = table["compare_features"].explode(empty_as_null=False).struct.unnest()
    differences = table.filter(features="noisy").select(
        "index", features=pl.lit("difference"), low="difference_low", high="difference_high"
    )
    intervals = pl.concat([table.select(differences.columns), differences]).drop_nulls()
    is_saturated = pl.col("index").is_in(
        [
            index
            for index in ("n1", "n3")
            if index in indices and row_count * (1 - clean[index].mean()) < MIN_ERROR_COUNT
        ]
    )
    relative_width = (pl.col("high") - pl.col("low")) / pl.col("needed_width")
    return (
        intervals.join(truths, on=["features", "index"])
        .group_by("features", "index")
        .agg(
            coverage=pl.col("truth").is_between("low", "high").mean(),
            width=pl.when(~is_saturated).then(relative_width).mean(),
        )
    )


def format_cell(rows: pl.DataFrame) -> str:
    """Format the lowest coverage and the largest width in `rows`."""
    width = rows["width"].max()
    return f"{rows['coverage'].min():.0%}, {'-' if width is None else format(width, '.2f')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="the samples from each population")
    parser.add_argument("--rows", type=int, default=300, help="the rows in each sample")
    parser.add_argument("--indices", nargs="+", help="by default, all that have intervals")
    arguments = parser.parse_args()
    indices, populations = arguments.indices or list_indices_with_intervals(), list_populations()
    results = pl.concat(
        simulate(population, indices, arguments.runs, arguments.rows).with_columns(
            population=pl.lit(name)
        )
        for name, population in populations.items()
    )

    print("The lowest coverage and the largest width among the two spaces and their difference:")
    headings = [*populations, "worst"]
    table = MarkdownTable({"index": 17} | {name: max(len(name), 10) for name in headings})
    for index in indices:
        rows = results.filter(index=index)
        cells = [format_cell(rows.filter(population=name)) for name in populations]
        is_met = (
            rows["coverage"].min() >= MIN_COVERAGE and rows["width"].max() <= MAX_RELATIVE_WIDTH
        )
        table.print_row([index, *cells, format_target(format_cell(rows), is_met)])


if __name__ == "__main__":
    main()
