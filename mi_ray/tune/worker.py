"""The function that Ray Tune runs for each trial."""

import os
import time
from typing import Any

import ray
from ray import tune

from mi_ray.planning.plan import Job
from mi_ray.runtime.nvidia import torch_has_gpu, unusable_gpu
from mi_ray.store.storage import Storage
from mi_ray.tune.resources import Request
from mi_ray.tune.shipping import Localiser

REPORT_SECONDS = 2.0


class Stopped(BaseException):
    """Tune has ended this trial. It passes through the handlers that record a trial's own errors."""


def _report(job: Job, result: dict[str, Any], activity: str) -> None:
    try:
        tune.report(result)
    except SystemExit:
        raise Stopped from None
    _show(job, activity)


def _show(job: Job, activity: str) -> None:
    # The dashboard lists each worker by its process title, which Ray resets at every report.
    ray._raylet.setproctitle(f"ray::{job.entry.label} | {activity}")


def run_trial(
    config: dict[str, Any], storage: Storage, request: Request, localise: Localiser, curves: bool = False
) -> dict[str, Any]:
    job: Job = config["job"]
    _show(job, "starting")
    # Here, so that the driver never pays for importing torch.
    import torch

    from mi_ray.runtime import Runtime
    from mi_ray.trial import TrialContext
    from mi_ray.tune.execution import execute, keep_freed_memory

    keep_freed_memory()
    torch.set_num_threads(max(1, int(request.cpus)))
    on_card = bool(ray.get_gpu_ids()) and torch_has_gpu()
    runtime = (
        Runtime(torch.device("cuda", 0), min(request.gpus, 1)) if on_card else Runtime(torch.device("cpu"))
    )
    if on_card and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:  # the last trial broke this process's CUDA; Tune retries in a new one
            os._exit(1)
    runtime.cap_memory()
    reported = time.monotonic()

    def on_progress(stage: str, share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported >= REPORT_SECONDS:
            _report(job, {"stage": stage, "progress": share}, f"{stage} {share:.0%}")
            reported = time.monotonic()

    def on_epoch(epoch: int, score: float) -> None:
        _report(job, {"epoch": epoch, "quick_score": score}, f"training, epoch {epoch}")

    sent = 0

    def on_curve(step: int, terms: dict[str, float]) -> None:
        nonlocal sent
        sent = step
        # Tune's loggers place a result at `timesteps_total`.
        _report(
            job,
            {f"train/{name}": value for name, value in terms.items()} | {"timesteps_total": step},
            "training",
        )

    context = TrialContext(
        runtime, storage, job.id, job.shared_id, on_progress, on_epoch if job.reports_epochs else None
    )
    context.on_curve = on_curve if curves else None
    if request.gpus and not on_card:
        context.warn(
            f"Ray gave this trial a GPU, but torch finds none, so it ran on the CPU. {unusable_gpu() or ''}".strip()
        )
    try:
        record = execute(job, context, localise)
        curve = dict(record.curves.get("train", {}) if curves else {})
        for index, step in enumerate(curve.pop("step", [])):
            if step > sent:  # its encoder was trained by another trial
                on_curve(step, {name: values[index] for name, values in curve.items()})
    except Stopped:
        raise SystemExit(0) from None
    # The main task's numbers are for users' logger callbacks; the record itself is already stored.
    first = record.rows[0] if record.rows else {}
    numbers = {name: value for name, value in first.items() if isinstance(value, int | float)}
    return (
        numbers
        | ({"timesteps_total": sent} if sent else {})
        | {"status": record.status, "error": record.error}
    )
