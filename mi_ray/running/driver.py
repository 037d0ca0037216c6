"""One run of a sweep: plan it, run what is missing, write the report."""

import logging
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mi_ray.errors import InputError
from mi_ray.planning.plan import Job, Planner
from mi_ray.planning.queue import Queue
from mi_ray.planning.search import SearchQueue, SearchSpace
from mi_ray.planning.space import Space
from mi_ray.planning.sweep_file import write_sweep_file
from mi_ray.store.folder import ResultFolder, TrialState
from mi_ray.store.lease import held
from mi_ray.store.manifest import Manifest
from mi_ray.store.records import best_on_validation
from mi_ray.trainables import TRAINABLES
from mi_ray.tune.launch import Launch, run_queue
from mi_ray.tune.progress import Progress
from mi_ray.tune.startup import in_job_files

if TYPE_CHECKING:
    from mi_ray.analysis.report import Report

logger = logging.getLogger("mi_ray")


@dataclass
class Run:
    """Making one checks the whole space and the folder, and writes nothing."""

    manifest: Manifest
    space: Space
    out: str | os.PathLike[str]
    launch: Launch = field(default_factory=Launch)
    retry_failed: bool = False

    def __post_init__(self) -> None:
        self.launch.check()
        self.folder = ResultFolder(self.out)
        if in_job_files(self.folder.location):
            raise InputError(
                "Ray deletes a job's working directory. Give --out a shared folder or s3:// address."
            )
        self.folder.claim(self.manifest.name)
        self.planner = Planner(self.manifest.trainable, *TRAINABLES[self.manifest.trainable])
        self.search = SearchSpace(self.space, self.planner) if self.space.search else None
        if self.search is None:
            self.jobs = self.planner.jobs(self.space.points(), self.space.control)
        else:
            self.jobs = self.search.earlier_jobs(self.folder.searched())
            self.manifest.search = self.search.config.model_dump() | {"maximise": self.search.config.maximise}
        self.manifest.trials, self.manifest.data = [job.entry for job in self.jobs], self.planner.data
        self.failures: dict[str, str] = {}

    def states(self) -> list[TrialState]:
        return self.folder.states(self.manifest.trials)

    def must_run(self, state: TrialState) -> bool:
        if state.record is None:
            return True
        if state.status == "stopped":
            return not (self.search and self.search.config.asha)
        return state.status == "failed" and (self.retry_failed or state.record.transient)

    def execute(self) -> "Report":
        progress = Progress()
        with held(self.folder.storage, progress.running):
            self._write_declaration()
            queue = self._queue()
            if not queue.exhausted:
                run_queue(queue, self.folder, progress, self.launch)
            # Imported last: a refusal or an interrupt should not wait for matplotlib.
            from mi_ray.analysis.report import write_report

            states = self.states()
            self.failures = {s.entry.id: s.detail for s in states if s.status == "failed"} | progress.failures
            self._write_winner(states)
            return write_report(self.folder)

    def _queue(self) -> Queue:
        pairs = list(
            {job.id: (job, state) for job, state in zip(self.jobs, self.states(), strict=True)}.values()
        )
        waiting = [job for job, state in pairs if self.must_run(state)]
        history = [(job, state.record) for job, state in pairs if state.record and not self.must_run(state)]
        queue = (
            Queue(waiting) if self.search is None else SearchQueue(self.search, history, waiting, self._add)
        )
        to_run = "as many as time allows" if queue.total is None else queue.total
        logger.info(f"{self.manifest.name}: {len(history)} trials already stored, {to_run} to run.")
        return queue

    def _add(self, job: Job) -> None:
        self.folder.add_searched(job.id, job.entry.searched or {})
        self.jobs.append(job)
        self.manifest.trials.append(job.entry)
        self.folder.write_manifest(self.manifest)

    def _write_declaration(self) -> None:
        """The manifest, and a sweep file with its plug-ins beside it, from which anyone can run this again."""
        manifest, space, storage = self.manifest, self.space, self.folder.storage
        self.folder.write_manifest(manifest)
        keys = {key: getattr(manifest, key) for key in ("name", "question", "trainable", "report")}
        keys |= {
            "base": space.settings,
            "arms": space.arms,
            "variables": space.variables,
            "seeds": space.seeds,
        }
        keys |= {
            "samples": space.samples,
            "control": space.control,
            "search": space.search and dict(space.search),
        }
        storage.write(
            "sweep.yaml", write_sweep_file(keys, self.planner.paths, "The latest run into this folder.")
        )
        code = {
            name: text for _, files in self.planner.inputs.plugins.values() for name, text in files.items()
        }
        for name, text in code.items():
            storage.write(name, text)
        if code:
            storage.write("plugins.txt", "\n".join(code).encode())

    def _write_winner(self, states: list[TrialState]) -> None:
        if self.search is None or self.manifest.search is None:
            return
        if best := best_on_validation(
            [state.record for state in states if state.record], self.manifest.search
        ):
            varied = next(job.entry.searched for job in self.jobs if job.id == best.trial_id) or {}
            keys = {
                "name": f"{self.manifest.name}-best",
                "base": self.search.settings | varied,
                "seeds": self.space.seeds,
            }
            heading = f"Trial {best.trial_id}: the best {self.search.config.metric} on validation images."
            self.folder.storage.write("best.yaml", write_sweep_file(keys, self.planner.paths, heading))
