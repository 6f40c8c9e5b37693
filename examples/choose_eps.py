"""Select DBSCAN's `eps` without true labels, on two rings with outliers.

Over a wide range of `eps`, the highest DISCO score often belongs to a degenerate clustering: one
large cluster and a few outliers. `sweep` extracts its candidate clusterings from one hierarchy and
never selects a degenerate one.
"""

import numpy as np
import polars as pl
import polars_cvi as cvi
from sklearn.datasets import make_circles


def noisy_rings(
    row_count: int, outlier_fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and labels of two concentric rings and of uniform outliers labeled -1."""
    outlier_count = round(row_count * outlier_fraction)
    ring_points, ring_labels = make_circles(
        row_count - outlier_count, noise=0.04, factor=0.5, random_state=seed
    )
    outliers = np.random.default_rng(seed).uniform(-1.5, 1.5, (outlier_count, 2))
    labels = np.concatenate([ring_labels, np.full(outlier_count, -1)])
    return np.vstack([ring_points, outliers]), labels


def main(rows: int = 2_000) -> None:
    points, true_labels = noisy_rings(rows, outlier_fraction=0.1, seed=0)
    frame = pl.DataFrame({"point": points, "true_label": true_labels})

    candidates = frame.select(cvi.sweep("point", min_pts=10)).unnest("sweep")
    eps = candidates.filter("chosen")["eps"].item()
    frame = frame.with_columns(cvi.cluster("point", eps=eps, min_pts=10))
    ari = frame.select(cvi.ari("true_label", "cluster")).item()

    with pl.Config(tbl_rows=-1, float_precision=3):
        print(candidates)
    print(f"Selected eps: {eps:.3f}")
    print(f"ARI against the true labels: {ari:.2f}")


if __name__ == "__main__":
    main()
