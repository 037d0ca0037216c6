"""Projection heads: the usual one, and a trained one as a stored file and as a layer to measure."""

import json
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mi_ray.config.encoder import HEAD_SUFFIX
from mi_ray.errors import InputError
from mi_ray.methods.heads import mlp
from mi_ray.models.encoder import Encoder
from mi_ray.models.preprocessing import UNCHANGED
from mi_ray.store.checksums import check_file

# The layers that a file may ask for, with the attributes that rebuild each.
_LAYERS = {
    "Linear": ("in_features", "out_features", "bias"),
    "BatchNorm1d": ("num_features", "eps", "affine", "track_running_stats"),
    "LayerNorm": ("normalized_shape", "eps", "elementwise_affine", "bias"),
    "LeakyReLU": ("negative_slope",),
    "GELU": ("approximate",),
    **dict.fromkeys(("ReLU", "SiLU", "Tanh", "Dropout", "Identity"), ()),
}


def projection_head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return mlp(inputs, hidden, outputs)


def with_head(encoder: Encoder, head: nn.Module, layer: str) -> Encoder:
    """Reads `method.head`, or a layer inside it such as `method.head.2`."""
    method = nn.Sequential(OrderedDict(head=head))
    network = nn.Sequential(OrderedDict(encoder=encoder, method=method)).to(encoder.mean.device)
    joined = Encoder(network, encoder.recipe, UNCHANGED, encoder.side, encoder.weights, layer, encoder.notes)
    joined.info = encoder.info | {"layer": layer, "dim": joined.dim}
    return joined


def _described(part: nn.Module) -> list[Any] | None:
    kind = type(part).__name__
    if type(part) is nn.Sequential:
        inner = {name: _described(child) for name, child in part._modules.items() if child is not None}
        return [kind, inner] if all(inner.values()) else None
    if kind not in _LAYERS or type(part) is not getattr(nn, kind):
        return None
    values = {name: getattr(part, name) for name in _LAYERS[kind]}
    return [kind, values | ({"bias": part.bias is not None} if "bias" in values else {})]


def _built(kind: str, values: dict[str, Any]) -> nn.Module:
    if kind == "Sequential":
        return nn.Sequential(OrderedDict((name, _built(*child)) for name, child in values.items()))
    return getattr(nn, kind)(**{name: values[name] for name in _LAYERS[kind]})


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    tensors = {key: value for key, value in module.state_dict().items() if isinstance(value, Tensor)}
    return {key: t.detach().cpu().clone(memory_format=torch.contiguous_format) for key, t in tensors.items()}


def head_to_bytes(head: nn.Module) -> bytes:
    return save(tensors_of(head), {"layers": json.dumps(_described(head))})


def stored_head(encoder_file: Path | None) -> nn.Module:
    """The head that a sweep stored beside an encoder."""
    in_sweep = "Run its sweep with --set encoder.layer=method.head."
    if encoder_file is None or not (file := encoder_file.with_suffix(HEAD_SUFFIX)).is_file():
        raise InputError(
            f"The layer `method.head` is a head that a sweep stored, and there is none. {in_sweep}"
        )
    check_file(file)
    try:
        with safe_open(file, "pt") as opened:
            described = json.loads(opened.metadata()["layers"])
        if described is not None:
            head = _built(*described)
            head.load_state_dict(load_file(file))
            return head
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError, RuntimeError):
        raise InputError(f"{file} is damaged. {in_sweep}") from None
    raise InputError(f"The head in {file} is not made of standard layers, so it needs its code. {in_sweep}")
