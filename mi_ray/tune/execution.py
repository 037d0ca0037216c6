"""Runs one job and stores its record, in a Ray worker or in this process."""

import ctypes
import platform
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Any

import torch

from mi_ray import __version__
from mi_ray.config.base import TrialConfig
from mi_ray.data.cache.building import LostCacheError
from mi_ray.planning.plan import Job
from mi_ray.plugins import resolve
from mi_ray.plugins.plugin import forget_imports
from mi_ray.runtime import out_of_memory
from mi_ray.runtime.graphs import own_cuda_graphs
from mi_ray.store.folder import ResultFolder
from mi_ray.store.records import OUT_OF_HOST_MEMORY, OUT_OF_MEMORY, Record
from mi_ray.store.tensorboard import write_events
from mi_ray.training.other_generators import seeded_with_others
from mi_ray.trial import TrialContext
from mi_ray.tune.garbage import collect_garbage, pass_over_present_objects
from mi_ray.tune.timing import StageClock

PACKAGES = ("torch", "torchvision", "timm", "transformers", "numpy", "scipy", "ray")


def keep_freed_memory() -> None:
    """glibc hands each large freed tensor back to the system, and a step then pays to fault it in again."""
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        # M_MMAP_THRESHOLD, which older glibc caps at 32 MiB. Setting only the other would pin it at 128 KiB.
        if mallopt(-3, 2**28) or mallopt(-3, 2**25):
            mallopt(-1, 2**30)  # M_TRIM_THRESHOLD


def _environment(context: TrialContext) -> dict[str, Any]:
    loaded = {name: str(sys.modules[name].__version__) for name in PACKAGES if name in sys.modules}
    versions = {"mi-ray": __version__, "python": platform.python_version(), **loaded}
    return context.runtime.describe() | {"cpu": torch.backends.cpu.get_cpu_capability(), "packages": versions}


def import_trainable(job: Job) -> None:
    """What a new worker must import once. It is no part of a trial, or of its time limit."""
    with suppress(Exception):  # `execute` reports it
        resolve(job.function)
        import_module("torch._dynamo")  # as the first optimiser does
    pass_over_present_objects()


def _failure(job: Job, context: TrialContext, error: BaseException) -> Record:
    record = Record(job.id, "failed", job.entry.config, job.entry.versions, job.fingerprints)
    record.error, record.traceback = f"{type(error).__name__}: {error}", traceback.format_exc()
    lacked = "inputs" if isinstance(error, LostCacheError) else out_of_memory(error)
    if lacked == "device":
        record.error = f"{OUT_OF_MEMORY} with {context.runtime.memory_share:g} of a GPU. {error}"
    elif lacked == "host":
        record.error = f"{OUT_OF_HOST_MEMORY}. {record.error}"
    record.info = {"lacked": lacked} if lacked else {}
    # A full disk or a lost connection is no fault of the trial.
    record.transient = lacked is not None or isinstance(error, OSError)
    return record


def execute(job: Job, context: TrialContext, localise: Callable[[Job], TrialConfig]) -> Record:
    """Never raises for the trial's sake: a failure is a record with its cause."""
    assert context.storage is not None
    import_trainable(job)
    folder, started = ResultFolder(context.storage), time.monotonic()
    stored = folder.record(job.id)
    if stored is not None and stored.status == "done" and stored.versions == job.entry.versions:
        return stored  # its worker died between storing it and saying so
    record = Record(job.id, "done", job.entry.config, job.entry.versions, job.fingerprints)
    clock, show = StageClock(), context.on_progress

    def on_progress(stage: str, share: float) -> None:
        clock.hear(stage, share)
        if show is not None:
            show(stage, share)

    context.fingerprints, context.on_progress = job.fingerprints, on_progress
    try:
        trainable = resolve(job.function)
        if job.config.trains_with_plugins:
            forget_imports()  # planning has imported them, unseeded
        with seeded_with_others(context.runtime.device, "import"):  # a module may draw random values
            config = localise(job)
        with own_cuda_graphs():
            outcome = trainable(config, context)
        vars(record).update(vars(outcome))
        record.to_bytes()
    except (Exception, SystemExit) as error:  # a plug-in may call sys.exit
        record = _failure(job, context, error)
    collect_garbage(context.runtime.device)
    record.environment, record.warnings = _environment(context), list(dict.fromkeys(context.warnings))
    record.environment["timing"] = clock.timing()
    record.seconds, record.finished = (
        time.monotonic() - started,
        datetime.now(UTC).isoformat(timespec="seconds"),
    )
    if context.epoch_scores:
        epochs, scores = zip(*context.epoch_scores.items(), strict=True)
        record.curves["quick_score"] = {"epoch": list(epochs), "score": list(scores)}
    try:
        folder.write_record(record)
    except OSError as error:
        record.status, record.transient = "failed", True
        record.error = f"Its record could not be stored: {error}. Mend that, and run again."
        return record
    with suppress(OSError):  # the record is whole without it
        write_events(folder.storage, record, job.entry.label)
    return record
