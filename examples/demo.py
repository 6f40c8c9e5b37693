"""Score a correct and an incorrect clustering of synthetic data, then each pair of clusters."""

import math
import random

import polars as pl
import polars_cvi as cvi

FEATURES = ["x", "y"]


def generate_noisy_rings(rows_per_ring: int, outlier_count: int) -> pl.DataFrame:
    """Generate concentric rings of radius 2, 3 and 6, and uniform outliers labeled -1."""
    rng = random.Random(0)
    rows = []
    for label, radius in enumerate([2.0, 3.0, 6.0]):
        for _ in range(rows_per_ring):
            angle, distance = rng.uniform(0, math.tau), radius + rng.triangular(-0.25, 0.25)
            rows.append((distance * math.cos(angle), distance * math.sin(angle), label))
    rows += [(rng.uniform(-9, 9), rng.uniform(-9, 9), -1) for _ in range(outlier_count)]
    return pl.DataFrame(rows, schema=[*FEATURES, "rings"], orient="row")


def main() -> None:
    df = generate_noisy_rings(rows_per_ring=5_000, outlier_count=150)
    # The incorrect clustering splits the plane into three wedges, as k-means does on this data.
    wedge_label = (pl.arctan2("y", "x") + math.pi) // (math.tau / 3)
    df = df.with_columns(wedges=wedge_label.cast(int))

    indices = ["disco", "dcsi", "dbcv", "silhouette"]
    comparison = df.select(cvi.compare(FEATURES, ["rings", "wedges"], indices)).unnest("compare")
    pairs = df.select(cvi.dcsi_pairs(FEATURES, "rings")).unnest("dcsi_pairs")

    with pl.Config(float_precision=3, tbl_hide_dataframe_shape=True, tbl_width_chars=100):
        print(f"Two clusterings of {df.height:,} rows. Only the silhouette prefers the wrong one:")
        print(comparison.select("labels", *indices))
        print("\nDCSI of each pair of rings, from the least to the most separated:")
        print(pairs.drop("row_a", "row_b").sort("dcsi"))


if __name__ == "__main__":
    main()
