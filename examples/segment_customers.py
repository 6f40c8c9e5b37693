"""Segment a mixed table of customers: cluster, check stability, describe, and assign new rows.

The table has numbers in different units, a category and nulls, so its distance is Gower's.
"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import polars_cvi as cvi

FEATURES = ["age", "monthly_spend", "support_calls", "plan", "rating"]
MIN_STABLE_JACCARD = 0.75


def generate_customers(row_count: int, seed: int) -> pl.DataFrame:
    """Generate students, families and businesses. Businesses rarely leave a rating."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, row_count, p=[0.45, 0.35, 0.2])
    has_rating = rng.random(row_count) < np.array([0.95, 0.9, 0.2])[kind]
    rating = np.where(has_rating, rng.normal(3.8, 0.4, row_count).round(1), np.nan)
    return pl.DataFrame(
        {
            "age": rng.normal(np.array([23, 41, 48])[kind], 4).round(),
            "monthly_spend": rng.lognormal(np.log([15, 60, 240])[kind], 0.25).round(2),
            "support_calls": rng.poisson(np.array([2, 5, 12])[kind]),
            "plan": np.array(["prepaid", "family", "corporate"])[kind],
            "rating": pl.Series(rating).fill_nan(None),
        }
    )


def main(row_count: int = 3_000) -> None:
    customers = generate_customers(row_count, seed=0)
    customers = customers.with_columns(segment=cvi.cluster(FEATURES, metric="gower"))

    stability = customers.select(cvi.measure_stability(FEATURES, metric="gower"))
    stability = stability.unnest("measure_stability")
    stable_count = (stability["jaccard"] >= MIN_STABLE_JACCARD).sum()
    print(f"{stability.height} segments, of which {stable_count} are stable")

    descriptions = customers.select(cvi.describe_clusters(FEATURES, "segment", top=5))
    for segment, size, exemplars, features in descriptions.unnest("describe_clusters").rows():
        print(f"\nSegment {segment} has {size:,} customers, such as {customers.row(exemplars[0])}")
        for feature in features:
            print("  {effect_size:.2f}  {name}: {inside}, against {outside}".format(**feature))

    # The labeled table is the model. A later job reads it, appends new rows, and predicts.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "segments.parquet"
        customers.write_parquet(path)
        known = pl.read_parquet(path)
    unusual_customer = pl.DataFrame([[95.0], [900.0], [60], ["prepaid"], [1.0]], FEATURES)
    new = pl.concat([generate_customers(140, seed=1), unusual_customer])
    predictions = (
        pl.concat([known, new], how="diagonal")
        .with_columns(cvi.predict_labels(FEATURES, "segment", metric="gower"))
        .tail(new.height)
        .drop("segment")
        .unnest("predict_labels")
    )
    print("\nNew customers by segment:", predictions.group_by("label").len().sort("label").rows())
    print("Outliers among the new customers:", predictions.filter("is_outlier"), sep="\n")


if __name__ == "__main__":
    main()
