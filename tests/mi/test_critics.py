import pytest
import torch

from mi_ray.config.estimator_names import CRITIC_NAMES
from mi_ray.errors import InputError
from mi_ray.mi import critics
from mi_ray.mi.critics import CRITICS, build_critic


@pytest.mark.parametrize("name", CRITIC_NAMES)
def test_a_score_depends_on_its_own_pair_alone(name):
    torch.manual_seed(0)
    critic, x, y = build_critic(name, 3, 3, width=8), torch.randn(4, 3), torch.randn(5, 3)
    one_by_one = torch.tensor([[critic(a[None], b[None]).item() for b in y] for a in x])
    torch.testing.assert_close(critic(x, y).detach(), one_by_one)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_joint_critic_is_an_mlp_of_the_joined_pair(depth, monkeypatch):
    monkeypatch.setattr(critics, "CPU_BLOCK_CELLS", 2 * 5 * 8)
    torch.manual_seed(0)
    critic, x, y = build_critic("joint", 3, 2, depth, width=8), torch.randn(5, 3), torch.randn(5, 2)
    joined = torch.stack([torch.cat([a, b]) for a in x for b in y])
    first = joined @ torch.cat([critic.x_weight, critic.y_weight], dim=1).T + critic.bias
    slow, fast = critic.rest(first.relu()).view(5, 5), critic(x, y)
    torch.testing.assert_close(fast, slow)
    gradients = (
        torch.autograd.grad(scores.square().sum(), list(critic.parameters())) for scores in (fast, slow)
    )
    torch.testing.assert_close(*gradients)
    assert sum(weight.ndim == 2 for weight in critic.rest.parameters()) == depth


def test_refusals():
    assert tuple(CRITICS) == CRITIC_NAMES
    with pytest.raises(InputError, match="Did you mean 'joint'"):
        build_critic("jiont", 2, 2)
    with pytest.raises(InputError, match="2 and 3 columns"):
        build_critic("inner", 2, 3)
    with pytest.raises(InputError, match="depth"):
        build_critic("joint", 2, 2, depth=0)
