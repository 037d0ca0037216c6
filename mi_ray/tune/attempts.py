"""Hands out a queue's jobs with their inputs in place, and tells the queue and the terminal how they end."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from mi_ray.planning.plan import Job
from mi_ray.planning.queue import Queue
from mi_ray.store.records import Record
from mi_ray.tune.progress import Progress

LOST_INPUTS = 8  # how often a trial may find its inputs gone before it fails

Restore = Callable[[Iterable[Job]], None]


def restore_nothing(jobs: Iterable[Job]) -> None:
    pass


@dataclass
class Attempts:
    queue: Queue
    progress: Progress
    restore: Restore = restore_nothing  # prepares jobs' images again, if the cache has lost them
    _lost: Counter[str] = field(default_factory=Counter)

    def take(self) -> Job | None:
        if job := self.queue.take():
            self.restore([job])
        return job

    def again(self, job: Job) -> None:
        self.queue.ended(job, None)
        self.progress.ended(job, None)
        self.queue.put_back([job])

    def ended(self, job: Job, record: Record) -> None:
        if record.lacked == "inputs" and self._lost[job.id] < LOST_INPUTS:
            self._lost[job.id] += 1
            return self.again(job)
        self.queue.ended(job, record)
        self.progress.ended(job, record)
