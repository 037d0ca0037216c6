"""Turns whatever a network or one of its layers returns into one row per image."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

MAX_LAYER_WIDTH = 1024
_OUTPUT_KEYS = ("pooler_output", "last_hidden_state", "x_norm_clstoken", "features", "feats", "logits")


def _main_tensor(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        known = [output[key] for key in _OUTPUT_KEYS if output.get(key) is not None]
        if not known and len(output) != 1:
            raise TypeError(f"it returns a dict of {list(output)}; return the features alone")
        output = known or list(output.values())
    if isinstance(output, list | tuple) and output:
        return _main_tensor(output[0])
    if not isinstance(output, Tensor):
        raise TypeError(f"it returns {type(output).__name__}, not a tensor")
    return output


def pool(output: Any, class_token: bool = False, width: int = 0) -> Tensor:
    """(N, C) stays. Tokens (N, T, C) give the first or their mean. Maps are averaged over
    the finest square grid that stays within `width` columns, and at least over one cell."""
    features = _main_tensor(output)
    if features.ndim == 3:
        return features[:, 0] if class_token else features.mean(1)
    if features.ndim == 4:
        if features.shape[1] == features.shape[2] != features.shape[3]:  # images are square: (N, H, W, C)
            features = features.permute(0, 3, 1, 2)
        grid = min(math.isqrt(width // features.shape[1]), *features.shape[2:])
        return functional.adaptive_avg_pool2d(features, max(1, grid)).flatten(1)
    return features


class _Reached(Exception):
    """Carries a layer's output out of the forward pass, so that later layers cost nothing."""


def _stop(_module: nn.Module, _inputs: Any, output: Any) -> None:
    raise _Reached(output)


def layer_features(backbone: nn.Module, layer: str, images: Tensor) -> Tensor:
    with backbone.get_submodule(layer).register_forward_hook(_stop):
        try:
            backbone(images)
        except _Reached as reached:
            return pool(reached.args[0], width=MAX_LAYER_WIDTH)
    raise TypeError(f"{layer!r} is never called; choose a layer inside or next to it")
