"""Builds a backbone, with random weights, from its recipe."""

from dataclasses import replace
from typing import Any, NamedTuple

from torch import nn

from mi_ray.config.encoder import PIXELS
from mi_ray.errors import InputError
from mi_ray.models.identity import BUILT_IN, check_architecture
from mi_ray.models.pixels import SmallImage
from mi_ray.models.recipe import Recipe
from mi_ray.plugins import Plugin

SMALL_SIDE = 64


class Stem(NamedTuple):
    padding: int  # 3 for the 7×7 convolution with stride 2; else that of a 3×3 with stride 1
    activated: bool
    pooled: bool
    words: str


STEMS = {
    "standard": Stem(3, True, True, "with max-pool"),
    "unpooled": Stem(3, True, False, "without max-pool"),
    "small": Stem(1, True, False, "without max-pool"),
    "small-pooled": Stem(1, True, True, "with max-pool"),
    "small-linear": Stem(1, False, False, "without ReLU or max-pool"),
    "solo-learn": Stem(2, True, False, "padded by 2, without max-pool"),
}


def recipe_for(name: str) -> Recipe:
    if isinstance(name, Plugin):
        return Recipe(name, "plug-in")
    check_architecture(name)
    return Recipe(name, "mi_ray" if name in BUILT_IN else "timm")


def fixed_side(recipe: Recipe) -> int | None:
    """The one side that a timm architecture takes, if it takes only one, as ViTs do."""
    if recipe.library != "timm":
        return None
    from timm.models import get_pretrained_cfg

    settings = get_pretrained_cfg(recipe.architecture)
    if settings is None or not settings.fixed_input_size:
        return None
    side = recipe.options.get("img_size", settings.input_size)
    return side if isinstance(side, int) else side[-1]


def with_options(recipe: Recipe, **options: Any) -> Recipe:
    return replace(recipe, options=recipe.options | options)


def has_standard_stem(backbone: nn.Module) -> bool:
    first = getattr(backbone, "conv1", None)
    is_resnet = all(hasattr(backbone, part) for part in ("act1", "maxpool", "layer1"))
    return is_resnet and isinstance(first, nn.Conv2d) and first.kernel_size == (7, 7)


def replace_stem(backbone: Any, recipe: Recipe) -> None:
    if recipe.stem == "standard":
        return
    if recipe.stem not in STEMS or not has_standard_stem(backbone):
        raise InputError(f"{recipe.architecture} cannot take the stem {recipe.stem!r}. Unset encoder.stem.")
    stem = STEMS[recipe.stem]
    if stem.padding != STEMS["standard"].padding:
        backbone.conv1 = nn.Conv2d(3, backbone.conv1.out_channels, 3, padding=stem.padding, bias=False)
        nn.init.kaiming_normal_(backbone.conv1.weight, mode="fan_out", nonlinearity="relu")
    if not stem.pooled:
        backbone.maxpool = nn.Identity()
    if not stem.activated:
        backbone.act1 = nn.Identity()


def _from_timm(recipe: Recipe) -> nn.Module:
    import timm

    check_architecture(recipe.architecture)
    try:
        # The explicit arguments make a recipe that tries to load something an error.
        return timm.create_model(
            recipe.architecture, pretrained=False, checkpoint_path=None, num_classes=0, **recipe.options
        )
    except (TypeError, ValueError, AssertionError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(
            f"timm cannot build {recipe.architecture} with {recipe.options}: {error}. "
            "Change encoder.input_size or encoder.heads, or choose another architecture."
        ) from None


def _from_plugin(plugin: Plugin) -> nn.Module:
    make = plugin.load()
    try:
        backbone = make if isinstance(make, nn.Module) else make()
    except Exception as error:
        raise InputError(
            f"The encoder plug-in {str(plugin)!r} failed: {error!r}. It is called without arguments."
        ) from error
    if backbone is make:
        raise InputError(
            f"{str(plugin)!r} is a network, which trials would share. Name a function that makes it."
        )
    if not isinstance(backbone, nn.Module):
        raise InputError(
            f"The encoder plug-in {str(plugin)!r} returned {type(backbone).__name__}. Return an nn.Module."
        )
    return backbone


def create_backbone(recipe: Recipe) -> nn.Module:
    name = recipe.architecture
    if isinstance(name, Plugin):
        backbone = _from_plugin(name)
    elif recipe.library == "transformers":
        from mi_ray.models.hugging_face import from_config

        backbone = from_config(recipe.options)
    elif name == PIXELS:
        backbone = SmallImage()
    elif name in BUILT_IN:
        from mi_ray.models.small_cnn import SmallCNN

        backbone = SmallCNN(width=BUILT_IN[name])
    else:
        backbone = _from_timm(recipe)
    replace_stem(backbone, recipe)
    return backbone
