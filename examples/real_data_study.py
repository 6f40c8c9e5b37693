"""Rerun the DCSI paper's study of real data (Gauss, Scheipl and Herrmann, Section 5.2).

It scores the classes of MNIST and Fashion-MNIST on the raw pixels and on a UMAP embedding, prints
the paper's Tables 4 and 6, and draws the DCSI of each pair of classes, as in its Figure 8:

    python real_data_study.py mnist.parquet fashion_mnist.parquet pairs.html

Each Parquet file has a List or Array column `pixels` and a `label` from 0 to 9. The paper uses
10,000 images of each data set. The heatmaps require Altair.
"""

import argparse
from pathlib import Path

import altair as alt
import polars as pl
import polars_cvi as cvi

SPACES = {"raw": "pixels", "umap": "umap"}
AGGREGATES = ["mean", "median", "min", "pooled_mean", "pooled_median", "pooled_worst"]

# FMNIST-5 merges T-shirts with dresses; pullovers, coats and shirts; and all three kinds of shoes.
FMNIST_5_LABELS = {0: 1, 3: 1, 1: 2, 2: 3, 4: 3, 6: 3, 8: 4, 5: 5, 7: 5, 9: 5}


def load_datasets(mnist_path: Path, fashion_path: Path) -> dict[str, pl.DataFrame]:
    """Return the paper's three data sets, each with its embedding in the column `umap`."""
    embedding = cvi.umap("pixels", n_components=3, n_neighbors=10)
    mnist, fashion = (
        pl.read_parquet(path).with_columns(embedding, pl.col("label").cast(pl.Int64))
        for path in (mnist_path, fashion_path)
    )
    merged = fashion.with_columns(pl.col("label").replace_strict(FMNIST_5_LABELS))
    return {"MNIST": mnist, "FMNIST-5": merged, "FMNIST-10": fashion}


def score_spaces(frame: pl.DataFrame, min_pts: int) -> pl.DataFrame:
    """Return Table 4: DBSCAN's highest ARI and four indices, with a row for each space."""
    indices = {
        "dcsi": {"min_pts": min_pts},
        "dsi": {},
        "n2": {"variant": "ecol"},
        "calinski_harabasz": {},
    }
    # The paper's table has no intervals, so this takes the fewest resamples.
    comparison = cvi.compare_features(SPACES, "label", indices, resamples=2, normalize=True)
    scores = frame.select(comparison.struct.unnest()).pivot(
        "index", index="features", values="value"
    )
    max_aris = [
        frame.select(cvi.sweep(features, truth="label").struct.field("ari").max()).item()
        for features in SPACES.values()
    ]
    return scores.insert_column(1, pl.Series("max_ari", max_aris))


def score_aggregates(frame: pl.DataFrame, min_pts: int) -> pl.DataFrame:
    """Return Table 6: the DCSI of the embedding under each way to combine the pairs of classes."""
    return frame.select(
        cvi.dcsi("umap", "label", min_pts=min_pts, aggregate=name).alias(name)
        for name in AGGREGATES
    )


def score_pairs(frame: pl.DataFrame, min_pts: int) -> pl.DataFrame:
    """Return the DCSI of each pair of classes in each space."""
    return pl.concat(
        frame.select(
            cvi.dcsi_pairs(features, "label", min_pts=min_pts).struct.unnest(),
            features=pl.lit(name),
        )
        for name, features in SPACES.items()
    )


def draw_heatmaps(pairs: pl.DataFrame) -> alt.FacetChart:
    cells = alt.Chart(pairs).encode(
        x=alt.X("label_a:O", title=None), y=alt.Y("label_b:O", title=None)
    )
    color = alt.Color("dcsi:Q", scale=alt.Scale(domain=[0, 1], scheme="redyellowblue"))
    values = cells.mark_text(fontSize=9).encode(text=alt.Text("dcsi:Q", format=".2f"))
    heatmap = (cells.mark_rect(opacity=0.8).encode(color=color) + values).properties(
        width=240, height=240
    )
    return heatmap.facet(
        row=alt.Row("features:N", title=None), column=alt.Column("data:N", title=None)
    ).resolve_scale(x="independent", y="independent")


def main(
    mnist_path: Path, fashion_path: Path, output_path: Path, min_pts: int = 50
) -> pl.DataFrame:
    """Print both tables, save the heatmaps to `output_path`, and return Table 4."""
    datasets = load_datasets(mnist_path, fashion_path)
    scores, aggregates, pairs = (
        pl.concat(
            score(frame, min_pts).select(pl.lit(name).alias("data"), pl.all())
            for name, frame in datasets.items()
        )
        for score in (score_spaces, score_aggregates, score_pairs)
    )
    worst_pairs = pairs.filter(features="umap").sort("dcsi", nulls_last=True).head(10)
    with pl.Config(float_precision=2, tbl_width_chars=120):
        print("Table 4, raw against embedded:", scores, sep="\n")
        print("Table 6, the multi-class versions of DCSI:", aggregates, sep="\n")
        print("The least separated pairs in the embeddings:")
        print(worst_pairs.select("data", "label_a", "label_b", "dcsi"))
    draw_heatmaps(pairs).save(output_path)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for argument_name in ("mnist_path", "fashion_path"):
        parser.add_argument(argument_name, type=Path)
    parser.add_argument("output_path", type=Path, nargs="?", default=Path("dcsi_pairs.html"))
    main(**vars(parser.parse_args()))
