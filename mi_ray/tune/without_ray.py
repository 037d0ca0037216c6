"""Runs trials one by one: in this process, or with a time limit in another, which can be ended."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

from mi_ray.data.cache.building import cache_root
from mi_ray.errors import InputError
from mi_ray.planning.plan import Job
from mi_ray.runtime.nvidia import torch_has_gpu
from mi_ray.store.folder import ResultFolder
from mi_ray.store.records import Record
from mi_ray.store.storage import Storage
from mi_ray.tune import watchdog
from mi_ray.tune.shipping import Localiser
from mi_ray.tune.startup import scratch_folder, watched
from mi_ray.tune.streams import forgiving_streams
from mi_ray.tune.time_limit import START_SECONDS, noting_where_it_hangs, overdue_record

RunJob = Callable[[Job, Callable[[str, float], None]], Record]


@contextmanager
def in_this_process(storage: Storage, cpus: float | None, gpus: float | None) -> Iterator[RunJob]:
    import torch

    from mi_ray.runtime import Runtime
    from mi_ray.trial import TrialContext
    from mi_ray.tune.execution import execute, keep_freed_memory
    from mi_ray.tune.garbage import search_all_objects_again

    if gpus and not torch_has_gpu():
        raise InputError("--gpus-per-trial asks for a GPU, but torch finds none. Leave it out.")
    runtime, threads = Runtime.detect("cpu" if gpus == 0 else None), torch.get_num_threads()

    def run(job: Job, on_progress: Callable[[str, float], None]) -> Record:
        context = TrialContext(runtime, storage, job.id, job.shared_id, on_progress)
        return execute(job, context, Localiser(cache_root()))

    keep_freed_memory()
    torch.set_num_threads(max(1, int(cpus or 1)))
    try:
        yield run
    finally:
        torch.set_num_threads(threads)
        search_all_objects_again()


@contextmanager
def _worker() -> Iterator[Connection]:
    """It ends with this, or with this process, and so does whatever a trial has started."""
    ours, theirs = Pipe()
    with ours, scratch_folder() as scratch, watched(scratch):
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": path, watchdog.MARK: str(scratch)},
                process_group=0,  # out of Ctrl-C's reach
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()


def _awaited(worker: Connection, on_progress: Callable[[str, float], None], limit: float) -> Record | None:
    """None if time runs out."""
    deadline = time.monotonic() + START_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        if not worker.poll(min(left, 60)):
            continue
        match worker.recv():
            case "ready":
                deadline = time.monotonic() + limit
            case Record() as record:
                return record
            case InputError() as error:
                raise error
            case (stage, share):
                on_progress(stage, share)
    return None


@contextmanager
def in_another_process(
    storage: Storage, cpus: float | None, gpus: float | None, limit: float
) -> Iterator[RunJob]:
    stack, worker = ExitStack(), None

    def run(job: Job, on_progress: Callable[[str, float], None]) -> Record:
        nonlocal worker
        has_died = False
        try:
            if worker is None:
                worker = stack.enter_context(_worker())
                worker.send((storage, cpus, gpus, limit))
            worker.send(job)
            if record := _awaited(worker, on_progress, limit):
                return record
        except (EOFError, ConnectionError):
            has_died = True
        stack.close()
        folder, worker = ResultFolder(storage), None
        stored, record = folder.record(job.id), overdue_record(job, storage, limit)
        if stored and stored.status == "done" and stored.versions == job.entry.versions:
            return stored  # just in time
        if has_died:
            record.error, record.transient = "Its process died: it ran out of memory, or crashed.", True
        with suppress(OSError):  # the terminal still says what happened
            folder.write_record(record)
        return record

    with stack:
        yield run


def _serve(driver: Connection) -> None:
    from mi_ray.tune.execution import import_trainable

    def on_progress(stage: str, share: float) -> None:
        driver.send((stage, share))

    storage, cpus, gpus, limit = driver.recv()
    with in_this_process(storage, cpus, gpus) as run:
        for job in iter(driver.recv, None):
            import_trainable(job)
            driver.send("ready")
            with noting_where_it_hangs(job, storage, limit):
                record = run(job, on_progress)
            sys.stdout.flush()
            driver.send(record)


if __name__ == "__main__":
    with forgiving_streams(), suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as pipe:
        try:
            _serve(pipe)
        except InputError as refusal:
            pipe.send(refusal)
            pipe.recv()  # the job: left unread, it would reset the connection
