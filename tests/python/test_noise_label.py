"""Whether `noise="auto"` interprets the label -1 as noise or as a class."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from polars.exceptions import ComputeError
from sklearn import datasets
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.preprocessing import scale


def make_classes(class_count, gap=10, feature_count=2):
    """Return a frame of equally dense classes, labeled from -1."""
    labels = np.arange(900) % class_count - 1
    points = np.random.default_rng(0).normal(size=(900, feature_count)) + gap * labels[:, None]
    return pl.DataFrame(points).with_columns(label=labels)


@pytest.mark.parametrize(
    "name", ["n3", "dcsi", "scores", "by_pair", "compare", "dcsi_pairs", "silhouette_samples"]
)
@pytest.mark.parametrize("shape", [(3, 10, 2), (3, 0.1, 20), (6, 10, 5)])
def test_dense_class_minus_one_requires_explicit_noise(shape, name):
    frame, function = make_classes(*shape), getattr(cvi, name)
    options = {"indices": "n3"} if name == "compare" else {}
    with pytest.raises(ComputeError, match="noise=None if it is a class"):
        frame.select(function(pl.all(), "label", **options))
    for noise in (None, -1):
        assert frame.select(function(pl.all(), "label", noise=noise, **options)).height


def test_audit_treats_dense_minus_one_as_class_and_finds_its_errors():
    frame = make_classes(3)
    wrong_rows = np.flatnonzero(frame["label"] != -1)[:90]
    audit = cvi.audit(
        frame.with_columns(frame["label"].scatter(wrong_rows, -1)), "label", indices="n3"
    )
    assert any("Treated -1 as a class" in note for note in audit.notes)
    assert audit.rows.filter("suspect")["row"].sort().to_list() == wrong_rows.tolist()


DATASETS = {
    "moons": datasets.make_moons(600, noise=0.1, random_state=0)[0],
    "wine": scale(datasets.load_wine().data),
    "cancer": scale(datasets.load_breast_cancer().data),
    "digits": datasets.load_digits().data[:900],
}


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize("min_samples", [3, 10, 30])
def test_noise_from_dbscan_and_hdbscan_is_dropped(name, min_samples):
    points = DATASETS[name]
    radii = cvi.evaluate(points, None, "neighbors", k=min_samples)["distances"].list.last()
    models = [
        DBSCAN(radii.quantile(quantile), min_samples=min_samples) for quantile in (0.1, 0.4, 0.8)
    ]
    for model in [*models, HDBSCAN(min_samples, copy=True)]:
        labels = model.fit_predict(points)
        assert cvi.evaluate(points, labels, "n3") == cvi.evaluate(points, labels, "n3", noise=-1)


def test_dense_noise_spread_over_many_clusters_is_dropped():
    """Noise that was found in a projection looks like this in the original features."""
    points, labels = datasets.make_blobs(900, 10, centers=8, random_state=0)
    labels[::5] = -1
    assert cvi.evaluate(points, labels, "dunn") == cvi.evaluate(points, labels, "dunn", noise=-1)
