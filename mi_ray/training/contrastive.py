"""Makes each step's positive pairs, and trains an encoder on them."""

import io
from collections.abc import Callable
from functools import partial

import torch
from PIL import Image
from torch import Tensor

from mi_ray.config.encoder_trial import EncoderTraining
from mi_ray.data.augment import Augment
from mi_ray.data.batches import ImageBatches, SameClassPairs
from mi_ray.data.imageset import ImageSet
from mi_ray.data.opening import open_images
from mi_ray.models.encoder import Encoder
from mi_ray.runtime import Runtime, seeded
from mi_ray.training.loop import History, train
from mi_ray.training.losses import objective_class
from mi_ray.training.optimizers import build_optimizer, peak_lr
from mi_ray.training.schedule import warm_cosine
from mi_ray.trial import TrialContext


class PairStream:
    """The batch for any step. In an epoch, each training image anchors at most one pair."""

    def __init__(self, config: EncoderTraining, data: ImageSet, runtime: Runtime) -> None:
        rows = data.splits["train"]
        self._seed = config.seed
        self._images = ImageBatches(data.images, rows, runtime)
        self._augment = Augment(config.augment, data.side, runtime.device)
        task, indices = config.train.task_among(data.tasks), self._images.index_device
        self._labels = torch.from_numpy(data.labels[task][rows]).to(indices) if task else None
        self._same_class = None
        self._anchors = torch.arange(len(rows), device=indices)
        if task and config.train.method == "class":
            self._same_class = SameClassPairs(data.labels[task][rows], indices)
            self._anchors = self._same_class.pairable
        self._negatives = None
        if config.negatives is not None:
            other = open_images(config.negatives)
            self._negatives = ImageBatches(other.images, other.splits["train"], runtime)
        self.batch_size = min(config.train.batch_size, len(self._anchors))
        self.steps_per_epoch = len(self._anchors) // self.batch_size
        self._epoch, self._order = -1, self._anchors

    def __call__(self, step: int) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """2K images, the K pairs' labels if the pairing has any, and 2K−2 negatives if there is a set."""
        epoch, within = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            with seeded(self._anchors.device, self._seed, "order", epoch):
                shuffle = torch.randperm(len(self._anchors), device=self._anchors.device)
            self._epoch, self._order = epoch, self._anchors[shuffle]
        anchors = self._order[within * self.batch_size : (within + 1) * self.batch_size]
        if self._same_class is not None:
            images = self._images[torch.cat([anchors, self._same_class.partners(anchors)])]
        else:
            images = self._augment(self._images[anchors.repeat(2)])
        labels = None if self._labels is None else self._labels[anchors].to(images.device, non_blocking=True)
        negatives = None
        if (pool := self._negatives) is not None:
            drawn = torch.randint(len(pool), (2 * self.batch_size - 2,), device=pool.index_device)
            negatives = self._augment(pool[drawn])
        return images, labels, negatives


class ContrastiveTraining:
    def __init__(self, encoder: Encoder, config: EncoderTraining, data: ImageSet, runtime: Runtime) -> None:
        self.config, self.device = config, runtime.device
        self.pairs = PairStream(config, data, runtime)
        self.steps = config.train.epochs * self.pairs.steps_per_epoch
        with seeded(runtime.device, config.seed, "head"):
            # Settled here: asking the hardware within a step would cut a compiled graph in two.
            autocast = partial(runtime.autocast, runtime.precision(config.train.precision))
            self.objective = objective_class(config.train)(encoder, config.train, autocast)
        self.objective.to(runtime.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if config.train.compile:
            self.objective.compile(mode=runtime.compile_mode)
        self.optimizer = build_optimizer(self.objective, config.train)

    def loss_at(self, step: int) -> Tensor:
        self.objective.before_step(step / self.steps)
        return self.objective(*self.pairs(step))

    def sample_pairs(self, count: int = 6) -> bytes:
        """A PNG of a few positive pairs as training sees them, one pair to a column."""
        with seeded(self.device, self.config.seed, "samples"):
            pairs = self.pairs(0)[0].unflatten(0, (2, -1))[:, :count]  # (2, pairs, 3, side, side)
        small = torch.nn.functional.interpolate(
            pairs.flatten(0, 1), size=min(pairs.shape[-1], 64), mode="area"
        )
        framed = torch.nn.functional.pad(small, (3, 3, 1, 1), value=1.0).unflatten(0, (2, -1))
        sheet = framed.permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2).clamp(0, 1)  # (H, W, 3)
        content = io.BytesIO()
        Image.fromarray(sheet.mul(255).round().byte().cpu().numpy()).save(content, "png")
        return content.getvalue()

    def run(
        self, context: TrialContext, after_epoch: Callable[[int, History], None] | None = None
    ) -> History:
        settings = self.config.train
        return train(
            self.objective,
            self.loss_at,
            self.optimizer,
            context,
            seed=self.config.seed,
            epochs=settings.epochs,
            steps_per_epoch=self.pairs.steps_per_epoch,
            lr_at=lambda step: peak_lr(settings) * warm_cosine(step, self.steps, settings.warmup),
            after_epoch=after_epoch,
        )
