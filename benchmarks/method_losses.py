"""Each method's loss against lightly's on the same float32 tensors, in value and gradient. Needs peers.txt.

python benchmarks/method_losses.py

The whole method runs, with its networks replaced by the identity, so its pairing of views is checked too.
"""

import os

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"

import lightly
import torch
from lightly import loss as peer
from torch import nn

from mi_ray.methods.configs import METHODS
from mi_ray.plugins import resolve

TOLERANCE = 1e-5
negative_cosine = peer.NegativeCosineSimilarity()


class Fixed(nn.Module):
    """Stands in for a teacher or a predictor: one fixed linear map."""

    def __init__(self, width):
        super().__init__()
        self.matrix = torch.eye(width) + torch.randn(width, width) / width**0.5

    def forward(self, rows):
        return rows @ self.matrix

    def update(self, progress):
        pass


def both_ways(loss, outputs, targets):
    return (loss(outputs[0], targets[1]) + loss(outputs[1], targets[0])) / 2


def moco(method, views):
    def one_way(query, key):
        criterion = peer.NTXentLoss(0.2, memory_bank_size=tuple(method.queue.shape))
        criterion.memory_bank.bank.copy_(method.queue)
        return criterion(query, key)

    return both_ways(one_way, views, [method.teacher(view) for view in views])


def byol(method, views):  # lightly's is −cos, averaged; the paper's is 2 − 2 cos, summed
    return 4 + 4 * both_ways(negative_cosine, [*map(method.predictor, views)], [*map(method.teacher, views)])


def simsiam(method, views):  # lightly's leaves the stop-gradient to its caller
    return both_ways(negative_cosine, [*map(method.predictor, views)], [view.detach() for view in views])


def dino(method, views):  # after an earlier step on each side, so that the centres are compared too
    criterion, taught = peer.DINOLoss(views[0].shape[1]), [method.teacher(view) for view in views]
    criterion(taught, views)
    return criterion(taught, views)


# name -> (our arguments, lightly's loss)
PEERS = {
    "simclr": ({"temperature": 0.5}, lambda _, views: peer.NTXentLoss(0.5)(*views)),
    "moco": ({"temperature": 0.2}, moco),
    "byol": ({}, byol),
    "simsiam": ({}, simsiam),
    "barlow_twins": ({"scale": 1, "redundancy": 0.005}, lambda _, views: peer.BarlowTwinsLoss()(*views)),
    "vicreg": ({}, lambda _, views: peer.VICRegLoss()(*views)),
    "dino": ({"teacher_temperature": 0.04}, dino),
}


def differences(name, images, width):
    """Of the value and of the gradient, each relative to lightly's largest."""
    arguments, theirs = PEERS[name]
    arguments = arguments | ({"prototypes": width} if name == "dino" else {})
    method = resolve(METHODS[name][0])(nn.Identity(), width, head_layers=0, **arguments)
    method.predictor, method.teacher, method.prototypes = Fixed(width), Fixed(width), nn.Identity()
    method.teacher.forward = torch.no_grad()(method.teacher.forward)
    scale = width**-0.5 if name == "dino" else 0.5  # DINO's scores are cosines
    inputs = (scale * (torch.randn(images, width) + torch.randn(2, images, width))).requires_grad_()
    with torch.no_grad():
        method(list(inputs), None)
        method.after_step(0.5)
    output = method(list(inputs), None)
    values = [output["loss"] if isinstance(output, dict) else output, theirs(method, list(inputs))]
    gradients = [torch.autograd.grad(value, inputs)[0] for value in values]
    return [float(((a - b).abs().max() / b.abs().max()).detach()) for a, b in (values, gradients)]


if __name__ == "__main__":
    print(f"lightly {lightly.__version__}; the largest relative difference over 3 shapes and 3 seeds")
    for name in PEERS:
        found = []
        for seed in range(3):
            torch.manual_seed(seed)
            found += [differences(name, *shape) for shape in ((8, 16), (64, 128), (256, 512))]
        value, gradient = torch.tensor(found).amax(0).tolist()
        verdict = "met" if max(value, gradient) <= TOLERANCE else "missed"
        print(f"{name:14} value {value:.0e}   gradient {gradient:.0e}   {verdict}")
