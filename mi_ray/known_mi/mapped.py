"""Pairs seen through a network: I(g(x); g(y))."""

from collections.abc import Callable

import torch
from torch import Tensor

from mi_ray.known_mi.pairs import PairSource, Truth

Map = Callable[[Tensor], Tensor]


class MappedPairs:
    """An invertible network keeps the MI. Any other may lose some, or all."""

    def __init__(self, pairs: PairSource, x_map: Map, y_map: Map, invertible: bool) -> None:
        self.pairs, self.x_map, self.y_map, self.invertible = pairs, x_map, y_map, invertible
        x, y = self.draw(2, 0.0)
        self.x_shape, self.y_shape = tuple(x.shape[1:]), tuple(y.shape[1:])

    def draw(self, count: int, bits: float) -> tuple[Tensor, Tensor]:
        x, y = self.pairs.draw(count, bits)
        with torch.no_grad():
            return self.x_map(x), self.y_map(y)

    def truth(self, bits: float) -> Truth:
        return self.pairs.truth(bits) if self.invertible or bits == 0 else Truth(bits, None)
