"""The measure that a search, `tune` or `decide` goes by, checked before anything runs."""

import logging
from dataclasses import dataclass

from mi_ray.config.column_names import taken_names
from mi_ray.config.measures import MeasureConfig
from mi_ray.config.resolve import parts_of, resolve_config
from mi_ray.errors import InputError, unknown
from mi_ray.planning.plan import Planner
from mi_ray.planning.space import Point
from mi_ray.plugins import resolve
from mi_ray.store.records import TRAINING_COLUMNS

logger = logging.getLogger("mi_ray")


@dataclass(frozen=True)
class Goal:
    metric: str
    task: str | None
    mode: str  # max or min
    unit: str
    tasks: list[str]  # all that are measured

    @property
    def on_validation(self) -> dict[str, bool]:
        """The settings under which a trial has it on validation images. The probe gives val_accuracy anyway."""
        return {} if self.metric in ("accuracy", *TRAINING_COLUMNS) else {"measure.validation": True}


def checked_goal(
    section: str, metric: str, task: str | None, mode: str | None, points: list[Point], planner: Planner
) -> Goal:
    """`section` names the keys in messages. Every one of `points` must be able to give the metric."""
    for point in points:
        config = resolve_config(resolve(planner.config_class), point.settings)
        if not (measure := next(iter(parts_of(config, MeasureConfig).values()), None)):
            raise InputError(
                f"`{section}` needs measures on held-out images, which only encoder sweeps have."
            )
        columns = [column for chosen in measure.chosen.values() for column in chosen.columns]
        if not measure.custom and metric not in (*columns, *TRAINING_COLUMNS):
            raise unknown(f"{section}.metric", metric, [*columns, *TRAINING_COLUMNS])
        facts = planner.inputs.facts(config)["data"]
        tasks = measure.tasks_among(list(facts.largest_class))
        if metric.endswith("accuracy") and (read := task or next(iter(tasks), None)) in facts.not_classes:
            raise InputError(
                f"{section}.metric={metric} needs classes, and {read!r} has none. Use r2 or mean_average_precision."
            )
        is_transfer = section != "search" and str(task).partition(":")[0] in (
            getattr(config, "transfer", None) or ()
        )
        if task is not None and task not in tasks and not is_transfer:
            raise unknown(f"{section}.task", task, tasks)
        described = measure.describe(metric)
        if not tasks and described and described.needs_labels:
            raise InputError(
                f"{section}.metric={metric} needs labels, and the data has none. Try lidar or rankme."
            )
    if mode is None and not (described and described.sign):
        logger.warning(
            f"{metric} has no known direction, so a higher value counts as better. Set {section}.mode to max or "
            "min, or describe it with @mi_ray.metric."
        )
    if metric not in (*columns, *TRAINING_COLUMNS) and metric in taken_names(()):
        raise InputError(
            f"{section}.metric={metric}: results use that name for something else. Rename the metric."
        )
    mode = mode or ("min" if described and described.sign == -1 else "max")
    return Goal(metric, task, mode, described.unit if described else "", tasks)
