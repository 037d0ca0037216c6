"""Post-training MI (Lee 2023, section 5.1.1): InfoNCE over 2K views of stored features, held out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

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


def _bits_by_sharpness(scores: Tensor, rows: Tensor, sharpness: Sequence[float]) -> Tensor:
    """(multiples, K): `pair_bits` of each multiple of the scores, which are overwritten."""
    pairs, (anchor, again) = len(rows) // 2, _repeats(rows)
    scores[anchor, again] = scores[anchor, (again + pairs) % len(rows)]
    scores.diagonal().fill_(-math.inf)
    scores -= scores.detach().amax(1, keepdim=True)
    own = torch.cat([scores.diagonal(pairs), scores.diagonal(-pairs)])
    loss = torch.stack([(scores * factor).exp_().sum(1).log() - own * factor for factor in sharpness])
    return batch_limit_bits(pairs) - loss.view(-1, 2, pairs).mean(1) * BITS


def pair_bits(scores: Tensor, rows: Tensor) -> Tensor:
    """(K,) log(2K−1) minus each pair's loss, the mean of its two directions.

    In a finite set an anchor can be drawn again as its own negative. That pair's other item stands in,
    so the negatives keep their class balance and no anchor meets itself.
    """
    return _bits_by_sharpness(scores.clone(), rows, (1.0,))[0]


@torch.no_grad()
def _nats_and_gradient(
    unit: Tensor, rows: Tensor, groups: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    """Summed over the batch. By hand, the 2K × 2K matrix is made once and passed over half as often."""
    (row, copies), (group, sizes) = _equals(rows), _equals(groups)
    row, share = row.to(unit.dtype), 1 / (sizes - copies)[:, None]

    def of_positives(values: Tensor) -> Tensor:
        sums = torch.zeros_like(values).index_add_(0, group, values)
        return sums.index_select(0, group).addcmul_(copies[:, None], values, value=-1)

    positives = share * of_positives(unit)  # their mean score is the score of their mean
    odds = torch.eq(row[:, None], row, out=unit.new_empty(len(row), len(row)))
    odds.addmm_(unit, unit.T, beta=-1e4, alpha=1 / temperature)  # a row has no chance of its own copies
    top = odds.amax(1, keepdim=True)
    total = odds.sub_(top).exp_().sum(1, keepdim=True)
    log_mean = top + (total / (len(rows) - copies)[:, None]).log()
    gradient = positives + of_positives(share * unit) - odds @ unit / total - odds.T @ (unit / total)
    return (unit * positives).sum() / temperature - log_mean.sum(), gradient / temperature


def training_bits(critic: nn.Module, pairs: Pairs, config: CriticConfig) -> Tensor:
    """The bound on one batch, with each same-group view in it as a positive: less noise at no cost."""
    # No shape here depends on the data, so a step never waits for the device.
    rows = pairs.draw(config.batch_size)
    unit = functional.normalize(critic(pairs.features.index_select(0, rows)), dim=1)
    nats, gradient = _nats_and_gradient(unit, rows, pairs.groups[rows], config.temperature)
    slope = (unit * gradient).sum()
    return (nats + (slope - slope.detach())) * (BITS / len(rows))


def _scores(critic: Critic, split: str, batches: list[Tensor], sharpness: Sequence[float]) -> Tensor:
    """(multiples, pairs)"""
    embedded = critic.embed(split)
    scored = (critic.compare(embedded.index_select(0, rows)) for rows in batches)
    return torch.cat(
        [_bits_by_sharpness(*one, sharpness) for one in zip(scored, batches, strict=True)], dim=1
    )


def _draw_batches(pairs: Pairs, size: int, least: int, most: int, passes: int) -> list[Tensor]:
    count = min(max(math.ceil(passes * pairs.n_items / size), least), most)
    return [pairs.draw(size) for _ in range(count)]


def _fit_network(
    splits: Mapping[str, Pairs], checks: list[Tensor], config: CriticConfig
) -> tuple[Critic, Fit]:
    """The paper's critic: cosine similarity after a projection head."""
    train = splits["train"]
    device = train.features.device
    steps = config.steps or max(300, round(config.epochs * train.n_items / config.batch_size))
    network = projection_head(train.features.shape[1], config.hidden, config.dim).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), config.lr, weight_decay=0.1, fused=True)

    def embed(split: str) -> Tensor:
        return functional.normalize(torch.cat([network(part) for part in splits[split].features.split(8192)]))

    critic = Critic("network", embed, partial(_cosines, 1 / config.temperature))

    def objective(step: int) -> tuple[Tensor, Tensor]:
        optimizer.param_groups[0]["lr"] = config.lr * rate_share(step, steps, rise=10)
        bits = training_bits(network, train, config)
        return bits, bits

    def validate() -> float:
        return float(_scores(critic, "val", checks, (0.4, 1.0)).mean(1).max())

    every, patience = max(15, steps // 30), config.patience or None
    fit = fit_critic(network, objective, optimizer, steps, validate=validate, every=every, patience=patience)
    return critic, fit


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
        network, fit = _fit_network(splits, checks, config)

    def validated(critic: Critic, sharpness: Sequence[float]) -> tuple[float, float, Critic]:
        bits, place = _scores(critic, "val", checks, sharpness).mean(1).max(0)
        return float(bits), sharpness[int(place)], critic

    tried = [validated(network, SHARPNESS), *(validated(other, (1.0,)) for other in others)]
    validation_bits, sharpness, best = max(tried, key=lambda one: one[0])
    scores = _scores(best, "test", batches, [sharpness])[0].cpu().double().numpy()
    network_bits, sharpness, _ = tried[0]
    if network_is_useful := network_bits > 0:
        network_bits = float(
            (scores if network is best else _scores(network, "test", batches, [sharpness])).mean()
        )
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
