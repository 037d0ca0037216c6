"""The critic for two discrete variables: their table of counts, smoothed."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mi_ray.mi.auto.critic import RatioCritic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.proposals import Evidence, Proposal

_DISCOUNTS = (0.3, 0.9, 1.9)
_ROWS_PER_SYMBOL = 2  # at least, on average


def propose(evidence: Evidence) -> Iterator[Proposal]:
    x, y = evidence.fold.x, evidence.fold.y
    if max(x.n_symbols, y.n_symbols) * _ROWS_PER_SYMBOL <= len(x.symbols):
        for discount in _DISCOUNTS:
            fit = partial(counts_critic, discount=discount)
            yield Proposal(f"counts (discount {discount})", fit, is_table=True)


def counts_critic(fold: Fold, discount: float) -> RatioCritic:
    """Takes `discount` from every count, and shares it out in proportion to p(y)."""
    x, y = fold.x.symbols, fold.y.symbols
    table = sparse.csr_array(
        (np.ones(len(fold.train)), (x[fold.train], y[fold.train])), shape=(fold.x.n_symbols, fold.y.n_symbols)
    )
    x_counts, y_shares = table.sum(axis=1), np.maximum(table.sum(axis=0), 1) / len(fold.train)
    table.data = np.maximum(table.data - discount, 0)
    shared = x_counts - table.sum(axis=1) + 0.1

    def pair(left: Tensor, right: Tensor) -> Tensor:
        a, b = left.numpy(), right.numpy()
        ratios = (table[a][:, b].toarray() / y_shares[b] + shared[a, None]) / (x_counts[a, None] + 0.1)
        return torch.from_numpy(ratios).float().log_()

    return RatioCritic(lambda rows: torch.from_numpy(x[rows]), lambda rows: torch.from_numpy(y[rows]), pair)
