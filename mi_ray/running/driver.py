"""One run of a sweep: plan it, run what is missing, write the report."""

import logging
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, get_args

from mi_ray.config.method import unasked_differences
from mi_ray.config.resolve import fields_of
from mi_ray.errors import InputError
from mi_ray.planning.cost import Costs
from mi_ray.planning.plan import Job, Planner
from mi_ray.planning.queue import Queue
from mi_ray.planning.search import SearchQueue, SearchSpace
from mi_ray.planning.space import Space
from mi_ray.planning.sweep_file import write_sweep_file
from mi_ray.plugins import resolve
from mi_ray.running.forecast import Forecast, forecast
from mi_ray.running.layers import check_layers
from mi_ray.running.rerun import chosen_jobs, forget
from mi_ray.store.folder import ResultFolder, TrialState
from mi_ray.store.lease import held
from mi_ray.store.manifest import BASE_ARM, Manifest
from mi_ray.store.records import tied_on_validation
from mi_ray.trainables import TRAINABLES
from mi_ray.tune.launch import Launch, run_queue
from mi_ray.tune.progress import Progress
from mi_ray.tune.startup import in_job_files
from mi_ray.tune.streams import forgiving_streams

if TYPE_CHECKING:
    from mi_ray.analysis.report import Report
    from mi_ray.running.rounds import Rounds

logger = logging.getLogger("mi_ray")


def _takes(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_takes(part, kind) for part in get_args(annotation))


def _whole_keys(config_class: str) -> set[str]:
    fields = fields_of(resolve(config_class))
    return {
        key for key, each in fields if _takes(each.annotation, int) and not _takes(each.annotation, float)
    }


@dataclass
class Run:
    """Making one checks the whole space and the folder, and writes nothing."""

    manifest: Manifest
    space: Space
    out: str | os.PathLike[str]
    launch: Launch = field(default_factory=Launch)
    retry_failed: bool = False
    rerun: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.launch.check()
        self.folder = ResultFolder(self.out)
        if in_job_files(self.folder.location):
            raise InputError(
                "Ray deletes a job's working directory. Give --out a shared folder or s3:// address."
            )
        self.folder.claim(self.manifest.name)
        self.planner = Planner(self.manifest.trainable, *TRAINABLES[self.manifest.trainable])
        space = self.space = self.space.with_whole_numbers(_whole_keys(self.planner.config_class))
        if space.search and (space.is_ablation or space.tune or space.decide):
            raise InputError(
                "A `search` cannot go with `ablate`, `tune` or `decide`. Run it first, on its own."
            )
        self.search = SearchSpace(space, self.planner) if space.search else None
        self.rounds: Rounds | None = None
        self.manifest.data = self.planner.data
        self.failures: dict[str, str] = {}
        self._again: dict[str, Job] = {}
        self._plan()
        self._again = {job.id: job for job in chosen_jobs(self.rerun, self.jobs)}
        self._check_layers()
        self._warn_of_the_design()

    def _plan(self) -> None:
        space = self.space
        if space.tune or space.decide:
            from mi_ray.running import rounds  # other sweeps should not wait for pandas

            self.rounds = rounds.Rounds(space, self.planner, self.folder, self.manifest, self.must_run)
            self.jobs = self.rounds.jobs
        elif self.search is None:
            self.jobs = self.planner.jobs(space.points(), space.control)
        else:
            self.jobs = self.search.earlier_jobs(self.folder.searched())
            self.manifest.search = self.search.config.model_dump() | {"maximise": self.search.config.maximise}
        if self.rounds is None:
            self.manifest.trials = [job.entry for job in self.jobs]

    def _check_layers(self) -> None:
        jobs = self.search.corners if self.search else self.jobs
        if any(job.entry.config.get("encoder.layer") for job in jobs):  # else torch is not needed yet
            check_layers(jobs if self.search else self.ahead()[0])

    def _warn_of_the_design(self) -> None:
        entries = self.manifest.trials or self.manifest.tuning_trials
        if self.space.is_ablation:
            base = {entry.id for entry in entries if entry.arm == BASE_ARM}
            for arm in self.space.arms.keys() - {BASE_ARM}:
                if base and base == {entry.id for entry in entries if entry.arm == arm}:
                    logger.warning(f"The arm {arm!r} changes nothing: its trials are those of the base.")
            first = {entry.arm: entry.config for entry in reversed(entries)}
            for arm, own in self.space.arms.items():
                asked = [*own, *self.space.tuned]
                if also := unasked_differences(first.get(BASE_ARM, {}), first.get(arm, {}), asked):
                    logger.warning(
                        f"Through the methods' defaults, the arm {arm!r} also differs from the base in "
                        f"{', '.join(also)}. To compare the methods alone, set those in `base`."
                    )
            if self.space.most_seeds == 1 and "seed" not in self.space.settings:
                logger.warning("One seed can never tell two arms apart. Add `seeds: 5`, or `decide`.")
        with suppress(InputError):  # a new folder has no manifest
            if (earlier := self.folder.manifest().decide) and earlier != self.manifest.decide:
                logger.warning(
                    "This folder ran under another `decide`. Intervals keep their 95% only if the change owes "
                    "nothing to its results."
                )

    def states(self) -> list[TrialState]:
        return self.folder.states(self.manifest.all_trials)

    def ahead(self) -> tuple[list[Job], list[Job]]:
        """The fewest and the most trials that may be left. A search's corners stand in for its points."""
        if self.rounds:
            return self.rounds.ahead()
        waiting = [job for job, state in self._unique() if self.must_run(state)]
        if self.search and (self.search.config.trials or not self.search.config.minutes):
            count, corners = (self.search.config.trials or 20) - len(self.jobs), self.search.corners
            for number in range(count):
                job = corners[number % len(corners)]
                waiting.append(replace(job, entry=replace(job.entry, id=f"{number}"), shared_id=f"{number}"))
            if self.search.config.asha and self.launch.ray:  # so many get past the first rung
                return waiting[: math.ceil(len(waiting) / self.search.config.reduction)], waiting
        return waiting, waiting

    def forecast(self, timing: bool = True) -> Forecast | None:
        return forecast(self._costs(), *self.ahead(), self.launch, timing)

    def _unique(self) -> list[tuple[Job, TrialState]]:
        return list(
            {job.id: (job, state) for job, state in zip(self.jobs, self.states(), strict=True)}.values()
        )

    def _costs(self) -> Costs:
        return Costs(self.folder, [job for job, state in self._unique() if state.status == "done"])

    def must_run(self, state: TrialState) -> bool:
        if state.record is None or state.entry.id in self._again:
            return True
        if state.status == "stopped":
            return not (self.search and self.search.config.asha)
        return state.status == "failed" and (self.retry_failed or state.record.transient)

    def execute(self) -> "Report":
        with forgiving_streams(), held(self.folder.storage, (progress := Progress()).running) as renew_lease:
            if self._again:
                forget(self.folder, list(self._again.values()))
                self._again = {}
                self._plan()  # `tune` and `decide` must not build on what is gone
            self._write_declaration()
            queue = self._queue(progress)
            if not queue.exhausted:
                run_queue(queue, self.folder, progress, self.launch, self._restore_images)
                renew_lease()  # or a trial that has just failed is reported as running
            # Imported last: a refusal or an interrupt should not wait for matplotlib.
            from mi_ray.analysis.report import write_report

            states = self.states()
            self.failures = {s.entry.id: s.detail for s in states if s.status == "failed"} | progress.failures
            if self.rounds:
                self.rounds.warn()
            self._write_winner(states)
            return write_report(self.folder)

    def _restore_images(self, jobs: Iterable[Job]) -> None:
        self.planner.inputs.restore_images(path for job in jobs for path in job.stamps)

    def _queue(self, progress: Progress) -> Queue:
        pairs = self._unique()
        waiting = [job for job, state in pairs if self.must_run(state)]
        history = [(job, state.record) for job, state in pairs if state.record and not self.must_run(state)]
        costs = (
            Costs(self.folder, [job for job, record in history if record.status == "done"])
            if waiting
            else None
        )

        def queued(jobs: list[Job]) -> None:
            progress.expect(costs.work(jobs, queued=True) if costs else {})

        def on_growth(jobs: list[Job]) -> None:
            self.jobs = self.rounds.jobs if self.rounds else self.jobs
            self.folder.write_manifest(self.manifest)
            queued(jobs)

        queue: Queue
        if self.search:
            queue = SearchQueue(self.search, history, waiting, self._add)
        else:
            queue = self.rounds.queue(on_growth) if self.rounds else Queue(waiting)
            queued(waiting)
        to_run = "as many as time allows" if queue.total is None else queue.total
        more = ", and then what their results call for" if queue.grows and queue.total else ""
        logger.info(f"{self.manifest.name}: {len(history)} trials already stored, {to_run} to run{more}.")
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
        storage.delete("best.yaml")  # a search that ends writes it again
        keys = {key: getattr(manifest, key) for key in ("name", "question", "trainable", "report", "claims")}
        keys |= {
            "base": space.settings,
            "arms": None if space.is_ablation else space.arms,
            "ablate": space.is_ablation
            and {name: arm for name, arm in space.arms.items() if name != BASE_ARM},
            "variables": space.variables,
            "seeds": space.seeds,
        }
        keys |= {
            "samples": space.samples,
            "control": space.control,
            "search": space.search and dict(space.search),
            "tune": space.tune and space.tuned | space.tune.model_dump(exclude_defaults=True),
            "decide": space.decide and space.decide.model_dump(exclude_none=True),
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
        if tied := tied_on_validation(
            [state.record for state in states if state.record], self.manifest.search
        ):
            best = tied[0]
            varied = next(job.entry.searched for job in self.jobs if job.id == best.trial_id) or {}
            keys = {
                "name": f"{self.manifest.name}-best",
                "base": self.search.settings | varied,
                "seeds": self.space.seeds,
            }
            heading = f"Trial {best.trial_id}: the best {self.search.config.metric} on validation images."
            heading += f" It is the earliest of {len(tied)} that tie." * (len(tied) > 1)
            self.folder.storage.write("best.yaml", write_sweep_file(keys, self.planner.paths, heading))
