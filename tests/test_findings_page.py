"""docs/findings.md is what the stored summaries say, and a run reaches it through them."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from benchmarks.findings import __main__ as script
from benchmarks.findings import page, summaries
from benchmarks.findings.claims import PAPERS
from benchmarks.findings.runs import RUNS
from mi_ray import InputError, Sweep
from tests.made_up_trials import make_up

CLAIMS = [claim for _, claims in PAPERS.values() for claim in claims]


def test_the_page_is_current():
    assert page.PAGE.read_text("utf-8") == page.page(summaries.load()), (
        "Run: python -m benchmarks.findings page"
    )


def test_every_claim_has_a_row_and_a_run_and_every_stored_finding_a_row():
    declared = {(run.sweep.report, name) for run in RUNS.values() for name in run.sweep.claims}
    ours_alone = {("bit_masking", "classes_in_top_bits")}
    assert {(claim.report, claim.name) for claim in CLAIMS} == declared - ours_alone
    assert all(any(run.covers(claim.report, claim.name) for run in RUNS.values()) for claim in CLAIMS)
    for name, summary in summaries.load().items():
        assert all(RUNS[name].covers(summary["report"], each["name"]) for each in summary["findings"])


def test_a_row_shows_both_readers_and_why_it_is_open():
    finding = {"name": "bits_unharmed", "case": "equal steps", "unit": "bits", "verdict": "cannot tell"}
    finding |= {"difference": 0.2, "low": 0.1, "high": 0.3, "seeds_needed": 1200}
    finding |= {"linear_difference": -0.1, "linear_low": -0.4, "linear_high": 0.2}
    text = page.page({"batch_size-mnist": {"findings": [finding]}})
    assert (
        "no information, at equal steps | – | +0.20 bits [+0.10, +0.30], linear −0.10 [−0.40, +0.20] | "
        "cannot tell (needs 1,200 seeds) | [`batch_size-mnist`]"
    ) in text
    assert "K=2 loses no information | 6 bits || not measured |" in text


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Summaries and a page of its own, and `losses-cifar` on small generated images."""
    (stored := tmp_path / "summaries").mkdir()
    monkeypatch.setattr(summaries, "STORED", stored)
    monkeypatch.setattr(summaries, "committed_state", lambda: "abc1234")
    monkeypatch.setattr(page, "PAGE", tmp_path / "findings.md")
    run = RUNS["losses-cifar"]
    small = {"data": {"name": "cdp", "path": None, "n_train": 128, "n_val": 64, "n_test": 64}}
    keys = {"variables": {"cifar10": None}, "decide": {"max_seeds": 8}}
    sweep = Sweep("losses-cifar", small, extends=run.sweep, **keys)
    monkeypatch.setitem(RUNS, "losses-cifar", replace(run, sweep=sweep))
    return ["run", "losses-cifar", "--no-ray", "--out", str(tmp_path / "out"), "--cifar10", str(tmp_path)]


@pytest.mark.slow
def test_a_run_reaches_the_page_and_is_not_made_twice(repository, tmp_path, monkeypatch):
    def truth(config):
        accuracy = {
            "class": 0.6,
            "supcon": 0.65 + config["seed"] / 1000,
            "simclr": 0.5 - config["seed"] / 1000,
        }
        accuracy = accuracy.get(config["train.pairing"], 0.3)
        return {"accuracy": accuracy, "val_accuracy": accuracy, "mi_class_bits": 1.0}

    ran = make_up(monkeypatch, truth)
    monkeypatch.setattr("mi_ray.analysis.reports.losses._plot", lambda *_: "")
    assert script.main(["page"]) == 0 and "supported" not in page.PAGE.read_text("utf-8")
    assert script.main(repository) == script.main(repository) == 0 and len(ran) == 4 * 5 + 1
    # 5.0 to 5.3 points over 4 seeds, at the first of five looks: t(3) at 0.05 × 0.2^1.5 is 7.75
    assert "| +5.15 points [+4.65, +5.65] | supported | [`losses-cifar`]" in page.PAGE.read_text("utf-8")
    assert list(summaries.load()) == ["losses-cifar"]
    stored = summaries.load()["losses-cifar"]
    assert (stored["commit"], stored["looks"], stored["findings"][0]["n"]) == ("abc1234", [4, 8], 4)
    assert stored["command"].endswith("losses-cifar --cifar10 CIFAR10") and str(tmp_path) not in json.dumps(
        stored
    )


def test_nothing_is_stored_of_a_run_with_a_failed_trial(repository, monkeypatch, capsys):
    make_up(monkeypatch, lambda config: 1 / 0)
    assert script.main(repository) == 2 and "--retry-failed" in capsys.readouterr().err
    assert not summaries.load()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["losses"], "losses-cifar"),
        ([], "needs --mnist"),
        (["losses-cifar", "--cifar10", "nowhere"], "not exist"),
    ],
)
def test_a_wrong_name_or_missing_data_is_refused_at_once(words, cause, repository, capsys):
    assert script.main(["run", *words]) == 2 and cause in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_rules_that_are_not_committed_are_refused(tmp_path):
    (tmp_path / "sweeps").mkdir()
    (tmp_path / "sweeps/losses.py").write_text("margin = 1")
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*who, "commit", "-m", "Rules"]):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "findings.md").write_text("A page may change.")
    assert len(summaries.committed_state(tmp_path)) >= 7
    (tmp_path / "sweeps/losses.py").write_text("margin = 0")
    with pytest.raises(InputError, match=r"sweeps/losses\.py differs"):
        summaries.committed_state(tmp_path)
