"""Post-training MI (Lee 2023, section 5.1.1): InfoNCE over 2K views of stored features, held out."""

import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.config.measures import CriticConfig
from mi_ray.data.batches import SameClassPairs
from mi_ray.mi.ceilings import batch_limit_bits, class_ceiling_bits
from mi_ray.mi.fitting import fit_critic
from mi_ray.mi.result import MIEstimate
from mi_ray.models.heads import projection_head
from mi_ray.runtime import seeded

BITS = 1 / math.log(2)
SHARPNESS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.5)  # multiples of the fitted scores, tried on validation rows
SATURATED_WITHIN = 0.1  # bits
PAPER_STEPS = 1000  # the paper averages this many last training steps


class Pairs(Protocol):
    """One split's rows, and the joint distribution that pairs them."""

    features: Tensor  # (rows, D)
    groups: Tensor  # (rows,); any two different rows of one group are a positive pair
    n_items: int  # source items that can be drawn

    def draw(self, count: int) -> Tensor:
        """Rows (2K,), where entry i is paired with entry i + K."""

    def ceiling_bits(self, count: int) -> float: ...

    def standard_error(self, rows: np.ndarray, scores: np.ndarray) -> float:
        """Of the mean of `scores`, one for each pair of `rows` (2, pairs), over source items."""


def _means(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    names, inverse = np.unique(keys, return_inverse=True)
    return names, np.bincount(inverse, values) / np.bincount(inverse)


class ClassPairs:
    """Two different items of one class. Pairs are drawn independently of each other."""

    def __init__(self, features: Tensor, labels: np.ndarray) -> None:
        self.features, self._labels = features, labels
        self.groups = torch.from_numpy(labels).to(features.device)
        self._pairs = SameClassPairs(labels, features.device)
        counts = np.bincount(labels)
        self.counts = np.where(counts > 1, counts, 0)
        self.n_items = int(self.counts.sum())

    def draw(self, count: int) -> Tensor:
        anchors = self._pairs.pairable[torch.randint(self.n_items, (count,), device=self.features.device)]
        return torch.cat([anchors, self._pairs.partners(anchors)])

    def ceiling_bits(self, count: int) -> float:
        return class_ceiling_bits(self.counts, count)

    def standard_error(self, rows: np.ndarray, scores: np.ndarray) -> float:
        # An item's influence: its class's departure from the mean, plus twice its own departure from
        # its class, since it can be either side of a pair.
        items, own = _means(rows.ravel(), np.tile(scores, 2))
        _, classes, sizes = np.unique(self._labels[items], return_inverse=True, return_counts=True)
        of_class = _means(classes, own)[1][classes]
        within = (own - of_class) * np.sqrt(sizes / np.maximum(sizes - 1, 1))[classes]
        influence = of_class - own.mean() + 2 * within
        # The two members of a class of two share every pair, so together they count once.
        spread = np.mean(influence**2 * np.where(sizes[classes] == 2, 2, 1))
        return math.sqrt(spread / max(len(items) - 1, 1) + scores.var() / len(scores))


class ViewPairs:
    """Two different stored views of one image. A batch holds each image at most once."""

    def __init__(self, views: Tensor) -> None:
        self.n_items, self._views, _ = views.shape
        self.features = views.flatten(0, 1)
        self.groups = torch.arange(len(self.features), device=views.device) // self._views

    def draw(self, count: int) -> Tensor:
        device = self.features.device
        images = torch.randperm(self.n_items, device=device)[:count]
        chosen = torch.rand(self._views, len(images), device=device).argsort(0)[:2]
        return (images * self._views + chosen).flatten()

    def ceiling_bits(self, count: int) -> float:
        return batch_limit_bits(min(count, self.n_items))

    def standard_error(self, rows: np.ndarray, scores: np.ndarray) -> float:
        _, own = _means(rows[0] // self._views, scores)
        return float(own.std(ddof=1) / math.sqrt(len(own)))


def pair_logits(unit: Tensor, rows: Tensor, temperature: float) -> Tensor:
    """(2K, 2K) scores of unit vectors, with −∞ on the diagonal.

    In a finite set an anchor can be drawn again as its own negative. That pair's other item stands in,
    so the negatives keep their class balance and no anchor meets itself.
    """
    logits = (unit / temperature) @ unit.T
    logits = torch.where(rows[:, None] == rows, logits.roll(len(rows) // 2, 1), logits)
    logits.diagonal().fill_(-math.inf)
    return logits


def pair_bits(logits: Tensor) -> Tensor:
    """(K,) log(2K−1) minus each pair's loss, the mean of its two directions."""
    pairs = len(logits) // 2
    loss = logits.logsumexp(1) - torch.cat([logits.diagonal(pairs), logits.diagonal(-pairs)])
    return batch_limit_bits(pairs) - loss.view(2, pairs).mean(0) * BITS


def training_bits(critic: nn.Module, pairs: Pairs, config: CriticConfig) -> Tensor:
    """The bound on one batch, with each same-group view in it as a positive: less noise at no cost."""
    rows = pairs.draw(config.batch_size)
    unit, groups = functional.normalize(critic(pairs.features[rows]), dim=1), pairs.groups[rows]
    repeated = rows[:, None] == rows
    positives = ((groups[:, None] == groups) & ~repeated).float()
    scaled = unit / config.temperature
    logits = torch.addmm(repeated * -1e4, scaled, unit.T)
    log_chance = (logits.log_softmax(1) * positives).sum(1) / positives.sum(1)
    return ((len(rows) - repeated.sum(1)).log() + log_chance).mean() * BITS


def _score(
    critic: nn.Module, pairs: Pairs, batches: list[Tensor], temperature: float, sharpness: tuple[float, ...]
) -> Tensor:
    """(sharpness, pairs) bits."""
    unit = functional.normalize(torch.cat([critic(part) for part in pairs.features.split(8192)]), dim=1)
    scores = []
    for rows in batches:
        logits = pair_logits(unit[rows], rows, temperature)
        scores.append(torch.stack([pair_bits(logits * factor) for factor in sharpness]))
    return torch.cat(scores, dim=1)


def _draw_batches(pairs: Pairs, size: int, least: int, most: int, passes: int) -> list[Tensor]:
    count = min(max(math.ceil(passes * pairs.n_items / size), least), most)
    return [pairs.draw(size) for _ in range(count)]


@torch.no_grad()
def paired_mi(splits: Mapping[str, Pairs], config: CriticConfig, seed: int) -> MIEstimate:
    """Fits on `train`, stops on `val` and reports on `test`. Features should be standardised."""
    train, val, test = splits["train"], splits["val"], splits["test"]
    size, device = config.batch_size, train.features.device
    steps = config.steps or max(300, round(config.epochs * train.n_items / size))
    with seeded(device, seed, "critic"):
        critic = projection_head(train.features.shape[1], config.hidden, config.dim).to(device)
        checks = _draw_batches(val, size, max(2, 1024 // size), max(16, 4096 // size), passes=1)
        optimizer = torch.optim.AdamW(
            critic.parameters(), config.lr, weight_decay=0.1, fused=device.type == "cpu"
        )

        def objective(step: int) -> tuple[Tensor, Tensor]:
            optimizer.param_groups[0]["lr"] = config.lr * min((step + 1) / 10, 1 - step / steps)
            bits = training_bits(critic, train, config)
            return bits, bits

        fit = fit_critic(
            critic,
            objective,
            optimizer,
            steps,
            validate=lambda: float(_score(critic, val, checks, config.temperature, (0.4, 1.0)).mean(1).max()),
            every=max(15, steps // 30),
            patience=config.patience or None,
        )
        by_sharpness = _score(critic, val, checks, config.temperature, SHARPNESS).mean(1)
        best = SHARPNESS[int(by_sharpness.argmax())]
        batches = _draw_batches(test, size, max(4, 4096 // size), max(256, 65536 // size), passes=4)
        scores = _score(critic, test, batches, config.temperature, (best,))[0].double().cpu().numpy()
    rows = torch.cat([batch.view(2, -1) for batch in batches], dim=1).cpu().numpy()
    bits, margin = float(scores.mean()), 1.96 * test.standard_error(rows, scores)
    ceiling, warnings = test.ceiling_bits(size), []
    if float(by_sharpness.max()) <= 0:
        bits = margin = 0.0
        warnings.append("No critic beat a constant on validation rows, so the lower bound is 0.")
    elif bits < 0:
        warnings.append("The estimate is negative: the critic did worse than a constant on held-out rows.")
    if test.n_items < 100:
        warnings.append(f"Only {test.n_items} held-out items could be paired, so the interval is rough.")
    last_steps = fit.train[-min(PAPER_STEPS, max(1, len(fit.train) // 4)) :]
    return MIEstimate(
        mi_bits=bits,
        low_bits=bits - margin,
        high_bits=bits + margin,
        kind="lower_bound",
        ceiling_bits=ceiling,
        saturated=bits >= ceiling - min(SATURATED_WITHIN, ceiling / 10),
        estimator="infonce",
        warnings=warnings,
        details={
            "critic_train_bits": sum(last_steps) / len(last_steps),
            "batch_size": rows.shape[1] // len(batches),
            "n_test": test.n_items,
            "curve": {
                "step": [step for step, _ in fit.validation],
                "validation_bits": [score for _, score in fit.validation],
            },
        },
    )
