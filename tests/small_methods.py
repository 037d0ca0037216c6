"""Trials of a few steps, for tests of methods."""

import pytest
import torch

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.data.opening import open_images
from mi_ray.models.build import build_encoder
from mi_ray.runtime import Runtime
from mi_ray.store.storage import LocalStorage
from mi_ray.trainables.encoder import run
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.trial import TrialContext

CPU = Runtime(torch.device("cpu"))
FEW_STEPS = flatten(
    {
        "data": {"n_train": 64, "n_val": 32, "n_test": 32, "size": 16},
        "encoder.name": "small_cnn_narrow",
        "train": {"epochs": 2, "batch_size": 16, "precision": "float32"},
        "measure": {"only": "uniformity", "tasks": "main"},
    }
)


def config_with(changes):
    return resolve_config(EncoderTrial, FEW_STEPS | flatten(changes))


def training_of(config, runtime=CPU):
    data = open_images(config.data)
    torch.manual_seed(0)
    encoder = build_encoder(config.encoder, data.side)
    return ContrastiveTraining(encoder, config, data, runtime), encoder


def resumed_and_whole(config, folder, monkeypatch):
    """The outcomes of a trial that is killed after its fifth step and goes on from there, and of one that is not."""
    shares = []

    def progress(stage, share):
        shares.extend([share] * (stage == "training"))
        if stage == "training" and len(shares) == 5:
            raise KeyboardInterrupt

    monkeypatch.setenv("MI_RAY_CHECKPOINT_SECONDS", "0")
    with pytest.raises(KeyboardInterrupt):
        run(config, TrialContext(CPU, LocalStorage(folder), on_progress=progress))
    resumed = run(config, TrialContext(CPU, LocalStorage(folder), on_progress=progress))
    assert shares == [step / 8 for step in range(1, 9)]
    return resumed, run(config, TrialContext(CPU))
