"""What training made, in the result folder, so that trials which differ only afterwards train once."""

from collections.abc import Callable
from typing import TypeVar

from safetensors import SafetensorError

from mi_ray.store.checksums import refuse_if_damaged, with_checksum
from mi_ray.trial import TrialContext

Product = TypeVar("Product")


class ProductStore:
    """Files by name. They are held in memory if the trial has no folder."""

    def __init__(self, context: TrialContext) -> None:
        memory: dict[str, bytes] = {}
        self._warn = context.warn
        self._read = context.storage.read if context.storage else memory.get
        self._write = context.storage.write if context.storage else memory.__setitem__

    def write(self, name: str, content: bytes) -> None:
        self._write(name, with_checksum(content) if name.endswith(".safetensors") else content)

    def read(self, name: str) -> bytes | None:
        if (content := self._read(name)) is not None and name.endswith(".safetensors"):
            refuse_if_damaged(name, content)
        return content

    def load(self, name: str, parse: Callable[[bytes], Product | None]) -> Product | None:
        """None if the file is missing or damaged, or if `parse` finds it outdated."""
        try:
            return None if (content := self.read(name)) is None else parse(content)
        except (SafetensorError, ValueError, KeyError, EOFError, RuntimeError):
            self._warn(f"{name} is damaged, so it is trained again.")
            return None

    def load_or_train(
        self, name: str, parse: Callable[[bytes], Product | None], train: Callable[[], bytes]
    ) -> Product:
        if (product := self.load(name, parse)) is None:
            self.write(name, content := train())
            product = parse(content)
        assert product is not None
        return product
