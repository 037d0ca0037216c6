import copy

import torch
from torch import nn

import mi_ray
from mi_ray.methods import mlp


class Mine(mi_ray.Method):
    """Predict a momentum teacher, and keep the images of a batch apart."""

    def __init__(self, backbone, width, momentum=0.98, repel=1.0):
        super().__init__()
        self.backbone, self.head, self.predictor = backbone, mlp(width, 256, 128), mlp(128, 256, 128)
        self.student = nn.Sequential(self.backbone, self.head)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.momentum, self.repel = momentum, repel

    def forward(self, views, labels):
        images = torch.cat(views)
        outputs = self.student(images)
        targets = self.teacher(images).roll(len(views[0]), 0)  # of each image's other view
        distance = 2 - 2 * torch.cosine_similarity(self.predictor(outputs), targets).mean()
        unit = nn.functional.normalize(outputs[: len(views[0])], dim=1)
        crowding = (4 * (unit @ unit.T - 1)).exp().mean().log()
        return {"loss": distance + self.repel * crowding, "distance": distance, "crowding": crowding}

    def after_step(self, progress):
        for slow, fast in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            slow.lerp_(fast, 1 - self.momentum)
