"""What a trainable is given and what it returns. With a default context, a trial is a plain call."""

import io
import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from mi_ray.runtime import Runtime
from mi_ray.store.checksums import fails_zip_checksums
from mi_ray.store.storage import Storage

logger = logging.getLogger("mi_ray")


@dataclass
class Outcome:
    rows: list[dict[str, Any]]  # lines of results.csv, without the config
    curves: dict[str, dict[str, list[Any]]] = field(default_factory=dict)  # name -> column -> values
    info: dict[str, Any] = field(default_factory=dict)  # precision, weights, warnings and the like
    artifacts: dict[str, str] = field(default_factory=dict)  # name -> file in the result folder


@dataclass
class TrialContext:
    runtime: Runtime = field(default_factory=Runtime.detect)
    storage: Storage | None = None  # without it, nothing is stored or resumed
    trial_id: str = "trial"
    shared_id: str = "shared"  # the same for trials with the same `shared_part`
    on_progress: Callable[[str, float], None] | None = None
    on_epoch: Callable[[int, float], None] | None = None  # set when a scheduler may stop the trial early
    warnings: list[str] = field(default_factory=list)
    epoch_scores: dict[int, float] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)  # of its inputs when it was planned, by key
    on_curve: Callable[[int, dict[str, float]], None] | None = None  # hears (step, terms) as training goes

    def score_epoch(self, epoch: int, score: Callable[[], float]) -> None:
        """Tells the scheduler, if there is one, how well training goes. Higher is better."""
        if self.on_epoch is not None:
            self.epoch_scores[epoch] = score()
            self.on_epoch(epoch, self.epoch_scores[epoch])

    def progress(self, stage: str, share_done: float) -> None:
        """Cheap enough to call at every step."""
        if self.on_progress is not None:
            self.on_progress(stage, share_done)

    def warn(self, message: str) -> None:
        logger.warning(message)
        self.warnings.append(message)

    def checkpoint(self, name: str) -> "Checkpoint":
        """A stage's checkpoint. It is removed when the trial's record is stored."""
        return Checkpoint(self, f"checkpoints/{self.trial_id}-{name}.pt")


class Checkpoint:
    """Tensors, numbers, text, lists and dicts, from which a stage can go on."""

    def __init__(self, context: TrialContext, name: str) -> None:
        self._context, self._name = context, name
        self._interval = float(os.environ.get("MI_RAY_CHECKPOINT_SECONDS", "20"))
        self._saved_at = time.monotonic()

    def due(self) -> bool:
        return self._context.storage is not None and time.monotonic() - self._saved_at >= self._interval

    def save(self, state: dict[str, Any]) -> None:
        if self._context.storage is not None:
            content = io.BytesIO()
            torch.save(state, content)
            self._context.storage.write(self._name, content.getvalue())
            self._saved_at = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        storage = self._context.storage
        if storage is None or (content := storage.read(self._name)) is None:
            return None
        with suppress(Exception):  # a cut file raises any of several types
            if not fails_zip_checksums(content):
                return dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))
        self._context.warn(f"{self._name} is damaged, so that stage starts again.")
        return None
