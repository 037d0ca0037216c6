"""Runs a queue of jobs on Ray Tune. Tune schedules, places and retries; the result folder remembers."""

import gc
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mi_ray.data.cache.building import cache_root
from mi_ray.planning.plan import Job
from mi_ray.planning.queue import Queue
from mi_ray.store.folder import ResultFolder
from mi_ray.store.records import OUT_OF_MEMORY, Record
from mi_ray.tune.progress import Progress
from mi_ray.tune.resources import (
    Request,
    autoscaled_shapes,
    gpu_memory_gib,
    inspect_nodes,
    live_nodes,
    trial_request,
)
from mi_ray.tune.shipping import Depot, Localiser
from mi_ray.tune.startup import Connection, environment
from mi_ray.tune.worker import run_trial

WORKER_DEATHS = 3  # a trial's own errors never reach Tune, so only these are retried
TRIALS_PER_TUNER = 400  # a Tuner keeps about 60 KB for each of its trials, so a long sweep uses several
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # its snapshots are never read
}


class QueueSearcher(Searcher):
    """Feeds Tune from the queue, and tells the queue and the terminal what became of each job."""

    def __init__(
        self, queue: Queue, folder: ResultFolder, progress: Progress, request: Request, whole: bool
    ) -> None:
        super().__init__()
        self.queue, self.folder, self.progress, self.request = queue, folder, progress, request
        self.whole_config, self.room = whole, TRIALS_PER_TUNER
        self.too_large: list[Job] = []
        self.jobs: dict[str, Job] = {}
        self._scores: dict[str, dict[int, float]] = {}

    def suggest(self, trial_id: str) -> Any:
        if self.room == 0:
            return Searcher.FINISHED
        if (job := self.queue.take()) is None:
            return Searcher.FINISHED if self.queue.exhausted else None
        self.jobs[trial_id] = job
        self.room -= 1
        return {**(job.entry.config if self.whole_config else job.entry.axes), "job": job}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "stage" in result:
            self.progress.update(self.jobs[trial_id], result["stage"], result["progress"])
        if "quick_score" in result:
            self._scores.setdefault(trial_id, {})[result["epoch"]] = result["quick_score"]

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if (job := self.jobs.pop(trial_id, None)) is None:
            return
        record: Record | None = self._record(job, result or {}, self._scores.pop(trial_id, {}), error)
        if record and (record.error or "").startswith(OUT_OF_MEMORY) and 0 < self.request.gpus < 1:
            self.too_large.append(job)
            record = None
        self.queue.ended(job, record)
        self.progress.ended(job, record)

    def _record(self, job: Job, result: dict[str, Any], scores: dict[int, float], died: bool) -> Record:
        stored = self.folder.record(job.id)
        if (
            stored
            and stored.versions == job.entry.versions
            and stored.status in ("done", result.get("status"))
        ):
            return stored
        record = Record(
            job.id, "failed", job.entry.config, job.entry.versions, job.fingerprints, transient=True
        )
        if "status" in result:
            record.error = result["error"] or "Its node wrote the record where the driver cannot see it."
        elif died or "quick_score" not in result:
            record.error = (
                f"Its worker died {WORKER_DEATHS + 1} times: it ran out of memory, crashed, or lost its node."
            )
        else:
            scores = scores | {
                result["epoch"]: result["quick_score"]
            }  # Tune holds back the report that stops it
            record.status, record.transient = "stopped", False
            record.curves["quick_score"] = {"epoch": list(scores), "score": list(scores.values())}
        with suppress(OSError):  # the terminal still says what happened
            self.folder.write_record(record)
        return record

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: a resumed run builds its queue from the result folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class StartWatcher(tune.Callback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.progress.update(trial.config["job"], "starting", 0.0)

    def __getstate__(self) -> dict[str, Any]:
        return {}


def asha_scheduler(settings: dict[str, Any] | None) -> ASHAScheduler | None:
    if settings is None:
        return None
    scheduler = ASHAScheduler(
        time_attr="epoch",
        metric="quick_score",
        mode="max",
        max_t=10**6,  # a trial ends by itself, after its measures
        grace_period=settings["grace"],
        reduction_factor=settings["reduction"],
    )
    for trial_id, curve in settings["earlier"].items():
        trial = SimpleNamespace(trial_id=trial_id)
        scheduler.on_trial_add(None, trial)
        for epoch, score in zip(curve["epoch"], curve["score"], strict=True):
            scheduler.on_trial_result(None, trial, {"epoch": epoch, "quick_score": score})
    return scheduler


def _fetch(depot: Any, path: Path, stamp: tuple[int, int], start: int) -> bytes:
    return bytes(ray.get(depot.read.remote(path, stamp, start)))


def _localiser(connection: Connection) -> Localiser:
    if connection.embedded:
        return Localiser(cache_root())
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    depot = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3, scheduling_strategy=here)(
        Depot
    ).remote()
    return Localiser(cache_root(), partial(_fetch, depot))


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


@contextmanager
def _quiet_tune(slots: int) -> Iterator[None]:
    """Tune prints banners even when it is told to be silent."""
    loggers = {
        logger: logger.level for logger in map(logging.getLogger, ("ray", "ray.tune", "ray.air", "ray.train"))
    }
    with environment(TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(slots)}), redirect_stdout(_Discard()):
        try:
            for logger in loggers:
                logger.setLevel(logging.CRITICAL)
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)


def run_on_tune(
    queue: Queue,
    folder: ResultFolder,
    progress: Progress,
    connection: Connection,
    cpus: float | None,
    gpus: float | None,
    callbacks: Sequence[Any],
) -> None:
    gpu_gib = gpu_memory_gib() if connection.embedded else inspect_nodes(folder.storage)
    request, reason = trial_request(cpus, gpus, queue.gpu_gib, gpu_gib, queue.total)
    localise, scheduler = _localiser(connection), asha_scheduler(queue.early_stopping())
    announced, too_large = None, list[Job]()
    while not queue.exhausted:
        slots = sum(request.fits(node["Resources"]) for node in live_nodes())
        if request != announced:
            progress.say(f"Each trial gets {request.describe()}{reason}; {slots} can run at once.")
        announced, searcher = request, QueueSearcher(queue, folder, progress, request, whole=bool(callbacks))
        searcher.room = max(searcher.room, 50 * slots)  # a change of Tuner waits for the slowest trial
        trainable = tune.with_parameters(
            run_trial, storage=folder.storage, request=request, localise=localise, curves=bool(callbacks)
        )
        tuner = tune.Tuner(
            tune.with_resources(trainable, {"cpu": request.cpus, "gpu": request.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["job"].entry.label,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=str(connection.scratch / "tune"),
                failure_config=tune.FailureConfig(max_failures=WORKER_DEATHS),
                callbacks=[StartWatcher(progress), *callbacks],
                verbose=0,
            ),
        )
        # A search learns less from trials that it has to suggest before their turn.
        waiting = 1 if queue.adaptive else 64 if autoscaled_shapes() else max(slots, 1)
        with _quiet_tune(waiting):
            tuner.fit()
        too_large += searcher.too_large
        if too_large and queue.exhausted:
            request = Request(request.cpus, min(1.0, 2 * request.gpus))
            reason = f" (a larger share, for {len(too_large)} that ran out of memory)"
            queue.put_back(too_large)
            too_large = []
        del tuner
        gc.collect()
