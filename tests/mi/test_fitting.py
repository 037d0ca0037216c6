import sys

import pytest
import torch

from mi_ray.mi.fitting import fit_critic
from mi_ray.training.loop import take_step

LOOPS = {
    "critic": lambda model, optimizer, loss: fit_critic(model, lambda _: (loss(), loss()), optimizer, 1),
    "encoder": lambda model, optimizer, loss: take_step(loss(), optimizer),
}


@pytest.mark.skipif(not torch.set_flush_denormal(False), reason="This CPU cannot flush denormal numbers.")
@pytest.mark.parametrize("loop", LOOPS)
def test_idle_momentum_ends_at_zero_and_the_caller_keeps_denormal_numbers(loop):
    model = torch.nn.Linear(1, 1, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.5)
    optimizer.state[model.weight]["momentum_buffer"] = momentum = torch.full((1, 1), 2e-38)
    LOOPS[loop](model, optimizer, lambda: 0 * model.weight.sum())
    assert momentum == 0 and sys.float_info.min / 2 > 0
