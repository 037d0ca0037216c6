"""What a sweep declares for its claims: rules, baselines, and the editions that old folders ran."""

from dataclasses import replace

import pandas as pd
import pytest

from mi_ray import InputError, Sweep
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.trainables import encoder
from mi_ray.tune.launch import Launch
from tests.made_up_trials import make_up, noise

SMALL = {"data": {"n_train": 128, "n_val": 64, "n_test": 64}}


def planned(sweep, out, **changes):
    return sweep.prepare(out, "laptop", {"base": SMALL, **changes}, Launch())


def test_pixels_are_one_more_trial_and_only_when_asked_for(tmp_path):
    sweep = Sweep(grid={"train.lr": [0.001, 0.01]}, seeds=2, control=True)
    plain, both = (
        planned(sweep, tmp_path, control=control).manifest.trials
        for control in (None, ["untrained", "pixels"])
    )
    [pixels] = [entry for entry in both if entry.id not in {each.id for each in plain}]
    assert len(plain) == 6 and len(both) == 7 and pixels.label == "pixels seed=0"
    assert {entry.control_id for entry in both if entry.baseline == "untrained"} == {pixels.id}
    with pytest.raises(InputError, match="pixels"):
        Sweep(control=["untrained", "pixel"])


def test_a_control_with_loaded_weights_is_not_called_untrained(tmp_path):
    (tmp_path / "weights.pt").write_bytes(b"planning reads no tensor")
    sweep = Sweep(base={"encoder.weights": tmp_path / "weights.pt"}, control=True)
    assert planned(sweep, tmp_path / "out").manifest.trials[-1].label == "pretrained seed=0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "trials"), [("losses", 18), ("negatives", 15), ("temperature", 42), ("batch_size", 15)]
)
@pytest.mark.parametrize("extended", [False, True])
def test_a_folder_of_the_first_edition_keeps_its_data_and_trials(name, trials, extended, tmp_path, caplog):
    sweep = Sweep("mine", extends=name) if extended else Sweep.load(name)
    today = planned(sweep, tmp_path)
    assert {entry.config["data.difficulty"] for entry in today.manifest.trials} == {0.25}
    today.folder.write_manifest(replace(today.manifest, edition=1))
    for _ in range(2):  # it stays so, once this version has written to it
        resumed = planned(sweep, tmp_path)
        configs = [entry.config for entry in resumed.manifest.trials]
        assert len(configs) == trials and "earlier edition" in caplog.text
        assert not any(c.get(f"{part}.difficulty") for c in configs for part in ("data", "negatives"))
        resumed.folder.write_manifest(resumed.manifest)


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"peek": {"rule": "above", "margin": 1}}, "peak"),
        ({"peak": {"rule": "over", "margin": 1}}, "above"),
        ({"peak": {"rule": "above", "margin": -1}}, "margin"),
        ({"peak": 1}, "claims.peak"),
    ],
)
def test_a_wrong_claim_is_refused(claims, words, tmp_path):
    with pytest.raises(InputError, match=words):
        planned(Sweep(extends="augmentation", claims=claims), tmp_path)


def test_a_rule_that_changes_after_a_run_is_warned_of(tmp_path, caplog):
    first = planned(Sweep("mine", extends="augmentation"), tmp_path)
    first.folder.write_manifest(first.manifest)
    planned(Sweep("mine", extends="augmentation"), tmp_path)
    older = planned(Sweep.load("pretrained"), tmp_path / "older", grid={"encoder.name": ["small_cnn"]})
    del older.manifest.claims["mi_explains"]  # as if it had run before that claim was added
    older.folder.write_manifest(older.manifest)
    planned(Sweep.load("pretrained"), tmp_path / "older", grid={"encoder.name": ["small_cnn"]})
    assert "claims" not in caplog.text
    planned(Sweep("mine", extends="augmentation", claims={"peak": {"rule": "above", "margin": 0}}), tmp_path)
    assert "other `claims`" in caplog.text


@pytest.mark.slow
def test_decide_gives_seeds_to_the_settings_of_open_claims(tmp_path, monkeypatch):
    def truth(config):
        learned, luck = config["train.epochs"] > 0, noise(config, "train.batch_size", "train.epochs")
        accuracy = 0.3 + 0.6 * learned + 0.02 * luck - 0.01 * (config["train.batch_size"] == 2)
        bits = dict.fromkeys(["mi_class_bits", "mi_class_network_bits"], 5 * learned + 0.01 * luck)
        return {"accuracy": accuracy, "label_entropy_bits": 6.0, **bits}

    make_up(monkeypatch, truth, figures=True)
    table = Sweep.load("batch_size").run(
        tmp_path, set=SMALL | {"decide.max_seeds": 5, "arm": "equal epochs"}, ray=False
    )
    assert table[~table["control"]].groupby("train.batch_size").size().to_dict() == {
        2: 5,
        8: 3,
        32: 3,
        256: 5,
    }
    assert pd.read_csv(tmp_path / "tables/claims.csv")["verdict"].iloc[-1] == "cannot tell"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (
        page.index("The published claims") < page.index("Against the baseline") < page.index("seeds needed")
    )


@pytest.mark.slow
def test_at_equal_steps_every_batch_size_takes_as_many():
    def steps(size, **train):
        data = SMALL["data"] | {"size": 16}
        train |= {"batch_size": size, "epochs": 2}
        return encoder.run(EncoderTrial(data=data, train=train, measure={"only": "collapse"})).rows[0][
            "train_steps"
        ]

    assert [steps(64), steps(64, steps_per_epoch=3), steps(2, steps_per_epoch=3)] == [4, 6, 6]
