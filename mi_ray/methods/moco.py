"""MoCo v2 (He et al. 2020; Chen et al. 2020): pick the teacher's key from among a queue of earlier ones."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.methods.configs import MoCoArguments
from mi_ray.methods.heads import mlp
from mi_ray.methods.method import Method, Terms, across_views, each_view, large, spread
from mi_ray.methods.teacher import Teacher


def queue_loss(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """One direction. `queue` is (keys, D), of unit length."""
    queries, keys = functional.normalize(queries, dim=1) / temperature, functional.normalize(keys, dim=1)
    positive = (queries * keys).sum(1)
    return (torch.logaddexp(positive, (queries @ queue.T).logsumexp(1)) - positive).mean()


class MoCo(Method):
    Arguments = MoCoArguments
    queue: Tensor

    def __init__(self, backbone: nn.Module, width: int, **arguments: Any) -> None:
        super().__init__()
        self.config = config = MoCoArguments(**arguments)
        widths = config.widths(width)
        self.backbone, self.head = backbone, mlp(*widths, norm=config.head_norm)
        self.teacher = Teacher(
            backbone, self.head, momentum=config.momentum, final_momentum=config.final_momentum
        )
        self.register_buffer("queue", functional.normalize(torch.randn(config.queue, widths[-1]), dim=1))

    def forward(self, views: list[Tensor], labels: Tensor | None) -> Terms:
        queries = self.head(torch.cat(each_view(self.backbone, views))).chunk(len(views))
        keys = each_view(self.teacher, large(views))
        self.newest = keys[-1]  # one key an image joins the queue, once the backward pass is done with it
        loss = partial(queue_loss, queue=self.queue, temperature=self.config.temperature)
        return {"loss": across_views(loss, queries, keys), "spread": spread(queries[0])}

    def after_step(self, progress: float) -> None:
        self.teacher.update(progress)
        self.queue.copy_(torch.cat([functional.normalize(self.newest, dim=1), self.queue])[: len(self.queue)])
