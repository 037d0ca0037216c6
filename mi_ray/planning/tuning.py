"""`tune`: each setting's own best nuisance values, chosen on validation images and on seeds of their own."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from mi_ray.config.resolve import flatten, label
from mi_ray.errors import InputError
from mi_ray.planning.goal import Goal
from mi_ray.planning.plan import Job, Planner
from mi_ray.planning.space import MAX_TRIALS, Point, Space
from mi_ray.store.records import Record, validation_value
from mi_ray.text import for_json

logger = logging.getLogger("mi_ray")
FIRST_SEED = 1_000_000  # far from those of any comparison, however many it goes on to use


@dataclass(frozen=True)
class TuningCandidate:
    values: dict[str, Any]
    jobs: list[Job]  # one a seed


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return None


def _edges(chosen: TuningCandidate, candidates: list[TuningCandidate]) -> list[str]:
    """The keys whose best value may lie beyond those tried. Nothing lies below 0."""
    found = []
    for key, value in chosen.values.items():
        tried = {number for each in candidates if (number := _number(each.values[key])) is not None}
        if len(tried) > 1 and (best := _number(value)) and best in (min(tried), max(tried)):
            found.append(
                f"{key}={label(value)} is the {'lowest' if best == min(tried) else 'highest'} value tried"
            )
    return found


class Tuning:
    """Every point tries the same candidates on the same seeds."""

    def __init__(self, space: Space, points: list[Point], planner: Planner, goal: Goal) -> None:
        assert space.tune is not None
        self.points, self.goal = points, goal
        self._seeds = range(FIRST_SEED, FIRST_SEED + space.tune.seeds)
        grid = Space(space.tuned, variables=space.variables, samples=space.tune.samples)
        tried = [point.varied for point in grid.points()]
        if (count := len(points) * len(tried) * len(self._seeds)) > MAX_TRIALS:
            raise InputError(
                f"`tune` asks for {count:,} trials; the limit is {MAX_TRIALS:,}. Try fewer values."
            )
        if any(
            space.at_turn(point, turn).settings.get("seed") in self._seeds
            for point in points[:1]
            for turn in range(space.most_seeds)
        ):
            raise InputError(f"`tune` uses the seeds from {FIRST_SEED:,}. Give the comparison other seeds.")
        self._own = {arm: flatten(settings) for arm, settings in space.arms.items()}
        for arm, own in self._own.items():
            if fixed := [key for key in space.tuned if key in own]:
                logger.warning(
                    f"The arm {arm!r} sets {', '.join(fixed)} itself, so that is not tuned for it."
                )
        self.candidates = [self._candidates(point, tried, planner) for point in points]

    def _candidates(
        self, point: Point, tried: list[dict[str, Any]], planner: Planner
    ) -> list[TuningCandidate]:
        own, candidates = self._own.get(point.arm or "", {}), dict[str, TuningCandidate]()
        for values in tried:
            values = {key: value for key, value in values.items() if key not in own}
            settings = point.settings | flatten(values) | self.goal.on_validation
            points = [
                Point(point.arm, settings | {"seed": seed}, point.varied | values) for seed in self._seeds
            ]
            if values and len(jobs := planner.jobs(points)) != len(points):
                raise InputError("`tune` needs one trial per point. Name one task in train.pairing.")
            if values:
                candidates.setdefault(jobs[0].id, TuningCandidate(values, jobs))
        keys_do_nothing = len(candidates) == 1 < len(tried)
        return [] if keys_do_nothing else list(candidates.values())

    @property
    def jobs(self) -> list[Job]:
        return [job for of_point in self.candidates for each in of_point for job in each.jobs]

    def _score(self, candidate: TuningCandidate, records: Mapping[str, Record]) -> float:
        """Higher is better. A candidate that failed on any seed has no score."""
        values = [
            validation_value(records[job.id], self.goal.metric, self.goal.task) for job in candidate.jobs
        ]
        known = [value for value in values if value is not None]
        sign = 1 if self.goal.mode == "max" else -1
        return sign * math.fsum(known) / len(known) if len(known) == len(values) else -math.inf

    def chosen(self, records: Mapping[str, Record]) -> tuple[list[Point], list[dict[str, Any]]]:
        """The points with their best values, and what the report says of each choice."""
        points, choices = [], []
        for point, candidates in zip(self.points, self.candidates, strict=True):
            scores = [self._score(each, records) for each in candidates]
            best = max(scores, default=-math.inf)
            tied = [each for each, score in zip(candidates, scores, strict=True) if math.isclose(score, best)]
            name = " ".join(filter(None, [point.arm, label(point.varied)])) or "the sweep"
            choice: dict[str, Any] = {
                "setting": name,
                "chosen": {},
                "value": None,
                "trials": len(candidates) * len(self._seeds),
            }
            if best == -math.inf:
                failed = f"No tuning trial gave a validation {self.goal.metric}, so it runs untuned."
                choice["remark"] = failed if candidates else ""
            else:
                winner = min(tied, key=lambda each: len(_edges(each, candidates)))
                point = replace(point, settings=point.settings | flatten(winner.values))
                remarks = [f"{len(tied)} candidates tie on validation images."] * (len(tied) > 1)
                edges = _edges(winner, candidates) if len(tied) < len(candidates) else []
                remarks += [f"The best lies at the edge: {edge}. Widen `tune`." for edge in edges]
                shown = {key: label(value) for key, value in for_json(winner.values).items()}
                value = best if self.goal.mode == "max" else -best
                choice |= {"chosen": shown, "value": value, "remark": " ".join(remarks)}
            points.append(point)
            choices.append(choice)
        return points, choices
