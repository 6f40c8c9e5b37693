"""Seeded data sets, as NumPy arrays for the peers and as a Polars frame for polars-cvi."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import corpora
import generators

REAL_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "real"
"""The location of the optional public data sets that the quality benchmarks read."""
NEWS_PATH = REAL_DATA_DIRECTORY / "news.parquet"


@dataclass(frozen=True)
class Dataset:
    """The input of a benchmarked call. `frame` is empty if `points` is a sparse matrix."""

    points: np.ndarray
    labels: np.ndarray
    group_count: int
    frame: pl.DataFrame


@dataclass(frozen=True)
class DatasetSpec:
    """The parameters of a data set, which are sent to a worker process in place of the data."""

    row_count: int
    feature_count: int = 2
    generator: generators.PointGenerator = generators.generate_blobs
    class_count: int = 10
    noise_fraction: float = 0.0
    """The fraction of rows that are replaced by uniform noise with the label -1."""
    use_float32: bool = False
    use_array_column: bool = False
    """Whether the frame stores all features in one Array column."""
    text_feature_count: int = 0
    """The number of leading features that are binned and converted to text."""
    null_fraction: float = 0.0
    """The fraction of the cells of the frame's feature columns that are null."""
    label_dtype: type[pl.DataType] | pl.Enum | None = None
    """The dtype that the labels are cast to, by way of String. None keeps them as integers."""
    group_count: int = 0
    """The number of equal contiguous row ranges in the `group` column, or 0 for no such column."""
    has_skewed_groups: bool = False
    """Whether the first half of the groups is merged into one group."""
    labeling_count: int = 0
    """The number of `labeling_*` columns, which simulate a sweep over a clustering parameter."""

    def __str__(self) -> str:
        name = generators.get_generator_name(self.generator).replace("_", " ")
        size = f"{self.row_count:,}"
        if self.group_count:
            size = f"{self.group_count:,} groups of {self.row_count // self.group_count:,}"
        description = f"{name} {size} × {self.feature_count}"
        if self.class_count != DatasetSpec.class_count:
            description += f" in {self.class_count:,} classes"
        return description

    @property
    def is_available(self) -> bool:
        """Whether the data set can be built. Only real data needs files that may be missing."""
        return {
            generators.sample_wordnet: corpora.WORDNET.is_available,
            generators.sample_packages: corpora.PACKAGES.is_available,
            sample_mnist: REAL_DATA_DIRECTORY.exists(),
            sample_topics: REAL_DATA_DIRECTORY.exists(),
        }.get(self.generator, True)

    def build_dataset(self) -> Dataset:
        """Generate the data set. Equal specifications give equal data."""
        rng = np.random.default_rng(0)
        points, labels = self.generator(rng, self.row_count, self.feature_count, self.class_count)
        if not isinstance(points, np.ndarray):
            return Dataset(points, labels, 0, pl.DataFrame())
        noise_rows = np.flatnonzero(rng.random(self.row_count) < self.noise_fraction)
        if len(noise_rows):
            noise_shape = (len(noise_rows), self.feature_count)
            points[noise_rows] = rng.uniform(points.min(0), points.max(0), noise_shape)
            labels[noise_rows] = -1
        points = np.ascontiguousarray(points, np.float32 if self.use_float32 else None)

        columns = {**self._build_feature_columns(points), "label": labels}
        for name in list(columns)[:-1] if self.null_fraction else []:
            null_rows = np.flatnonzero(rng.random(self.row_count) < self.null_fraction)
            columns[name] = pl.Series(columns[name]).scatter(null_rows, None)
        if self.label_dtype:
            columns["label"] = pl.Series(labels).cast(pl.String).cast(self.label_dtype)
        if self.group_count:
            group_ids = np.arange(self.row_count) * self.group_count // self.row_count
            min_group_id = self.group_count // 2 if self.has_skewed_groups else 0
            columns["group"] = group_ids.clip(min_group_id)
        for step in range(self.labeling_count):
            # Each step splits every cluster into `step + 1` parts and labels more rows as noise.
            split_labels = labels * (step + 1) + (points[:, 0] % (step + 1)).astype(int)
            is_added_noise = rng.random(self.row_count) < self.noise_fraction * step / 5
            is_noise = (labels == -1) | is_added_noise
            columns[f"labeling_{step}"] = np.where(is_noise, -1, split_labels)
        return Dataset(points, labels, self.group_count, pl.DataFrame(columns))

    def _build_feature_columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        if self.use_array_column:
            return {"x": points}
        return {
            f"x{i}": (values // 4).astype(str) if i < self.text_feature_count else values.copy()
            for i, values in enumerate(points.T)
        }


def read_vectors(name: str) -> generators.LabeledPoints:
    """Return the Float32 vectors of the real data set `name`, and its labels as integers."""
    frame = pl.read_parquet(REAL_DATA_DIRECTORY / f"{name}.parquet")
    vectors = frame.drop("label").to_series()
    points = vectors.cast(pl.Array(pl.Float32, len(vectors[0]))).to_numpy(writable=True)
    return points, frame["label"].rank("dense").to_numpy()


def sample_mnist(
    _rng: np.random.Generator, row_count: int, _feature_count: int, _class_count: int
) -> generators.LabeledPoints:
    points, labels = read_vectors("mnist")
    return points[:row_count], labels[:row_count]


def sample_topics(
    _rng: np.random.Generator, row_count: int, _feature_count: int, _class_count: int
) -> generators.LabeledPoints:
    points, labels = read_vectors("topics/stackoverflow")
    return points[:row_count], labels[:row_count]


def make_noisy_blobs_spec(row_count: int, feature_count: int = 2) -> DatasetSpec:
    """Specify blobs with 5% uniform noise, for the indices that score noise."""
    return DatasetSpec(row_count, feature_count, noise_fraction=0.05)


EMBEDDINGS = DatasetSpec(
    20_000, 384, generators.generate_embeddings, use_float32=True, use_array_column=True
)
WORDNET = DatasetSpec(
    117_659, 384, generators.sample_wordnet, 45, use_float32=True, use_array_column=True
)
PACKAGES = DatasetSpec(
    63_000, 384, generators.sample_packages, 58, use_float32=True, use_array_column=True
)
MNIST = DatasetSpec(10_000, 784, sample_mnist, use_float32=True, use_array_column=True)
TOPICS = DatasetSpec(5_000, 384, sample_topics, 20, use_float32=True, use_array_column=True)
