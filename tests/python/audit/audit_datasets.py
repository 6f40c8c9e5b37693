"""Synthetic data sets for the audit's tests, and functions that inject errors into them."""

import runpy
from pathlib import Path

import numpy as np
import polars as pl

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
FEATURES = ["x", "y"]


def make_blob(label, center, row_count=200, std=1.0, seed=0):
    points = np.random.default_rng([seed, row_count, *map(abs, center)]).normal(
        center, std, (row_count, 2)
    )
    return pl.DataFrame(points, schema=FEATURES).with_columns(label=pl.lit(label, pl.Int64))


def make_clean_frame():
    """Return the well-separated classes 0, 1 and 2, in that order, with 200 rows each."""
    return pl.concat([make_blob(0, (0, 0)), make_blob(1, (20, 0)), make_blob(2, (0, 20))])


def make_uniform_noise(row_count, seed=0):
    points = np.random.default_rng(seed).uniform(-10, 30, (row_count, 2))
    return pl.DataFrame(points, schema=FEATURES).with_columns(label=pl.lit(-1, pl.Int64))


def relabel_rows(frame, row_indices, label):
    is_chosen = pl.int_range(pl.len()).is_in(list(row_indices))
    return frame.with_columns(label=pl.when(is_chosen).then(pl.lit(label)).otherwise("label"))


def rename_classes(frame, names):
    """Return `frame` with class i renamed to `names[i]`."""
    return frame.with_columns(label=pl.Series(names).gather(frame["label"]))


def make_class_grid(class_count, rows_per_class=30):
    grid_size = int(np.ceil(np.sqrt(class_count)))
    labels = np.repeat(np.arange(class_count), rows_per_class)
    centers = 20.0 * np.column_stack(np.divmod(labels, grid_size))
    points = np.random.default_rng(0).normal(centers)
    return pl.DataFrame(points, schema=FEATURES).with_columns(label=labels)


def load_example(name):
    """Run the example `name` as a module, and return its global variables."""
    return runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"))


def flip_labels(truth, rate, seed=0):
    """Return a copy of the labels `truth` in which a fraction `rate` has another class."""
    rng = np.random.default_rng(seed)
    class_count, labels = truth.max() + 1, truth.copy()
    row_indices = rng.choice(len(truth), round(rate * len(truth)), replace=False)
    labels[row_indices] = (
        labels[row_indices] + rng.integers(1, class_count, len(row_indices))
    ) % class_count
    return labels


def make_two_gaussians(row_count, positive_fraction, gap, feature_count=4, seed=0):
    """Return points and labels of two classes whose means are `gap` standard deviations apart."""
    labels = (np.arange(row_count) < positive_fraction * row_count).astype(int)
    points = np.random.default_rng(seed).normal(size=(row_count, feature_count))
    points[:, 0] += gap * labels
    return points, labels


def list_finding_kinds(audit):
    return [finding.kind for finding in audit.findings]
