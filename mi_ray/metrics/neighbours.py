"""k-nearest-neighbour accuracy, as DINO and most self-supervised work report it."""

import torch
from torch import Tensor

from mi_ray.config.measures import MeasureConfig
from mi_ray.intervals import share_interval
from mi_ray.metrics.features import Features, unit_length

TEMPERATURE = MeasureConfig().knn_temperature
BLOCK = 2**23  # similarities, or votes, held at a time
FEWEST_QUERIES = 256  # in a block, or each would spend its time reading the training rows


def _nearest(features: Features) -> tuple[Tensor, Tensor]:
    """Each test image's vote weights and training neighbours, (test images, k). None is of its own group."""
    train, test, settings = unit_length(features.clean["train"]), features.unit_test, features.config
    count, block = min(settings.neighbours, len(train)), max(FEWEST_QUERIES, BLOCK // len(train))
    # All allocated at once: small results between large blocks would keep the heap from using those again.
    scratch, best = train.new_empty(min(block, len(test)), len(train)), train.new_empty(len(test), count)
    neighbours = torch.empty_like(best, dtype=torch.long)
    for start in range(0, len(test), block):
        rows = slice(start, start + block)
        similarity = torch.mm(test[rows], train.T, out=scratch[: len(test[rows])])
        if features.groups is not None:
            own_group = features.groups["test"][rows, None] == features.groups["train"]
            similarity.masked_fill_(torch.from_numpy(own_group).to(train.device), -torch.inf)
        best[rows], neighbours[rows] = similarity.topk(count)
    if settings.knn_weighting == "uniform":
        return best.isfinite().float(), neighbours
    return ((best - best[:, :1]) / settings.knn_temperature).exp().nan_to_num(0.0), neighbours


def knn_accuracy(features: Features, task: str) -> dict[str, float]:
    weights, neighbours = features.shared(_nearest)
    classes = features.targets(task, "train")[neighbours]
    count = features.n_classes(task)
    block = max(1, BLOCK // count)
    votes, winners = weights.new_empty(min(block, len(weights)), count), torch.empty_like(classes[:, 0])
    for part, voters, place in zip(
        weights.split(block), classes.split(block), winners.split(block), strict=True
    ):
        place.copy_(votes[: len(part)].zero_().scatter_add_(1, voters, part).argmax(1))
    hits = (winners == features.targets(task, "test")).cpu().numpy()
    low, high = share_interval(hits, features.groups_in("test"))
    return {"knn_accuracy": float(hits.mean()), "knn_accuracy_low": low, "knn_accuracy_high": high}
