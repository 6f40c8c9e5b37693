"""Trials of `audit` and of cleanlab on labelings whose errors are known."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import polars_cvi as cvi
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from dataset import REAL_DATA_DIRECTORY
from generators import LabeledPoints

CALIBRATION_BIN_EDGES = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95]


@dataclass(frozen=True)
class Detection:
    """The output of one tool, in the order of the input rows."""

    flags: np.ndarray
    error_scores: np.ndarray


@dataclass
class Trial:
    """One labeling of `points`. Each tool runs when its result is first read."""

    points: np.ndarray
    labels: np.ndarray
    is_mislabeled: np.ndarray

    @cached_property
    def audit(self) -> cvi.Audit:
        # The choice of indices affects no result that the trials read.
        return cvi.audit(self.points, self.labels, indices="n3")

    @cached_property
    def audit_detection(self) -> Detection:
        # `audit.rows` lists the most likely errors first, so a row's score is its negated rank.
        ranks = np.argsort(self.audit.rows["row"].to_numpy())
        return Detection(self.get_audit_column("suspect"), -ranks)

    @cached_property
    def cleanlab_by_votes(self) -> Detection:
        """cleanlab on the class fractions among each row's 10 nearest neighbors."""
        search = NearestNeighbors(n_neighbors=10).fit(self._scale_points())
        labels = encode_labels(self.labels)
        neighbor_labels = labels[search.kneighbors(return_distance=False)]
        return run_cleanlab(labels, np.eye(labels.max() + 1)[neighbor_labels].mean(axis=1))

    @cached_property
    def cleanlab_by_regression(self) -> Detection:
        """cleanlab on the predictions of logistic regression, in five-fold cross-validation."""
        labels, folds = encode_labels(self.labels), KFold(5, shuffle=True, random_state=0)
        model = LogisticRegression(max_iter=1000)
        probabilities = cross_val_predict(
            model, self._scale_points(), labels, cv=folds, method="predict_proba"
        )
        return run_cleanlab(labels, probabilities)

    def get_audit_column(self, name: str) -> np.ndarray:
        """Return the column `name` of `audit.rows` in the order of the input rows."""
        return self.audit.rows.sort("row")[name].to_numpy()

    def compute_f1(self, detection: Detection) -> float:
        return f1_score(self.is_mislabeled, detection.flags)

    def compute_average_precision(self, detection: Detection) -> float:
        return average_precision_score(self.is_mislabeled, detection.error_scores)

    def _scale_points(self) -> np.ndarray:
        """Return the points with the scaling that the audit selected."""
        is_standardized = any(note.startswith("Z-scored") for note in self.audit.notes)
        return scale(self.points) if is_standardized else self.points


def run_cleanlab(labels: np.ndarray, probabilities: np.ndarray) -> Detection:
    """Return cleanlab's flags, and one minus its self-confidence: the probability of the label."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "May not flag all label issues")
        flags = find_label_issues(labels, probabilities, n_jobs=1)
    return Detection(flags, 1 - probabilities[np.arange(len(labels)), labels])


def inject_label_errors(
    true_labels: np.ndarray, error_rate: float, *, to_next_class: bool
) -> np.ndarray:
    """Return a copy of `true_labels` in which a fraction `error_rate` of the labels is changed.

    The new label is the next class if `to_next_class` is true, and a random other class otherwise.
    """
    rng = np.random.default_rng([2024, round(100 * error_rate), to_next_class])
    class_count, labels = true_labels.max() + 1, true_labels.copy()
    changed_rows = rng.choice(len(labels), round(error_rate * len(labels)), replace=False)
    labels[changed_rows] += 1 if to_next_class else rng.integers(1, class_count, len(changed_rows))
    return labels % class_count


def encode_labels(labels: np.ndarray | pl.Series) -> np.ndarray:
    """Map `labels` to consecutive integers from 0, as cleanlab requires."""
    return np.unique(labels, return_inverse=True)[1]


def load_real_table(name: str) -> LabeledPoints:
    frame = pl.read_parquet(REAL_DATA_DIRECTORY / "tables" / f"{name}.parquet")
    return frame.drop("label").to_numpy(), encode_labels(frame["label"])


def compute_calibration(trials: list[Trial]) -> pl.DataFrame:
    """Bin the rows by `p_wrong`, and return each bin's mean `p_wrong` and observed error rate."""
    predictions = pl.concat(
        pl.DataFrame(
            {"p_wrong": trial.get_audit_column("p_wrong"), "error rate": trial.is_mislabeled}
        )
        for trial in trials
    )
    bin_index = pl.lit(pl.Series(CALIBRATION_BIN_EDGES)).search_sorted(pl.col("p_wrong"))
    bins = predictions.group_by(bin_index.alias("bin"))
    return bins.agg(pl.len().alias("rows"), pl.all().mean()).sort("p_wrong")


def print_frame(title: str, frame: pl.DataFrame) -> None:
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        float_precision=3,
        tbl_hide_dataframe_shape=True,
        tbl_hide_column_data_types=True,
        fmt_str_lengths=60,
    ):
        print(f"\n{title}\n{frame}", flush=True)
