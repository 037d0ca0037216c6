"""Runs a user's whole training function."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from mi_ray.config.encoder_trial import EncoderTraining
from mi_ray.config.method_signature import read_signature
from mi_ray.data.imageset import ImageSet
from mi_ray.errors import InputError
from mi_ray.models.encoder import Encoder
from mi_ray.models.preprocessing import UNCHANGED
from mi_ray.models.recipe import Recipe
from mi_ray.plugins import Plugin
from mi_ray.plugins.blame import ReturnError, blaming
from mi_ray.runtime import Runtime
from mi_ray.runtime.switches import switches_put_back
from mi_ray.training.layer_guard import refusing_a_mistyped_layer
from mi_ray.training.other_generators import seeded_with_others


class TrainingImages(Dataset[tuple[Tensor, Any]]):
    """(image in [0, 1], label of the main task) for the training split alone. Without a label: −1."""

    def __init__(self, data: ImageSet) -> None:
        self._images, self._rows, task = data.images, data.splits["train"], next(iter(data.tasks), None)
        self.targets = np.full(len(self._rows), -1) if task is None else data.labels[task][self._rows]
        self.classes = [] if task is None else data.classes[task]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[Tensor, Any]:
        image, label = torch.tensor(self._images[self._rows[int(index)]]), self.targets[int(index)]
        return image.permute(2, 0, 1).contiguous() / 255, label.item() if label.ndim == 0 else torch.tensor(
            label
        )


class _LoopEncoder(Encoder):
    def prepare(self, images: Tensor) -> Tensor:
        # Laid out as in training: ours are channels last, on which `x.view(len(x), -1)` fails.
        return super().prepare(images).contiguous()


def run_own_loop(config: EncoderTraining, data: ImageSet, runtime: Runtime) -> Encoder:
    """The network that the function returns, frozen, at `encoder.layer`."""
    assert config.method is not None and isinstance(config.method.name, Plugin)
    name = config.method.name
    function, arguments = name.load(), copy.deepcopy(config.method.arguments)
    if read_signature(name, function).offered:
        arguments["device"] = runtime.device
    with (
        blaming(name),
        refusing_a_mistyped_layer(config.encoder.layer, name),
        switches_put_back(),
        torch.enable_grad(),
        seeded_with_others(runtime.device, config.seed, "loop"),
    ):
        network = function(TrainingImages(data), config.seed, **arguments)
    if not isinstance(network, nn.Module):
        found = "None" if network is None else f"a {type(network).__name__}"
        raise ReturnError(function, f"returned {found}. Return the trained backbone, an nn.Module.")
    network = network.to(runtime.device, torch.float32).eval()
    described = (Recipe(str(name), "module"), UNCHANGED, data.side, "trained by its own loop")
    try:
        _LoopEncoder(network, *described)
    except InputError as error:
        cause = error.__cause__ or "it does not give one row for each image"
        raise ReturnError(
            function,
            f"returned a {type(network).__name__} that cannot be measured: {cause}. Return the backbone "
            f"alone, which maps images in [0, 1], (N, 3, {data.side}, {data.side}), to features.",
        ) from error
    return _LoopEncoder(network, *described, config.encoder.layer).to(runtime.device)
