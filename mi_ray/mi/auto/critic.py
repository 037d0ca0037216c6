"""A fitted critic: an approximation of log p(x, y) / (p(x) p(y)), for any two rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

LIMIT = 60.0  # scores are held within ±LIMIT, so that e^score is an ordinary float32


def inner_product(left: Tensor, right: Tensor) -> Tensor:
    return left @ right.T


@dataclass(frozen=True)
class RatioCritic:
    """Each row is encoded once; `pair` turns a left (a, …) and a right (b, …) into scores (a, b)."""

    left: Callable[[np.ndarray], Tensor]  # row numbers of x
    right: Callable[[np.ndarray], Tensor]  # row numbers of y
    pair: Callable[[Tensor, Tensor], Tensor] = inner_product

    def ratios(self, left: Tensor, right: Tensor) -> Tensor:
        return self.pair(left, right).float().nan_to_num_(-LIMIT).clamp_(-LIMIT, LIMIT).exp_()

    def transposed(self) -> "RatioCritic":
        return RatioCritic(self.right, self.left, lambda left, right: self.pair(right, left).T)


def separable(
    left: Callable[[np.ndarray], np.ndarray], right: Callable[[np.ndarray], np.ndarray]
) -> RatioCritic:
    return RatioCritic(lambda rows: torch.from_numpy(left(rows)), lambda rows: torch.from_numpy(right(rows)))


CONSTANT = separable(lambda rows: np.zeros((len(rows), 1), "f4"), lambda rows: np.zeros((len(rows), 1), "f4"))
