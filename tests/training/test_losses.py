import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cosine_similarity

from mi_ray.config.encoder_trial import TrainConfig
from mi_ray.training import losses
from mi_ray.training.optimizers import build_optimizer, peak_lr
from mi_ray.training.schedule import warm_cosine


def views(pairs, seed=0):
    return torch.randn(2 * pairs, 5, generator=torch.Generator().manual_seed(seed))


def slow_loss(anchor, positive, denominator, temperature):
    def weight(other):
        return math.exp(float(cosine_similarity(anchor, other, dim=0)) / temperature)

    return -math.log(weight(positive) / sum(map(weight, denominator)))


@given(st.integers(2, 5), st.floats(0.05, 2), st.integers(0, 99))
def test_contrastive_losses_match_their_definitions(pairs, temperature, seed):
    z, negatives, count = views(pairs, seed), views(3, seed + 1), 2 * pairs
    labels = (torch.arange(pairs) % 2).repeat(2)
    plain = outside = supervised = 0
    for i in range(count):
        others, partner = [z[k] for k in range(count) if k != i], z[(i + pairs) % count]
        same = [z[k] for k in range(count) if k != i and labels[k] == labels[i]]
        plain += slow_loss(z[i], partner, others, temperature) / count
        outside += slow_loss(z[i], partner, [partner, *negatives], temperature) / count
        supervised += sum(slow_loss(z[i], p, others, temperature) for p in same) / len(same) / count
    assert losses.info_nce(z, temperature) == pytest.approx(plain, abs=1e-4)
    assert losses.info_nce_with_negatives(z, negatives, temperature) == pytest.approx(outside, abs=1e-4)
    assert losses.sup_con(z, labels, temperature) == pytest.approx(supervised, abs=1e-4)


def test_vicreg_matches_its_definition():
    z = views(8) * 0.7
    expected = 25 * (z[:8] - z[8:]).square().mean()
    for side in (z[:8], z[8:]):
        covariance = side.T.cov()
        expected += 25 * (1 - (side.var(0) + 1e-4).sqrt()).clamp(min=0).mean() / 2
        expected += (covariance - covariance.diag().diag()).square().sum() / 5
    assert losses.vic_reg(z) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("z", [views(4) * 1e8, views(4).half(), torch.cat([views(4)[1:], torch.zeros(1, 5)])])
def test_losses_stay_finite(z):
    z = z.clone().requires_grad_()
    loss = losses.info_nce(z, 0.01) + losses.sup_con(z, torch.tensor([0, 0, 1, 2] * 2), 0.01)
    assert loss.dtype == torch.float32 and loss.isfinite()


def test_a_lars_step_is_in_proportion_to_the_weights():
    layer = torch.nn.Linear(4, 3)
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    optimizer = build_optimizer(layer, TrainConfig(optimizer="lars", lr=2.0, weight_decay=0.1))
    layer.weight.grad, layer.bias.grad = torch.full((3, 4), 50.0), torch.ones(3)
    optimizer.step()
    direction = 50 + 0.1 * weight
    torch.testing.assert_close(
        layer.weight, weight - 2 * 0.001 * weight.norm() * direction / direction.norm()
    )
    torch.testing.assert_close(layer.bias, bias - 2)


def test_lars_clips_its_trust_ratio_at_the_rate_and_the_gradient_is_clipped_first():
    for lr, expected in ((0.5, 0.02 * 5), (0.01, 0.01 * 2)):  # trust·‖w‖, or else lr·‖g‖
        layer = torch.nn.Linear(2, 1, bias=False)
        layer.weight.data, layer.weight.grad = torch.tensor([[3.0, 4.0]]), torch.tensor([[100.0, 0.0]])
        lars = {"optimizer": "lars", "lars_trust": 0.02, "lars_clip": True, "weight_decay": 0}
        build_optimizer(layer, TrainConfig(**lars, lr=lr, clip_gradients=2)).step()
        assert 3 - layer.weight[0, 0].item() == pytest.approx(expected, rel=1e-4)


def test_the_schedule_rises_then_falls_along_a_cosine():
    assert [warm_cosine(step, 20, 0.2) for step in (0, 3, 4, 12)] == pytest.approx([0.25, 1, 1, 0.5])
    assert peak_lr(TrainConfig(lr=0.1, batch_size=256, lr_rule="sqrt")) == pytest.approx(0.2)
