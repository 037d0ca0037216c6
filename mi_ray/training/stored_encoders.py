"""A trained encoder's weights in the result folder."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load, save

from mi_ray.models.encoder import Encoder
from mi_ray.models.recipe import Header
from mi_ray.training.stored_products import ProductStore
from mi_ray.trial import TrialContext


def encoder_to_bytes(encoder: Encoder) -> bytes:
    """The backbone under its own key names, with a header that rebuilds it."""
    tensors = {
        key: value.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, value in encoder.backbone.state_dict().items()
    }
    # From now on the weights have a size of their own: the one they were trained at.
    preprocessing = replace(encoder.preprocessing, input_size=encoder.input_size or encoder.side)
    return save(tensors, Header(encoder.recipe, preprocessing, encoder.layer).as_metadata())


class EncoderStore(ProductStore):
    """One training's weights by epoch, and its summary."""

    def __init__(self, context: TrialContext, versions: dict[str, int]) -> None:
        super().__init__(context)
        self._stem, self._versions = f"encoders/{context.shared_id}", versions

    def file(self, epoch: int) -> str:
        return f"{self._stem}-epoch{epoch}.safetensors"

    def put(self, encoder: Encoder, epoch: int) -> None:
        self.write(self.file(epoch), encoder_to_bytes(encoder))

    def load_into(self, encoder: Encoder, epoch: int) -> None:
        encoder.backbone.load_state_dict(load(self.read(self.file(epoch)) or b""))

    def has(self, epochs: list[int]) -> bool:
        return all(self.load(self.file(epoch), load) is not None for epoch in epochs)

    def put_summary(self, summary: dict[str, Any]) -> None:
        self.write(f"{self._stem}.json", json.dumps({**summary, "versions": self._versions}).encode())

    def summary(self) -> dict[str, Any] | None:
        """What `put_summary` stored, if a training of this version has finished."""
        summary = self.load(f"{self._stem}.json", json.loads) or {}
        return summary if summary.get("versions") == self._versions else None

    def trained(self, epochs: list[int], train: Callable[[], dict[str, Any]]) -> tuple[dict[str, Any], bool]:
        """The summary, and whether it was stored already. If not, `train` puts the epochs and returns it."""
        if (summary := self.summary()) is not None and self.has(epochs):
            return summary, True
        self.put_summary(summary := train())
        return summary, False
