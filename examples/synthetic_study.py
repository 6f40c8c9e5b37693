"""Rerun the synthetic study of the DCSI paper (Gauss, Scheipl and Herrmann, Appendix B).

The study has 6,298 two-class data sets in nine families, which range from well separated to
overlapping. A `group_by` computes every index and a DBSCAN sweep for each data set, both on its raw
points and on their two-dimensional UMAP embedding. The indices are then ranked by their Spearman
correlation with the highest adjusted Rand index (ARI) of the sweep in the same space.

There are two differences from the paper. It increases `eps` in steps of 0.01 where this script uses
`sweep`, and it gives no formula for its spirals, so this script defines its own.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice, product

import numpy as np
import polars as pl
import polars_cvi as cvi

# The data sets are scored in batches, because together they would need gigabytes of memory.
BATCH_SIZE = 32

# A data set consists of the points of its first class and the points of its second class.
Dataset = tuple[np.ndarray, np.ndarray]

rng = np.random.default_rng(0)


def add_gaussian_noise(dataset: Dataset, sigma: float) -> Dataset:
    first, second = (points + rng.normal(0, sigma, points.shape) for points in dataset)
    return first, second


def sample_sphere(row_count: int, radius: float, feature_count: int = 2) -> np.ndarray:
    """Sample points uniformly from the surface of a sphere that is centered at the origin."""
    directions = rng.normal(size=(row_count, feature_count))
    return radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def generate_gaussians(
    class_size: int, distance: float, sigma: float = 0.5, feature_count: int = 2
) -> Dataset:
    """Generate two Gaussians whose means are `distance` apart along the first feature."""
    origin = np.zeros((class_size, feature_count))
    return add_gaussian_noise((origin, origin + distance * np.eye(feature_count)[0]), sigma)


def generate_unequal_gaussians(class_size: int, distance: float, sigma: float) -> Dataset:
    """Generate two Gaussians with the standard deviations 0.5 and `sigma`."""
    first, _ = generate_gaussians(class_size, distance)
    _, second = generate_gaussians(class_size, distance, sigma)
    return first, second


def generate_bridged_gaussians(class_size: int, distance: float, bridge_density: float) -> Dataset:
    """Generate two Gaussians joined by a bridge, whose points belong to the nearer class."""
    first, second = generate_gaussians(class_size, distance)
    bridge_size = round(bridge_density * 2 * class_size)
    bridge = np.column_stack(
        [rng.uniform(0, distance, bridge_size), rng.normal(0, 0.2 * 0.5, bridge_size)]
    )
    in_first_class = bridge[:, 0] < distance / 2
    return np.vstack([first, bridge[in_first_class]]), np.vstack([second, bridge[~in_first_class]])


def generate_gaussians_with_irrelevant_features(
    class_size: int, distance: float, irrelevant_count: int
) -> Dataset:
    """Generate two Gaussians and append `irrelevant_count` uniformly distributed features."""
    first, second = (
        np.hstack([points, rng.random((class_size, irrelevant_count))])
        for points in generate_gaussians(class_size, distance)
    )
    return first, second


def generate_high_dimensional_gaussians(
    class_size: int, distance: float, feature_count: int
) -> Dataset:
    return generate_gaussians(class_size, distance, feature_count=feature_count)


def generate_moons(class_size: int, shift: float, sigma: float) -> Dataset:
    """Generate two half circles, with the upper one moved down by `shift` times the radius."""
    circle = sample_sphere(2 * class_size, 6)
    is_upper = circle[:, 1] > 0
    upper_half = circle[is_upper] + np.array([6, -6 * shift])
    return add_gaussian_noise((upper_half, circle[~is_upper]), sigma)


def generate_circles(class_size: int, outer_radius: float, sigma: float) -> Dataset:
    return generate_spheres(class_size, outer_radius, 1, sigma)


def generate_spirals(class_size: int, sigma: float) -> Dataset:
    angles = rng.uniform(1, 4 * np.pi, 2 * class_size)
    spiral = 2 * angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return add_gaussian_noise((spiral[:class_size], -spiral[class_size:]), sigma)


def generate_spheres(class_size: int, outer_radius: float, dimension: int, sigma: float) -> Dataset:
    """Generate concentric spheres of radius 4 and `outer_radius`, in `dimension + 1` features."""
    inner, outer = (
        sample_sphere(class_size, radius, dimension + 1) for radius in (4, outer_radius)
    )
    return add_gaussian_noise((inner, outer), sigma)


def generate_datasets(class_size: int, max_value_count: int | None) -> Iterator[Dataset]:
    """Yield the data sets of each family, for every point of the paper's parameter grid.

    If `max_value_count` is given, each parameter takes at most that many of its values.
    """
    dimensions = [*range(2, 11), 15, 20, 50, 100, 500, 1000]
    distances = [*np.linspace(1.5, 5, 15), 10, 20, 50]
    parameter_grids: dict[Callable[..., Dataset], list] = {
        generate_gaussians: [np.linspace(2, 8, 49), np.linspace(0.5, 2, 31)],
        generate_unequal_gaussians: [np.linspace(2, 5, 25), np.linspace(0.5, 3.5, 61)],
        generate_bridged_gaussians: [np.linspace(4, 10, 25), np.linspace(0, 1.5, 31)],
        generate_gaussians_with_irrelevant_features: [distances, [0, 1, *dimensions, 2000]],
        generate_high_dimensional_gaussians: [distances, [*dimensions, 2000]],
        generate_moons: [np.linspace(0, 0.95, 20), np.linspace(0, 2, 41)],
        generate_circles: [np.linspace(5, 10, 41), np.linspace(0, 1, 21)],
        generate_spirals: [np.linspace(0, 2.5, 51)],
        generate_spheres: [[10, 20, 50], dimensions, [0, 0.25, 0.5]],
    }
    for generator, grid in parameter_grids.items():
        if max_value_count is not None:
            grid = [values[:: math.ceil(len(values) / max_value_count)] for values in grid]
        yield from (generator(class_size, *parameters) for parameters in product(*grid))


def score_datasets(datasets: list[Dataset]) -> pl.DataFrame:
    """Return one row per data set and space, with every index and DBSCAN's highest ARI."""
    # The points are stored in a List column, because the feature count differs between data sets.
    frame = pl.concat(
        pl.DataFrame({"raw": points}).select(
            pl.col("raw").arr.to_list(), dataset_id=dataset_id, label=label
        )
        for dataset_id, dataset in enumerate(datasets)
        for label, points in enumerate(dataset)
    )
    frame = frame.with_columns(cvi.umap("raw").over("dataset_id"))
    scores = pl.concat(
        frame.group_by("dataset_id").agg(
            cvi.sweep(space, truth="label").struct.field("ari").max(),
            cvi.scores(space, "label", normalize=True),
            space=pl.lit(space),
        )
        for space in ("raw", "umap")
    )
    return scores.drop("dataset_id").unnest("scores")


def main(rows_per_class: int = 500, steps: int | None = None) -> None:
    """Run the study. For a shorter run, `steps` limits the number of values of each parameter."""
    datasets = generate_datasets(rows_per_class, steps)
    batch_scores = []
    while batch := list(islice(datasets, BATCH_SIZE)):
        batch_scores.append(score_datasets(batch))
    scores = pl.concat(batch_scores)

    correlations = (
        scores.unpivot(index=["space", "ari"], variable_name="index")
        .group_by("space", "index", maintain_order=True)
        .agg(spearman=pl.corr("value", "ari", method="spearman"))
        .pivot("space", index="index")
        .sort("raw", descending=True)
    )
    dataset_count = scores.filter(space="raw").height
    print(f"Rank correlation with DBSCAN's highest ARI, over {dataset_count:,} data sets:")
    with pl.Config(tbl_rows=-1, float_precision=2):
        print(correlations)


if __name__ == "__main__":
    main()
