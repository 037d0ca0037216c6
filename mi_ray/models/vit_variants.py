"""Which ViT a checkpoint holds: DINO's, MoCo v3's, MAE's, DINOv2, DINOv3 or BEiT, and with how many heads."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mi_ray.errors import InputError
from mi_ray.models.checkpoint_keys import CheckpointTensors
from mi_ray.models.recipe import Recipe

VIT_MARK = "blocks.0.attn.qkv.weight"
# width -> size, depth and heads, as timm has them
_SIZES = {192: ("tiny", 12, 3), 384: ("small", 12, 6), 768: ("base", 12, 12), 1024: ("large", 24, 16)}
_OTHER_HEADS = {1152: 16, 1280: 16, 1408: 16, 1536: 24}
_SWIGLU = "vit_giant_patch14_dinov2"  # timm's only way to ask for that layer by name
_TABLES = ("blocks.0.attn.relative_position_bias_table", "rel_pos_bias.relative_position_bias_table")
_RENAMED = (
    (r"^blocks\.\d+\.(\d+\.)", r"blocks.\1"),
    (r"\.mlp\.w12\.", ".mlp.fc1."),
    (r"\.mlp\.w3\.", ".mlp.fc2."),
)
_DINOV3_RENAMED = (
    *(("storage_tokens", "reg_token"), (r"ls(\d)\.gamma", r"gamma_\1")),
    *((r"mlp\.w1\.", "mlp.fc1_g."), (r"mlp\.w2\.", "mlp.fc1_x."), (r"mlp\.w3\.", "mlp.fc2.")),
)


def in_timms_terms(checkpoint: CheckpointTensors) -> CheckpointTensors:
    """DINOv2's own code groups blocks in chunks, and gives the class token a position but registers none."""
    tensors = dict(checkpoint.tensors)
    for prefix in [
        key.removesuffix("cls_token") for key in tensors if re.fullmatch(r"(.*\.)?cls_token", key)
    ]:
        inner = checkpoint.under(prefix)
        if "rope_embed.periods" in inner:
            tensors = {key: value for key, value in tensors.items() if not key.startswith(prefix)}
            tensors |= {prefix + key: value for key, value in _from_dinov3(inner).items()}
        if not {"blocks.0.ls1.gamma", "blocks.0.0.ls1.gamma"} & inner.keys() or "pos_embed" not in inner:
            continue
        for key in inner:
            name = key
            for old, new in _RENAMED:
                name = re.sub(old, new, name)
            tensors[prefix + name] = tensors.pop(prefix + key)
        if "register_tokens" in inner:
            positions = inner["pos_embed"].float()
            tensors[f"{prefix}reg_token"] = tensors.pop(f"{prefix}register_tokens")
            tensors[f"{prefix}cls_token"] = inner["cls_token"] + positions[:, :1]
            tensors[f"{prefix}pos_embed"] = positions[:, 1:]
    return replace(checkpoint, tensors=tensors)


def _from_dinov3(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Its keys have no bias, and timm computes its rotary positions afresh."""
    found = {}
    for key, tensor in tensors.items():
        for old, new in _DINOV3_RENAMED:
            key = re.sub(old, new, key)
        if key.endswith("qkv.bias"):
            found[key.replace("qkv.bias", "q_bias")], _, found[key.replace("qkv.bias", "v_bias")] = (
                tensor.chunk(3)
            )
        elif not key.endswith("bias_mask"):
            found[key] = tensor
    return found


def depth_of(tensors: Mapping[str, Tensor], stage: str = "blocks") -> int:
    return len({key.split(".")[1] for key in tensors if key.startswith(f"{stage}.")})


def recognise_vit(tensors: Mapping[str, Tensor]) -> str | None:
    """The nearest of timm's architectures. `fit_vit` adds what differs."""
    patches, first = tensors.get("patch_embed.proj.weight"), tensors.get("blocks.0.mlp.fc1.weight")
    if patches is not None and "rope_embed.periods" in tensors and len(patches) in _SIZES:
        plus = "_plus" * ("blocks.0.mlp.fc1_g.weight" in tensors)
        return f"vit_{_SIZES[len(patches)][0]}{plus}_patch16_dinov3_qkvb"
    if patches is None or first is None or not {"pos_embed", *_TABLES} & tensors.keys():
        return None
    size = _SIZES.get(len(patches), _SIZES[768])[0]
    if "blocks.0.attn.q_bias" in tensors:
        return f"beit_{'large' if size == 'large' else 'base'}_patch16_224"
    if "blocks.0.ls1.gamma" not in tensors:
        return f"vit_{size}_patch16_224"
    if len(first) == 2 * tensors.get("blocks.0.mlp.fc2.weight", first).shape[-1]:
        return _SWIGLU
    return f"vit_{'small' if size == 'tiny' else size}_patch14_dinov2"


def fit_vit(
    recipe: Recipe, checkpoint: CheckpointTensors, prefix: str, assumed: list[str], is_named: bool
) -> tuple[Recipe, list[str]]:
    """A named architecture keeps its width and depth, so that the wrong file is refused."""
    tensors = checkpoint.under(prefix)
    patches = tensors.get("patch_embed.proj.weight")
    if (
        recognise_vit(tensors) is None
        or patches is None
        or not recipe.architecture.startswith(("vit_", "beit"))
    ):
        return recipe, []
    if patches.ndim != 4 or patches.shape[1] != 3 or tensors.get("pos_embed", patches[0]).ndim != 3:
        return recipe, []  # a hybrid, or another variant
    if "rope_embed.periods" in tensors:
        assumed.append("features: the class token")
        options: dict[str, Any] = {"patch_size": patches.shape[-1], "global_pool": "token"}
        return replace(recipe, options=options | recipe.options), []
    is_beit = recipe.architecture.startswith("beit")
    options = _beit_options(tensors) if is_beit else _token_options(tensors, is_named)
    options = {"patch_size": patches.shape[-1], "img_size": patches.shape[-1] * options.pop("grid")} | options
    heads, why, is_sure = _heads(checkpoint, prefix)
    if not is_named:
        options |= _size_options(recipe.architecture, tensors)
    if heads and (why or "embed_dim" in options):
        options["num_heads"] = heads
    elif "embed_dim" in options and "num_heads" not in recipe.options:
        raise InputError(
            f"{checkpoint.path} holds a ViT of width {len(patches)}, and does not say how many attention heads it "
            "has. Set encoder.heads."
        )
    if not is_named or is_beit:
        is_mean = options.get("global_pool", "avg" if is_beit else "token") == "avg"
        assumed.append(f"features: {'the mean of the patch tokens' if is_mean else 'the class token'}")
    notes = []
    if is_sure and (why or not is_named):
        assumed.append(f"{heads} attention heads ({why or 'as usual at this width'})")
    elif not is_sure and (why or not is_named or len(patches) in (192, 384)):
        usual = _SIZES.get(len(patches), (0, 0, 0))[2]
        other = "N" if len(patches) > 384 or not usual else usual if heads != usual else 12
        notes.append(
            f"Read with {heads} attention heads ({why or 'as usual at this width'}); the tensors would fit another "
            f"number too. If it has {other}, set encoder.heads={other}."
        )
    return replace(recipe, options=options | recipe.options), notes


def _size_options(architecture: str, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    hidden, width = tensors["blocks.0.mlp.fc1.weight"].shape[:2]
    size, depth, _ = _SIZES.get(width, ("", 0, 0))
    options: dict[str, Any] = {}
    if f"_{size}_" not in architecture or depth_of(tensors) != depth:
        options |= {"embed_dim": width, "depth": depth_of(tensors)}
    if hidden != 4 * width or architecture == _SWIGLU:
        options["mlp_ratio"] = (hidden + 0.5) / width  # timm rounds the product down
    return options


def _token_options(tensors: Mapping[str, Tensor], is_named: bool) -> dict[str, Any]:
    rows, registers = tensors["pos_embed"].shape[1], tensors.get("reg_token")
    own_tokens = ("cls_token" in tensors) + (0 if registers is None else registers.shape[1])
    with_tokens = math.isqrt(max(rows - own_tokens, 0)) ** 2 == rows - own_tokens
    options: dict[str, Any] = {"grid": math.isqrt(rows - own_tokens * with_tokens)}
    if registers is not None:
        options |= {"reg_tokens": registers.shape[1], "no_embed_class": not with_tokens}
    if "fc_norm.weight" in tensors and "norm.weight" not in tensors:  # as MAE fine-tunes
        options["global_pool"] = "avg"
    if not is_named:
        options |= {} if with_tokens else {"no_embed_class": True}
        options |= {} if "blocks.0.attn.qkv.bias" in tensors else {"qkv_bias": False}
        if "cls_token" not in tensors:
            options |= {"class_token": False, "global_pool": "avg", "fc_norm": "fc_norm.weight" in tensors}
    return options


def _beit_options(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """Pretraining shares one table of relative positions and ends in `norm`; fine-tuning changes both."""
    table = next((tensors[key] for key in _TABLES if key in tensors), None)  # ((2 × grid - 1)² + 3, heads)
    return {
        "grid": math.isqrt(tensors["pos_embed"].shape[1])
        if table is None
        else (math.isqrt(len(table) - 3) + 1) // 2,
        "use_abs_pos_emb": "pos_embed" in tensors,
        "use_rel_pos_bias": _TABLES[0] in tensors,
        "use_shared_rel_pos_bias": _TABLES[1] in tensors,
        "init_values": 0.1 if "blocks.0.gamma_1" in tensors else None,
        "global_pool": "avg" if "fc_norm.weight" in tensors else "token",
    }


def _heads(checkpoint: CheckpointTensors, prefix: str) -> tuple[int | None, str, bool]:
    """The number of heads; the evidence, if there is any; and whether no other is known at this width."""
    tensors, stated = checkpoint.under(prefix), checkpoint.stated
    width = tensors[VIT_MARK].shape[-1]
    usual = (
        _SIZES[width][2] if width in _SIZES else _OTHER_HEADS.get(width, None if width % 64 else width // 64)
    )
    if table := next((key for key in _TABLES if key in tensors), None):
        return tensors[table].shape[1], "from its table of relative positions", True
    if stated.heads and width % stated.heads == 0:
        return stated.heads, f"stated in {stated.origin}", True
    if width not in (192, 384) or "blocks.0.ls1.gamma" in tensors:
        return usual, "", width in _SIZES or width in _OTHER_HEADS
    if stated.method:
        heads = 12 if stated.method in ("mocov3", "mae") else usual
        return heads, f"as solo-learn builds {stated.method}, which {stated.origin} names", True
    order = _sine_order(tensors["pos_embed"])
    if order == "rows first":
        return 12, "as in MoCo v3, whose fixed positions it has", True
    if order == "columns first" and checkpoint.is_like_solo_learn(prefix):
        return 12, "as in solo-learn's MAE, whose fixed positions and layout it has", False
    if width == 384 and re.search(r"(base|momentum)_encoder\.$", prefix):
        return 12, "as in MoCo v3, whose layout it has", False
    return usual, "", False


def _sine_order(positions: Tensor) -> str | None:
    """MoCo v3 and MAE fix the positions to sines and cosines, zero for the class token, with the axes swapped."""
    grid, quarter = math.isqrt(positions.shape[1]), positions.shape[2] // 4
    if positions.shape[1] != grid**2 + 1 or grid < 2:
        return None
    steps = torch.arange(grid, dtype=torch.float32)
    angles = torch.cartesian_prod(steps, steps)[..., None] / 10000 ** (torch.arange(quarter) / quarter)
    waves = torch.cat([angles.sin(), angles.cos()], 2)  # (position, axis, width / 2)
    for order, table in (("rows first", waves), ("columns first", waves.flip(1))):
        # Fine-tuning moves them a little.
        if (positions[0, 1:].float() - table.flatten(1)).norm() < 0.1 * table.norm():
            return order
    return None
