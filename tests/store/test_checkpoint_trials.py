"""A stored encoder is reused only if its checkpoint is still read as the network that was trained."""

from dataclasses import replace

import pytest
import torch

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import flatten, resolve_config
from mi_ray.models.small_cnn import SmallCNN
from mi_ray.store.storage import LocalStorage
from mi_ray.trainables import encoder as trainable
from mi_ray.trial import TrialContext
from tests.small_sweeps import TINY


@pytest.mark.slow
def test_a_checkpoint_that_is_now_read_otherwise_is_trained_again(tmp_path, monkeypatch):
    torch.save(SmallCNN(0.5).state_dict(), tmp_path / "start.pt")
    config = resolve_config(EncoderTrial, flatten(TINY) | {"encoder.weights": tmp_path / "start.pt"})

    def reused():
        return trainable.run(config, TrialContext(storage=LocalStorage(tmp_path / "out"))).info[
            "reused_encoder"
        ]

    def read_otherwise(*arguments, build=trainable.build_encoder):
        encoder = build(*arguments)
        encoder.recipe = replace(encoder.recipe, options={"num_heads": 12})
        return encoder

    assert [reused(), reused()] == [False, True]
    monkeypatch.setattr(trainable, "build_encoder", read_otherwise)
    assert [reused(), reused()] == [False, True]
