"""Seeded synthetic data sets with known clusters."""

import runpy
from pathlib import Path

import numpy as np
import polars_cvi as cvi

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
make_noisy_rings = runpy.run_path(str(EXAMPLES_DIRECTORY / "choose_eps.py"))["noisy_rings"]


def make_gaussian_blobs(centers, rows_per_cluster=100, std=1.0, seed=0):
    truth = np.repeat(np.arange(len(centers)), rows_per_cluster)
    row_stds = np.broadcast_to(std, len(centers))[truth, None]
    return np.random.default_rng(seed).normal(np.array(centers)[truth], row_stds), truth


def make_nested_blobs():
    centers = np.array([[0, 0], [0, 8], [8, 0], [8, 8]])
    return make_gaussian_blobs(np.vstack([centers, centers + 100]))


def make_ratings():
    points, truth = make_gaussian_blobs([[2] * 3, [8] * 3], rows_per_cluster=1000, std=0.7)
    return points.round().clip(1, 10), truth


def make_narrow_gap(row_count=4000, seed=0):
    """Return uniform points in a square, split by a sinusoidal gap of twice their mean spacing."""
    points = np.random.default_rng(seed).random((row_count, 2))
    offsets = points[:, 0] - 0.5 - 0.05 * np.sin(6 * points[:, 1])
    is_outside_gap = abs(offsets) > 1 / np.sqrt(row_count)
    return points[is_outside_gap], (offsets[is_outside_gap] > 0).astype(int)


def make_ring(rng, row_count, std=0.05):
    angles = rng.uniform(0, 2 * np.pi, row_count)
    return rng.normal(np.column_stack([np.cos(angles), np.sin(angles)]), std)


def compute_ari(truth, labels):
    return cvi.evaluate(truth, labels, "ari", noise=-1, noise_as="singletons")
