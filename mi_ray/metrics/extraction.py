"""From a frozen encoder and its images to features."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.gpu_memory import VIEW_BATCH, measuring_batch
from mi_ray.data.augment import Augment
from mi_ray.data.batches import ImageBatches
from mi_ray.data.imageset import ImageSet
from mi_ray.data.splits import thinned_rows
from mi_ray.errors import DivergedError
from mi_ray.metrics.features import Features
from mi_ray.models.encoder import in_eval_mode
from mi_ray.runtime import Runtime, out_of_memory, seeded
from mi_ray.runtime.switches import true_float32

OnProgress = Callable[[str, float], None]
PIXELS_PER_BATCH = {"cpu": 2**18, "cuda": 2**22}  # more is no faster


@contextmanager
def frozen(encoder: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients; each module's own mode is put back afterwards."""
    with in_eval_mode(encoder), torch.no_grad():
        yield


class _InBatches:
    """Sends images through an encoder in batches that fit the trial's memory, and halves them if they do not."""

    def __init__(self, encoder: nn.Module, side: int, runtime: Runtime) -> None:
        self._encoder = encoder
        self.size = max(8, PIXELS_PER_BATCH.get(runtime.device.type, 2**18) // side**2)
        if runtime.gpu_bytes is not None:
            self.size = min(self.size, measuring_batch(side, runtime.gpu_bytes))

    def __call__(self, images: Tensor) -> Iterator[Tensor]:
        while len(images):
            part = images[: self.size]
            if (encoded := self._attempt(part)) is None:
                self.size = len(part) // 2
                torch.cuda.empty_cache()  # cuDNN and cuBLAS cannot use what torch has set aside
            else:
                yield encoded
                images = images[len(part) :]

    def _attempt(self, images: Tensor) -> Tensor | None:
        """A function of its own, so that the failed pass's tensors are freed before the next one."""
        try:
            return self._encoder(images)
        except (RuntimeError, MemoryError) as error:
            if len(images) == 1 or not out_of_memory(error):
                raise
            return None


def at_most(data: ImageSet, split: str, count: int) -> np.ndarray:
    """Some rows of a split, with the main task's mix. Labelled rows come first."""
    rows = data.splits[split]
    return rows[thinned_rows(len(rows), count, data.labels[data.tasks[0]][rows] if data.labels else None)]


def extract_features(
    encoder: nn.Module,
    data: ImageSet,
    config: EncoderTrial,
    runtime: Runtime,
    progress: OnProgress | None = None,
    rows: Mapping[str, np.ndarray] | None = None,
) -> Features:
    """Float32 features of the plain images now, and of augmented views when a measure first asks."""
    settings = config.measure
    rows = rows or {**data.splits, "train": at_most(data, "train", settings.train_images)}
    side = max(data.side, getattr(encoder, "input_size", None) or 0)
    in_batches = _InBatches(encoder, side, runtime)

    view_images = settings.view_images or (1024 if side <= 64 else min(max(data.n_images // 16, 64), 1024))

    def encode(chosen: np.ndarray, stage: str, views: int = 1, augment: Augment | None = None) -> Tensor:
        batches = ImageBatches(data.images, chosen, runtime)
        order = torch.arange(len(chosen), device=batches.index_device).repeat_interleave(views)
        features, done = None, 0
        with frozen(encoder), true_float32():
            for indices in order.split(VIEW_BATCH * views if augment else in_batches.size):
                images = augment(batches[indices]) if augment else batches[indices]
                for encoded in in_batches(images):
                    if features is None:
                        features = torch.empty(len(order), encoded.shape[1], device=runtime.measuring_device)
                    features[done : done + len(encoded)] = encoded
                    done += len(encoded)
                if progress:
                    progress(stage, done / len(order))
        if features is None or not all(part.isfinite().all() for part in features.split(8192)):
            raise DivergedError("The encoder puts out NaN or infinity. Check its weights and its training.")
        return features

    def view_rows(split: str) -> np.ndarray:
        return at_most(data, split, view_images // (2 if split == "val" else 1))

    @cache
    def make_views(split: str) -> Tensor:
        # Not seeded by the trial: every encoder of a sweep is shown the same views.
        with seeded(runtime.device, "views", split):
            augment = Augment(settings.augment, data.side, runtime.device)
            chosen = view_rows(split)
            return encode(chosen, f"{split} views", settings.views, augment).unflatten(0, (len(chosen), -1))

    tasks = settings.tasks_among(data.tasks)
    return Features(
        clean={split: encode(chosen, f"{split} features") for split, chosen in rows.items()},
        labels={task: {split: data.labels[task][chosen] for split, chosen in rows.items()} for task in tasks},
        make_views=make_views,
        config=settings,
        critic=config.critic,
        seed=config.seed,
        groups=None
        if data.groups is None
        else {split: data.groups[chosen] for split, chosen in rows.items()},
        view_groups=lambda split: None if data.groups is None else data.groups[view_rows(split)],
    )
