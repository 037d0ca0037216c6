"""DINO (Caron et al. 2021): from any crop, predict a teacher's centred and sharpened choice of prototype."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import DINOArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, Terms, across_views, each_view, large
from mi_ray.methods.teacher import Teacher


class Prototypes(nn.Linear):
    """The cosine with each of some learned directions."""

    learns: Tensor

    def __init__(self, width: int, count: int) -> None:
        super().__init__(width, count, bias=False)
        self.register_buffer("learns", torch.tensor(True))  # a tensor, so that a compiled step stays valid

    def forward(self, outputs: Tensor) -> Tensor:
        weight = torch.where(self.learns, self.weight, self.weight.detach())
        return functional.normalize(outputs, dim=1) @ functional.normalize(weight, dim=1).T


def _cross_entropy(log_chances: Tensor, targets: Tensor) -> Tensor:
    return -(targets * log_chances).sum(-1).mean()


class DINO(Method):
    Arguments = DINOArguments
    centre: Tensor

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        self.config = config = DINOArguments(**arguments)
        widths = config.widths(width)
        self.backbone, self.head = backbone, mlp(*widths, norm=config.head_norm, activation="gelu")
        self.prototypes = Prototypes(widths[-1], config.prototypes)
        self.teacher = Teacher(
            backbone,
            self.head,
            self.prototypes,
            momentum=config.momentum,
            final_momentum=config.final_momentum,
        )
        self.register_buffer("centre", torch.zeros(config.prototypes))

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Terms:
        scores = self.prototypes(self.head(torch.cat(each_view(self.backbone, views))))
        taught = torch.stack(each_view(self.teacher, large(views)))
        return self.terms(scores.unflatten(0, (len(views), -1)), taught)

    def terms(self, scores: Tensor, taught: Tensor) -> Terms:
        """From the student's and the teacher's scores, each (views, K, prototypes)."""
        self.batch_centre = taught.mean((0, 1))
        targets = ((taught - self.centre) / self.config.teacher_temperature).softmax(2)
        log_chances = (scores / self.config.temperature).log_softmax(2)
        # Either collapse shows here: the first entropy at its ceiling, or the second at 0.
        return {
            "loss": across_views(_cross_entropy, log_chances.unbind(), targets.unbind()),
            "teacher_entropy": torch.special.entr(targets).sum(2).mean(),
            "batch_entropy": torch.special.entr(targets.mean((0, 1))).sum(),
        }

    def before_step(self, progress: float) -> None:
        self.prototypes.learns.fill_(progress >= self.config.frozen_prototypes)

    def after_step(self, progress: float) -> None:
        self.teacher.update(progress)
        self.centre.lerp_(self.batch_centre, 1 - self.config.centre_momentum)
