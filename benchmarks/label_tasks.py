"""Labelled features whose information is known: a Gaussian mixture under an injective map.

The map loses nothing, so the mixture's own posterior gives the truth, by simulation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

Rng = np.random.Generator


@dataclass
class Mixture:
    means: np.ndarray  # (clusters, latent dimensions)
    classes: np.ndarray  # (clusters,)
    weights: np.ndarray | None = None
    scales: np.ndarray | float = 1.0  # of each cluster along each axis

    def __post_init__(self) -> None:
        self.scales = np.broadcast_to(self.scales, self.means.shape)
        weights = np.ones(len(self.means)) if self.weights is None else self.weights
        self.weights = weights / weights.sum()

    def draw(self, rng: Rng, rows: int) -> tuple[np.ndarray, np.ndarray]:
        cluster = rng.choice(len(self.means), rows, p=self.weights)
        noise = rng.standard_normal((rows, self.means.shape[1]))
        return self.means[cluster] + self.scales[cluster] * noise, self.classes[cluster]

    def posterior(self, latent: np.ndarray) -> np.ndarray:
        precision = self.scales**-2.0
        squares = latent**2 @ precision.T - 2 * latent @ (self.means * precision).T
        squares += (self.means**2 * precision).sum(1)
        joint = np.log(self.weights) - squares / 2 - np.log(self.scales).sum(1)
        return softmax(joint, axis=1) @ np.eye(self.classes.max() + 1)[self.classes]

    def truth(self, rows: int = 40_000) -> tuple[float, float]:
        """I(features; label), and the MI between two items of one class, in bits."""
        latent, labels = self.draw(np.random.default_rng(0), rows)
        order = np.argsort(labels, kind="stable")
        chance, labels = self.posterior(latent[order]), labels[order]
        prior = np.bincount(self.classes, self.weights)
        label = np.log2(chance[np.arange(rows), labels] / prior[labels]).mean()
        same = np.log2((chance[1:] * chance[:-1] / prior).sum(1)[labels[1:] == labels[:-1]]).mean()
        return float(label), float(same)


def blobs(rng: Rng, classes: int, each: int, latent: int, spread: float, tail: float = 0.0) -> Mixture:
    owner = np.arange(classes * each) % classes
    return Mixture(spread * rng.standard_normal((len(owner), latent)), owner, (1.0 + owner) ** -tail)


def parity(rng: Rng, bits: int, gap: float) -> Mixture:
    corners = (np.arange(2**bits)[:, None] >> np.arange(bits)) & 1
    return Mixture(gap * (2.0 * corners - 1), corners.sum(1) % 2)


def checkerboard(rng: Rng, side: int, classes: int, gap: float) -> Mixture:
    cells = np.indices((side, side)).reshape(2, -1).T
    return Mixture(
        gap * (cells - (side - 1) / 2), (cells[:, 0] + 2 * cells[:, 1] // (1 + (classes == 2))) % classes
    )


def rings(rng: Rng, classes: int, gap: float) -> Mixture:
    angle, ring = (part.ravel() for part in np.meshgrid(np.arange(96) * np.pi / 48, np.arange(classes)))
    return Mixture(gap * (ring + 1)[:, None] * np.c_[np.cos(angle), np.sin(angle)], ring)


def spirals(rng: Rng, classes: int, reach: float) -> Mixture:
    along, arm = (part.ravel() for part in np.meshgrid(np.linspace(0.15, 1, 80), np.arange(classes)))
    angle = 2 * np.pi * (along + arm / classes)
    return Mixture(reach * along[:, None] * np.c_[np.cos(angle), np.sin(angle)], arm)


def faint_under_strong(rng: Rng, tangled: bool) -> Mixture:
    """Eight loud clusters. The label moves a point a little, the same way or another way in each."""
    loud, label = np.divmod(np.arange(32), 4)
    faint = rng.standard_normal((32, 4))[np.arange(32) if tangled else label]
    means = np.c_[6 * rng.standard_normal((8, 6))[loud], 0.12 * faint]
    return Mixture(means, label, scales=np.r_[np.ones(6), np.full(4, 0.1)])


def spreads(rng: Rng, classes: int, latent: int) -> Mixture:
    """The classes share their mean, and differ in covariance."""
    return Mixture(
        np.zeros((classes, latent)),
        np.arange(classes),
        scales=np.exp(0.5 * rng.standard_normal((classes, latent))),
    )


def _padded(rng: Rng, latent: np.ndarray, columns: int, noise: float = 1.0) -> np.ndarray:
    return np.c_[latent, noise * rng.standard_normal((len(latent), columns - latent.shape[1]))]


def rotated(rng: Rng, latent: np.ndarray, columns: int, noise: float = 1.0) -> np.ndarray:
    """Independent noise fills the other directions."""
    return _padded(rng, latent, columns, noise) @ np.linalg.qr(rng.standard_normal((columns, columns)))[0]


def mixed(rng: Rng, latent: np.ndarray, columns: int) -> np.ndarray:
    """As `rotated`, with a spectrum that falls as real features' does, and a monotone bend of each column."""
    turned = rotated(rng, latent, columns) / np.arange(1, columns + 1) ** 0.5
    values = turned @ np.linalg.qr(rng.standard_normal((columns, columns)))[0]
    return np.logaddexp(0, values / values.std(0))


def network(
    rng: Rng, latent: np.ndarray, columns: int, nuisance: int = 8, bend: Callable = np.tanh
) -> np.ndarray:
    """Two widening layers with a rising activation, from the latent and some nuisance dimensions."""
    values = _padded(rng, latent, latent.shape[1] + nuisance)
    for width in (max(columns // 2, values.shape[1]), columns):
        values = values @ rng.standard_normal((values.shape[1], width))
        values = bend(values / values.std() + 0.3 * rng.standard_normal(width))
    return values


leaky = partial(network, bend=lambda values: np.maximum(values, 0.2 * values))

# name -> (the mixture, its map, columns)
TASKS = {
    "separate classes": (partial(blobs, classes=10, each=1, latent=10, spread=2.0), network, 128),
    "overlapping classes": (partial(blobs, classes=10, each=1, latent=8, spread=0.7), rotated, 256),
    "four clusters a class": (partial(blobs, classes=8, each=4, latent=8, spread=1.5), network, 256),
    "ten clusters a class": (partial(blobs, classes=4, each=10, latent=6, spread=2.0), mixed, 128),
    "XOR": (partial(parity, bits=2, gap=1.5), rotated, 256),
    "parity of four": (partial(parity, bits=4, gap=2.0), leaky, 128),
    "rings": (partial(rings, classes=3, gap=3.0), rotated, 64),
    "spirals": (partial(spirals, classes=3, reach=12.0), network, 64),
    "faint attribute": (partial(faint_under_strong, tangled=False), partial(rotated, noise=0.1), 512),
    "faint and tangled": (partial(faint_under_strong, tangled=True), partial(leaky, nuisance=0), 128),
    "unequal spreads": (partial(spreads, classes=5, latent=8), rotated, 64),
    "long tail": (partial(blobs, classes=50, each=1, latent=12, spread=1.2, tail=1.2), leaky, 256),
    "200 classes": (partial(blobs, classes=200, each=1, latent=16, spread=1.2), network, 128),
    "500 classes": (partial(blobs, classes=500, each=1, latent=24, spread=2.0), rotated, 512),
    "no signal": (partial(blobs, classes=10, each=1, latent=8, spread=0.0), rotated, 512),
}
# Written with the others, and never used in designing the reader.
UNSEEN = {
    "checkerboard": (partial(checkerboard, side=4, classes=2, gap=4.0), partial(rotated, noise=0.5), 128),
    "parity of three": (partial(parity, bits=3, gap=1.8), mixed, 64),
    "long tail of clusters": (
        partial(blobs, classes=20, each=3, latent=10, spread=1.6, tail=1.0),
        network,
        512,
    ),
    "four rings": (partial(rings, classes=4, gap=3.5), leaky, 256),
    "100 classes of two clusters": (partial(blobs, classes=100, each=2, latent=16, spread=2.0), mixed, 96),
}


def make(name: str, seed: int, rows: int = 10_000) -> tuple[np.ndarray, np.ndarray, Mixture]:
    mixture_of, embed, columns = (TASKS | UNSEEN)[name]
    rng = np.random.default_rng([seed, *name.encode()])
    mixture = mixture_of(rng)
    latent, labels = mixture.draw(rng, rows)
    return embed(rng, latent, columns).astype(np.float32), labels, mixture
