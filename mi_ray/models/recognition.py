"""Reads from a checkpoint's shapes which common ResNet or ViT it holds, and in which variant."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from mi_ray.models.checkpoint_keys import CheckpointTensors
from mi_ray.models.recipe import Recipe

_RESNET_MARK, _VIT_MARK = "layer4.0.conv1.weight", "blocks.0.attn.qkv.weight"
# (blocks per stage, whether they are bottlenecks, channels out and in of the first block's 3×3)
_RESNETS = {
    ((2, 2, 2, 2), False, (64, 64)): "resnet18",
    ((3, 4, 6, 3), False, (64, 64)): "resnet34",
    ((3, 4, 6, 3), True, (64, 64)): "resnet50",
    ((3, 4, 23, 3), True, (64, 64)): "resnet101",
    ((3, 8, 36, 3), True, (64, 64)): "resnet152",
    ((3, 4, 6, 3), True, (128, 128)): "wide_resnet50_2",
    ((3, 4, 23, 3), True, (128, 128)): "wide_resnet101_2",
    ((3, 4, 6, 3), True, (128, 4)): "resnext50_32x4d",
    ((3, 4, 23, 3), True, (256, 8)): "resnext101_32x8d",
}
_VITS = {(192, 12): "tiny", (384, 12): "small", (768, 12): "base", (1024, 24): "large"}  # (width, depth)


def known_prefixes(checkpoint: CheckpointTensors) -> list[str]:
    marks = (f".{_RESNET_MARK}", f".{_VIT_MARK}")
    return [key[: 1 - len(mark)] for key in checkpoint.tensors for mark in marks if f".{key}".endswith(mark)]


def _blocks(tensors: Mapping[str, Tensor], stage: str) -> int:
    return len({key.split(".")[1] for key in tensors if key.startswith(f"{stage}.")})


def recognise(tensors: Mapping[str, Tensor]) -> str | None:
    """The timm architecture that these tensors fit, among the common ones."""
    if "layer1.0.conv2.weight" in tensors:
        depths = tuple(_blocks(tensors, f"layer{stage}") for stage in range(1, 5))
        channels = tuple(tensors["layer1.0.conv2.weight"].shape[:2])
        return _RESNETS.get((depths, "layer1.0.conv3.weight" in tensors, channels))  # type: ignore[arg-type]
    if _VIT_MARK in tensors and (
        size := _VITS.get((tensors[_VIT_MARK].shape[-1], _blocks(tensors, "blocks")))
    ):
        return f"vit_{size}_patch14_dinov2" if "blocks.0.ls1.gamma" in tensors else f"vit_{size}_patch16_224"
    return None


def _fit_resnet(recipe: Recipe, checkpoint: CheckpointTensors, prefix: str) -> tuple[Recipe, list[str]]:
    first = checkpoint.tensors.get(f"{prefix}conv1.weight")
    if first is None or first.shape[-1] != 3:
        return recipe, []
    numbers = checkpoint.numbered.get(prefix)
    if numbers and numbers[2] == numbers[1] + 1:
        # lightly's CIFAR ResNet has its first ReLU in `forward`, so a Sequential of its children has none.
        return replace(recipe, stem="small-linear"), []
    notes = []
    if re.search(r"backbone\.$", prefix) and "state_dict.classifier.weight" in checkpoint.tensors:
        notes.append("If solo-learn trained it, set encoder.stem=solo-learn: its 3×3 stem pads by 2, not 1.")
    return replace(recipe, stem="small"), notes


def _fit_vit(recipe: Recipe, checkpoint: CheckpointTensors, prefix: str) -> tuple[Recipe, list[str]]:
    tensors = checkpoint.under(prefix)
    patches, positions = tensors.get("patch_embed.proj.weight"), tensors.get("pos_embed")
    if patches is None or positions is None or not recipe.architecture.startswith("vit_"):
        return recipe, []
    if positions.ndim != 3 or patches.ndim != 4 or patches.shape[1] != 3:  # a hybrid, or another variant
        return recipe, []
    # The class token adds one position, which the square root drops.
    options = {
        "patch_size": patches.shape[-1],
        "img_size": patches.shape[-1] * math.isqrt(positions.shape[1]),
    }
    notes = []
    if len(patches) == 384 and re.search(r"(base|momentum)_encoder\.$", prefix):
        options["num_heads"] = 12
        notes.append("Read as MoCo v3's ViT-S, with 12 attention heads. If it has 6, set encoder.heads=6.")
    return replace(recipe, options=recipe.options | options), notes


def fit_to_shapes(recipe: Recipe, checkpoint: CheckpointTensors, prefix: str) -> tuple[Recipe, list[str]]:
    """The recipe with the checkpoint's stem, or its patch and image size; and what had to be guessed."""
    fit = _fit_resnet if prefix + _RESNET_MARK in checkpoint.tensors else _fit_vit
    return fit(recipe, checkpoint, prefix)
