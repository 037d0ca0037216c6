"""A queue whose next job is Optuna's suggestion. It sees validation numbers only."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from mi_ray.errors import InputError, unknown
from mi_ray.planning.axes import Axis, Grid, Sampled, axes_in, is_listed, settled
from mi_ray.planning.derived import Derived, with_derived
from mi_ray.planning.goal import checked_goal
from mi_ray.planning.plan import Job, Planner
from mi_ray.planning.queue import Queue
from mi_ray.planning.space import Space
from mi_ray.store.records import TRAINING_COLUMNS, Record, validation_value

logger = logging.getLogger("mi_ray")
TPE_REPEATS = 10
REPEATS = 500  # suggestions in a row that were all tried already: the space is used up


def _corners(setting: Any) -> list[Any]:
    """Each listed value, each end of each range, and a value inside it that is no round number."""
    if isinstance(setting, Mapping):
        inner = {key: _corners(item) for key, item in setting.items()}
        first = {key: values[0] for key, values in inner.items()}
        return [first, *(first | {key: value} for key, values in inner.items() for value in values[1:])]
    if isinstance(setting, Sampled) and not is_listed(setting):
        low, high = setting.values
        return [low, high, setting.snapped(low + (high - low) / math.pi)]
    return (
        [each for value in setting.values for each in _corners(value)]
        if isinstance(setting, Grid | Sampled)
        else [setting]
    )


def _parameters(name: str, setting: Any, value: Any) -> dict[str, Any] | None:
    """What `settled` must pick to give `value`; None if it cannot."""
    if isinstance(setting, Mapping) and axes_in(setting):
        if not isinstance(value, Mapping) or value.keys() != setting.keys():
            return None
        inner = [_parameters(f"{name}.{key}", item, value[key]) for key, item in setting.items()]
        return None if None in inner else {key: each for part in inner for key, each in (part or {}).items()}
    if isinstance(setting, Sampled) and not is_listed(setting):
        fits = type(value) in (int, float) and setting.values[0] <= value <= setting.values[1]
        return {name: value} if fits and setting.snapped(value) == value else None
    if isinstance(setting, Grid | Sampled):
        for place, item in enumerate(setting.values):
            if (found := _parameters(f"{name}[{place}]", item, value)) is not None:
                return {name: place} | found
        return None
    return {} if isinstance(setting, Derived) or str(setting) == str(value) else None


def _suggestion(trial: Any, name: str, axis: Grid | Sampled) -> Any:
    if isinstance(axis, Sampled) and not is_listed(axis):
        return (trial.suggest_int if axis.is_whole else trial.suggest_float)(
            name, *axis.values, log=axis.is_log
        )
    # Numbers in order are a scale, on which neighbours tell of each other.
    numbers = [value for value in axis.values if type(value) in (int, float)]
    if len(numbers) > 2 and list(axis.values) in (sorted(numbers), sorted(numbers)[::-1]):
        return trial.suggest_int(name, 0, len(numbers) - 1)
    return trial.suggest_categorical(name, range(len(axis.values)))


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
        self._searched = {key: axis for key, axis in self.axes.items() if not isinstance(axis, Derived)}
        corners = _corners(self._searched)
        first = space.point(self.arm, self.settings, with_derived(self.arm, self.settings, corners[0], 0))
        config = self.config
        goal = checked_goal("search", config.metric, config.task, config.mode, [first], planner)
        self.config = config.model_copy(update={"mode": goal.mode})
        if goal.task is not None:  # ASHA's score is on the first task
            self.settings["measure.tasks"] = list(dict.fromkeys([goal.task, *goal.tasks]))
        self.settings |= goal.on_validation
        self.corners = [self.job(corner) for corner in corners]  # so they are checked before Ray starts

    def job(self, varied: dict[str, Any], draw: int = 0) -> Job:
        varied = with_derived(self.arm, self.settings, varied, draw)
        job, *others = self.planner.jobs([self.space.point(self.arm, self.settings, varied)])
        if others:
            raise InputError("A search needs one trial per point. Name one task in train.pairing.")
        job.entry.searched, job.reports_epochs = varied, self.config.asha
        return job

    def parameters(self, varied: dict[str, Any]) -> dict[str, Any] | None:
        """A stored choice as Optuna's parameters; None if it lies outside today's space."""
        found = _parameters("", self.axes, varied)
        return None if found is None else {name[1:]: value for name, value in found.items()}

    def varied(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            key: settled(key, axis, lambda name, _: parameters[name]) for key, axis in self._searched.items()
        }

    def suggested(self, trial: Any) -> dict[str, Any]:
        """Asks an Optuna trial only for the axes that its earlier answers lead to."""
        return {key: settled(key, axis, partial(_suggestion, trial)) for key, axis in self._searched.items()}

    def earlier_jobs(self, searched: dict[str, dict[str, Any]]) -> list[Job]:
        """The folder's earlier trials that are points of this search, with the same settings and data."""
        jobs = []
        for trial_id, values in searched.items():
            if (parameters := self.parameters(values)) is not None:
                with suppress(InputError):  # no longer a valid point
                    jobs += (
                        [job] if (job := self.job(values | self.varied(parameters))).id == trial_id else []
                    )
        return jobs

    def distributions(self) -> dict[str, Any]:
        """Optuna's, of one path through the space."""
        import optuna

        self.suggested(trial := optuna.create_study().ask())
        return dict(trial.distributions)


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
        self._history = history
        self._seen = {job.id for job in unfinished} | {job.id for job, _ in history}
        self._asked: dict[str, Any] = {}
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
        refusal = None
        for attempt in range(REPEATS):
            # In a small discrete space TPE can keep returning to its favourite points.
            self._study.sampler = self._sampler if attempt < TPE_REPEATS else self._random
            trial = self._study.ask()
            try:
                job = self._space.job(self._space.suggested(trial), len(self._seen) + attempt)
            except InputError as error:  # values that are each valid but do not go together
                refusal = error
                self._study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
                continue
            if job.id not in self._seen:
                self._seen.add(job.id)
                self._asked[job.id] = trial
                self._on_new_job(job)
                self.put_back([job])
                return
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)  # TPE ignores these
        if not self._seen:
            raise InputError(f"The search found no valid point. {refusal}")
        self._budget = 0

    def ended(self, job: Job, record: Record | None) -> None:
        super().ended(job, record)
        if record is not None:
            self._tell(job, record)

    def _tell(self, job: Job, record: Record) -> None:
        if (trial := self._asked.pop(job.id, None)) is None:
            self._study.enqueue_trial(self._space.parameters(job.entry.searched or {}) or {})
            self._space.suggested(trial := self._study.ask())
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
