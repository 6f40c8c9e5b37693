"""Score the topics that HDBSCAN finds in an embedding column.

The embeddings are synthetic, so the example needs no language model. To score your own documents,
replace the result of `generate_documents` with a frame that has an Array column.
"""

import numpy as np
import polars as pl
import polars_cvi as cvi
from sklearn.cluster import HDBSCAN


def generate_documents(row_count: int, feature_count: int = 128) -> pl.DataFrame:
    """Generate unit vectors in six topics, of which two are similar, with 5% off-topic outliers."""
    rng = np.random.default_rng(0)
    topic_centers = rng.normal(size=(6, feature_count))
    topic_centers[5] = topic_centers[4] + 0.8 * rng.normal(size=feature_count)
    embeddings = topic_centers[rng.integers(0, 6, row_count)]
    embeddings += 0.5 * rng.normal(size=(row_count, feature_count))
    outlier_count = row_count // 20
    embeddings[:outlier_count] = rng.normal(size=(outlier_count, feature_count))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return pl.DataFrame({"embedding": embeddings.astype(np.float32)})


def main(rows: int = 3_000) -> None:
    documents = generate_documents(rows)
    model = HDBSCAN(min_cluster_size=15, metric="cosine", copy=True)
    documents = documents.with_columns(topic=model.fit_predict(documents["embedding"].to_numpy()))

    print("Overall scores, from two indices that also score HDBSCAN's noise rows:")
    scores = cvi.scores("embedding", "topic", indices=["disco", "dbcv"], metric="cosine")
    print(documents.select(scores).unnest("scores"))

    print("Mean DISCO score of each topic, lowest first (topic -1 is noise):")
    row_scores = cvi.disco_samples("embedding", "topic", metric="cosine")
    documents = documents.with_columns(disco=row_scores)
    print(documents.group_by("topic").agg(pl.len(), pl.col("disco").mean()).sort("disco"))

    print("The least separated pairs:")
    pair_scores = cvi.by_pair("embedding", "topic", indices="silhouette", metric="cosine")
    print(documents.select(pair_scores).unnest("by_pair").sort("silhouette").head(3))


if __name__ == "__main__":
    main()
