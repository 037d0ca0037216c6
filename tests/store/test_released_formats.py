"""Folders that releases wrote must open, whole, for ever. Add a fixture for each new format; change none."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from mi_ray import Sweep
from tests.small_sweeps import records, results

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


def each_folder(pattern):
    return pytest.mark.parametrize("stored", sorted(FIXTURES.glob(pattern)), ids=lambda path: path.name)


@pytest.mark.slow
@each_folder("format-*")
def test_a_stored_folder_opens_whole_and_its_trials_keep_their_ids(stored, tmp_path, cli, monkeypatch):
    out = shutil.copytree(stored, tmp_path / "out")
    status, _, error = cli("report", out)
    assert status == 0 and "could not be made" not in error
    before = results(stored)
    pd.testing.assert_frame_equal(results(out)[before.columns], before)

    monkeypatch.chdir(tmp_path)
    write_images("images.npz")
    sweep = Sweep.load(out / "sweep.yaml") if (out / "sweep.yaml").exists() else SWEEP
    # A trial whose measure has a new version is planned as one row, however many it stored.
    assert list(sweep.run(out, dry_run=True)["trial_id"].unique()) == list(before["trial_id"].unique())


@pytest.fixture
def no_training(monkeypatch):
    """Critics and probes may be fitted again. Only encoders have convolutions."""
    forward = torch.nn.Conv2d.forward

    def watched(self, images):
        if (output := forward(self, images)).requires_grad:
            output.register_hook(lambda _: pytest.fail("An encoder is trained again."))
        return output

    monkeypatch.setattr(torch.nn.Conv2d, "forward", watched)


@pytest.mark.slow
@pytest.mark.parametrize("lost_records", [False, True])
@each_folder("format-*-with-weights")
def test_a_stored_sweep_resumes_and_trains_nothing_again(
    stored, lost_records, tmp_path, no_training, no_figures
):
    """A measure with a new version is taken again from the stored weights, as all are without the records."""
    out, before = shutil.copytree(stored, tmp_path / "out"), results(stored)
    if lost_records:
        shutil.rmtree(out / "trials")
    Sweep.load(out / "sweep.yaml").run(out, ray=False)
    after = results(out)
    assert set(after["status"]) == {"done"} and records(out).keys() == records(stored).keys()
    assert set(before.columns) <= set(after.columns)
    same = ["trial_id", "train_loss", "uniformity"]
    pd.testing.assert_frame_equal(after[same], before[same], rtol=1e-3)
