"""The permutation test of `baseline`."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import FEATURES, make_blob, make_clean_frame, make_uniform_noise
from polars.testing import assert_frame_equal


def compute_baseline(frame, *indices, **options):
    return frame.select(cvi.baseline(FEATURES, "label", *indices, **options)).unnest("baseline")


def test_baseline_values_match_scores_and_exceed_chance_on_clean_data():
    actual = compute_baseline(make_clean_frame(), None, shuffles=9)
    assert actual.columns == ["index", "value", "chance", "chance_low", "chance_high", "p_value"]
    scores = make_clean_frame().select(cvi.scores(FEATURES, "label")).item()
    assert dict(actual.select("index", "value").iter_rows()) == scores
    # A random subset of a compact blob has the same clustering coefficient as the whole blob.
    assert actual.filter(pl.col("p_value") > 0.1)["index"].to_list() == ["cls_coef"]


def test_chance_level_matches_shuffles_of_non_noise_labels():
    frame = pl.concat([make_clean_frame().gather_every(4), make_uniform_noise(60)])
    label = pl.col("label")
    shuffled = [
        frame.with_columns(label.shuffle(seed).over(label == -1)).select(cvi.disco(FEATURES, label))
        for seed in range(200)
    ]
    values = pl.concat(shuffled)["disco"].to_numpy()
    actual = (
        compute_baseline(frame, shuffles=999).select("chance", "chance_low", "chance_high").row(0)
    )
    expected = [values.mean(), *np.quantile(values, [0.025, 0.975])]
    assert actual == pytest.approx(expected, abs=0.6 * values.std())


def test_p_values_are_uniform_under_shuffled_labels():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(12_000, 2)), schema=FEATURES).with_columns(
        label=rng.integers(0, 3, 12_000), batch=np.arange(12_000) // 30
    )
    tables = frame.group_by("batch").agg(cvi.baseline(FEATURES, "label", "silhouette", shuffles=19))
    p_values = tables["baseline"].list.first().struct["p_value"]
    for level in (0.05, 0.25, 0.5, 0.75):
        assert (p_values <= level + 1e-9).mean() == pytest.approx(level, abs=0.06)


def test_baseline_depends_on_seed_and_not_on_row_order():
    actual = compute_baseline(make_clean_frame(), ["n3", "dunn"])
    assert_frame_equal(
        compute_baseline(
            make_clean_frame().sample(fraction=1, shuffle=True, seed=0), ["n3", "dunn"]
        ),
        actual,
    )
    assert (
        compute_baseline(make_clean_frame(), ["n3", "dunn"], seed=1)["chance"][0]
        != actual["chance"][0]
    )


@pytest.mark.parametrize("normalize", [False, True])
def test_p_value_respects_index_direction(normalize):
    assert (
        compute_baseline(make_clean_frame(), "davies_bouldin", normalize=normalize)[
            "p_value"
        ].item()
        == 0.01
    )


def test_undefined_index_has_null_chance_level():
    assert compute_baseline(make_blob(0, (0, 0)), "n3").row(0) == (
        "n3",
        None,
        None,
        None,
        None,
        None,
    )


@pytest.mark.parametrize("options", [{"shuffles": 0}, {"shuffles": 10**9}, {"seed": -1}])
def test_invalid_option_error_names_the_option(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cvi.baseline(FEATURES, "label", **options)
