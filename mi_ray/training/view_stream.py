"""Makes each step's views."""

import io
from itertools import groupby

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from mi_ray.config.encoder_trial import EncoderTraining
from mi_ray.data.augment import HOST, Augment
from mi_ray.data.batches import ImageBatches, SameClassPairs, sent_to
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from mi_ray.methods.method import ViewBatch
from mi_ray.runtime import Runtime, seeded

MOST_SHOWN = 6  # views of an image in the report's samples


class PairStream:
    """The batch for any step. In an epoch, each training image anchors at most one set of views."""

    def __init__(
        self, config: EncoderTraining, data: ImageSet, runtime: Runtime, skip_unlabelled: bool = False
    ) -> None:
        rows = data.splits["train"]
        self._seed, self._n_views = config.seed, config.n_views
        self._images = ImageBatches(data.images, rows, runtime)
        each = [
            (view.over(config.augment), view.side(data.side))
            for view in config.view_groups
            for _ in range(view.count)
        ]
        self._runs = [(Augment(*made, runtime.device), len(list(run))) for made, run in groupby(each)]
        indices = self._images.index_device
        self._pairs_by_label = config.train.task_among(data.tasks) is not None
        self.task = config.train.task_among(data.tasks) or next(iter(data.tasks), None)
        self._labels = None
        if self.task is not None:
            labels = torch.from_numpy(data.labels[self.task][rows])
            self._labels = (labels.float() if labels.is_floating_point() else labels).to(indices)
        self._same_class, self._augments = None, True
        self._anchors = torch.arange(len(rows), device=indices)
        if self.task and config.train.method == "class":
            self._same_class = SameClassPairs(data.labels[self.task][rows], indices)
            self._anchors = self._same_class.pairable
            self._augments = config.method is not None or config.train.augment_class
        elif self.task and skip_unlabelled:
            self._anchors = torch.from_numpy((data.labels[self.task][rows] >= 0).nonzero()[0]).to(indices)
            if len(self._anchors) < 2:
                raise InputError(f"Training needs 2 images with a label for {self.task!r}. Label more.")
        self._negatives = None
        if config.negatives is not None:
            other = open_images(config.negatives)
            self._negatives = ImageBatches(other.images, other.splits["train"], runtime)
        self.batch_size = min(config.train.batch_size, len(self._anchors))
        self.steps_per_epoch = len(self._anchors) // self.batch_size
        self._epoch, self._order = -1, self._anchors

    def batch(self, step: int) -> ViewBatch:
        epoch, within = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            with seeded(HOST, self._seed, "order", epoch):  # the same order on any device
                shuffle = torch.randperm(len(self._anchors), device=HOST)
            self._epoch, self._order = epoch, self._anchors[sent_to(self._anchors.device, shuffle)]
        size = self.batch_size
        anchors = self._order[within * size : (within + 1) * size]
        others = anchors.repeat(self._n_views - 1)
        shown = torch.cat([anchors, self._same_class.partners(others) if self._same_class else others])
        runs = []
        for (augment, _), rows in zip(
            self._runs, shown.split([n * size for _, n in self._runs]), strict=True
        ):
            runs.append(augment(self._images[rows]) if self._augments else self._images[rows])
        labels = None if self._labels is None else sent_to(runs[0].device, self._labels[anchors])
        negatives = None
        if (pool := self._negatives) is not None:
            drawn = torch.randint(len(pool), (2 * size - 2,), device=pool.index_device)
            negatives = self._runs[0][0](pool[drawn])
        return ViewBatch(runs, size, labels, negatives)

    def __call__(self, step: int) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """For two views that are made alike: 2K images, the K labels, and 2K−2 negatives if there is a set."""
        (images,), _, labels, negatives = self.batch(step)
        return images, labels if self._pairs_by_label else None, negatives


def contact_sheet(views: list[Tensor], count: int) -> bytes:
    """A PNG with a row for each view, and a column for each of `count` images. Small views stay small."""
    largest = max(view.shape[-1] for view in views)
    side, rows = min(largest, 64), []
    for view in views[:MOST_SHOWN]:
        small = functional.interpolate(view[:count], max(1, view.shape[-1] * side // largest), mode="area")
        before, after = (side - small.shape[-1]) // 2, (side - small.shape[-1] + 1) // 2
        rows.append(functional.pad(small, (3 + before, 3 + after, 1 + before, 1 + after), value=1.0))
    sheet = torch.stack(rows).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2).clamp(0, 1)  # (H, W, 3)
    content = io.BytesIO()
    Image.fromarray(sheet.mul(255).round().byte().cpu().numpy()).save(content, "png")
    return content.getvalue()
