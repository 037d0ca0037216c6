"""Frees what a trial leaves behind. Python waits for many objects, not many bytes, before it looks for cycles."""

import gc
from contextlib import suppress
from functools import cache

import torch


@cache
def pass_over_present_objects() -> None:
    """Once, before the first trial: a search through the libraries' objects takes longer than a short trial."""
    gc.freeze()


def search_all_objects_again() -> None:
    """For a process that is the user's, when its trials are over."""
    gc.unfreeze()
    pass_over_present_objects.cache_clear()


def collect_garbage(device: torch.device) -> None:
    """Networks, features and a plug-in's old module all lie in cycles."""
    gc.collect()
    if device.type == "cuda":
        with suppress(RuntimeError):  # after a fault on the GPU, the record must still say what it was
            torch.cuda.empty_cache()
