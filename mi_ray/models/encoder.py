"""A backbone together with the preprocessing that its weights expect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mi_ray.errors import InputError, unknown
from mi_ray.models.pooling import layer_features, pool
from mi_ray.models.preprocessing import Preprocessing
from mi_ray.models.recipe import Recipe
from mi_ray.text import for_json


@contextmanager
def in_eval_mode(module: nn.Module) -> Iterator[None]:
    """Afterwards every part is in the mode it had, also where the parts differed."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        module.train(modes[0][1])  # some networks do more in `train` than set the flag
        for part, training in modes:
            part.training = training


class Encoder(nn.Module):
    """Maps float images in [0, 1], (N, 3, H, W), to backbone features, (N, dim).

    `side` is that of the images it is built for. `info` says what it is; `assumed` what was decided beyond
    its tensors' shapes; `notes` warn of guesses that could well be wrong.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        recipe: Recipe,
        preprocessing: Preprocessing,
        side: int,
        weights: str = "random",
        layer: str | None = None,
        notes: Sequence[str] = (),
        assumed: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.backbone, self.recipe, self.preprocessing = backbone, recipe, preprocessing
        self.side, self.weights, self.layer, self.notes = side, weights, layer, tuple(notes)
        self.assumed = tuple(assumed)
        self.input_size = preprocessing.input_size
        names = [name for name, _ in backbone.named_parameters()]
        self._class_token = any(name.endswith(("cls_token", "class_embedding")) for name in names)
        device = next((tensor.device for tensor in backbone.parameters()), None)
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            channels = torch.tensor(values, dtype=torch.float32, device=device)
            self.register_buffer(name, channels.view(1, -1, 1, 1), persistent=False)
        self._check_layer()
        self.dim = self._find_dim()
        self.info: dict[str, Any] = for_json(
            {"architecture": recipe.architecture, "weights": weights, "layer": layer, "dim": self.dim}
            | asdict(preprocessing)
            | ({} if recipe.stem == "standard" else {"stem": recipe.stem})
            | ({"options": recipe.options} if recipe.options and recipe.library == "timm" else {})
            | ({"assumed": assumed} if assumed else {})
        )

    def at_layer(self, layer: str | None) -> "Encoder":
        """An encoder that shares these weights and reads `layer`; None is the last."""
        return Encoder(
            self.backbone,
            self.recipe,
            self.preprocessing,
            self.side,
            self.weights,
            layer,
            self.notes,
            self.assumed,
        )

    def prepare(self, images: Tensor) -> Tensor:
        if not images.is_floating_point():
            raise InputError(f"An encoder takes floats in [0, 1], not {images.dtype}. Divide by 255.")
        if self.input_size is not None and images.shape[-2:] != (self.input_size, self.input_size):
            mode = "bilinear" if self.preprocessing.interpolation == "bilinear" else "bicubic"
            images = functional.interpolate(images.float(), self.input_size, mode=mode, antialias=True)
            images = images.clamp(0, 1)
        # Spread over a whole image: with channels last, three numbers would be looped over three at a time.
        blank = torch.zeros_like(images[:1])
        return (images - (blank + self.mean)).div_(blank + self.std)

    def forward(self, images: Tensor) -> Tensor:
        if self.layer is not None:
            return layer_features(self.backbone, self.layer, self.prepare(images))
        return pool(self.backbone(self.prepare(images)), self._class_token)

    def _check_layer(self) -> None:
        names = [name for name, _ in self.backbone.named_modules() if name]
        if self.layer is not None and self.layer not in names:
            outer = ", ".join(name for name, _ in self.backbone.named_children())
            listing = f" The outer layers are: {outer}." if len(names) > 16 else ""
            raise InputError(f"{unknown('encoder.layer', self.layer, names)}{listing}")

    def _find_dim(self) -> int:
        what = self.recipe.architecture + (f" at layer {self.layer}" if self.layer else "")
        side = self.input_size or self.side
        try:
            with torch.no_grad(), in_eval_mode(self.backbone):
                features = self(torch.zeros(2, 3, self.side, self.side, device=self.mean.device))
        except Exception as error:
            raise InputError(
                f"The encoder {what} fails on images of shape (N, 3, {side}, {side}): {error}. "
                "If it needs another size, set encoder.input_size."
            ) from error
        if features.ndim != 2 or len(features) != 2:
            raise InputError(
                f"The encoder {what} gives shape {tuple(features.shape)} for 2 images. "
                "It must give one row of features per image; choose another layer or mend its output."
            )
        return int(features.shape[1])
