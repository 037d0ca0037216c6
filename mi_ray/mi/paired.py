"""Post-training MI (Lee 2023, section 5.1.1): InfoNCE over 2K views of stored features, held out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.config.measures import CriticConfig
from mi_ray.mi.ceilings import batch_limit_bits, is_saturated
from mi_ray.mi.fitting import Fit, fit_critic
from mi_ray.mi.pairs import Pairs
from mi_ray.mi.result import MIEstimate
from mi_ray.models.heads import projection_head
from mi_ray.runtime import seeded
from mi_ray.training.schedule import rate_share

BITS = 1 / math.log(2)
SHARPNESS = (0.3, 0.6, 1.0, 1.6)  # multiples of the fitted scores, tried on validation rows
SATURATED_WITHIN = 0.1  # bits
PAPER_STEPS = 1000  # the paper averages this many last training steps


@dataclass(frozen=True)
class Critic:
    """A fitted critic. Any one gives a lower bound, so validation rows may choose among several."""

    name: str
    embed: Callable[[str], Tensor]  # split -> (rows, E)
    compare: Callable[[Tensor], Tensor]  # (2K, E) -> (2K, 2K) scores


def _equals(values: Tensor) -> tuple[Tensor, Tensor]:
    """For each value, where its equals start once all are sorted, and how many they are."""
    ordered = values.sort().values
    first = torch.searchsorted(ordered, values)
    return first, torch.searchsorted(ordered, values, right=True) - first


def _repeats(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Every two places in a batch that hold the same row, each place with itself too. They are few."""
    order, (first, counts) = rows.argsort(), _equals(rows)
    place = torch.repeat_interleave(counts)
    offset = (first - counts.cumsum(0) + counts)[place]
    return place, order[offset + torch.arange(len(place), device=rows.device)]


def _partners(rows: Tensor) -> Tensor:
    return torch.arange(len(rows), device=rows.device).roll(len(rows) // 2)


def pair_bits(scores: Tensor, rows: Tensor) -> Tensor:
    """(K,) log(2K−1) minus each pair's loss, the mean of its two directions.

    In a finite set an anchor can be drawn again as its own negative. That pair's other item stands in,
    so the negatives keep their class balance and no anchor meets itself.
    """
    pairs, (anchor, again) = len(rows) // 2, _repeats(rows)
    scores = scores.index_put((anchor, again), scores[anchor, (again + pairs) % len(rows)])
    scores.diagonal().fill_(-math.inf)
    loss = functional.cross_entropy(scores, _partners(rows), reduction="none")
    return batch_limit_bits(pairs) - loss.view(2, pairs).mean(0) * BITS


def training_bits(critic: nn.Module, pairs: Pairs, config: CriticConfig) -> Tensor:
    """The bound on one batch, with each same-group view in it as a positive: less noise at no cost."""
    # No shape here depends on the data, so a step never waits for the device.
    rows = pairs.draw(config.batch_size)
    unit = functional.normalize(critic(pairs.features[rows]), dim=1)
    (row, copies), (group, sizes) = _equals(rows), _equals(pairs.groups[rows])
    scaled, row = unit / config.temperature, row.short()
    logits = scaled @ unit.T
    with torch.no_grad():  # a row's chance of its own copies is then 0, and so is that gradient
        logits.masked_fill_(row[:, None] == row, -1e4)
    # The positives' mean score is the score of their mean, so only the partner's log chance needs the matrix.
    sums = torch.zeros_like(unit).index_add(0, group, unit)
    positives = (sums.index_select(0, group) - copies[:, None] * unit) / (sizes - copies)[:, None]
    beyond_partner = (scaled * (positives - unit.roll(len(rows) // 2, 0))).sum(1).mean()
    log_chance = beyond_partner - functional.cross_entropy(logits, _partners(rows))
    return ((len(rows) - copies).log().mean() + log_chance) * BITS


def _scores(critic: Critic, split: str, batches: list[Tensor]) -> Tensor:
    embedded = critic.embed(split)
    return torch.cat([pair_bits(critic.compare(embedded[rows]), rows) for rows in batches])


def _draw_batches(pairs: Pairs, size: int, least: int, most: int, passes: int) -> list[Tensor]:
    count = min(max(math.ceil(passes * pairs.n_items / size), least), most)
    return [pairs.draw(size) for _ in range(count)]


def _fit_network(
    splits: Mapping[str, Pairs], checks: list[Tensor], config: CriticConfig
) -> tuple[list[Critic], Fit]:
    """The paper's critic: cosine similarity after a projection head."""
    train = splits["train"]
    device = train.features.device
    steps = config.steps or max(300, round(config.epochs * train.n_items / config.batch_size))
    network = projection_head(train.features.shape[1], config.hidden, config.dim).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), config.lr, weight_decay=0.1, fused=True)

    def embed(split: str) -> Tensor:
        return functional.normalize(torch.cat([network(part) for part in splits[split].features.split(8192)]))

    def critics(sharpness: Sequence[float]) -> list[Critic]:
        embedded = cache(embed)
        return [
            Critic("network", embedded, partial(_cosines, factor / config.temperature))
            for factor in sharpness
        ]

    def objective(step: int) -> tuple[Tensor, Tensor]:
        optimizer.param_groups[0]["lr"] = config.lr * rate_share(step, steps, rise=10)
        bits = training_bits(network, train, config)
        return bits, bits

    def validate() -> float:
        return max(float(_scores(critic, "val", checks).mean()) for critic in critics((0.4, 1.0)))

    every, patience = max(15, steps // 30), config.patience or None
    fit = fit_critic(network, objective, optimizer, steps, validate=validate, every=every, patience=patience)
    return critics(SHARPNESS), fit


def _cosines(scale: float, unit: Tensor) -> Tensor:
    return (unit * scale) @ unit.T


@torch.no_grad()
def paired_mi(
    splits: Mapping[str, Pairs], config: CriticConfig, seed: int, others: Sequence[Critic] = ()
) -> MIEstimate:
    """Fits on `train`, stops and chooses on `val`, and reports on `test`. Features should be standardised."""
    test, size = splits["test"], config.batch_size
    with seeded(test.features.device, seed, "critic"):
        checks = _draw_batches(splits["val"], size, max(2, 1024 // size), max(16, 4096 // size), passes=1)
        batches = _draw_batches(test, size, max(4, 4096 // size), max(256, 65536 // size), passes=4)
        networks, fit = _fit_network(splits, checks, config)
    tried = [(float(_scores(critic, "val", checks).mean()), critic) for critic in [*networks, *others]]
    validation_bits, best = max(tried, key=lambda pair: pair[0])
    scores = _scores(best, "test", batches).double().cpu().numpy()
    network_bits, network = max(tried[: len(networks)], key=lambda pair: pair[0])
    if network_is_useful := network_bits > 0:
        network_bits = float(scores.mean() if network is best else _scores(network, "test", batches).mean())
    rows = torch.cat([batch.view(2, -1) for batch in batches], dim=1).cpu().numpy()
    bits, margin = float(scores.mean()), 1.96 * test.standard_error(rows, scores)
    ceiling, warnings = test.ceiling_bits(size), []
    if validation_bits <= 0:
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
        saturated=is_saturated(bits, ceiling, SATURATED_WITHIN, share=0.1),
        estimator="infonce",
        warnings=warnings,
        details={
            "network_bits": network_bits if network_is_useful else 0.0,
            "critic_train_bits": sum(last_steps) / len(last_steps),
            "critic": best.name if validation_bits > 0 else "constant",
            "batch_size": rows.shape[1] // len(batches),
            "n_test": test.n_items,
            "curve": {
                "step": [step for step, _ in fit.validation],
                "validation_bits": [score for _, score in fit.validation],
            },
        },
    )
