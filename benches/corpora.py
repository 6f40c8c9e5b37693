"""Real embeddings: two public text corpora as MiniLM vectors.

The first use of a corpus computes its embeddings, which takes a few minutes, and caches them.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

WORDNET_DIRECTORY = Path("/usr/share/wordnet")
CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "polars-cvi")
MODEL_NAME = "Xenova/all-MiniLM-L6-v2"
INFERENCE_BATCH_SIZE = 64
INTERPOLATION_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class Corpus:
    """Labeled texts."""

    name: str
    read_texts: Callable[[], tuple[list[str], np.ndarray]]
    has_source: bool
    requirement: str
    """What a user must do if `has_source` is false."""

    @property
    def cache_path(self) -> Path:
        return CACHE_DIRECTORY / f"{self.name}.npz"

    @property
    def is_available(self) -> bool:
        """Whether the embeddings are cached or can be computed."""
        return self.cache_path.exists() or self.has_source

    def load_embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the Float32 unit vectors and their labels."""
        if not self.cache_path.exists():
            texts, labels = self.read_texts()
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            temporary_path = self.cache_path.with_suffix(".part.npz")
            np.savez(temporary_path, points=_embed_texts(texts), labels=labels)
            temporary_path.replace(self.cache_path)
        with np.load(self.cache_path) as cached:
            return cached["points"], cached["labels"]


def report_missing_corpora() -> None:
    for corpus in (WORDNET, PACKAGES):
        if not corpus.is_available:
            print(f"Skipping the benchmarks on {corpus.name}: {corpus.requirement}.", flush=True)


def interpolate_embeddings(
    points: np.ndarray, labels: np.ndarray, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `row_count` synthetic unit vectors that resemble `points`, and their labels.

    Each vector is a weighted sum of one embedding and two of its approximate nearest neighbors. It
    takes the label of that embedding.
    """
    rng = np.random.default_rng(0)
    neighbors = _find_approximate_neighbors(points, rng)
    source_rows = rng.permutation(row_count) % len(points)
    interpolated = np.empty((row_count, points.shape[1]), np.float32)
    for start in range(0, row_count, INTERPOLATION_BATCH_SIZE):
        batch = slice(start, start + INTERPOLATION_BATCH_SIZE)
        batch_rows = source_rows[batch]
        neighbor_indices = rng.integers(neighbors.shape[1], size=(len(batch_rows), 2))
        neighbor_rows = neighbors[batch_rows[:, None], neighbor_indices]
        weights = rng.uniform(0.2, 0.8, (len(batch_rows), 2)).astype(np.float32)
        neighbor_sums = np.einsum("rn,rnf->rf", weights, points[neighbor_rows])
        interpolated[batch] = _normalize_rows(points[batch_rows] + neighbor_sums)
    return interpolated, labels[source_rows]


def _read_definitions() -> tuple[list[str], np.ndarray]:
    """Return the 117,659 definitions of Princeton's WordNet, without their usage examples.

    The label of a definition is the number of its lexicographer file, of which there are 45.
    """
    texts, labels = [], []
    for part_of_speech in ("noun", "verb", "adj", "adv"):
        for line in (WORDNET_DIRECTORY / f"data.{part_of_speech}").read_text().splitlines():
            # The license text at the start of each file is indented.
            if not line.startswith(" "):
                fields, gloss = line.split("|", 1)
                texts.append(re.sub(r'[;:]?\s*"[^"]*"', "", gloss).strip(" ;"))
                labels.append(int(fields.split()[1]))
    return texts, np.array(labels, np.int32)


def _read_package_descriptions() -> tuple[list[str], np.ndarray]:
    """Return the one-line descriptions in the system's APT package lists, labeled by section.

    Many descriptions are equal or differ in one word, and the sections have very unequal sizes.
    """
    index = subprocess.check_output(["apt-cache", "dumpavail"], text=True)
    records = [
        dict(re.findall(r"^(Description|Section)[\w-]*(?<!-md5): (.*)", record, re.MULTILINE))
        for record in index.split("\n\n")
    ]
    records = [record for record in records if len(record) == 2]
    _, labels = np.unique([record["Section"] for record in records], return_inverse=True)
    return [record["Description"] for record in records], labels.astype(np.int32)


def _embed_texts(texts: list[str]) -> np.ndarray:
    """Return the mean of each text's token vectors, normalized to unit length."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL_NAME, "tokenizer.json"))
    tokenizer.no_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL_NAME, "onnx/model.onnx"), options)

    token_ids = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    token_counts = np.array([len(text_ids) for text_ids in token_ids])
    points = np.empty((len(texts), 384), np.float32)
    # The texts of a batch have the same token count, so that they need no padding.
    for token_count in np.unique(token_counts):
        row_indices = np.flatnonzero(token_counts == token_count)
        batch_starts = range(INFERENCE_BATCH_SIZE, len(row_indices), INFERENCE_BATCH_SIZE)
        for batch_rows in np.split(row_indices, batch_starts):
            input_ids = np.array([token_ids[row_index] for row_index in batch_rows])
            inputs = {
                "input_ids": input_ids,
                "attention_mask": np.ones_like(input_ids),
                "token_type_ids": np.zeros_like(input_ids),
            }
            points[batch_rows] = model.run(None, inputs)[0].mean(axis=1)
    return _normalize_rows(points)


def _find_approximate_neighbors(
    points: np.ndarray, rng: np.random.Generator, neighbor_count: int = 20
) -> np.ndarray:
    """Return the row indices of the `neighbor_count` approximate nearest neighbors of each row.

    The rows are partitioned by the nearest of 64 random pivots, and each partition is searched
    exhaustively.
    """
    pivots = points[rng.choice(len(points), 64, replace=False)]
    assignments = (points @ pivots.T).argmax(axis=1)
    neighbors = np.empty((len(points), neighbor_count), np.int64)
    for pivot_index in np.unique(assignments):
        row_indices = np.flatnonzero(assignments == pivot_index)
        similarities = points[row_indices] @ points[row_indices].T
        np.fill_diagonal(similarities, -np.inf)
        nearest = np.argpartition(-similarities, neighbor_count, axis=1)[:, :neighbor_count]
        neighbors[row_indices] = row_indices[nearest]
    return neighbors


def _normalize_rows(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True)


WORDNET = Corpus(
    "wordnet", _read_definitions, WORDNET_DIRECTORY.exists(), "install the wordnet-base package"
)
PACKAGES = Corpus(
    "packages", _read_package_descriptions, bool(shutil.which("apt-cache")), "run them on Debian"
)
