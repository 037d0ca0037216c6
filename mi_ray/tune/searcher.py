"""Feeds Ray Tune from the queue, each job with a request of its own, and hears what became of each."""

from contextlib import suppress
from typing import Any

from ray.tune.search import Searcher

from mi_ray.errors import InputError
from mi_ray.planning.plan import Job
from mi_ray.planning.queue import Queue
from mi_ray.store.folder import ResultFolder
from mi_ray.store.records import OUT_OF_HOST_MEMORY, Record
from mi_ray.tune.attempts import Attempts, Restore, restore_nothing
from mi_ray.tune.progress import Progress
from mi_ray.tune.resources import Request, Sizer
from mi_ray.tune.time_limit import overdue_record

WORKER_DEATHS = 3  # a trial's own errors never reach Tune, so only these are retried
TRIALS_PER_TUNER = 400  # a Tuner keeps about 60 KB for each of its trials, so a long sweep uses several


class QueueSearcher(Searcher):
    """All its tables are by Tune's trial id: a job that runs again is a new trial to Tune."""

    def __init__(
        self,
        queue: Queue,
        folder: ResultFolder,
        progress: Progress,
        request: Request | Sizer,
        whole: bool,
        restore: Restore = restore_nothing,
    ) -> None:
        super().__init__()
        self.queue, self.folder, self.progress = queue, folder, progress
        self.sizer = request if isinstance(request, Sizer) else Sizer(request.cpus, request.gpus)
        self.whole_config, self.room = whole, TRIALS_PER_TUNER
        self.jobs: dict[str, Job] = {}
        self.requests: dict[str, Request] = {}
        self.overdue: dict[str, float] = {}  # -> the limit at which it was ended
        self.failed: set[str] = set()
        self.error: Exception | None = None  # it ends the sweep; Tune would take it for a trial's own
        self._attempts = Attempts(queue, progress, restore)
        self._announced: set[Request] = set()
        self._scores: dict[str, dict[int, float]] = {}

    def suggest(self, trial_id: str) -> Any:
        if self.room == 0:
            return Searcher.FINISHED
        if (job := self._attempts.take()) is None:
            return Searcher.FINISHED if self.queue.exhausted else None
        request = self.sizer.for_job(job, self.queue.total)
        self.jobs[trial_id], self.requests[trial_id] = job, request
        self.room -= 1
        self._announce(job, request)
        return {**(job.entry.config if self.whole_config else job.entry.axes), "job": job, "request": request}

    def _announce(self, job: Job, request: Request) -> None:
        if request not in self._announced and request == self.sizer.for_need(job.gpu_gib, self.queue.total):
            self._announced.add(request)
            who = "Trials get" if self.sizer.chooses_share else "Each trial gets"
            self.progress.say(
                f"{who} {request.describe()}{self.sizer.reason(job.gpu_gib)}; "
                f"{self.sizer.slots(request)} can run at once."
            )

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.sizer.see_card(result.get("card_gib"))
        if "stage" in result:
            self.progress.update(self.jobs[trial_id], result["stage"], result["progress"])
        if "quick_score" in result:
            self._scores.setdefault(trial_id, {})[result["epoch"]] = result["quick_score"]

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id not in self.jobs:
            return
        if result and result.get("status") == "refused":
            self.error = InputError(result["error"])
            self.failed.add(trial_id)
            return
        self._end(trial_id, self._record(trial_id, result or {}, error))
        self._attempts.restore(self.jobs.values())  # for those that Tune has yet to start

    def lose_all(self, on_a_full_node: set[str]) -> None:
        """After Tune itself has ended. The trials go on from their checkpoints."""
        for trial_id, job in list(self.jobs.items()):
            if trial_id in on_a_full_node:
                record = self._failure(job)
                record.error = f"{OUT_OF_HOST_MEMORY}: Ray ended a worker, since its node was nearly full."
                record.info["lacked"] = "host"
                self._end(trial_id, self._finished(job) or self._stored(record))
            else:
                del self.jobs[trial_id], self.requests[trial_id]
                self._attempts.again(job)

    def _end(self, trial_id: str, record: Record) -> None:
        job, had = self.jobs.pop(trial_id), self.requests.pop(trial_id)
        if record.status == "failed":
            self.failed.add(trial_id)
        if record.lacked in ("device", "host") and (larger := self.sizer.enlarged(job, had, record.lacked)):
            whose = "GPU" if record.lacked == "device" else "node"
            self.progress.say(
                f"{job.entry.label} ran out of its {whose}'s memory, and runs again with {larger.describe()}."
            )
            self._attempts.again(job)
        else:
            self._attempts.ended(job, record)

    def _finished(self, job: Job, status: str | None = None) -> Record | None:
        stored = self.folder.record(job.id)
        is_ours = stored and stored.versions == job.entry.versions and stored.status in ("done", status)
        return stored if is_ours else None

    def _failure(self, job: Job) -> Record:
        return Record(
            job.id, "failed", job.entry.config, job.entry.versions, job.fingerprints, transient=True
        )

    def _stored(self, record: Record) -> Record:
        with suppress(OSError):  # the terminal still says what happened
            self.folder.write_record(record)
        return record

    def _record(self, trial_id: str, result: dict[str, Any], died: bool) -> Record:
        job, scores = self.jobs[trial_id], self._scores.pop(trial_id, {})
        if stored := self._finished(job, result.get("status")):
            return stored
        record = self._failure(job)
        if limit := self.overdue.pop(trial_id, None):
            record = overdue_record(job, self.folder.storage, limit)
        elif "status" in result:
            record.error = result["error"] or "Its node wrote the record where the driver cannot see it."
        elif died or "quick_score" not in result:
            record.error = (
                f"Its worker died {WORKER_DEATHS + 1} times: it ran out of memory, crashed, or lost its node."
            )
        else:
            scores[result["epoch"]] = result["quick_score"]  # Tune holds back the report that stops it
            record.status, record.transient = "stopped", False
            record.curves["quick_score"] = {"epoch": list(scores), "score": list(scores.values())}
        return self._stored(record)

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: a resumed run builds its queue from the result folder."""

    def __getstate__(self) -> dict[str, Any]:
        return {}
