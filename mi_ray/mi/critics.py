"""Critics: modules that turn x (K, Dx) and y (M, Dy) into the scores f(xᵢ, yⱼ) of all pairs, (K, M)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from mi_ray.errors import InputError, unknown

SEPARABLE_OUTPUTS = 32
CPU_BLOCK_CELLS = 2**18  # hidden values at a time: a megabyte stays in a core's cache


class Inner(nn.Module):
    """xᵀy. There is nothing to train."""

    def __init__(self, x_dim: int, y_dim: int, depth: int, width: int) -> None:
        super().__init__()
        if x_dim != y_dim:
            raise InputError(
                f"The inner critic needs x and y of one size, but they have {x_dim} and {y_dim} columns. "
                "Use the bilinear critic."
            )

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x @ y.T


class Bilinear(nn.Module):
    """xᵀ(Wy + b)."""

    def __init__(self, x_dim: int, y_dim: int, depth: int, width: int) -> None:
        super().__init__()
        self.map = nn.Linear(y_dim, x_dim)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return x @ self.map(y).T


class Separable(nn.Module):
    """g(x)ᵀh(y), with two MLPs."""

    def __init__(self, x_dim: int, y_dim: int, depth: int, width: int) -> None:
        super().__init__()
        self.g = _mlp(x_dim, depth, width, SEPARABLE_OUTPUTS)
        self.h = _mlp(y_dim, depth, width, SEPARABLE_OUTPUTS)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.g(x) @ self.h(y).T


class Joint(nn.Module):
    """MLP([x, y]). W[x, y] = Ux + Vy, so the first layer runs once per row, not once per pair."""

    def __init__(self, x_dim: int, y_dim: int, depth: int, width: int) -> None:
        super().__init__()
        first = nn.Linear(x_dim + y_dim, width)  # for the starting weights of the undivided layer
        self.x_weight = nn.Parameter(first.weight.detach()[:, :x_dim].clone())
        self.y_weight = nn.Parameter(first.weight.detach()[:, x_dim:].clone())
        self.bias = first.bias
        self.rest = _mlp(width, depth - 1, width, 1)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        from_x = nn.functional.linear(x, self.x_weight, self.bias)  # (K, width)
        from_y = nn.functional.linear(y, self.y_weight)  # (M, width)
        rows = max(1, CPU_BLOCK_CELLS // from_y.numel()) if x.device.type == "cpu" else len(x)
        blocks = [self.rest((part[:, None] + from_y).relu_().flatten(0, 1)) for part in from_x.split(rows)]
        return torch.cat(blocks).view(len(x), len(y))


def _mlp(inputs: int, depth: int, width: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(depth):
        layers += [nn.Linear(inputs, width), nn.ReLU(inplace=True)]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


CRITICS: dict[str, Callable[[int, int, int, int], nn.Module]] = {
    "inner": Inner,
    "bilinear": Bilinear,
    "separable": Separable,
    "joint": Joint,
}


def build_critic(name: str, x_dim: int, y_dim: int, depth: int = 2, width: int = 256) -> nn.Module:
    """`depth` counts hidden layers. The inner and bilinear critics have none."""
    if name not in CRITICS:
        raise unknown("critic", name, CRITICS)
    if depth < 1 or width < 1:
        raise InputError(f"A critic's depth and width must be at least 1, not {depth} and {width}.")
    return CRITICS[name](x_dim, y_dim, depth, width)
