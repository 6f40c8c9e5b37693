"""The scripts in examples/ produce their intended results on small inputs."""

import re

from audit_datasets import load_example


def run_example(capsys, name, **sizes):
    load_example(name)["main"](**sizes)
    return capsys.readouterr().out


def test_choose_eps_example_reaches_high_ari(capsys):
    assert float(run_example(capsys, "choose_eps", rows=1_000).split()[-1]) > 0.8


def test_find_wrong_labels_example_recovers_injected_errors(capsys):
    assert re.search(
        r"hold 3[4-6] of the 36 wrong labels", run_example(capsys, "find_wrong_labels")
    )


def test_score_topics_example_prints_pair_scores(capsys):
    assert "silhouette" in run_example(capsys, "score_topics", rows=400).split("pairs:")[1]


def test_gate_batches_example_rejects_only_faulty_batches(capsys):
    monday, tuesday, wednesday = re.split(
        r"\n(?=\w+day)", run_example(capsys, "gate_batches", rows=900)
    )
    assert monday == "monday: published"
    assert "suspect_share" in tuesday
    assert "worst pair" not in tuesday
    assert "worst pair" in wednesday


def test_compare_indices_example_favors_disco_on_nonconvex_clusters():
    table = load_example("compare_indices")["study"](seeds=1)
    correlations = dict(table.select("index", "shaped").rows())
    assert correlations["disco"] > 0.8
    assert correlations["silhouette"] < 0
