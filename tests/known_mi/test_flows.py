import math

import pytest
import torch

from mi_ray.config.estimator_trial import FLOW_NAMES
from mi_ray.known_mi.flows import FLOWS


@pytest.mark.parametrize("name", FLOW_NAMES)
@pytest.mark.parametrize("shape", [(1,), (7,), (1, 8, 8), (3, 2, 6), (1, 5, 3)])
def test_each_flow_inverts(name, shape):
    torch.manual_seed(0)
    flow, x = FLOWS[name](shape), torch.randn(16, *shape)
    assert flow(x).shape == (16, math.prod(shape))
    torch.testing.assert_close(flow.inverse(flow(x)), x, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", FLOW_NAMES)
@pytest.mark.parametrize("shape", [(10,), (1, 4, 4)])
def test_no_flow_is_close_to_linear(name, shape):
    torch.manual_seed(0)
    x = torch.randn(1000, *shape)
    y, inputs = FLOWS[name](shape)(x), torch.cat([x.flatten(1), torch.ones(1000, 1)], dim=1)
    left_over = y - inputs @ torch.linalg.lstsq(inputs, y).solution
    assert left_over.var(0).sum() > 0.05 * y.var(0).sum()
