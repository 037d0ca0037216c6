"""Lets a ViT take another input size than it was trained at, by interpolating its positions."""

import copy
import inspect
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.errors import InputError
from mi_ray.models import architectures
from mi_ray.models.recipe import Recipe


def at_input_size(
    backbone: Any, recipe: Recipe, side: int | None, as_dino: bool
) -> tuple[nn.Module, Recipe, bool]:
    """The network for `side` pixels, its recipe, and whether anything had to change."""
    if side and recipe.library == "transformers":
        takes_it = "interpolate_pos_encoding" in inspect.signature(backbone.forward).parameters
        if takes_it and getattr(backbone.config, "image_size", side) != side:
            backbone.register_forward_pre_hook(_ask_to_interpolate, with_kwargs=True)
            return backbone, recipe, True
    if side is None or architectures.fixed_side(recipe) in (None, side):
        return backbone, recipe, False
    recipe = architectures.with_options(recipe, img_size=side)
    resized, state = architectures.create_backbone(recipe), backbone.state_dict()
    for key, wanted in resized.state_dict().items():
        if key not in state or state[key].shape != wanted.shape:
            state[key] = _interpolated(key, state.get(key), resized, as_dino, recipe)
    resized.load_state_dict(state)
    return resized, recipe, True


def own_at_input_size(network: Any, side: int | None) -> nn.Module:
    """A user's timm ViT is resized as a copy."""
    built_for = getattr(getattr(network, "patch_embed", None), "img_size", None)
    if side and built_for and built_for[-1] != side and hasattr(network, "set_input_size"):
        network = copy.deepcopy(network)
        network.set_input_size(img_size=(side, side))
    return network


def _ask_to_interpolate(
    _module: nn.Module, arguments: Any, named: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    return arguments, named | {"interpolate_pos_encoding": True}


def _interpolated(key: str, old: Tensor | None, network: Any, as_dino: bool, recipe: Recipe) -> Tensor:
    from timm.layers import resample_abs_pos_embed, resize_rel_pos_bias_table

    wanted = network.state_dict()[key]
    if old is not None and key.endswith("relative_position_bias_table"):
        window = network.get_submodule(key.rpartition(".")[0]).window_size
        return resize_rel_pos_bias_table(old, new_window_size=window, new_bias_shape=wanted.shape)
    grid = getattr(getattr(network, "patch_embed", None), "grid_size", None)
    if old is None or key != "pos_embed" or old.ndim != 3 or grid is None:
        raise InputError(
            f"{recipe.architecture} runs only at its own size, because of {key}. Unset encoder.input_size."
        )
    tokens = wanted.shape[1] - math.prod(grid)
    if not as_dino:
        return resample_abs_pos_embed(old, list(grid), num_prefix_tokens=tokens)
    # DINO, and DINOv2 without registers: no antialiasing, and a tenth of a patch added to the scale.
    own = math.isqrt(old.shape[1] - tokens)
    patches = old[:, tokens:].unflatten(1, (own, own)).permute(0, 3, 1, 2)
    patches = functional.interpolate(patches, scale_factor=(grid[0] + 0.1) / own, mode="bicubic")
    return torch.cat([old[:, :tokens], patches.flatten(2).mT], dim=1)
