"""Runs a queue of jobs on Ray Tune. Tune schedules, places and retries; the result folder remembers."""

import gc
import io
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mi_ray.data.cache.building import cache_root
from mi_ray.planning.queue import Queue
from mi_ray.store.folder import ResultFolder
from mi_ray.tune.attempts import Restore, restore_nothing
from mi_ray.tune.loggers import in_background
from mi_ray.tune.progress import Progress
from mi_ray.tune.reach import inspect_nodes, marked
from mi_ray.tune.resources import Sizer, autoscaled_shapes, gpu_memory_gib, live_shapes, trial_request
from mi_ray.tune.searcher import TRIALS_PER_TUNER, WORKER_DEATHS, QueueSearcher
from mi_ray.tune.shipping import Depot, Localiser
from mi_ray.tune.startup import Connection, environment
from mi_ray.tune.time_limit import NODE_WAIT_SECONDS
from mi_ray.tune.waiting import NodeWait
from mi_ray.tune.watchers import NodeWatcher, StartWatcher, TrialWatcher
from mi_ray.tune.worker import run_trial

PENDING_ON_A_CLUSTER = 64  # an autoscaler adds nodes only for trials that wait
PASSED_TO_WORKERS = ("MI_RAY_CHECKPOINT_SECONDS", "MI_RAY_DETERMINISTIC")
TUNE_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # its snapshots are never read
}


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


@contextmanager
def _localiser(connection: Connection) -> Iterator[Localiser]:
    if connection.embedded:
        yield Localiser(cache_root())
        return
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    depot = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3, scheduling_strategy=here)(
        Depot
    ).remote()
    try:
        yield Localiser(cache_root(), partial(_fetch, depot))
    finally:
        ray.kill(depot)  # in a notebook, each sweep would leave one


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


def _bundle(config: dict[str, Any]) -> dict[str, float]:
    return {"cpu": config["request"].cpus, "gpu": config["request"].gpus}


def _sizer(
    folder: ResultFolder, connection: Connection, cpus: float | None, gpus: float | None, wait: NodeWait
) -> Sizer:
    """Once there is a node that can run a trial, and all nodes can use the folder."""
    sizer = Sizer(cpus, gpus, () if connection.embedded else autoscaled_shapes())
    if connection.embedded:
        trial_request(cpus, gpus, 0, None, None)
    else:
        wait.for_first_node(sizer.for_need(0, None))
    sizer.see_nodes(live_shapes())
    sizer.see_card(gpu_memory_gib() if connection.embedded else inspect_nodes(folder.storage))
    return sizer


def _fit(
    trainable: Any, searcher: QueueSearcher, scheduler: Any, callbacks: list[Any], connection: Connection
) -> None:
    slots = searcher.sizer.slots(searcher.sizer.for_need(0, searcher.queue.total))
    searcher.room = max(TRIALS_PER_TUNER, 50 * slots)  # a change of Tuner waits for the slowest trial
    tuner = tune.Tuner(
        tune.with_resources(trainable, _bundle),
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
            callbacks=callbacks,
            verbose=0,
        ),
    )
    pending = max(slots, 1 if connection.embedded else PENDING_ON_A_CLUSTER)
    # A search learns less from trials that it has to suggest before their turn.
    with _quiet_tune(1 if searcher.queue.adaptive else pending):
        tuner.fit()


def run_on_tune(
    queue: Queue,
    folder: ResultFolder,
    progress: Progress,
    connection: Connection,
    cpus: float | None,
    gpus: float | None,
    callbacks: Sequence[Any],
    *,
    time_limit: float | None = None,
    wait_for_nodes: float = NODE_WAIT_SECONDS,
    restore: Restore = restore_nothing,
) -> None:
    wait = NodeWait(wait_for_nodes, progress.say)
    sizer = _sizer(folder, connection, cpus, gpus, wait)
    searcher = QueueSearcher(queue, folder, progress, sizer, bool(callbacks), restore)
    scheduler, losses = asha_scheduler(queue.early_stopping()), 0
    with ExitStack() as stack:
        given = {
            "storage": folder.storage,
            "request": sizer.for_need(0, None),
            "localise": stack.enter_context(_localiser(connection)),
            "curves": bool(callbacks),
            "time_limit": time_limit,
            "variables": {name: os.environ[name] for name in PASSED_TO_WORKERS if name in os.environ},
            "marker": None if connection.embedded else stack.enter_context(marked(folder.storage)),
        }
        while not queue.exhausted:
            trials = TrialWatcher(searcher, time_limit)
            watchers = [StartWatcher(progress), trials, NodeWatcher(searcher, trials, wait)]
            try:
                with in_background(callbacks, searcher.failed, progress.say) as theirs:
                    _fit(
                        tune.with_parameters(run_trial, **given),
                        searcher,
                        scheduler,
                        watchers + theirs,
                        connection,
                    )
            except RuntimeError as error:
                # Tune gives up on all trials if a worker ends in a way that it does not expect.
                for_memory = isinstance(error.__cause__, ray.exceptions.OutOfMemoryError)
                suspects = trials.on_node_named_in(error.__cause__) if for_memory else set()
                losses += not suspects
                if not isinstance(error.__cause__, ray.exceptions.RayError):
                    raise
                if losses > WORKER_DEATHS:
                    raise OSError(f"Ray keeps losing workers: {error.__cause__}") from error
                searcher.lose_all(suspects)
            gc.collect()
