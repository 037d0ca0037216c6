from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mi_ray.bits import training
from mi_ray.config.bit_trial import BitTrial
from mi_ray.data.imageset import ImageSet
from mi_ray.trial import TrialContext

COLOURS = np.random.default_rng(0).integers(0, 256, (576, 1, 1, 3), np.uint8)
SPLITS = {"train": np.arange(512), "val": np.arange(512, 576), "test": np.arange(0)}
DATA = ImageSet(np.tile(COLOURS, (1, 9, 9, 1)), {}, {}, SPLITS, "plain colours")


@pytest.mark.slow
def test_the_game_is_learned():
    train = {"epochs": 3, "batch_size": 16, "schedule": "decay"}
    config = BitTrial(code_length=16, k=3, network={"channels": 16, "sharpness": 4}, train=train)
    assert max(training.train_game(config, DATA, TrialContext()).validation) > 0.6  # chance is 1/3


def test_the_best_epoch_by_validation_is_kept(monkeypatch):
    weights, scores = [], iter([0.5, 0.9, 0.6])

    def scripted(game, encoded, groups):
        weights.append(game.encoder.output.weight.clone())
        return SimpleNamespace(accuracy=next(scores))

    monkeypatch.setattr(training, "play", scripted)
    config = BitTrial(k=2, network={"channels": 4}, train={"epochs": 3, "batch_size": 256})
    trained = training.train_game(config, DATA, TrialContext())
    assert trained.best_epoch == 2
    assert [torch.equal(trained.game.encoder.output.weight, seen) for seen in weights] == [False, True, False]
