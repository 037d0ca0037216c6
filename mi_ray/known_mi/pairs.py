"""What every source of pairs offers."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Truth:
    """The MI of the pairs lies between `low_bits` and `bits`."""

    bits: float  # as stated
    low_bits: float | None  # None if nothing is known below

    @property
    def exact(self) -> bool:
        return self.low_bits == self.bits


class PairSource(Protocol):
    """Endless fresh pairs, at any MI up to a limit. Random numbers come from torch's global generator."""

    @property
    def x_shape(self) -> tuple[int, ...]: ...

    @property
    def y_shape(self) -> tuple[int, ...]: ...

    def draw(self, count: int, bits: float) -> tuple[Tensor, Tensor]:
        """x (count, *x_shape) and y (count, *y_shape), which share `bits`."""
        ...

    def truth(self, bits: float) -> Truth:
        """Refuses a level that these pairs cannot reach."""
        ...
