"""k-nearest-neighbour accuracy, as DINO and most self-supervised work report it."""

import torch
from torch import Tensor

from mi_ray.metrics.features import Features, unit_length

TEMPERATURE = 0.07
BLOCK = 2**23  # similarities held at a time


def _nearest(features: Features) -> tuple[Tensor, Tensor]:
    """Each test image's vote weights and training neighbours, (test images, k)."""
    train = unit_length(features.clean["train"])
    count = min(features.config.neighbours, len(train))
    found = [(part @ train.T).topk(count) for part in features.unit_test.split(max(1, BLOCK // len(train)))]
    similarity = torch.cat([block.values for block in found])
    return ((similarity - 1) / TEMPERATURE).exp(), torch.cat([block.indices for block in found])


def knn_accuracy(features: Features, task: str) -> dict[str, float]:
    weights, neighbours = features.shared(_nearest)
    classes = features.targets(task, "train")[neighbours]
    votes = weights.new_zeros(len(weights), features.n_classes(task)).scatter_add_(1, classes, weights)
    return {"knn_accuracy": float((votes.argmax(1) == features.targets(task, "test")).double().mean())}
