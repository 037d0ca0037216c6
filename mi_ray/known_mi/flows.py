"""Invertible networks with random weights. They bend data without changing its MI."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

STEPS = 4
HIDDEN = 128


class AffineStep(nn.Module):
    """y = x·eˢ + t, where `conditioner` computes each value's (s, t) from values that come before it."""

    def __init__(self, conditioner: nn.Module, passes: int) -> None:
        super().__init__()
        self.conditioner, self.passes = conditioner, passes

    def forward(self, x: Tensor) -> Tensor:
        log_scale, shift = self.conditioner(x)
        return x * log_scale.exp() + shift

    def inverse(self, y: Tensor) -> Tensor:
        x = y
        for _ in range(self.passes):  # each pass recovers the values whose inputs are known
            log_scale, shift = self.conditioner(x)
            x = (y - shift) * (-log_scale).exp()
        return x


class MaskedMLP(nn.Module):
    """MADE (Germain et al. 2015): a value's (s, t) depend only on values of a lower rank."""

    to_hidden: Tensor
    to_outputs: Tensor

    def __init__(self, ranks: Tensor) -> None:
        super().__init__()
        hidden_ranks = torch.randint(max(1, int(ranks.max())), (HIDDEN,))
        self.register_buffer("to_hidden", _masked_weights(ranks[:, None] <= hidden_ranks, gain=2.0))
        visible = (hidden_ranks[:, None] < ranks).repeat(1, 2)
        self.register_buffer("to_outputs", _masked_weights(visible, gain=0.25))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        log_scale, shift = ((x @ self.to_hidden).relu() @ self.to_outputs).chunk(2, dim=1)
        return log_scale.tanh() / 2, shift  # a bounded scale keeps the inverse exact in float32


def _masked_weights(allowed: Tensor, gain: float) -> Tensor:
    """(inputs, outputs), scaled by the inputs that each output has, so that no part is near the identity."""
    return allowed * torch.randn(allowed.shape) * (gain / allowed.sum(0).clamp(min=1)).sqrt()


class Bottleneck(nn.Module):
    """i-RevNet's residual function: every other channel shifts the rest. Nothing is scaled."""

    is_read: Tensor

    def __init__(self, shape: tuple[int, ...], parity: int) -> None:
        super().__init__()
        channels, kernel = shape[0], 3 if min(shape[1:]) > 1 else 1
        self.register_buffer("is_read", (torch.arange(channels) % 2 == parity).view(-1, 1, 1))
        inner = min(HIDDEN, max(8, channels // 2))
        first, last = (
            nn.Conv2d(inputs, outputs, kernel, padding="same")
            for inputs, outputs in ((channels, inner), (inner, channels))
        )
        for layer in (first, last):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if layer is first else "linear")
        self.layers = nn.Sequential(first, nn.ReLU(inplace=True), last)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.new_zeros(()), self.layers(x * self.is_read) * ~self.is_read


class Squeeze(nn.PixelUnshuffle):
    """Downsampling that loses nothing: each 2×2 patch becomes four channels."""

    def inverse(self, y: Tensor) -> Tensor:
        return nn.functional.pixel_shuffle(y, self.downscale_factor)


class Flow(nn.Module):
    """(N, *shape) -> (N, D), and back. The steps take `entry` and leave `exit`, two shapes of D values."""

    def __init__(
        self, shape: tuple[int, ...], steps: list[nn.Module], entry: tuple[int, ...], exit: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.shape, self.steps, self.entry, self.exit = shape, nn.Sequential(*steps), entry, exit
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return self.steps(x.reshape(-1, *self.entry)).flatten(1)

    def inverse(self, y: Tensor) -> Tensor:
        y = y.reshape(-1, *self.exit)
        for step in reversed(self.steps):
            assert isinstance(step, AffineStep | Squeeze)
            y = step.inverse(y)
        return y.reshape(-1, *self.shape)


def maf(shape: tuple[int, ...]) -> Flow:
    """Papamakarios, Pavlakou and Murray (2017): autoregressive steps, in alternating order."""
    size = math.prod(shape)
    orders = (torch.arange(size), torch.arange(size).flip(0))
    steps: list[nn.Module] = [AffineStep(MaskedMLP(orders[step % 2]), size) for step in range(STEPS)]
    return Flow(shape, steps, (size,), (size,))


def realnvp(shape: tuple[int, ...]) -> Flow:
    """Dinh, Sohl-Dickstein and Bengio (2016): with only two ranks, one half transforms the other."""
    size = math.prod(shape)
    steps: list[nn.Module] = [
        AffineStep(MaskedMLP((torch.arange(size) + step) % 2), 1) for step in range(STEPS)
    ]
    return Flow(shape, steps, (size,), (size,))


def irevnet(shape: tuple[int, ...]) -> Flow:
    """Jacobsen, Smeulders and Oyallon (2018). Vectors, and images with an odd side, count as one pixel."""
    is_image = len(shape) == 3 and shape[1] % 2 == shape[2] % 2 == 0
    now = entry = shape if is_image else (math.prod(shape), 1, 1)
    steps: list[nn.Module] = []
    for step in range(STEPS):
        if step % 2 == now[1] % 2 == now[2] % 2 == 0:
            steps.append(Squeeze(2))
            now = (now[0] * 4, now[1] // 2, now[2] // 2)
        steps.append(AffineStep(Bottleneck(now, step % 2), 1))
    return Flow(shape, steps, entry, now)


# name -> function(the shape of one item). Weights come from torch's global generator.
FLOWS: dict[str, Callable[[tuple[int, ...]], Flow]] = {"maf": maf, "realnvp": realnvp, "irevnet": irevnet}
