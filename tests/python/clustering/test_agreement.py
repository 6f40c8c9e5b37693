"""`ari`, `nmi` and `ami`."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from sklearn import metrics

REFERENCE_FUNCTIONS = {
    "ari": metrics.adjusted_rand_score,
    "nmi": metrics.normalized_mutual_info_score,
    "ami": metrics.adjusted_mutual_info_score,
}
RNG = np.random.default_rng(0)
CASES = [
    ([0], [0]),
    ([0, 0, 0], [1, 1, 1]),
    ([0, 0, 0], [0, 1, 2]),
    ([0, 1, 2], [2, 0, 1]),
    ([0, 0, 1, 1], [-1, 1, -1, 1]),
    ([0, 0, 1, 2], [0, 1, 2, 3]),
    (RNG.integers(0, 4, 3000), RNG.integers(-1, 6, 3000)),
    (RNG.choice([-(2**63), 0, 2**63 - 1], 50), RNG.choice([2**63 - 3, 2**63 - 1], 50)),
    (RNG.choice([2**63, 2**64 - 1], 50), RNG.integers(-128, 128, 50, dtype=np.int8)),
    (RNG.integers(0, 3, 1_100_000) * 2, np.arange(1_100_000, dtype=np.uint32) // 400_000),
    (np.arange(900) // 7, np.arange(900) // 5),
]


@pytest.mark.parametrize("name", REFERENCE_FUNCTIONS)
@pytest.mark.parametrize(("truth", "labels"), CASES)
def test_agreement_matches_scikit_learn(name, truth, labels):
    assert cvi.evaluate(truth, labels, name) == pytest.approx(
        REFERENCE_FUNCTIONS[name](truth, labels), abs=1e-10
    )


@pytest.mark.parametrize("name", REFERENCE_FUNCTIONS)
def test_agreement_applies_noise_as_and_excludes_nulls(name):
    frame = pl.DataFrame({"truth": [*"aaabbbb", None], "found": [0, 0, -1, 2, 2, -1, None, 0]})
    expected = {
        "class": ("aaabbb", [0, 0, -1, 2, 2, -1]),
        "singletons": ("aaabbb", [0, 0, 8, 2, 2, 9]),
        "dropped": ("aabb", [0, 0, 2, 2]),
    }
    for noise_as, (truth, labels) in expected.items():
        value = frame.select(getattr(cvi, name)("truth", "found", noise_as=noise_as)).item()
        assert value == pytest.approx(REFERENCE_FUNCTIONS[name](list(truth), labels))
    assert frame.clear().select(getattr(cvi, name)("truth", "found")).item() is None


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_agreement_is_computed_per_group(engine):
    frame = pl.LazyFrame(
        {"g": [0] * 4 + [1] * 4, "a": [0, 0, 1, 1] * 2, "b": [5, 5, 6, 6, 5, 6, 5, 6]}
    )
    grouped = frame.group_by("g").agg(cvi.ari("a", "b")).sort("g").collect(engine=engine)
    assert grouped["ari"].to_list() == [1.0, -0.5]
    window = frame.select(cvi.ari("a", "b").over("g")).collect(engine=engine)
    assert window["ari"].to_list() == [1.0] * 4 + [-0.5] * 4


def test_unknown_noise_as_is_rejected():
    with pytest.raises(ValueError, match="singletons"):
        cvi.ari("a", "b", noise_as="singleton")
