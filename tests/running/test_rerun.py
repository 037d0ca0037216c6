from pathlib import Path

import pytest

from mi_ray import InputError, Sweep
from mi_ray.analysis.page import Page
from tests.made_up_trials import make_up
from tests.small_methods import FEW_STEPS

# Reads a file, which no fingerprint covers.
LOSS = "def loss(first, second):\n    return 0 * first.sum() + float(open('level').read())\n"


@pytest.mark.slow
def test_chosen_trials_are_trained_again_with_all_that_share_their_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mi_ray.analysis.report._build", lambda study: Page("", []))
    monkeypatch.setattr("mi_ray.analysis.report.effects_lead", lambda study: None)
    Path("unseen.py").write_text(LOSS)
    sweep = Sweep(base=FEW_STEPS | {"train.loss": "unseen:loss"}, grid={"train.lr": [0.1, 0.2]})
    layers = {"encoder.layer": [None, "blocks.1", "blocks.2"]}

    def losses(level, **options):
        Path("level").write_text(str(level))
        return list(sweep.run("out", ray=False, **options)["train_loss"])

    assert losses(1, grid=layers) == losses(2, grid=layers) == [1] * 6
    first = sweep.run("out", dry_run=True, rerun="all")["trial_id"][0]
    assert losses(3) == [1, 1]
    assert losses(4, rerun=first[:6]) == [4, 1]
    assert losses(5, grid=layers) == [4] * 3 + [1] * 3
    assert losses(6, rerun=["train.lr=2e-1"]) == [4, 6]


@pytest.mark.slow
def test_an_arm_is_run_again_under_decide_and_a_slip_removes_nothing(tmp_path, monkeypatch, cli):
    ran = make_up(monkeypatch, lambda config: {"accuracy": config["train.lr"] + 1e-4 * (len(ran) % 5)})
    sweep = Sweep(
        base=FEW_STEPS | {"measure.only": "probe"},
        ablate={"fast": {"train.lr": 0.5}},
        decide={"max_seeds": 5},
    )
    sweep.run(tmp_path, ray=False)
    before = len(ran)
    for slip, message in (("fats", "'fast'"), ("train.lr=7", "0.5"), ("trian.lr=0.5", "'train.lr'")):
        with pytest.raises(InputError, match=message):
            sweep.run(tmp_path, ray=False, rerun=["base", slip])
    status, *_ = cli("run", tmp_path / "sweep.yaml", "--out", tmp_path, "--no-ray", "--rerun", "fast")
    assert status == 0 and [config["train.lr"] for config in ran[before:]] == [0.5] * (before // 2)
