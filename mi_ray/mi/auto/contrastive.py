"""Two neural encoders under the Gaussian critic's formula, starting from the canonical variates."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.mi.auto.critic import Critic
from mi_ray.mi.auto.fold import Fold
from mi_ray.mi.auto.gaussian import Canonical
from mi_ray.mi.auto.network import Network, train

_SPARE = 12  # embedding dimensions beyond the canonical ones
_MAX_LINEAR = 64


class _Encoder(nn.Module):
    def __init__(self, features: np.ndarray, gates: np.ndarray, variates: np.ndarray) -> None:
        super().__init__()
        self.k = variates.shape[1]
        self.network = Network(torch.tensor(gates, dtype=torch.float32), 96, self.k + _SPARE + 1)
        nn.init.normal_(self.network.last.weight[self.k : -1], std=0.1)  # zero would be a saddle point
        self.keep = nn.Parameter(torch.ones(self.k))
        self.rows = _shared(torch.from_numpy(np.hstack([variates, features], dtype=np.float32)))

    def forward(self, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """The embedding (n, k + spare), and the row's own term of the score (n,)."""
        inputs = self.rows(rows)
        output = self.network(inputs[:, self.k :])
        linear = nn.functional.pad(inputs[:, : self.k] * self.keep, (0, _SPARE))
        return output[:, :-1] + linear, output[:, -1]


def _shared(table: Tensor) -> Callable[[np.ndarray], Tensor]:
    """A look-up that copies of a model share."""
    return lambda rows: table[rows]


class _Contrastive(nn.Module):
    def __init__(self, x: _Encoder, y: _Encoder, rho: np.ndarray) -> None:
        super().__init__()
        self.x, self.y = x, y
        start = np.concatenate([np.minimum(rho, 0.9995), np.full(_SPARE, 0.2)])
        self.angle = nn.Parameter(torch.tensor(np.arctanh(start), dtype=torch.float32))
        self.offset = nn.Parameter(self.angle[: len(rho)].detach().cosh().log().sum() / 2)
        self.start = self.angle.detach().cosh().log().sum()

    def encode(self, encoder: _Encoder, rows: np.ndarray) -> Tensor:
        """(n, k + 2), so that a score is an inner product. With ρ = tanh(angle), ρ/(1 − ρ²) = sinh·cosh."""
        embedding, own = encoder(rows)
        sinh, cosh = self.angle.sinh(), self.angle.cosh()
        own = own + self.offset + (cosh.log().sum() - self.start) / 2 - embedding.square() @ sinh.square() / 2
        parts = [embedding * (sinh * cosh), own[:, None], torch.ones(len(own), 1)]
        return torch.cat(parts if encoder is self.x else [embedding, parts[2], parts[1]], 1)

    def objective(self, rows: np.ndarray) -> Tensor:
        """Tells true pairs from all the others. Its optimum is the log ratio itself, with no offset."""
        logits = self.encode(self.x, rows) @ self.encode(self.y, rows).T - math.log(len(rows) - 1)
        return (logits.diagonal().sum() - nn.functional.softplus(logits.clamp(min=-30)).sum()) / len(rows)


def contrastive_critic(
    fold: Fold, x: tuple[np.ndarray, np.ndarray], y: tuple[np.ndarray, np.ndarray], start: Canonical
) -> Critic:
    """`x` and `y` are features (N, F) with their gates (F,)."""
    k = _MAX_LINEAR
    model = _Contrastive(_Encoder(*x, start.u[:, :k]), _Encoder(*y, start.v[:, :k]), start.rho[:k])
    best = train(
        model, _Contrastive.objective, fold.train, fold.validation, batch=256, steps=1500, rate=0.008, decay=0.1
    )
    return Critic(lambda rows: best.encode(best.x, rows), lambda rows: best.encode(best.y, rows))
