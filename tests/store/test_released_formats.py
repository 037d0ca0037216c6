"""Folders that releases wrote must open, whole, for ever. Add a fixture for each new format; change none."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mi_ray import Sweep
from mi_ray.config.resolve import fields_of
from mi_ray.plugins import resolve
from mi_ray.trainables import TRAINABLES
from tests.small_sweeps import results

FIXTURES = Path(__file__).parents[1] / "fixtures"
SWEEP = Sweep(
    "stored",
    base={"data": {"name": "images", "path": "images.npz"}, "train.epochs": 1, "critic.steps": 5},
    grid={"train.temperature": [0.1, 0.5]},
    control=True,
)


def write_images(path):
    pixels = (np.arange(80 * 16 * 16 * 3) ** 2 % 251).reshape(80, 16, 16, 3)
    pixels[:, 0, 0, 0] = np.arange(80)
    np.savez(path, images=pixels.astype(np.uint8), labels=np.arange(80) % 2)


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_a_stored_folder_opens_whole_and_its_trials_keep_their_ids(stored, tmp_path, cli, monkeypatch):
    out = shutil.copytree(stored, tmp_path / "out")
    assert cli("report", out)[0] == 0
    before = results(stored)
    pd.testing.assert_frame_equal(results(out)[before.columns], before)

    monkeypatch.chdir(tmp_path)
    write_images("images.npz")
    assert list(SWEEP.run(out, dry_run=True)["trial_id"]) == list(before["trial_id"])


def defaults():
    return {
        name: {
            key: json.loads(json.dumps(field.default, default=str))
            for key, field in fields_of(resolve(config))
        }
        for name, (config, _) in TRAINABLES.items()
    }


def test_no_released_key_is_gone_and_no_default_has_changed():
    # Trial ids leave defaults out, so a changed default would bring back numbers from other settings.
    today = defaults()
    for name, released in json.loads((FIXTURES / "released_defaults.json").read_text()).items():
        assert {key: today[name][key] for key in released} == released
