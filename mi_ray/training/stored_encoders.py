"""A trained encoder's weights in the result folder."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from safetensors.torch import load, save
from torch import nn

from mi_ray.config.encoder import HEAD_SUFFIX
from mi_ray.models.encoder import Encoder
from mi_ray.models.heads import head_to_bytes, tensors_of
from mi_ray.models.recipe import Header, header_in
from mi_ray.store.checksums import with_checksum
from mi_ray.training.stored_products import ProductStore
from mi_ray.trial import TrialContext


def _header(encoder: Encoder, layer: str | None = None) -> Header:
    # From now on the weights have a size of their own: the one they were trained at.
    preprocessing = replace(encoder.preprocessing, input_size=encoder.input_size or encoder.side)
    return Header(encoder.recipe, preprocessing, layer)


def encoder_to_bytes(encoder: Encoder) -> bytes:
    """The backbone under its own key names, with a header that rebuilds it."""
    return with_checksum(save(tensors_of(encoder.backbone), _header(encoder, encoder.layer).as_metadata()))


class EncoderStore(ProductStore):
    """One training's weights by epoch, and its summary."""

    def __init__(self, context: TrialContext, versions: dict[str, int]) -> None:
        super().__init__(context)
        self._stem, self._versions = f"encoders/{context.shared_id}", versions

    def file(self, epoch: int) -> str:
        return f"{self._stem}-epoch{epoch}.safetensors"

    def _head_file(self, epoch: int) -> str:
        return f"{self._stem}-epoch{epoch}{HEAD_SUFFIX}"

    def put(self, encoder: Encoder, epoch: int, head: nn.Module | None = None) -> None:
        if head is not None:
            self.write(self._head_file(epoch), head_to_bytes(head))
        self.write(self.file(epoch), encoder_to_bytes(encoder))

    def load_into(self, encoder: Encoder, epoch: int, head: nn.Module | None = None) -> None:
        encoder.backbone.load_state_dict(load(self.read(self.file(epoch)) or b""))
        if head is not None:
            head.load_state_dict(load(self.read(self._head_file(epoch)) or b""))

    def has(self, epochs: list[int], heads: bool = False) -> bool:
        files = [*map(self.file, epochs), *map(self._head_file, epochs if heads else ())]
        return all(self.load(file, load) is not None for file in files)

    def forget_unless_made_by(self, encoder: Encoder, epoch: int) -> None:
        """A checkpoint that is now read as another network, such as with more heads, must be trained again."""
        stored = self.load(self.file(epoch), header_in)
        if stored is not None and stored.as_metadata() != _header(encoder).as_metadata() and self.summary():
            self._warn(
                f"{self.file(epoch)} began from its checkpoint read otherwise, so it is trained again."
            )
            self.write(f"{self._stem}.json", b"{}")

    def put_summary(self, summary: dict[str, Any]) -> None:
        self.write(f"{self._stem}.json", json.dumps({**summary, "versions": self._versions}).encode())

    def summary(self) -> dict[str, Any] | None:
        """What `put_summary` stored, if a training of this version has finished."""
        summary = self.load(f"{self._stem}.json", json.loads) or {}
        return summary if summary.get("versions") == self._versions else None

    def trained(
        self, epochs: list[int], train: Callable[[], dict[str, Any]], heads: bool = False
    ) -> tuple[dict[str, Any], bool]:
        """The summary, and whether it was stored already. If not, `train` puts the epochs and returns it."""
        if (summary := self.summary()) is not None and self.has(epochs, heads):
            return summary, True
        self.put_summary(summary := train())
        return summary, False
