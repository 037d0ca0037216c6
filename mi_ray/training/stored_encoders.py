"""Trained weights in the result folder, so that trials which differ only afterwards train once."""

import json
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from mi_ray.models.encoder import Encoder
from mi_ray.models.recipe import Header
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


class EncoderStore:
    """One training's weights by epoch, and its summary. Held in memory if the trial has no folder."""

    def __init__(self, context: TrialContext, versions: dict[str, int]) -> None:
        self._context, self._versions = context, versions
        self._stem = f"encoders/{context.shared_id}"
        memory: dict[str, bytes] = {}
        self._read = context.storage.read if context.storage else memory.get
        self._write = context.storage.write if context.storage else memory.__setitem__

    def file(self, epoch: int) -> str:
        return f"{self._stem}-epoch{epoch}.safetensors"

    def put(self, encoder: Encoder, epoch: int) -> None:
        self._write(self.file(epoch), encoder_to_bytes(encoder))

    def load_into(self, encoder: Encoder, epoch: int) -> None:
        encoder.backbone.load_state_dict(load(self._read(self.file(epoch)) or b""))

    def has(self, epochs: list[int]) -> bool:
        for epoch in epochs:
            if (content := self._read(self.file(epoch))) is None:
                return False
            try:
                load(content)
            except SafetensorError:
                self._context.warn(f"{self.file(epoch)} is damaged, so its encoder is trained again.")
                return False
        return True

    def put_summary(self, summary: dict[str, Any]) -> None:
        self._write(f"{self._stem}.json", json.dumps({**summary, "versions": self._versions}).encode())

    def summary(self) -> dict[str, Any] | None:
        """What `put_summary` stored, if a training of this version has finished."""
        try:
            summary = json.loads(self._read(f"{self._stem}.json") or b"{}")
        except ValueError:
            self._context.warn(f"{self._stem}.json is damaged, so its encoder is trained again.")
            return None
        return summary if summary.get("versions") == self._versions else None
