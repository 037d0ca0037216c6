"""`effects` and `report` on result folders, one or several."""

import json

import pandas as pd
import pytest

import mi_ray
from tests.made_up_trials import make_up, noise
from tests.small_sweeps import TINY

ABLATE = {"no jitter": {"augment.jitter": 0}, "untrained": {"train.epochs": 0}}


def truth(config):
    lift = 0.2 * config["train.epochs"] + 0.1 * config["augment.jitter"] + 10 * config["train.lr"]
    accuracy = (
        0.3
        + lift
        + 0.02 * noise(config)
        + 0.002 * noise(config, "augment.jitter", "train.epochs", "train.lr")
    )
    return [
        {"task": "color", "accuracy": accuracy, "val_accuracy": accuracy},
        {"task": "digit", "accuracy": 1 - accuracy},
    ]


def run(folder, seeds=4, base=None, **keys):
    return mi_ray.Sweep("study", TINY | (base or {}), seeds=seeds, **keys).run(folder, ray=False)


def differences(source, **options):
    return mi_ray.effects(source, **options).set_index("setting")["difference"].to_dict()


@pytest.mark.slow
def test_a_folder_needs_no_flags_and_its_report_leads_with_the_effects(tmp_path, monkeypatch):
    make_up(monkeypatch, truth, figures=True)
    table = run(tmp_path, ablate=ABLATE, control=True)
    found = differences(tmp_path)
    assert found == pytest.approx({"no jitter": -0.05, "untrained": -0.2}, abs=0.005)
    assert differences(table) == found and differences(tmp_path / "results.csv") == pytest.approx(found)
    assert differences(tmp_path, task="digit") == pytest.approx({name: -each for name, each in found.items()})
    assert differences(tmp_path, by="augment.jitter") == {"0": found["no jitter"]}
    assert pd.read_csv(tmp_path / "tables/effects.csv")["difference"].tolist() == pytest.approx(
        [*found.values()]
    )
    page = (tmp_path / "report.html").read_text()
    assert "the best setting is base" in page and "Against the next" not in page  # one verdict for a pair
    assert (
        page.index("95% interval")
        < page.index("<img")
        < page.index("“no jitter” is worse")
        < page.index("<h2>")
    )


def test_an_arm_that_sets_a_grid_s_key_is_not_compared_with_itself(tmp_path, monkeypatch):
    make_up(monkeypatch, truth)
    run(tmp_path, ablate={"fast": {"train.lr": 0.02}}, grid={"train.lr": [0.01, 0.02]})
    assert differences(tmp_path) == pytest.approx({"base train.lr=0.02": 0.1, "fast": 0.1}, abs=0.005)


@pytest.mark.slow
def test_folders_add_their_seeds_and_name_their_differences(tmp_path, monkeypatch, caplog, cli):
    make_up(monkeypatch, truth)
    first, second, third = folders = [tmp_path / name for name in "abc"]
    run(first, [0, 1, 2], ablate=ABLATE)
    run(second, [2, 3], ablate=ABLATE)
    assert set(mi_ray.effects([first, second])["n"]) == {4} and not caplog.text

    run(third, [4, 5], {"data": TINY["data"] | {"n_test": 32}}, ablate=ABLATE)
    for path in third.glob("trials/*.json"):
        path.write_text(path.read_text().replace('"precision": "float32"', '"precision": "bfloat16"'))
    for path in [third / "study.json", *third.glob("trials/*.json")]:
        path.write_text(path.read_text().replace('"probe": ', '"probe": 9'))
    status, output, error = cli("effects", *folders, "--json")
    assert status == 0 and {row["n"] for row in json.loads(output)} == {6}
    assert all(f"differ in {what}:" in error for what in ("data", "precision", "the version of probe"))

    monkeypatch.undo()
    before = (first / "results.csv").read_bytes()
    status, output, _ = cli("report", *folders, "--out", tmp_path / "all")
    assert status == 0 and "6 seeds" in output and (first / "results.csv").read_bytes() == before
    assert "differ in precision" in (tmp_path / "all/report.html").read_text()
    assert cli("report", *folders, "--out", first)[0] == cli("effects", first, first)[0] == 2


def test_folders_of_one_setting_each_are_compared_with_each_other(tmp_path, monkeypatch, caplog):
    make_up(monkeypatch, truth)
    run(tmp_path / "usual")
    run(tmp_path / "fast", base={"train.lr": 0.015})
    assert differences([tmp_path / "usual", tmp_path / "fast"]) == pytest.approx({"fast": 0.1}, abs=0.005)
    assert "differ in train.lr" in caplog.text


@pytest.mark.slow
def test_equal_settings_are_a_tie(tmp_path, monkeypatch):
    make_up(monkeypatch, lambda config: {"accuracy": config["train.lr"], "val_accuracy": 1.0}, figures=True)
    run(tmp_path, 1, grid={"train.lr": [0.1, 0.2]})
    assert "a tie between train.lr=0.1 and train.lr=0.2" in (tmp_path / "report.html").read_text()


def test_sampled_keys_are_compared_as_whole_settings(tmp_path, monkeypatch, caplog):
    make_up(monkeypatch, truth)
    axes = {"train.lr": {"uniform": [0.001, 0.01]}, "augment.jitter": {"uniform": [0, 1]}}
    run(tmp_path, 2, sample=axes, samples=3)
    assert [("train.lr=" in name and "augment.jitter=" in name) for name in differences(tmp_path)] == [
        True
    ] * 2
    assert len(differences(tmp_path, by="train.lr")) == 2 and "each effect: augment.jitter" in caplog.text


def test_an_arm_on_other_data_is_read_on_its_own_main_task(tmp_path, monkeypatch):
    def renamed(config):
        return [row | {"task": row["task"] + "s" * (config["train.epochs"] == 0)} for row in truth(config)]

    make_up(monkeypatch, renamed)
    run(tmp_path, ablate=ABLATE)
    assert differences(tmp_path)["untrained"] == pytest.approx(-0.2, abs=0.005)
    assert mi_ray.effects(tmp_path, task="digit")["n"].tolist() == [4, 0]
