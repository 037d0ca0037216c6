"""Frees what a trial leaves behind. Python waits for many objects, not many bytes, before it looks for cycles."""

import gc
import time
from contextlib import suppress

import torch

TIME_SHARE = 0.03  # a search for cycles takes longer than a very short trial
_due = 0.0


def collect_garbage(device: torch.device) -> None:
    """Networks, features and a plug-in's old module all lie in cycles."""
    global _due
    started = time.monotonic()
    if device.type == "cpu" and started < _due:
        return
    gc.collect()
    _due = started + (time.monotonic() - started) / TIME_SHARE
    if device.type == "cuda":
        with suppress(RuntimeError):  # after a fault on the GPU, the record must still say what it was
            torch.cuda.empty_cache()
