"""Hands out jobs and hears how they end. Ray Tune and the plain runner both draw from a queue."""

from collections import deque
from typing import Any

from mi_ray.planning.plan import Job
from mi_ray.store.records import Record


class Queue:
    """A fixed list of jobs. One that can reuse another's training waits until that one has ended."""

    adaptive = False
    grows = False  # whether `total` may rise

    def __init__(self, jobs: list[Job]) -> None:
        self.total: int | None = len(jobs)
        self._ready: deque[Job] = deque()
        self._followers: dict[str, list[Job]] = {}
        self.put_back(jobs)

    def put_back(self, jobs: list[Job]) -> None:
        for job in jobs:
            if job.shared_id in self._followers:
                self._followers[job.shared_id].append(job)
            else:
                self._followers[job.shared_id] = []
                self._ready.append(job)

    def take(self) -> Job | None:
        """None if no job can start now."""
        return self._ready.popleft() if self._ready else None

    @property
    def exhausted(self) -> bool:
        return not self._ready and not any(self._followers.values())

    def ended(self, job: Job, record: Record | None) -> None:
        """`record` is None for a job that will be put back."""
        followers = self._followers.pop(job.shared_id, [])
        if record is not None and record.status == "done":
            self._ready += followers
        else:
            self.put_back(followers)

    def early_stopping(self) -> dict[str, Any] | None:
        """For a search that stops weak trials: ASHA's settings, and the scores of earlier trials."""
        return None
