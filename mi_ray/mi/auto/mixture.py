"""The log ratio of a Gaussian mixture over (x, y): curves, clusters and heavy tails in few dimensions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mi_ray.mi.auto.critic import CONSTANT, LIMIT, RatioCritic
from mi_ray.mi.auto.fold import FeatureChoice, Fold
from mi_ray.mi.auto.gaussian import canonical
from mi_ray.mi.auto.proposals import Evidence, Proposal

MAX_WIDTH = 40  # features of x and y together
_MAX_ROWS = 30_000
_SIZES = (2, 4, 8, 16, 32, 64)  # components
_MAX_MEANS = 128  # components times features
_GAIN_TO_GROW, _GAIN_TO_TRY = 0.01, 0.005  # nats of likelihood: over half the components, and over one
_SPARE_FEATURES = 4  # with more than so many beyond the canonical variates, those alone are tried too


@dataclass(frozen=True)
class Mixture:
    log_weights: Tensor  # (K,)
    means: Tensor  # (K, d)
    covariances: Tensor  # (K, d, d)

    def whitened(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Rows (n, d) as each component sees them (n, K, d), and the components' log peak heights (K,)."""
        roots = torch.linalg.cholesky(self.covariances)
        white = torch.linalg.solve_triangular(roots, (z - self.means[:, None]).mT, upper=False)
        return white.permute(2, 0, 1), self.log_weights - roots.diagonal(dim1=1, dim2=2).log().sum(1)

    def log_density(self, z: Tensor, part: slice = slice(None)) -> Tensor:
        """Of the features in `part`, without the powers of 2π, which cancel in a ratio."""
        marginal = Mixture(self.log_weights, self.means[:, part], self.covariances[:, part, part])
        white, heights = marginal.whitened(z)
        return (heights - white.square().sum(2) / 2).logsumexp(1)


class MixturePath:
    """Mixtures of 2, 4, 8, … components, each grown from the one before by EM."""

    def __init__(self, x: np.ndarray, y: np.ndarray, train: np.ndarray, seed: int) -> None:
        self.width = x.shape[1]
        self.z = torch.from_numpy(np.hstack([x, y], dtype=float))
        self.train = self.z[train[:_MAX_ROWS]]
        self.generator = torch.Generator().manual_seed(seed)
        d = self.z.shape[1]
        # Both steps of EM are one matrix product with the rows' monomials up to degree two.
        self.upper = tuple(torch.triu_indices(d + 1, d + 1))
        padded = torch.nn.functional.pad(self.train, (1, 0), value=1.0).T.contiguous()
        self.monomials = padded.new_empty(len(self.upper[0]), len(self.train)).T  # (n, M)
        for first, products in enumerate(self.monomials.T.split(list(range(d + 1, 0, -1)))):
            torch.mul(padded[first], padded[first:], out=products)
        self.spread = self.train.T.cov().reshape(d, d)
        # A component must not shrink onto one value of a discrete feature.
        gaps = self.train[:2000].sort(0).values.diff(dim=0)
        steps = gaps.where(gaps > 1e-9, torch.nan).nanmedian(0).values.nan_to_num(1.0)
        self.floor = torch.diag((steps**2 / 12).where((gaps <= 1e-9).double().mean(0) > 0.05, 0) + 1e-9)
        self.fits = {1: self._maximise(torch.ones(1, len(self.train), dtype=torch.float64))}

    def mixture(self, k: int) -> Mixture:
        if k not in self.fits:
            starts = [self._climb(self._maximise(shares), 6) for shares in self._starts(self.mixture(k // 2))]
            self.fits[k] = self._climb(max(starts, key=lambda start: start[1])[0], 40)[0]
        return self.fits[k]

    def likelihood(self, k: int, rows: np.ndarray) -> float:
        """Without the worst hundredth of the rows: one outlier must not end the search."""
        densities = self.mixture(k).log_density(self.z[rows])
        return float(densities.clamp(min=densities.quantile(0.01)).mean())

    def critic(self, k: int) -> RatioCritic:
        mixture, p = self.mixture(k), self.width

        def encode(rows: np.ndarray, part: slice) -> tuple[Tensor, Tensor]:
            """Whitening is linear, so the joint's white vector is a term in x plus a term in y."""
            z = self.z[rows][:, part]
            roots = torch.linalg.cholesky(mixture.covariances)
            white = torch.einsum(
                "kij,nkj->nki", roots.inverse()[:, :, part], z[:, None] - mixture.means[:, part]
            )
            return white[:, :, p:], -white.square().sum(2) / 2 - mixture.log_density(z, part)[:, None]

        def left(rows: np.ndarray) -> Tensor:  # (n, K, q + 2)
            white, alone = encode(rows, slice(p))
            alone = (alone + mixture.whitened(self.z[:1])[1])[..., None]
            return _narrowed(torch.cat([-white, alone, torch.ones_like(alone)], 2))

        def right(rows: np.ndarray) -> Tensor:
            white, alone = encode(rows, slice(p, None))
            return _narrowed(torch.cat([white, torch.ones_like(alone[..., None]), alone[..., None]], 2))

        return RatioCritic(left, right, _sum_components)

    def _starts(self, parent: Mixture) -> list[Tensor]:
        """Shares (2K, n): each component cut across its length, or into core and tails; or fresh cells."""
        shares = self._expect(parent)[0].double()
        centred = self.train - parent.means[:, None]  # (K, n, d)
        axes = torch.linalg.eigh(parent.covariances).eigenvectors[:, :, -1:]
        along = (centred @ axes)[..., 0] > 0
        outer = self.z.shape[1] - 0.7 < parent.whitened(self.train)[0].square().sum(2).T
        cuts = [torch.cat([shares * half, shares * ~half]) for half in (along, outer)]
        centres = self.train[torch.randint(len(self.train), (2 * len(shares),), generator=self.generator)]
        for _ in range(5):
            nearest = torch.cdist(self.train, centres).argmin(1)
            cells = (nearest == torch.arange(len(centres))[:, None]).double()
            centres = cells @ self.train / cells.sum(1, keepdim=True).clamp(min=1)
        return [*cuts, cells]

    def _climb(self, mixture: Mixture, rounds: int) -> tuple[Mixture, float]:
        before = -np.inf
        for _ in range(rounds):
            shares, likelihood = self._expect(mixture)
            mixture = self._maximise(shares.double())
            if likelihood - before < 1.5e-4:
                break
            before = likelihood
        return mixture, likelihood

    def _expect(self, mixture: Mixture) -> tuple[Tensor, float]:
        roots = torch.linalg.cholesky(mixture.covariances)
        inverse = roots.inverse()
        affine = torch.cat([-inverse @ mixture.means[..., None], inverse], 2)  # (K, d, d + 1)
        form = affine.mT @ affine
        weights = (form * (torch.eye(form.shape[1]) / 2 - 1))[:, self.upper[0], self.upper[1]]
        weights[:, 0] += mixture.log_weights - roots.diagonal(dim1=1, dim2=2).log().sum(1)
        logits = (weights @ self.monomials.T).float()  # (K, n)
        top = logits.amax(0)
        shares = logits.sub_(top).clamp_(min=-LIMIT).exp_()
        total = shares.sum(0)
        return shares.div_(total), float((top + total.log()).mean())

    def _maximise(self, shares: Tensor) -> Mixture:
        k, d = len(shares), self.z.shape[1]
        moments = torch.zeros(k, d + 1, d + 1, dtype=torch.float64)
        moments[:, self.upper[0], self.upper[1]] = shares @ self.monomials
        moments += moments.triu(1).mT
        counts = moments[:, :1, :1] + 1e-6
        means = moments[:, 1:, :1] / counts
        scatter = moments[:, 1:, 1:] - counts * means * means.mT
        # One imagined row keeps a small component from collapsing; small ones are also widened.
        covariances = (scatter + self.spread / k) / (counts - d).clamp(min=1).maximum(counts / 2) + self.floor
        return Mixture((counts / counts.sum()).log().flatten(), means[..., 0], covariances)


def _narrowed(encodings: Tensor) -> Tensor:
    """In float32 where that is exact enough, as it is twice as fast."""
    return encodings.float() if encodings.abs().max() < 1e4 else encodings


def _sum_components(left: Tensor, right: Tensor) -> Tensor:
    if left.dtype != right.dtype:
        left, right = left.double(), right.double()
    total, term = torch.zeros(len(left), len(right)), left.new_empty(len(left), len(right))
    for ours, theirs in zip(left.unbind(1), right.permute(1, 2, 0).contiguous(), strict=True):
        total += torch.mm(ours, theirs, out=term).float().clamp_(-LIMIT, LIMIT).exp_()
    return total.log_()


def propose(evidence: Evidence) -> Iterator[Proposal]:
    """The likeliest mixture on each choice of features. Notes the view that suits the dependence best."""
    fold, linear = evidence.fold, evidence.inputs
    best = {evidence.view: max(evidence.scores[name] for name, it in evidence.tried.items() if it.is_linear)}
    widths = [features.shape[1] for features in fold.features(FeatureChoice("ranks", "screened"))]
    # Where screening finds nothing, the dependence may lie in no single pair of columns.
    spaces = [
        (FeatureChoice(view, "screened" if all(widths) else "all"), False) for view in ("ranks", "scaled")
    ]
    if all(widths) and sum(widths) > 2 * len(canonical(fold, linear).rho) + _SPARE_FEATURES:
        spaces.append((linear, True))
    for inputs, project in spaces:
        if (k := _likeliest_size(fold, inputs, project)) > 1:
            name = f"mixture of {k} ({inputs}{', canonical' * project})"
            yield Proposal(name, partial(_critic, inputs=inputs, project=project, k=k))
            best[inputs.view] = max(evidence.scores[name], best.get(inputs.view, -np.inf))
    evidence.view = max(best, key=lambda view: best[view])


def _likeliest_size(fold: Fold, inputs: FeatureChoice, project: bool) -> int:
    widths = [features.shape[1] for features in _features(fold, inputs, project)]
    if not all(widths) or (width := sum(widths)) > MAX_WIDTH:
        return 1
    path = _path(fold, inputs, project)
    likelihoods = {1: path.likelihood(1, fold.validation)}
    for k in _SIZES:
        if k * width > _MAX_MEANS or k * (width + 1) * (width + 2) > len(fold.train):  # two rows a parameter
            break
        likelihoods[k] = path.likelihood(k, fold.validation)
        if k > 2 and likelihoods[k] < likelihoods[k // 2] + _GAIN_TO_GROW:
            break
    k = max(likelihoods, key=lambda k: likelihoods[k])
    return k if likelihoods[k] > likelihoods[1] + _GAIN_TO_TRY else 1


def _features(fold: Fold, inputs: FeatureChoice, project: bool) -> tuple[np.ndarray, np.ndarray]:
    return (canonical(fold, inputs).u, canonical(fold, inputs).v) if project else fold.features(inputs)


def _path(fold: Fold, inputs: FeatureChoice, project: bool) -> MixturePath:
    x, y = _features(fold, inputs, project)
    return fold.cached(("path", inputs, project), lambda: MixturePath(x, y, fold.train, fold.seed))


def _critic(fold: Fold, inputs: FeatureChoice, project: bool, k: int) -> RatioCritic:
    if not all(features.shape[1] for features in _features(fold, inputs, project)):
        return CONSTANT  # this fold's screening found nothing
    return _path(fold, inputs, project).critic(k)
