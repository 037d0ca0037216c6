import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from mi_ray.bits.game import Channel, draw_candidates
from mi_ray.bits.training import new_game, step_loss
from mi_ray.config.bit_trial import BitTraining, GameNetwork
from mi_ray.data.batches import ImageBatches
from mi_ray.runtime import Runtime, seeded
from mi_ray.training.loop import take_step

CPU = torch.device("cpu")


def test_channel_is_noisy_in_training_and_exact_afterwards():
    channel = Channel(noise=0.5, sharpness=2)
    with seeded(CPU, 0):
        logits = channel(torch.ones(20_000)).logit() / 2
    assert (logits.mean(), logits.std()) == pytest.approx((1, 0.5), abs=0.02)
    assert channel.eval()(torch.tensor([-0.1, 0, 0.1])).tolist() == [0, 0, 1]


def test_candidates_are_distinct_and_even():
    with seeded(CPU, 0):
        games = draw_candidates(torch.full((3000,), 2), 6, 4).numpy()
    assert (games[:, 0] == 2).all()
    assert all(len(set(game)) == 4 for game in games)
    assert np.bincount(games[:, 1:].ravel()) / 3000 == pytest.approx([0.6, 0.6, 0, 0.6, 0.6, 0.6], abs=0.03)


def test_published_shape_and_no_clue_from_order():
    game = new_game(BitTraining(), 32, CPU).eval()
    assert game.encoder.output.weight.shape == (64, 2304)
    with seeded(CPU, 0):
        messages, candidates, order = torch.rand(3, 64), torch.randn(3, 5, 128), [3, 0, 4, 1, 2]
    scores = game.distinguisher(messages, candidates)
    assert torch.allclose(game.distinguisher(messages, candidates[:, order]), scores[:, order], atol=1e-5)


def test_a_step_never_waits_for_the_device():
    config, runtime = (
        BitTraining(code_length=8, network=GameNetwork(channels=2)),
        Runtime(torch.device("meta")),
    )
    game = new_game(config, 16, runtime.device)
    images = ImageBatches(np.zeros((8, 16, 16, 3), np.uint8), np.arange(8), runtime)
    with FakeTensorMode(allow_non_fake_inputs=True):
        loss = take_step(step_loss(game, images, config, runtime)(0), torch.optim.SGD(game.parameters()))
    assert loss.device.type == "meta"
    assert all(weight.grad is not None for weight in game.parameters())
