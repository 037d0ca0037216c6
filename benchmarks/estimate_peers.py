"""Other estimators of mutual information. Each takes x (N, Dx), y (N, Dy) and a seed, and gives bits.

The two packages are no dependencies of mi-ray:

    pip install --no-deps torch-mist==0.2.17 pyro-ppl pyro-api opt_einsum latentmi==0.1.3

Run one copy of torch-mist at a time: its temporary files collide.
"""

import contextlib
import io
from functools import partial
from unittest import mock

import numpy as np
import torch
from scipy import special, stats
from sklearn.neighbors import NearestNeighbors

from mi_ray.mi import classical

LN2 = np.log(2)
_NEIGHBOURS = 10
_MAX_TERMS = 1


def ksg(x, y, seed):
    return classical.ksg(x, y, k=5) / LN2


def cca(x, y, seed):
    """The Gaussian formula on the canonical correlations, less its bias."""
    return classical.gaussian(x, y) / LN2


def rank_cca(x, y, seed):
    """The same on each column's normal scores: the Gaussian copula estimator of Ince et al. (2017)."""
    return cca(*(special.ndtri(stats.rankdata(side, axis=0) / (len(side) + 1)) for side in (x, y)), seed)


def weighted_kl(x, y, seed):
    """h(x) + h(y) − h(x, y), each by weighted Kozachenko–Leonenko (Berrett, Samworth and Yuan 2019)."""
    rng = np.random.default_rng(seed)
    x, y = (side[:, np.ptp(side, axis=0) > 0] for side in (x, y))
    x, y = (stats.zscore(side) + 1e-6 * rng.standard_normal(side.shape) for side in (x, y))  # breaks ties
    return (_entropy(x) + _entropy(y) - _entropy(np.hstack([x, y]))) / LN2


def _entropy(rows):
    """The smallest weights on the neighbours' ranks that cancel the leading terms of the bias.

    The theory cancels d/4 terms. In many dimensions those weights are so large that noise is all they give.
    """
    (n, d), ranks = rows.shape, np.arange(1, _NEIGHBOURS + 1)
    terms = np.arange(min(d // 4, _MAX_TERMS) + 1)[:, None]
    weights = np.linalg.pinv(special.poch(ranks, 2 * terms / d))[:, 0]
    distances = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(rows).kneighbors()[0]
    ball = d / 2 * np.log(np.pi) - special.gammaln(d / 2 + 1)
    return (d * np.log(distances).mean(axis=0) - special.digamma(ranks)) @ weights + ball + np.log(n - 1)


def torch_mist(x, y, seed):
    import torch_mist

    torch.manual_seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        nats, _ = torch_mist.estimate_mi((x.astype("f4"), y.astype("f4")), verbose=False)
    return float(nats) / LN2


def latentmi(x, y, seed, **options):
    """Gowri et al. (2024). At its defaults, 10,000 rows take it about 14 minutes of one core."""
    from latentmi import lmi

    torch.manual_seed(seed)
    np.random.seed(seed)
    # It was written for numpy 1, which had np.NaN.
    with contextlib.redirect_stdout(io.StringIO()), mock.patch.object(np, "NaN", np.nan, create=True):
        return np.nanmean(lmi.estimate(x, y, **options)[0])


PEERS = {
    "ksg": ksg,
    "cca": cca,
    "rank-cca": rank_cca,
    "weighted-kl": weighted_kl,
    "torch-mist": torch_mist,
    "latentmi": latentmi,
    "latentmi-short": partial(latentmi, epochs=30, lr=1e-3),  # a tenth of its epochs, at ten times its rate
}
