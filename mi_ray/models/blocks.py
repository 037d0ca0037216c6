"""Finds the blocks of any network, and reads them all in one forward pass."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mi_ray.models.encoder import Encoder
from mi_ray.models.pooling import MAX_LAYER_WIDTH, pool

_BLOCK_CLASS = re.compile(r"Block|Bottleneck|Residual|MBConv|SeparableConv|(?<!Conv)Layer$")
_LISTS = (nn.Sequential, nn.ModuleList)
_WEIGHTED = (nn.modules.conv._ConvNd, nn.Linear)
_FOLLOWERS = ("activation", "batchnorm", "normalization", "instancenorm")  # torch's modules of such layers


def _is_composite(module: nn.Module) -> bool:
    return any(isinstance(part, _WEIGHTED) for part in module.modules() if part is not module)


def _is_block(module: nn.Module) -> bool:
    return bool(_BLOCK_CLASS.search(type(module).__name__)) and _is_composite(module)


def _named_blocks(module: nn.Module, path: str = "") -> Iterator[str]:
    """The outermost modules whose class is called a block, unless they are just a list of further ones."""
    for name, child in module.named_children():
        lists = (part for part in child.modules() if isinstance(part, _LISTS))
        is_stage = any(
            max(Counter(map(type, filter(_is_block, each))).values(), default=0) > 1 for each in lists
        )
        if _is_block(child) and not is_stage:
            yield path + name
        else:
            yield from _named_blocks(child, f"{path}{name}.")


def _listed_parts(module: nn.Module, path: str = "") -> Iterator[str]:
    """For a network without such classes: its parts, with lists opened up."""
    children = list(module.named_children())
    for name, child in children:
        is_unit = sum(_is_composite(each) for _, each in children) > 1 and isinstance(module, _LISTS)
        has_lists = any(isinstance(part, _LISTS) for part in child.modules())
        if isinstance(child, nn.ModuleList) or (
            has_lists and (not is_unit or any(map(_is_composite, child.children())))
        ):
            yield from _listed_parts(child, f"{path}{name}.")
        else:
            yield path + name


def _outputs(
    encoder: Encoder, layers: Sequence[str], images: Tensor
) -> tuple[list[tuple[str, Tensor]], Tensor]:
    """The layers' features in the order of their calls, pooled as `encoder.layer` would; and the last features."""
    found = []

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        with suppress(TypeError):  # it returns no tensor
            found.append(
                (name, pool(output, width=MAX_LAYER_WIDTH).clone())
            )  # a later ReLU may work in place

    with ExitStack() as hooks:
        for name in layers:
            hooks.enter_context(
                encoder.backbone.get_submodule(name).register_forward_hook(partial(keep, name))
            )
        return found, encoder(images)


def block_widths(encoder: Encoder) -> dict[str | None, int]:
    """Each block's name and number of features, from the input on. The last, None, is the encoder's output."""
    backbone, names = encoder.backbone, list(_named_blocks(encoder.backbone))
    names = names if len(names) > 1 else list(_listed_parts(backbone))
    with torch.no_grad():
        calls, _ = _outputs(
            encoder, names, torch.zeros(2, 3, encoder.side, encoder.side, device=encoder.mean.device)
        )
    counts, blocks, is_open = Counter(name for name, _ in calls), list[tuple[str, int]](), False
    for name, features in calls:
        part = backbone.get_submodule(name)
        if counts[name] > 1 or features.ndim != 2 or len(features) != 2:
            is_open = False
        elif _is_composite(part) or isinstance(part, _WEIGHTED):
            blocks.append((name, features.shape[1]))
            is_open = isinstance(part, _WEIGHTED)
        elif is_open := is_open and type(part).__module__.endswith(_FOLLOWERS):
            blocks[-1] = (name, features.shape[1])  # a bare layer's block ends with its activation
    return dict([*blocks, (None, encoder.dim)])


class SideBySide(nn.Module):
    """An encoder whose features are those of several layers, one after another."""

    def __init__(self, encoder: Encoder, layers: Sequence[str | None]) -> None:
        super().__init__()
        self.encoder, self.layers, self.input_size = encoder, layers, encoder.input_size

    def forward(self, images: Tensor) -> Tensor:
        calls, last = _outputs(self.encoder, [layer for layer in self.layers if layer], images)
        features = dict([*calls, (None, last)])
        return torch.cat([features[layer] for layer in self.layers], dim=1)
