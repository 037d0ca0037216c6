"""A sweep whose later trials depend on earlier results: `tune` first, then seeds for the rows still open.

The plan is a function of the stored records alone. So a run that was killed, or whose trials end in another
order, comes to the same trials and the same verdicts.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from mi_ray.analysis.ablation.rows import planned_seeds
from mi_ray.analysis.ablation.table import EffectsTable, effects_table
from mi_ray.analysis.reports import open_settings_of
from mi_ray.analysis.stats.contrasts import OPEN
from mi_ray.analysis.study import Study
from mi_ray.config.description import SHARE
from mi_ray.errors import InputError, unknown
from mi_ray.planning.axes import Axis
from mi_ray.planning.goal import Goal, checked_goal
from mi_ray.planning.plan import Job, Planner
from mi_ray.planning.queue import Queue
from mi_ray.planning.space import MAX_TRIALS, Point, Space
from mi_ray.planning.sweep_keys import DecideConfig, TuneConfig
from mi_ray.planning.tuning import Tuning
from mi_ray.store.folder import ResultFolder, TrialState
from mi_ray.store.manifest import Manifest
from mi_ray.store.records import Record

logger = logging.getLogger("mi_ray")


class Rounds:
    """Keeps `manifest` up to date with the trials that the results so far call for."""

    def __init__(
        self,
        space: Space,
        planner: Planner,
        folder: ResultFolder,
        manifest: Manifest,
        must_run: Callable[[TrialState], bool],
    ) -> None:
        self._space, self._planner, self._folder, self._manifest = space, planner, folder, manifest
        self._must_run, self._records, self._looked_up = must_run, dict[str, Record](), set[str]()
        if any(isinstance(settings.get("seed"), Axis) for settings in space.by_arm().values()):
            raise InputError(
                "`tune` and `decide` choose the seeds, so `seed` cannot be an axis. Use `seeds`."
            )
        if isinstance(space.seeds, list) and len(set(space.seeds)) < len(space.seeds):
            raise InputError(f"seeds={space.seeds} names a seed twice. Give each once.")
        self._points = list(replace(space, seeds=1, decide=None).points())
        if (most := len(self._points) * space.most_seeds) > MAX_TRIALS:
            raise InputError(
                f"This may take {most:,} trials; the limit is {MAX_TRIALS:,}. Lower decide.max_seeds."
            )
        planner.jobs(self._points)
        self._seeds = [space.first_seeds] * len(self._points)  # how many each point has so far
        self._planned: dict[tuple[int, int], list[Job]] = {}
        self._open = set(range(len(self._points)))
        # A sweep with claims of its own goes by those, unless it was made into an ablation.
        self._open_claims = None if space.is_ablation else open_settings_of(manifest.report)
        goal = self._declare_rule(space.decide) if space.decide else None
        self.tuning = self._declare_tuning(space.tune, goal) if space.tune else None
        self._is_tuned = self.tuning is None
        self.jobs: list[Job] = []
        self.plan()

    def _goal(self, section: str, metric: str, task: str | None, mode: str | None) -> Goal:
        return checked_goal(section, metric, task, mode, self._points, self._planner)

    def _declare_rule(self, decide: DecideConfig) -> Goal | None:
        rule = decide.model_dump(exclude={"step"}) | {"first_look": self._space.first_seeds}
        if self._open_claims and self._manifest.trainable != "encoder":  # its claims name their own measures
            self._manifest.decide = rule | {"mode": decide.mode or "max"}
            return None
        goal = self._goal("decide", decide.metric, decide.task, decide.mode)
        if goal.unit == SHARE and decide.margin >= 0.5:
            raise InputError(f"decide.margin: {decide.metric} runs from 0 to 1, so one point is 0.01.")
        self._manifest.decide = rule | {"mode": goal.mode}
        try:
            self._effects(self._study(self._comparison(self._seeds)))
        except InputError as error:
            advice = "It needs `ablate`, `arms` or `grid`." if len(self._points) == 1 else error
            raise InputError(f"decide: {advice}") from None
        return goal

    def _declare_tuning(self, tune: TuneConfig, goal: Goal | None) -> Tuning:
        """It goes by the `goal` of `decide`, unless it names another."""
        if tune.metric or goal is None:
            goal = self._goal("tune", tune.metric or "accuracy", tune.task, tune.mode)
        elif tune.task or tune.mode:
            goal = self._goal("tune", goal.metric, tune.task or goal.task, tune.mode or goal.mode)
        self._manifest.tuning = {"metric": goal.metric, "task": goal.task, "mode": goal.mode, "choices": []}
        return Tuning(self._space, self._points, self._planner, goal)

    def _jobs_of(self, index: int, turn: int) -> list[Job]:
        if (index, turn) not in self._planned:
            point: Point = self._space.at_turn(self._points[index], turn)
            self._planned[index, turn] = self._planner.jobs([point], self._space.control)
        return self._planned[index, turn]

    def _settings_of(self, index: int) -> set[str]:
        """A point's own, without its controls. `class:*` makes several of one point."""
        entries = [job.entry for job in self._jobs_of(index, 0)]
        return {entry.setting for entry in entries if entry.id not in {each.control_id for each in entries}}

    def _comparison(self, seeds: list[int]) -> list[Job]:
        """Seed by seed, so that a run that is cut short has whole pairs."""
        places = [
            (index, turn) for turn in range(max(seeds)) for index, count in enumerate(seeds) if turn < count
        ]
        jobs = [job for place in places for job in self._jobs_of(*place)]
        return list({(job.id, job.entry.arm): job for job in jobs}.values())

    def waiting(self, jobs: list[Job]) -> list[Job]:
        """Those that have yet to end, each once."""
        new = [job.entry for job in jobs if job.id not in self._looked_up]
        for state in self._folder.states(new) if new else ():
            if state.record and not self._must_run(state):
                self._records[state.entry.id] = state.record
        self._looked_up |= {entry.id for entry in new}
        return list({job.id: job for job in jobs if job.id not in self._records}.values())

    def ended(self, record: Record) -> None:
        self._records[record.trial_id] = record

    def _study(self, jobs: list[Job]) -> Study:
        self.waiting(jobs)
        records = [self._records.get(job.id) for job in jobs]
        states = [
            TrialState(job.entry, record.status if record else "missing", record)
            for job, record in zip(jobs, records, strict=True)
        ]
        return Study(self._folder, replace(self._manifest, trials=[job.entry for job in jobs]), states)

    def _effects(self, study: Study) -> EffectsTable:
        table, metric = study.table, (self._manifest.decide or {})["metric"]
        return effects_table(table if metric in table else table.assign(**{metric: math.nan}))

    def _seeds_wanted(self, study: Study) -> tuple[dict[str, int], set[str]]:
        """Setting -> how many seeds its open rows have used up; and all the settings of open rows."""
        if self._open_claims:  # they are judged round by round
            if any(state.record is None for state in study.states):
                return {}, {state.entry.setting for state in study.states}
            still_open = set(self._open_claims(study))
            counts = study.table.groupby("setting")["seed"].nunique().reindex(list(still_open)).dropna()
            return dict.fromkeys(counts.index, int(counts.min()) if len(counts) else 0), still_open
        table, used, still_open = self._effects(study), dict[str, int](), set[str]()
        for row, found in zip(table.rows, table.effects, strict=True):
            planned, pending = planned_seeds(table.runs, row)
            if found.verdict == OPEN and (pending or found.n):  # an arm that has always failed gets no more
                settings = {table.runs.settings[cell] for cell in row.cells}
                still_open |= settings
                used |= {} if pending else {each: max(used.get(each, 0), len(planned)) for each in settings}
        return used, still_open

    def plan(self) -> None:
        tuning_jobs = self.tuning.jobs if self.tuning else []
        if self.tuning and self._manifest.tuning and not self._is_tuned and not self.waiting(tuning_jobs):
            self._points, self._manifest.tuning["choices"] = self.tuning.chosen(self._records)
            self._is_tuned, self._planned = True, {}
        jobs = self._comparison(self._seeds) if self._is_tuned else []
        while jobs and (decide := self._space.decide):
            used, still_open = self._seeds_wanted(self._study(jobs))
            settings = [self._settings_of(index) for index in range(len(self._points))]
            self._open = {index for index, own in enumerate(settings) if own & still_open}
            seeds = [
                max([count, *(min(used[each] + decide.step, decide.max_seeds) for each in own & used.keys())])
                for count, own in zip(self._seeds, settings, strict=True)
            ]
            if seeds == self._seeds:
                break
            self._seeds, jobs = seeds, self._comparison(seeds)
        self.jobs = [*tuning_jobs, *jobs]
        self._manifest.tuning_trials = [job.entry for job in tuning_jobs]
        self._manifest.trials = [job.entry for job in jobs]

    def ahead(self) -> tuple[list[Job], list[Job]]:
        """The fewest and the most trials that may be left. Until `tune` has chosen, untuned ones stand in."""
        most = [
            self._space.most_seeds if index in self._open else count
            for index, count in enumerate(self._seeds)
        ]
        fewest, all_of_them = (
            self.waiting([*self.jobs, *self._comparison(seeds)]) for seeds in (self._seeds, most)
        )
        return fewest, all_of_them

    def queue(self, on_growth: Callable[[list[Job]], None]) -> Queue:
        return RoundsQueue(self, on_growth)

    def warn(self) -> None:
        """Of what only the results could show."""
        for choice in (self._manifest.tuning or {}).get("choices", ()):
            if choice["remark"]:
                logger.warning(f"Tuning {choice['setting']}: {choice['remark']}")
        columns = {name for record in self._records.values() for row in record.rows for name in row}
        if (
            (decide := self._space.decide)
            and columns
            and decide.metric not in columns
            and not self._open_claims
        ):
            logger.warning(f"No seed was added. {unknown('decide.metric', decide.metric, columns)}")


class RoundsQueue(Queue):
    """Plans again whenever it runs dry after a trial has ended. No row waits for another."""

    grows = True

    def __init__(self, rounds: Rounds, on_growth: Callable[[list[Job]], None]) -> None:
        super().__init__(waiting := rounds.waiting(rounds.jobs))
        self._rounds, self._on_growth = rounds, on_growth
        self._queued, self._taken, self._has_news = {job.id for job in waiting}, set[str](), False

    def _grow(self) -> None:
        if self._has_news and not self._ready:
            self._has_news, before = False, len(self._rounds.jobs)
            self._rounds.plan()
            new = [job for job in self._rounds.waiting(self._rounds.jobs) if job.id not in self._queued]
            self._queued |= {job.id for job in new}
            self.total = len(self._queued)
            if len(self._rounds.jobs) > before:
                self._on_growth(new)
            self.put_back(new)

    def take(self) -> Job | None:
        self._grow()
        if job := super().take():
            self._taken.add(job.id)
        return job

    @property
    def exhausted(self) -> bool:
        self._grow()
        return super().exhausted and not self._taken

    def ended(self, job: Job, record: Record | None) -> None:
        super().ended(job, record)
        self._taken.discard(job.id)
        if record is not None:
            self._rounds.ended(record)
            self._has_news = True
