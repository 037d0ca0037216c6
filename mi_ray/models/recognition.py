"""Reads from a checkpoint's shapes which common ResNet or ViT it holds, and in which variant."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from mi_ray.models.architectures import STEMS
from mi_ray.models.checkpoint_keys import CheckpointTensors
from mi_ray.models.recipe import Recipe
from mi_ray.models.vit_variants import VIT_MARK, depth_of, fit_vit, recognise_vit

_RESNET_MARK = "layer4.0.conv1.weight"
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


def known_prefixes(checkpoint: CheckpointTensors) -> list[str]:
    marks = (f".{_RESNET_MARK}", f".{VIT_MARK}")
    return [key[: 1 - len(mark)] for key in checkpoint.tensors for mark in marks if f".{key}".endswith(mark)]


def recognise(tensors: Mapping[str, Tensor]) -> str | None:
    """The timm architecture that these tensors fit, among the common ones."""
    if "layer1.0.conv2.weight" in tensors:
        depths = tuple(depth_of(tensors, f"layer{stage}") for stage in range(1, 5))
        channels = tuple(tensors["layer1.0.conv2.weight"].shape[:2])
        return _RESNETS.get((depths, "layer1.0.conv3.weight" in tensors, channels))  # type: ignore[arg-type]
    return recognise_vit(tensors) if VIT_MARK in tensors else None


def _stem(checkpoint: CheckpointTensors, prefix: str, is_small: bool) -> tuple[str, str]:
    """Its name, and the evidence for it."""
    stated, numbers = checkpoint.stated, checkpoint.numbered.get(prefix)
    between = numbers[2] - numbers[1] - 1 if numbers else None  # layers without weights: a ReLU, a max-pool
    if is_small and between == 0:
        # lightly's CIFAR ResNet has its first ReLU in `forward`, so a Sequential of its children has none.
        return "small-linear", "its layers' numbers leave no room for a ReLU"
    if is_small and (stated.trainer == "solo-learn" or stated.padding == 2):
        return "solo-learn", f"from {stated.origin}"
    if between == 1:
        pools, why = False, "its layers' numbers leave no room for a max-pool"
    elif stated.max_pool is not None:
        pools, why = stated.max_pool, f"stated in {stated.origin}"
    else:
        pools, why = not is_small, "as usual; if not, set encoder.stem"
    return (("unpooled", "standard"), ("small", "small-pooled"))[is_small][pools], why


def _fit_resnet(
    recipe: Recipe, checkpoint: CheckpointTensors, prefix: str, assumed: list[str]
) -> tuple[Recipe, list[str]]:
    first = checkpoint.tensors.get(f"{prefix}conv1.weight")
    if first is None or first.shape[-1] not in (3, 7):
        return recipe, []
    stem, why = _stem(checkpoint, prefix, is_small=first.shape[-1] == 3)
    assumed.append(f"a {first.shape[-1]}×{first.shape[-1]} stem {STEMS[stem].words} ({why})")
    notes = []
    if stem == "small" and checkpoint.is_like_solo_learn(prefix) and not checkpoint.stated.facts:
        notes.append("If solo-learn trained it, set encoder.stem=solo-learn: its 3×3 stem pads by 2, not 1.")
    return replace(recipe, stem=stem), notes


def fit_to_shapes(
    recipe: Recipe,
    checkpoint: CheckpointTensors,
    prefix: str,
    assumed: list[str] | None = None,
    is_named: bool = True,
) -> tuple[Recipe, list[str]]:
    """The recipe with the checkpoint's stem, or its patches, tokens and heads; and warnings of doubtful guesses.

    What was decided beyond the shapes is added to `assumed`.
    """
    assumed = [] if assumed is None else assumed
    if prefix + _RESNET_MARK in checkpoint.tensors:
        return _fit_resnet(recipe, checkpoint, prefix, assumed)
    return fit_vit(recipe, checkpoint, prefix, assumed, is_named)
