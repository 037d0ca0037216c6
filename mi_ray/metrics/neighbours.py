"""k-nearest-neighbour accuracy, as DINO and most self-supervised work report it."""

import torch
from torch import Tensor

from mi_ray.config.measures import MeasureConfig
from mi_ray.intervals import share_interval
from mi_ray.metrics.features import Features, unit_length

TEMPERATURE = MeasureConfig().knn_temperature
BLOCK = 2**23  # similarities, or votes, held at a time


def _nearest(features: Features) -> tuple[Tensor, Tensor]:
    """Each test image's vote weights and training neighbours, (test images, k). None is of its own group."""
    train = unit_length(features.clean["train"])
    count = min(features.config.neighbours, len(train))
    found, block = [], max(1, BLOCK // len(train))
    for start in range(0, len(features.unit_test), block):
        similarity = features.unit_test[start : start + block] @ train.T
        if features.groups is not None:
            own_group = features.groups["test"][start : start + block, None] == features.groups["train"]
            similarity[torch.from_numpy(own_group)] = -torch.inf
        found.append(similarity.topk(count))
    similarity, settings = torch.cat([block.values for block in found]), features.config
    weights = ((similarity - similarity[:, :1]) / settings.knn_temperature).exp().nan_to_num(0.0)
    if settings.knn_weighting == "uniform":
        weights = similarity.isfinite().float()
    return weights, torch.cat([block.indices for block in found])


def knn_accuracy(features: Features, task: str) -> dict[str, float]:
    weights, neighbours = features.shared(_nearest)
    classes = features.targets(task, "train")[neighbours]
    count = features.n_classes(task)
    block = max(1, BLOCK // count)
    winners = [
        part.new_zeros(len(part), count).scatter_add_(1, voters, part).argmax(1)
        for part, voters in zip(weights.split(block), classes.split(block), strict=True)
    ]
    hits = (torch.cat(winners) == features.targets(task, "test")).cpu().numpy()
    low, high = share_interval(hits, features.groups_in("test"))
    return {"knn_accuracy": float(hits.mean()), "knn_accuracy_low": low, "knn_accuracy_high": high}
