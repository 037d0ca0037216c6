"""The GPU memory that an encoder's trial needs, from its settings alone: a sweep asks before it imports torch.

The need is the larger of training and measuring, plus the images held on the card and CUDA's own memory. The
constants are counts of live tensors, which `benchmarks/gpu_memory.py` takes again. Too low a need costs a retry.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mi_ray.config.base import DataFacts
from mi_ray.config.encoder import PIXELS
from mi_ray.methods.configs import METHODS, HeadArguments
from mi_ray.plugins import Plugin

if TYPE_CHECKING:
    from mi_ray.config.encoder_trial import EncoderTrial

CUDA_BYTES = 2**29 + 2**26  # a process's context, and cuBLAS's workspaces
SLACK = 1.25  # cuDNN's workspaces, and the allocator's gaps
SMALL_SIDE = 64  # up to which an untrained ResNet has a stem that keeps every pixel
VIEW_BATCH = 32  # images whose views are made at once. Fixed, so that the views are the same on any card
MEASURING_SHARE = 0.25  # of a trial's memory, for one batch on its way through the encoder
OWN_LOOP_BATCH = 256

# name -> millions of weights, features, and bytes a pixel kept for the backward pass: standard stem, small stem
_RESNETS = {
    "resnet18": (11.2, 512, 450, 4800),
    "resnet34": (21.3, 512, 660, 8100),
    "resnet50": (23.5, 2048, 1730, 25300),
    "resnet101": (42.5, 2048, 2570, 38800),
    "resnet152": (58.1, 2048, 3590, 55100),
}
_SMALL_CNNS = {"small_cnn_narrow": 0.5, "small_cnn": 1.0, "small_cnn_wide": 2.0}
# width, depth
_VITS = {"t": (192, 12), "s": (384, 12), "b": (768, 12), "l": (1024, 24), "h": (1280, 32), "g": (1536, 40)}
_VIT = re.compile(
    r"(?:vit|deit|beit|dinov[23]|siglip)[-\w]*?-(?=tiny|small|base|large|huge|giant)(.)|vit-?([tsblhg])-?(\d\d?)\b"
)
_WITH_TEACHER = ("moco", "byol", "dino")


@dataclass(frozen=True)
class Footprint:
    """Of one network, in float32."""

    weights: float
    width: int
    kept: float  # bytes a pixel of the input, until the backward pass
    passing: float  # bytes a pixel at the peak of a pass without gradients
    in_bfloat16: float = 0.52  # the share of `kept` that is left under autocast
    side: int | None = None  # to which every view is resized
    is_known: bool = True


def _bytes_a_pixel_measured(side: int) -> int:
    """Room for a ResNet-50 at this size. A larger network halves its batch."""
    return 4096 if side <= SMALL_SIDE else 512


def measuring_batch(side: int, gpu_bytes: float) -> int:
    """Images to send through a frozen encoder at once: a power of two, so that few shapes occur."""
    pixels = MEASURING_SHARE * gpu_bytes / _bytes_a_pixel_measured(side)
    return 2 ** (max(1, int(pixels / side**2)).bit_length() - 1)


def footprint(config: "EncoderTrial", image_side: int) -> Footprint:
    """By the encoder's name. One that names no known family counts as a ResNet-50."""
    encoder = config.encoder
    is_code_or_file = isinstance(encoder.name, Plugin | Path)
    name = (encoder.name.stem if isinstance(encoder.name, Path) else str(encoder.name)).lower()
    is_published = not is_code_or_file and bool(set(name) & set("/."))
    resized = encoder.input_size or (max(image_side, 224) if is_published else None)
    side = resized or image_side
    if config.is_own_loop and "name" not in encoder.model_fields_set:
        name = "resnet18"
    if name == PIXELS:
        return Footprint(0, 192, 0, 24)
    if scale := _SMALL_CNNS.get(name):
        return Footprint(6e4 * scale**2, round(256 * scale), 12 + 72 * scale, 12 + 32 * scale, 0.6, resized)
    if vit := _VIT.search(name.replace("_", "-")):
        width, depth = _VITS[vit[1] or vit[2]]
        patch = int(found[1]) if (found := re.search(r"patch(\d+)", name)) else int(vit[3] or 14)
        floats = width * ((side // patch) ** 2 + 1) / side**2  # in one layer's output, a pixel
        kept = 12 + 4 * floats * (16.1 * depth + 2)
        return Footprint(12.3 * depth * width**2, width, kept, 12 + 44 * floats, 0.58, side)
    family = next(
        (each for each in _RESNETS if re.search(rf"(?<!wide_){each}(?!\d)", name.replace("-", ""))), None
    )
    millions, width, standard, small = _RESNETS[family or "resnet50"]
    stem = encoder.stem or ("small" if side <= SMALL_SIDE and not is_published else "standard")
    passing = 1024 if width == 512 else 3328
    if stem == "standard":
        return Footprint(
            millions * 1e6, width, standard, 64 + passing / 16, side=resized, is_known=bool(family)
        )
    # The maps' area beside the small stem's. solo-learn's padding makes each map one row and column larger.
    area = {"unpooled": 0.27, "small-pooled": 0.3, "solo-learn": (1 + 5 / side) ** 2}.get(stem, 1.0)
    return Footprint(
        millions * 1e6, width, small * area, max(600, passing * area), side=resized, is_known=bool(family)
    )


def _head(config: "EncoderTrial", width: int, classes: int) -> tuple[float, float]:
    """The weights of all that sits on the backbone; and the floats that one view of one image makes there."""
    method, batch = config.method, config.train.batch_size
    given = method.arguments if method else {}
    kind = METHODS[method.name][1] if method and method.name in METHODS else None
    if kind and issubclass(kind, HeadArguments):
        widths = kind(**given).widths(width)
    else:
        widths = [width, config.train.head_hidden, max(config.train.head_dim, classes)]
    if kind and "predictor_hidden" in given:
        widths += [given["predictor_hidden"], widths[-1]]
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    floats, rows = 3.0 * sum(widths), config.n_views * batch
    name = str(method.name if method else config.train.loss)
    if name == "dino":
        weights, floats = weights + 2 * widths[-1] * given["prototypes"], floats + 5 * given["prototypes"]
    elif name == "moco":
        floats += 4 * given["queue"] + 3 * given["queue"] * widths[-1] / rows
    elif name in ("vicreg", "barlow_twins"):
        floats += 5 * widths[-1] ** 2 / rows
    elif name not in ("byol", "simsiam", "supervised"):
        floats += 4 * rows  # its scores against every other view
    return weights, floats


def _training(config: "EncoderTrial", network: Footprint, data: DataFacts, in_bfloat16: bool) -> float:
    train, method = config.train, config.method
    batch, name = train.batch_size, method.name if method else train.loss
    if method and method.is_loop:
        asked = method.arguments.get("batch_size")
        batch = asked if isinstance(asked, int) else OWN_LOOP_BATCH
    batch = min(batch, data.n_train)
    sides = [view.side(data.side) for view in config.view_groups for _ in range(view.count)]
    sides += [sides[0]] * 2 if config.negatives else []
    made, seen = (batch * sum((resized or side) ** 2 for side in sides) for resized in (None, network.side))
    scale = network.in_bfloat16 if in_bfloat16 else 1.0
    head_weights, head_floats = _head(config, network.width, data.n_classes)
    weights = 4 * (network.weights + head_weights)
    has_teacher = name in _WITH_TEACHER or (method is not None and isinstance(name, Plugin))
    state = weights * (1 + has_teacher + (2 if train.optimizer == "adamw" else 1))
    # The last step's gradients live through the forward pass. Autocast keeps a copy of the weights.
    step = weights * (1.5 if in_bfloat16 else 1) + 24 * made + 4 * head_floats * batch * len(sides)
    step += scale * seen * (network.kept + network.passing * (1 if has_teacher else 0.5))
    return state + max(step, weights + 12 * batch * len(sides) * data.side**2 + 64 * made)


def _measuring(config: "EncoderTrial", network: Footprint, data: DataFacts) -> tuple[float, float]:
    """The bytes held while a batch goes through the encoder; and those held while the features are measured."""
    settings, width = config.measure, network.width
    rows = min(data.n_train, settings.train_images) + data.sizes.get("val", 0) + data.sizes.get("test", 0)
    features, weights = 4 * rows * width, 4 * network.weights
    views = settings.views * min(settings.view_images or 1024, data.n_train)
    # Copies of the features, float64 views and scatter matrices, and the blocks of k-NN and of the critics.
    measures = 4.5 * features + 40 * views * width + 48 * width**2 + 2**23
    making_views = 76 * VIEW_BATCH * settings.views * data.side**2
    return weights + 4.5 * features + 12 * views * width + making_views, weights + measures


def tensor_bytes(config: "EncoderTrial", facts: Mapping[str, DataFacts]) -> float:
    """All that torch's allocator holds at the peak, with its slack."""
    data = facts["data"]
    network, training = footprint(config, data.side), 0.0
    if config.train.epochs or config.is_own_loop:
        asked = "float32" if config.is_own_loop else config.train.precision
        full, half = (_training(config, network, data, in_bfloat16) for in_bfloat16 in (False, True))
        # `auto` is float32 only on old cards, which may do without the slack.
        training = {"float32": SLACK * full, "bfloat16": SLACK * half, "auto": max(full, SLACK * half)}[asked]
    measured = [each for key, each in facts.items() if key != "negatives"]
    passing, measures = map(max, zip(*(_measuring(config, network, each) for each in measured), strict=True))
    # A measuring batch takes up to a fixed share of whatever the trial is given.
    side = max(data.side, network.side or 0)
    share = MEASURING_SHARE * min(1, (12 + network.passing) / _bytes_a_pixel_measured(side))
    need = max(training, SLACK * measures, SLACK * (passing + share * CUDA_BYTES) / (1 - SLACK * share))
    # A set of images is held on the card only if it takes at most a quarter of the trial's memory.
    sets = [3 * each.n_train * each.side**2 for key, each in facts.items() if key in ("data", "negatives")]
    return need + min(sum(sets), (need + CUDA_BYTES) * len(sets) / (4 - len(sets)))


def assumption(config: Any) -> str | None:
    """What the need takes for granted, where the settings do not show what will run."""
    if not hasattr(config, "is_own_loop"):  # another kind of trial
        return None
    is_named = "name" in config.encoder.model_fields_set
    network = (
        "" if footprint(config, 224).is_known else f"that {config.encoder.name} is as large as a ResNet-50"
    )
    if config.is_own_loop:
        batch = (
            "method.batch_size"
            if config.method and "batch_size" in config.method.arguments
            else OWN_LOOP_BATCH
        )
        trained = "a ResNet-50" if network else config.encoder.name if is_named else "a ResNet-18"
        return (
            f"that your loop trains {trained} and a teacher in float32, on two views of {batch} images a step"
        )
    return network or None
