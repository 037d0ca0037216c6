"""A queue whose next job is Optuna's suggestion. It sees validation numbers only."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mi_ray.config.measures import MeasureConfig
from mi_ray.config.resolve import parts_of, resolve_config
from mi_ray.errors import InputError, unknown
from mi_ray.planning.axes import Axis, Grid
from mi_ray.planning.plan import Job, Planner
from mi_ray.planning.queue import Queue
from mi_ray.planning.space import Space
from mi_ray.plugins import resolve
from mi_ray.store.records import TRAINING_COLUMNS, Record, validation_value

logger = logging.getLogger("mi_ray")
TPE_REPEATS = 10
REPEATS = 500  # suggestions in a row that were all tried already: the space is used up


def _is_listed(axis: Axis) -> bool:
    return isinstance(axis, Grid) or axis.kind == "choice"


class SearchSpace:
    """The axes of a search. A listed axis is searched by position, so that its values may be anything."""

    def __init__(self, space: Space, planner: Planner) -> None:
        assert space.search is not None
        self.space, self.planner, self.config = space, planner, space.search
        if len(arms := space.by_arm()) > 1:
            raise InputError("A search runs in one arm. Choose it with --set arm=NAME.")
        ((self.arm, self.settings),) = arms.items()
        self.axes = {key: axis for key, axis in self.settings.items() if isinstance(axis, Axis)}
        if not self.axes:
            raise InputError("A search needs something to vary. Add an axis under `sample` or `grid`.")
        self._choose_measures()
        first = {key: axis.values[0] for key, axis in self.axes.items()}
        # Each end of each range, and each listed value, is checked before Ray starts.
        self.corners = [
            self.job(first | {key: value}) for key, axis in self.axes.items() for value in axis.values
        ]

    def _choose_measures(self) -> None:
        metric = self.config.metric
        first = {
            key: value.values[0] if isinstance(value, Axis) else value for key, value in self.settings.items()
        }
        config = resolve_config(
            resolve(self.planner.config_class), self.space.point(self.arm, first, {}).settings
        )
        if not (measure := next(iter(parts_of(config, MeasureConfig).values()), None)):
            raise InputError("A search needs measures on validation data, which only encoder sweeps have.")
        columns = [column for chosen in measure.chosen.values() for column in chosen.columns]
        if not measure.custom and metric not in (*columns, *TRAINING_COLUMNS):
            raise unknown("search.metric", metric, [*columns, *TRAINING_COLUMNS])
        tasks = measure.tasks_among(list(self.planner.inputs.facts(config)["data"].largest_class))
        if self.config.task is not None and self.config.task not in tasks:
            raise unknown("search.task", self.config.task, tasks)
        if self.config.task is not None:  # ASHA's score is on the first task
            self.settings["measure.tasks"] = list(dict.fromkeys([self.config.task, *tasks]))
        described = measure.describe(metric)
        if described and described.sign and self.config.mode is None:
            self.config = self.config.model_copy(update={"mode": "max" if described.sign > 0 else "min"})
        if not tasks and described and described.needs_labels:
            raise InputError(
                f"search.metric={metric} needs labels, and the data has none. Try lidar or rankme."
            )
        if metric not in ("accuracy", *TRAINING_COLUMNS):  # the probe gives val_accuracy anyway
            self.settings["measure.validation"] = True

    def job(self, varied: dict[str, Any]) -> Job:
        job, *others = self.planner.jobs([self.space.point(self.arm, self.settings, varied)])
        if others:
            raise InputError("A search needs one trial per point. Name one task in train.pairing.")
        job.entry.searched, job.reports_epochs = varied, self.config.asha
        return job

    def parameters(self, varied: dict[str, Any]) -> dict[str, Any] | None:
        """A stored choice as Optuna's parameters; None if it lies outside today's space."""
        if varied.keys() != self.axes.keys():
            return None
        parameters = {}
        for key, axis in self.axes.items():
            listed = [str(value) for value in axis.values]
            if _is_listed(axis) and str(varied[key]) in listed:
                parameters[key] = listed.index(str(varied[key]))
            elif not _is_listed(axis) and axis.values[0] <= varied[key] <= axis.values[1]:
                parameters[key] = varied[key]
            else:
                return None
        return parameters

    def varied(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            key: axis.values[parameters[key]] if _is_listed(axis) else parameters[key]
            for key, axis in self.axes.items()
        }

    def earlier_jobs(self, searched: dict[str, dict[str, Any]]) -> list[Job]:
        """The folder's earlier trials that are points of this search, with the same settings and data."""
        jobs = []
        for trial_id, values in searched.items():
            if parameters := self.parameters(values):
                with suppress(InputError):  # no longer a valid point
                    jobs += [job] if (job := self.job(self.varied(parameters))).id == trial_id else []
        return jobs

    def distributions(self) -> dict[str, Any]:
        from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

        def of(axis: Axis) -> Any:
            if isinstance(axis, Grid) or axis.kind == "choice":
                # Numbers in order are a scale, on which neighbours tell of each other.
                numbers = [value for value in axis.values if type(value) in (int, float)]
                ordered = len(numbers) > 2 and list(axis.values) in (sorted(numbers), sorted(numbers)[::-1])
                count = len(axis.values)
                return IntDistribution(0, count - 1) if ordered else CategoricalDistribution(range(count))
            if axis.kind == "integer":
                return IntDistribution(*axis.values)
            return FloatDistribution(axis.values[0], axis.values[1], log=axis.kind == "loguniform")

        return {key: of(axis) for key, axis in self.axes.items()}


class SearchQueue(Queue):
    adaptive = True

    def __init__(
        self,
        space: SearchSpace,
        history: list[tuple[Job, Record]],
        unfinished: list[Job],
        on_new_job: Callable[[Job], None],
    ) -> None:
        import optuna

        super().__init__(unfinished)
        self._optuna, self._space, self._on_new_job = optuna, space, on_new_job
        self._history, self._distributions = history, space.distributions()
        self._seen = {job.id for job in unfinished} | {job.id for job, _ in history}
        self._asked: dict[str, Any] = {}
        self.gpu_gib = max(job.gpu_gib for job in space.corners)
        config = space.config
        self._budget = config.trials or (math.inf if config.minutes else 20)
        self._deadline = time.monotonic() + 60 * (config.minutes or math.inf)
        self.total = (
            None if self._budget == math.inf else max(int(self._budget) - len(history), len(unfinished))
        )

        seed = config.seed + 1000 * len(self._seen)  # a resumed search must not draw its first points again
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._random = optuna.samplers.RandomSampler(seed)
        tpe = optuna.samplers.TPESampler(n_startup_trials=8, seed=seed, constant_liar=True)
        self._sampler = self._random if config.algorithm == "random" else tpe
        self._study = optuna.create_study(direction="maximize", sampler=self._sampler)
        for job, record in history:
            self._tell(job, record)

    def _may_suggest(self) -> bool:
        return len(self._seen) < self._budget and (time.monotonic() < self._deadline or not self._seen)

    @property
    def exhausted(self) -> bool:
        return super().exhausted and not self._may_suggest()

    def take(self) -> Job | None:
        if not self._ready and self._may_suggest():
            self._suggest()
        return super().take()

    def _suggest(self) -> None:
        for attempt in range(REPEATS):
            # In a small discrete space TPE can keep returning to its favourite points.
            self._study.sampler = self._sampler if attempt < TPE_REPEATS else self._random
            trial = self._study.ask(self._distributions)
            try:
                job = self._space.job(self._space.varied(trial.params))
            except InputError:  # values that are each valid but do not go together
                self._study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
                continue
            if job.id not in self._seen:
                self._seen.add(job.id)
                self._asked[job.id] = trial
                self._on_new_job(job)
                self.put_back([job])
                return
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)  # TPE ignores these
        self._budget = 0

    def ended(self, job: Job, record: Record | None) -> None:
        super().ended(job, record)
        if record is not None:
            self._tell(job, record)

    def _tell(self, job: Job, record: Record) -> None:
        if (trial := self._asked.pop(job.id, None)) is None:
            self._study.enqueue_trial(self._space.parameters(job.entry.searched or {}) or {})
            trial = self._study.ask(self._distributions)
        config = self._space.config
        value = validation_value(record, config.metric, config.task)
        columns = {name for row in record.rows for name in row}
        if record.status == "done" and config.metric not in {*columns, *TRAINING_COLUMNS} and self._budget:
            logger.warning(
                f"The search ends, since trials lack its metric. {unknown('search.metric', config.metric, columns)}"
            )
            self._budget = 0
        if value is not None:
            self._study.tell(trial, value if config.maximise else -value)
            return
        # TPE ranks pruned trials below finished ones, by how far they got; failed ones then come last.
        scores = record.curves.get("quick_score", {"epoch": [], "score": []})
        for epoch, score in zip(scores["epoch"], scores["score"], strict=True):
            trial.report(score, epoch)
        self._study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)

    def early_stopping(self) -> dict[str, Any] | None:
        config = self._space.config
        earlier = {
            job.id: record.curves["quick_score"]
            for job, record in self._history
            if "quick_score" in record.curves
        }
        return (
            {"grace": config.grace, "reduction": config.reduction, "earlier": earlier}
            if config.asha
            else None
        )
