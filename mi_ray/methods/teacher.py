"""A momentum teacher."""

import copy
import math

import torch
from torch import Tensor, nn


class Teacher(nn.Module):
    """A copy of some modules, run in turn without gradients, whose weights trail theirs.

    Args:
        students: The modules to copy, such as a backbone and a head.
        momentum: The share of its own weights that it keeps at the first step.
        final_momentum: That share at the last step; it moves there along a cosine.

    Returns:
        A module. Call its `update(progress)` in `after_step`. BatchNorm's statistics stay its own.

    Example:
        >>> import torch
        >>> student = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
        >>> _ = student.weight.fill_(0)
        >>> teacher = mi_ray.methods.Teacher(student, momentum=0.75)
        >>> _ = student.weight.fill_(1)
        >>> teacher.update(progress=0)
        >>> teacher(torch.ones(1)).item()
        0.25
    """

    def __init__(self, *students: nn.Module, momentum: float = 0.99, final_momentum: float = 1.0) -> None:
        super().__init__()
        self.network = copy.deepcopy(nn.Sequential(*students)).requires_grad_(False)
        self.momentum, self.final_momentum = momentum, final_momentum
        self._students = students  # a tuple, so that they are not registered a second time

    @torch.no_grad()
    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    @torch.no_grad()
    def update(self, progress: float) -> None:
        left = (1 + math.cos(math.pi * progress)) / 2
        kept = self.final_momentum + (self.momentum - self.final_momentum) * left
        followed = nn.ModuleList(self._students).parameters()
        torch._foreach_lerp_(list(self.network.parameters()), list(followed), 1 - kept)
