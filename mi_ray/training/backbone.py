"""The encoder as a method is given it: in the trial's precision, and with some layers frozen."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from types import MethodType

import torch
from torch import Tensor, nn

from mi_ray.errors import InputError, unknown
from mi_ray.models.encoder import Encoder


class TrainingBackbone(nn.Module):
    """Puts out float32 whatever it computes in, so that no method's loss has to think about precision."""

    def __init__(self, encoder: Encoder, precision: str) -> None:
        super().__init__()
        self.encoder, self.in_bfloat16 = encoder, precision == "bfloat16"

    @property
    def network(self) -> nn.Module:
        """The architecture itself, with the layers that `encoder.layer` names."""
        return self.encoder.backbone

    def forward(self, images: Tensor) -> Tensor:
        if not self.in_bfloat16:
            return self.encoder(images)
        with torch.autocast(images.device.type, torch.bfloat16):
            return self.encoder(images).float()


def _stay_in_eval_mode(layer: nn.Module, mode: bool = True) -> nn.Module:
    return type(layer).train(layer, False)


def freeze(network: nn.Module, layers: Sequence[str]) -> None:
    """Each entry is a layer's name or a pattern. `..NAME` takes in all that the network lists before it."""
    parts = {name: part for name, part in network.named_modules() if name}
    names = list(parts)
    for entry in layers:
        chosen = [name for name in names if fnmatchcase(name, entry.removeprefix(".."))]
        if not chosen:
            outer = ", ".join(name for name, _ in network.named_children())
            listing = f" The outer layers are: {outer}." if len(names) > 16 else ""
            raise InputError(f"{unknown('layer in train.freeze:', entry.removeprefix('..'), names)}{listing}")
        if entry.startswith(".."):
            last = chosen[-1]
            chosen = [name for name in names[: names.index(last) + 1] if not last.startswith(f"{name}.")]
            for weight in network.parameters(recurse=False):  # a ViT's positions and class token
                weight.requires_grad_(False)
        for name in chosen:
            parts[name].requires_grad_(False).eval()
            vars(parts[name])["train"] = MethodType(_stay_in_eval_mode, parts[name])
