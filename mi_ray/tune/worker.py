"""The function that Ray Tune runs for each trial."""

import os
import time
from typing import Any

import ray
from ray import tune

from mi_ray.planning.plan import Job
from mi_ray.runtime.nvidia import torch_has_gpu, unusable_gpu
from mi_ray.store.storage import Storage
from mi_ray.tune.reach import inspect_this_node
from mi_ray.tune.resources import Request
from mi_ray.tune.shipping import Localiser
from mi_ray.tune.time_limit import noting_where_it_hangs

REPORT_SECONDS = 2.0
_checked_markers: set[str] = set()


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
    config: dict[str, Any],
    storage: Storage,
    request: Request,
    localise: Localiser,
    curves: bool = False,
    time_limit: float | None = None,
    marker: str | None = None,
    variables: dict[str, str] | None = None,
) -> dict[str, Any]:
    """`request` is for a config without its own. `marker` is a file that this node must see in the storage."""
    job: Job = config["job"]
    request, card_gib = config.get("request", request), None
    _show(job, "starting")
    os.environ.update(variables or {})
    if marker is not None and marker not in _checked_markers:
        problem, card_gib = inspect_this_node(storage, marker, mid_run=True)
        if problem:
            return {"status": "refused", "error": problem}
        _checked_markers.add(marker)
    # Here, so that the driver never pays for importing torch.
    import torch

    from mi_ray.runtime import Runtime
    from mi_ray.trial import TrialContext
    from mi_ray.tune.execution import execute, import_trainable, keep_freed_memory

    keep_freed_memory()
    torch.set_num_threads(request.threads)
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
        if time_limit and localise.fetch:
            _report(job, {"stage": "fetching", "progress": 0.0}, "fetching")
            localise.fetch_files(job)
        if time_limit or card_gib:
            import_trainable(job)
            _report(job, {"stage": "starting", "progress": 0.0, "card_gib": card_gib}, "starting")
        with noting_where_it_hangs(job, storage, time_limit):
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
