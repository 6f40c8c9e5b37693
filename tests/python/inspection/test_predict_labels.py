"""`predict_labels`."""

import datetime

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from inspection_datasets import FEATURES, make_blobs, select_table
from polars.exceptions import ComputeError
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier


def predict_new_rows(known, new, features=FEATURES, **options):
    df = pl.concat([known, new], how="diagonal_relaxed")
    return select_table(df, cvi.predict_labels(features, "label", **options)).tail(new.height)


@pytest.mark.parametrize(
    ("points", "labels"),
    [make_moons(3000, noise=0.2, random_state=0), load_digits(return_X_y=True)],
    ids=["moons", "digits"],
)
def test_accuracy_matches_scikit_learn_on_held_out_rows(points, labels):
    accuracies, outlier_fractions = [], []
    for known_rows, new_rows in KFold(5, shuffle=True, random_state=0).split(points):
        known_labels = pl.Series(labels).scatter(new_rows, None)
        table = cvi.evaluate(points, known_labels, "predict_labels")[new_rows]
        classifier = KNeighborsClassifier().fit(points[known_rows], labels[known_rows])
        expected = classifier.score(points[new_rows], labels[new_rows])
        accuracies.append([np.mean(table["label"].to_numpy() == labels[new_rows]), expected])
        outlier_fractions.append(table["is_outlier"].mean())
    actual, expected = np.mean(accuracies, axis=0)
    assert actual >= expected
    assert 0.002 < np.mean(outlier_fractions) < 0.02


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"metric": "gower"}, {"metric": "manhattan"}]
)
def test_far_row_is_outlier_and_changes_no_other_label(options):
    known, new = make_blobs(), make_blobs(100, seed=1)
    far_row = pl.DataFrame({"x": [1e9], "y": [0.0]})
    table = predict_new_rows(known, pl.concat([new.drop("label"), far_row]), **options)
    assert table["is_outlier"][-1]
    assert table["label"].head(-1).to_list() == new["label"].to_list()


def test_outlier_threshold_follows_density_of_each_class():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0, 0.01, 300), rng.normal(1000, 100, 300)])
    known = pl.DataFrame({"x": x, "label": ["tight"] * 300 + ["wide"] * 300})
    table = predict_new_rows(known, pl.DataFrame({"x": [1.0, 1001.0]}), "x")
    assert table.select("label", "is_outlier").rows() == [("tight", True), ("wide", False)]


def test_new_rows_do_not_vote():
    known = pl.DataFrame({"x": [*range(20), *range(100, 120)], "label": [0] * 20 + [1] * 20})
    new = pl.DataFrame({"x": range(20, 100)})
    together = predict_new_rows(known, new, "x")
    separate = pl.concat(predict_new_rows(known, new[i : i + 1], "x") for i in range(0, 80, 9))
    assert together.gather_every(9).equals(separate)


def test_noise_and_small_classes_are_predicted():
    known = pl.DataFrame({"x": [*range(50), 200, 201, 202, 900], "label": [0] * 50 + [1, 1, 1, -1]})
    assert predict_new_rows(known, pl.DataFrame({"x": [203, 890]}), "x")["label"].to_list() == [
        1,
        -1,
    ]


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series(["a", "b"]),
        pl.Series(["a", "b"], dtype=pl.Categorical),
        pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])),
        pl.Series([True, False]),
        pl.Series([-1, 1], dtype=pl.Int8),
        pl.Series([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=lambda labels: str(labels.dtype.base_type()),
)
def test_label_keeps_its_dtype(labels):
    df = pl.DataFrame({"x": [0, 10, 9], "label": labels.extend_constant(None, 1)})
    predicted = select_table(df, cvi.predict_labels("x", "label"))["label"]
    assert predicted.dtype == labels.dtype
    assert predicted.to_list() == [*labels, labels[1]]


def test_labeled_rows_keep_their_label_and_rows_without_features_get_none():
    df = pl.DataFrame({"x": [0, 0, 0, None, None], "label": ["a", "a", "b", "c", None]})
    kept = [{"label": label, "confidence": 1.0, "is_outlier": False} for label in "aabc"]
    assert df.select(cvi.predict_labels("x", "label")).to_series().to_list() == [*kept, None]


def test_tied_neighbors_all_vote():
    known = pl.DataFrame({"word": [f"w{i}" for i in range(40)], "label": [0] * 10 + [1] * 30})
    table = predict_new_rows(known, pl.DataFrame({"word": ["new"]}), "word", metric="hamming")
    assert table.select("label", "confidence").row(0) == (1, 0.75)


def test_missing_labels_and_invalid_k_are_rejected():
    df = make_blobs(20).with_columns(label=pl.lit(None, pl.Int64))
    with pytest.raises(ComputeError, match="both a label and features must be at least 1, not 0"):
        df.select(cvi.predict_labels(FEATURES, "label"))
    with pytest.raises(ValueError, match="predict_labels cannot take k=0"):
        cvi.predict_labels(FEATURES, "label", k=0)
