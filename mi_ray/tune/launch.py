"""Runs a queue, with or without Ray, and stops cleanly when asked. Ray is imported only when it starts."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from mi_ray.errors import InputError
from mi_ray.planning.queue import Queue
from mi_ray.runtime.nvidia import unusable_gpu
from mi_ray.store.folder import ResultFolder
from mi_ray.tune.attempts import Attempts, Restore, restore_nothing
from mi_ray.tune.progress import Progress
from mi_ray.tune.startup import check_address, connected
from mi_ray.tune.time_limit import NODE_WAIT_SECONDS, in_words, seconds_in
from mi_ray.tune.without_ray import in_another_process, in_this_process


@dataclass(frozen=True)
class Launch:
    address: str | None = None
    cpus_per_trial: float | None = None
    gpus_per_trial: float | None = None
    dashboard: bool = True
    ray: bool = True
    callbacks: Sequence[Any] = ()
    time_limit: float | str | None = None  # of each trial: seconds, or text such as 30m
    wait_for_nodes: float | str | None = None

    def seconds(self) -> tuple[float | None, float]:
        """`time_limit` and `wait_for_nodes`."""
        limit, wait = self.time_limit, self.wait_for_nodes
        return (
            None if limit is None else seconds_in(limit, "--time-limit"),
            NODE_WAIT_SECONDS
            if wait is None
            else 0
            if wait in (0, "0")
            else seconds_in(wait, "--wait-for-nodes"),
        )

    def check(self) -> None:
        self.seconds()
        cpus, gpus = self.cpus_per_trial, self.gpus_per_trial
        if cpus is not None and not 0 < cpus < 10**6:
            raise InputError(f"--cpus-per-trial must be above 0, not {cpus:g}.")
        if gpus is not None and not 0 <= gpus <= 1:
            raise InputError(
                f"--gpus-per-trial must be from 0 to 1, not {gpus:g}: a trial uses one GPU at most."
            )
        if not self.ray and (self.address or self.callbacks):
            raise InputError("An address and callbacks need Ray. Leave out --no-ray.")
        if self.address not in (None, "local"):
            check_address(str(self.address))


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """The first SIGINT, SIGTERM or SIGHUP raises KeyboardInterrupt; more do not disturb the clean-up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    stopping = threading.Event()

    def stop(number: int, frame: Any) -> None:
        if not stopping.is_set():
            stopping.set()
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []  # nohup
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except Exception as error:
        if stopping.is_set():  # a library turned the interrupt into an error of its own
            raise KeyboardInterrupt from error
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if stopping.is_set():
        raise KeyboardInterrupt


def _run_without_ray(attempts: Attempts, folder: ResultFolder, launch: Launch) -> None:
    progress, (limit, _) = attempts.progress, launch.seconds()
    if attempts.queue.early_stopping():
        progress.say("Without Ray, no trial is stopped early.")
    given = folder.storage, launch.cpus_per_trial, launch.gpus_per_trial
    with in_another_process(*given, limit) if limit else in_this_process(*given) as run:
        while (job := attempts.take()) is not None:
            attempts.ended(job, run(job, partial(progress.update, job)))


def run_queue(
    queue: Queue, folder: ResultFolder, progress: Progress, launch: Launch, restore: Restore = restore_nothing
) -> None:
    limit, wait = launch.seconds()
    if limit:
        progress.say(f"Each trial may take {in_words(limit)}.")
    progress.total, progress.may_grow = queue.total, queue.grows
    if problem := launch.address in (None, "local") and launch.gpus_per_trial != 0 and unusable_gpu():
        progress.say(f"Warning: {problem} Trials run on the CPU.")
    if not launch.ray:
        with stopping_on_signals(), progress:
            _run_without_ray(Attempts(queue, progress, restore), folder, launch)
        return
    progress.say("Starting Ray…")
    # Twice, because Ray puts in a SIGTERM handler of its own as it starts.
    with (
        stopping_on_signals(),
        connected(launch.address, launch.dashboard) as connection,
        stopping_on_signals(),
    ):
        from mi_ray.tune.runner import run_on_tune

        if connection.dashboard and launch.dashboard:
            sign_in = (
                f"the token {connection.token}" if connection.token else "the cluster's token, if it has one"
            )
            progress.say(f"Dashboard: http://{connection.dashboard}/#/cluster  (sign in with {sign_in})")
        with progress:
            # Ray counts a card that torch cannot use, and its shares would limit how many trials run.
            resources = launch.cpus_per_trial, 0 if problem and connection.embedded else launch.gpus_per_trial
            run_on_tune(
                queue,
                folder,
                progress,
                connection,
                *resources,
                launch.callbacks,
                time_limit=limit,
                wait_for_nodes=wait,
                restore=restore,
            )
