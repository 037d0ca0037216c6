"""A setting that no trial gets is named in a warning, and a sweep that loses nothing stays quiet."""

import pytest

from mi_ray import Sweep
from mi_ray.cli.settings import parse_set
from mi_ray.config.catalog import built_in_sweeps
from mi_ray.config.measuring import measuring_config
from mi_ray.config.method import warn_once
from mi_ray.tune.launch import Launch
from tests import sample_files

MADE = {"data.n_train": 128, "data.n_val": 64, "data.n_test": 64, "data.size": 16}
OWN = {"data.name": "images", "data.path": "own.npz"}
RATES = {"train.lr": [0.001, 0.01]}
SLOW = {"plain": {}, "slow": {"train.lr": 0.0001}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("dropped")
    sample_files.write_npz(root / "own.npz", per_class=20, side=16)
    (root / "dropped_losses.py").write_text(
        "def cold(first, second): ...\ndef warm(first, second, temperature): ...\n"
    )
    return root


@pytest.fixture
def warned(folder, monkeypatch, caplog):
    monkeypatch.chdir(folder)
    warn_once.cache_clear()

    def plan(sweep, preset="laptop", **changes):
        caplog.clear()
        sweep.prepare("out", preset, changes, Launch(ray=False))
        return [text for text in caplog.messages if "no effect" in text or "not tried" in text]

    return plan


@pytest.mark.parametrize(
    ("named", "keys"),
    [
        ("data.n_train", {"base": OWN, "grid": {"data.n_train": [32, 64]}}),
        ("data.n_test", {"base": OWN | {"data.n_test": 32}}),
        ("data.n_train", {"base": OWN, "sample": {"data.n_train": {"integer": [32, 99]}}, "search": {}}),
        ("data.difficulty", {"base": OWN, "grid": {"data.difficulty": [0.2, 0.5]}}),
        ("data.limit", {"base": OWN, "grid": {"data.limit": [10, 500, 1000]}}),
        ("data.crop", {"grid": {"data.crop": [0.5, 1.0]}}),
        ("train.lr", {"grid": RATES, "arms": SLOW}),
        ("train.lr", {"grid": RATES, "ablate": {"slow": {"train": {"lr": 0.0001}}}}),
        ("train.lr", {"sample": {"train.lr": {"uniform": [0.1, 0.2]}}, "arms": SLOW}),
        ("train.lr", {"base": MADE | {"train.epochs": 0}, "grid": RATES}),
        ("train.temperature", {"grid": {"train.temperature": [0.1, 1], "train.loss": ["infonce", "byol"]}}),
        ("train.temperature", {"base": MADE | {"train.loss": "dropped_losses:cold", "train.temperature": 1}}),
        ("train.batch_size", {"grid": {"train.batch_size": [64, 128, 256]}}),
        ("critic.lr", {"base": MADE | {"measure.only": "probe"}, "grid": {"critic.lr": [0.1, 0.01]}}),
        ("critic.lr", {"base": MADE | {"measure.only": "probe"}, "ablate": {"slow": {"critic.lr": 0.001}}}),
        ("seed=7", {"base": MADE | {"seed": 7}, "seeds": [1, 2]}),
        ("seeds=[1, 2]", {"grid": {"seed": [3, 4]}, "seeds": [1, 2]}),
        ("samples", {"grid": RATES, "samples": 3}),
        ("'a' and 'b'", {"arms": {"a": {}, "b": {"train.epochs": 10}}}),
    ],
)
def test_a_dropped_setting_is_named_once(warned, named, keys):
    (warning,) = warned(Sweep("mine", **{"base": MADE} | keys))
    assert named in warning


@pytest.mark.parametrize(
    "keys",
    [
        {"grid": {"data.n_train": [64, 128]}},
        {"base": OWN, "grid": {"data.limit": [10, 20]}},
        {"base": MADE | {"train.lr": 0.1}, "arms": SLOW},
        {"grid": {"train.epochs": [1, 2]}, "arms": SLOW},
        {"grid": RATES | {"encoder.name": ["small_cnn", "pixels"]}, "control": True},
        {"base": MADE | {"train.temperature": 0.1}, "grid": {"train.loss": ["infonce", "byol"]}},
        {"base": MADE | {"train.loss": "dropped_losses:warm"}, "grid": {"train.temperature": [0.1, 1]}},
        {"base": MADE | {"measure.only": "probe", "critic.lr": 0.1}},
        {"arms": {"made": {}, "own": OWN}},
        {"base": MADE | {"seed": 7}, "seeds": 2},
        {"base": MADE | {"seed": 7}, "seeds": [7]},
    ],
)
def test_a_sweep_that_loses_nothing_is_quiet(warned, keys):
    assert warned(Sweep("mine", **{"base": MADE} | keys)) == []


def test_what_the_command_line_drops(warned, caplog):
    assert "seed=7" in warned(Sweep("mine", MADE, seeds=[1, 2]), base=parse_set(["seed=7"]))[0]
    assert "train.lr" in warned(Sweep("mine", MADE), base={"train.lr": 0.1}, grid=RATES)[0]
    assert "critic.lr" in warned(Sweep("mine", MADE), base={"measure.only": "probe", "critic.lr": 0.1})[0]
    assert warned(Sweep("mine", MADE, RATES), base={"train.lr": 0.1}) == []
    assert parse_set(["seed=1", "seed=2"]) == {"seed": "2"} and "given twice" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_sweeps())
def test_built_in_sweeps_mean_what_they_say(warned, name):
    assert warned(Sweep.load(name), "smoke") == []


def test_a_built_in_sweep_answers_for_its_own_keys_alone(warned):
    sweep = Sweep.load("temperature")
    count = sweep.space("smoke").settings["data.n_train"]
    assert warned(sweep, "smoke", base=OWN) == []
    assert "data.n_train" in warned(sweep, "smoke", base=OWN | {"data.n_train": count})[0]
    assert "train.temperature" in warned(sweep, "smoke", base={"train.loss": "byol"})[0]


def test_a_key_of_a_measure_that_is_not_taken(caplog):
    warn_once.cache_clear()
    measuring_config({"measure.only": "knn", "measure.neighbours": 5}, has_labels=True)
    assert not caplog.records
    measuring_config({"measure.only": "probe", "measure.neighbours": 5}, has_labels=True)
    assert "measure.neighbours has no effect" in caplog.text
