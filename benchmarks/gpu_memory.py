"""Is a trial's estimated GPU memory at or above its peak, and within twice it? No GPU is used.

    python -m benchmarks.gpu_memory [PATTERN]       # counts are kept in results/gpu_memory.json

The peak is the most bytes of tensors alive at once, counted by a dispatch mode while the trial's own code runs:
two steps of training and the encoder's measuring passes on fake tensors, and the measures, which read their
values, on real random features. The trial is given exactly its estimate, which sizes its measuring batches and
decides whether its images lie on the card. Both sides of the ratio include the 0.5 GiB that is assumed for CUDA's
context; the last column leaves out all that is CUDA's own.

Not counted, and left to the estimate's slack: cuDNN's and cuSOLVER's workspaces, and the allocator's gaps.
bfloat16 is the CPU's autocast. `auto` is counted in both precisions, since the card decides.
"""

import json
import sys
import warnings
import weakref
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mi_ray.config.base import DataFacts
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.gpu_memory import CUDA_BYTES, VIEW_BATCH, measuring_batch
from mi_ray.config.resolve import resolve_config
from mi_ray.data.imageset import SPLITS, ImageSet
from mi_ray.metrics.extraction import extract_features
from mi_ray.metrics.features import Features
from mi_ray.metrics.measuring import take_measures
from mi_ray.models.build import build_encoder
from mi_ray.runtime import CUDA_CONTEXT_BYTES, Runtime
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.training.loop import take_step
from mi_ray.training.optimizers import build_optimizer

LOG, GIB, CLASSES = Path("results/gpu_memory.json"), 2**30, 10
SMALL, CIFAR = (4096, 1024, 2048), (45000, 5000, 10000)  # images in each split
VIT = "vit_small_patch16_224"
UNTRAINED = {"train.epochs": 0}
FLOAT32, BFLOAT16 = {"train.precision": "float32"}, {"train.precision": "bfloat16"}
MULTI_CROP = {"method.name": "dino", "views.2": {"count": 6, "size": 96}, "method.prototypes": 65536}
WIDE_HEAD = {"method.head_widths": (8192, 8192, 8192)}
# encoder, side, images, batch, other settings
CASES = {
    "small CNN": ("small_cnn", 32, SMALL, 64, {}),
    "small CNN, batch 2048": ("small_cnn", 32, SMALL, 2048, FLOAT32),
    "small CNN, 96 px, negatives": ("small_cnn", 96, SMALL, 512, {"negatives": "noise"} | BFLOAT16),
    "ResNet-18": ("resnet18", 32, SMALL, 64, {}),
    "ResNet-18, untrained": ("resnet18", 32, SMALL, 64, UNTRAINED),
    "ResNet-18, untrained, 60,000 images": ("resnet18", 32, CIFAR, 64, UNTRAINED),
    "ResNet-18, BYOL, batch 512": ("resnet18", 32, CIFAR, 512, {"method.name": "byol"}),
    "ResNet-18, 64 px, 4 views": (
        "resnet18",
        64,
        SMALL,
        128,
        {"method.name": "simclr", "views": 4} | BFLOAT16,
    ),
    "ResNet-18, 224 px, negatives": ("resnet18", 224, SMALL, 128, {"negatives": "noise"} | FLOAT32),
    "ResNet-50": ("resnet50", 32, SMALL, 64, {}),
    "ResNet-50, untrained": ("resnet50", 32, SMALL, 64, UNTRAINED),
    "ResNet-50, 224 px, untrained": ("resnet50", 224, SMALL, 64, UNTRAINED),
    "ResNet-50, 224 px, MoCo": (
        *("resnet50", 224, SMALL, 128),
        {"method.name": "moco", "method.queue": 65536, "train.optimizer": "sgd"} | FLOAT32,
    ),
    "ResNet-50, 128 px, Barlow Twins": (
        *("resnet50", 128, SMALL, 64),
        {"method.name": "barlow_twins", "train.optimizer": "lars"} | WIDE_HEAD | BFLOAT16,
    ),
    "ViT-S, 224 px": (VIT, 224, SMALL, 64, {}),
    "ViT-S, 224 px, untrained": (VIT, 224, SMALL, 64, UNTRAINED),
    "ViT-S, 32 px, batch 256": (VIT, 32, SMALL, 256, FLOAT32),
    "ViT-S, 224 px, DINO with 8 crops": (VIT, 224, SMALL, 32, MULTI_CROP | BFLOAT16),
}


class LiveBytes(TorchDispatchMode):
    """Adds up each storage from when an operation first returns it until it is freed."""

    def __init__(self, held=()):
        super().__init__()
        self.now, self.peak, self._sizes = 0, 0, {}
        self._note(held)

    def _note(self, values):
        for storage in (value.untyped_storage() for value in values if isinstance(value, torch.Tensor)):
            if id(storage) not in self._sizes:
                self._sizes[id(storage)] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self._freed, id(storage))
        self.peak = max(self.peak, self.now)

    def _freed(self, key):
        self.now -= self._sizes.pop(key)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **(kwargs or {}))
        self._note(tree_leaves(output))
        return output


@dataclass(frozen=True)
class CountedCard(Runtime):
    gpu_bytes: float = 0
    # The images take no real memory; `peak_bytes` adds those that a card would hold.
    room_for_images: float = np.inf


class BlankImages:
    def __init__(self, count, side):
        self.shape = (count, side, side, 3)

    def __getitem__(self, rows):
        return np.lib.stride_tricks.as_strided(
            np.zeros(1, np.uint8), (*np.shape(rows), *self.shape[1:]), (0,) * (np.ndim(rows) + 3)
        )


def image_set(side, sizes):
    count = sum(sizes)
    splits = dict(zip(SPLITS, np.split(np.arange(count), np.cumsum(sizes)[:2]), strict=True))
    labels, names = np.arange(count) % CLASSES, list(map(str, range(CLASSES)))
    return ImageSet(BlankImages(count, side), {"label": labels}, {"label": names}, splits, "blank")


def facts_of(side, sizes):
    return DataFacts(side, sizes[0], {"label": 1}, CLASSES, dict(zip(SPLITS, sizes, strict=True)))


@contextmanager
def counted_on_fakes(module):
    fakes = FakeTensorMode(allow_non_fake_inputs=True)
    for part in module.modules():
        for own in (part._parameters, part._buffers):
            own.update({name: fakes.from_tensor(value) for name, value in own.items() if value is not None})
    with fakes, LiveBytes(chain(module.parameters(), module.buffers())) as live:
        yield live


def training_peak(config, data):
    with patch("mi_ray.training.view_stream.open_images", return_value=data):
        encoder = build_encoder(config.encoder, data.side)
        training = ContrastiveTraining(encoder, config, data, CountedCard(torch.device("cpu")))
    with counted_on_fakes(training.objective) as live:
        optimizer = build_optimizer(training.objective, config.train)
        for step in range(2):  # the second has the optimiser's state, and the first one's gradients
            take_step(training.loss_at(step), optimizer)
            training.after_step(step)
    return live.peak


def passes_peaks(config, data, gpu_bytes, batch):
    """With the weights: the peak of a batch of plain images, that of a batch of views; and the features' width."""
    encoder, card = (
        build_encoder(config.encoder, data.side),
        CountedCard(torch.device("cpu"), gpu_bytes=gpu_bytes),
    )
    config = config.model_copy(
        update={"measure": config.measure.model_copy(update={"view_images": VIEW_BATCH})}
    )
    with (
        patch.dict("mi_ray.metrics.extraction.PIXELS_PER_BATCH", cpu=2**22),  # a card's
        patch.object(FakeTensor, "__bool__", lambda _: True),  # the features are finite
        counted_on_fakes(encoder) as live,
    ):
        weights = live.now
        features = extract_features(encoder, data, config, card, rows={"train": data.splits["train"][:batch]})
        plain, live.peak = live.peak, 0
        features.make_views("train")
    return weights, plain - weights, live.peak - weights, encoder.dim


def measures_peaks(sizes, width):
    """The peak of all measures, and the most that they hold while views are being made."""
    data, config = image_set(8, sizes), resolve_config(EncoderTrial, {"critic.steps": 2})
    labels, at_views, views = (
        {name: data.labels["label"][rows] for name, rows in data.splits.items()},
        [0],
        {},
    )

    def make_views(split):
        if split not in views:
            views[split] = clean[split][:1024, None] + torch.randn(1024, config.measure.views, width)
            at_views.append(live.now)
        return views[split]

    torch.manual_seed(0)
    # Further steps of training take time, and no more memory.
    with patch.multiple("mi_ray.mi.labels.network", FEWEST_STEPS=3, MOST_STEPS=3), LiveBytes() as live:
        centres = torch.randn(CLASSES, width) * 3 / width**0.5
        clean = {name: torch.randn(len(own), width).add_(centres[own]) for name, own in labels.items()}
        take_measures(
            Features(clean, {"label": labels}, make_views, config.measure, config.critic), data.classes
        )
    return live.peak, max(at_views)


def logged(key, count):
    log = json.loads(LOG.read_text()) if LOG.exists() else {}
    if key not in log:
        log[key] = count()
        LOG.parent.mkdir(exist_ok=True)
        LOG.write_text(json.dumps(log, indent=1))
    return log[key]


def peak_bytes(config, side, sizes, given):
    data, key = image_set(side, sizes), config.model_dump_json(exclude_defaults=True)
    images = 3 * sizes[0] * side**2
    images *= images <= given / 4
    trained = (
        logged(f"training {side} {key}", lambda: training_peak(config, data)) if config.train.epochs else 0
    )
    batch = min(measuring_batch(side, given), 2**22 // side**2)
    weights, plain, views, width = logged(
        f"passes {config.encoder.name} {side} {batch}", lambda: passes_peaks(config, data, given, batch)
    )
    measures, at_views = logged(f"measures {sizes} {width}", lambda: measures_peaks(sizes, width))
    measuring = weights + max(images + 4 * sum(sizes) * width + plain, at_views + views, measures)
    return max(trained + images * (2 if config.negatives else 1), measuring)


def main(pattern="*"):
    warnings.simplefilter("ignore")
    print(f"{'':38} {'ran in':9} {'estimate':>8} {'peak':>6} {'ratio':>6} {'tensors only':>13}   (GiB)")
    missed = 0
    for name, (encoder, side, sizes, batch, other) in CASES.items():
        if not fnmatch(name, pattern):
            continue
        settings = {"encoder.name": encoder, "train.batch_size": batch} | other
        config = resolve_config(EncoderTrial, settings)
        facts = facts_of(side, sizes)
        estimate = GIB * config.gpu_gib({"data": facts} | ({"negatives": facts} if config.negatives else {}))
        asked = config.train.precision if config.train.epochs else "float32"
        for precision in ("float32", "bfloat16") if asked == "auto" else (asked,):
            ran = resolve_config(EncoderTrial, settings | {"train.precision": precision})
            tensors = peak_bytes(ran, side, sizes, estimate)
            peak = tensors + CUDA_CONTEXT_BYTES
            missed += not peak <= estimate <= 2 * peak
            print(
                f"{name:38} {precision:9} {estimate / GIB:8.2f} {peak / GIB:6.2f} {estimate / peak:6.2f} "
                f"{(estimate - CUDA_BYTES) / tensors:13.2f}",
                flush=True,
            )
    print(f"{missed} outside 1 to 2 times the peak.")


if __name__ == "__main__":
    main(*sys.argv[1:])
