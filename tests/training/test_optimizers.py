"""The fused optimisers take the steps of their definitions."""

import copy

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

from mi_ray.config.encoder_trial import TrainConfig
from mi_ray.training.optimizers import build_optimizer


def plain_step(weights, momenta, config):
    for weight in (weight for weight in weights if weight.grad is not None):
        update = weight.grad + config.weight_decay * weight * (weight.ndim > 1)
        if config.optimizer == "lars" and weight.ndim > 1:
            update = update * config.lars_trust * weight.norm() / update.norm()
        momenta[weight] = 0.9 * momenta.get(weight, 0) + update
        weight -= config.lr * momenta[weight]


@pytest.mark.parametrize("name", ["sgd", "lars"])
def test_with_channels_last_and_a_weight_whose_gradient_comes_late(name):
    torch.manual_seed(0)
    config = TrainConfig(optimizer=name, lr=0.1, weight_decay=0.01, lars_trust=0.1)
    ours = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1)).to(memory_format=torch.channels_last)
    plain, momenta, optimizer = copy.deepcopy(ours), {}, build_optimizer(ours, config)
    for step, images in enumerate(torch.randn(4, 8, 3, 5, 5)):
        for network in (ours, plain):
            network.zero_grad()
            network[: 1 + (step > 1)](images).square().mean().backward()
        optimizer.step()
        with torch.no_grad():
            plain_step(plain.parameters(), momenta, config)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.parametrize("name", ["adamw", "sgd", "lars"])
def test_weights_on_cuda_get_the_fused_kernel(name):
    with FakeTensorMode():
        optimizer = build_optimizer(nn.Linear(2, 2, device="cuda"), TrainConfig(optimizer=name))
    assert [group["fused"] for group in optimizer.param_groups] == [True, True]
