"""Names what a sweep asks for and its trials will not get. Each is a warning: the sweep still runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from mi_ray.config.encoder import PIXELS
from mi_ray.config.idle_keys import IDLE_ONLY_AS_AXES, NOT_TAKEN, idle_keys, idle_warnings
from mi_ray.config.resolve import flatten, label
from mi_ray.planning.axes import Axis, Grid, Sampled, is_axis, is_drawn, is_listed
from mi_ray.planning.plan import PlannedPoint, Planner
from mi_ray.planning.space import Space
from mi_ray.planning.sweep_keys import Layer

_Written: TypeAlias = set[tuple[str, str]]  # each key with each of its values, as text


def dropped_settings(space: Space, planner: Planner, on_top: Layer, built_in: Sequence[Space]) -> list[str]:
    """`planner` has planned `space`, whose last layer, `on_top`, is the command line's.

    What the spaces of a `built_in` sweep write is meant, unless the command line repeats it.
    """
    fixed, axes = flatten(on_top.base or {}, is_axis), flatten(on_top.grid or {}, is_axis)
    meant = {
        pair for each in built_in for keys in (each.settings, *each.arms.values()) for pair in _written(keys)
    }
    meant = {(key, value) for key, value in meant if key not in fixed | axes}
    overrides = {(name, key) for each in built_in for name, key in _overridden_axes(each)}
    points = list(planner.points.values())
    return [
        *(
            f"{key} is both set and an axis, so the value that is set has no effect."
            for key in fixed
            if key in axes
        ),
        *(
            f"The arm {name!r} sets {key} itself, so the sweep's values of {key} are not tried in it."
            for name, key in _overridden_axes(space)
            if (name, key) not in overrides or not _written({key: space.settings.get(key)}) <= meant
        ),
        *_unused_sweep_keys(space),
        *idle_warnings(_idle(space, points, planner, meant, fixed)),
        *(
            []
            if space.is_ablation or any("seed" in arm for arm in space.arms.values())
            else _equal_arms(points)
        ),
    ]


def _written(settings: Mapping[str, Any]) -> _Written:
    found = set()
    for key, value in flatten(settings).items():
        if isinstance(value, Grid) or (isinstance(value, Sampled) and is_listed(value)):
            found |= {pair for item in value.values for pair in _written({key: item})}
        else:
            found.add((key, str(label(value))))
    return found


def _overridden_axes(space: Space) -> Iterator[tuple[str, str]]:
    axes = {key: axis for key, axis in space.settings.items() if isinstance(axis, Axis)}
    varied = {*axes, *(key for key, _ in _written(axes))}
    for name, arm in space.arms.items():
        yield from ((name, key) for key in arm if key in varied)


def _unused_sweep_keys(space: Space) -> Iterator[str]:
    arms = space.by_arm().values()
    seeds = [settings["seed"] for settings in arms if "seed" in settings]
    if any(isinstance(seed, Axis) for seed in seeds) and space.seeds != 1:
        yield f"seeds={space.seeds} has no effect, since seed is an axis."
    elif isinstance(space.seeds, list) and (
        others := [seed for seed in seeds if [str(seed)] != list(map(str, space.seeds))]
    ):
        yield (
            f"seed={others[0]} has no effect beside the list seeds={space.seeds}. To count on from that seed, "
            "give a number of seeds (--seeds N)."
        )
    if space.search and space.first_seeds > 1:
        yield f"A search uses one seed, so seeds={space.seeds} goes only into best.yaml."
    if space.search and space.control:
        yield "control has no effect in a search. Add it when you run best.yaml."
    if space.samples != Space.samples and space.search:
        yield "samples has no effect in a search. Set search.trials."
    elif space.samples != Space.samples and not any(map(is_drawn, arms)):
        yield "samples has no effect without an axis under `sample`."


def _values(points: Iterable[PlannedPoint], key: str) -> list[str]:
    return list(dict.fromkeys(str(label(each.settings[key])) for each in points if key in each.settings))


def _idle(
    space: Space, points: list[PlannedPoint], planner: Planner, meant: _Written, typed: Collection[str]
) -> dict[str, str]:
    """Keys that no trial reads, and axes whose values come to the same somewhere."""
    # Pixels beside other encoders are a baseline, to which all ways of training are plainly one.
    points = [each for each in points if each.settings.get("encoder.name") != PIXELS] or points
    unread: dict[tuple[str, str | None], list[tuple[PlannedPoint, str]]] = defaultdict(list)
    by_arm: dict[str | None, list[PlannedPoint]] = defaultdict(list)
    for point in points:
        by_arm[point.arm].append(point)
        reasons = idle_keys(point.config, point.settings, planner.inputs.facts(point.config))
        for key, reason in reasons.items():
            unread[key, point.arm].append((point, reason))
    found: dict[str, str] = {}
    for (key, arm), cases in unread.items():
        values = _values((point for point, _ in cases), key)
        is_meant = {(key, value) for value in values} <= meant
        is_arm_s = key in dict(_written(space.arms.get(arm or "", {})))
        having = [
            name for name in ([arm] if is_arm_s or values[1:] else by_arm) if _values(by_arm[name], key)
        ]
        is_everywhere = all(
            len(unread.get((key, name), ())) == sum(key in each.settings for each in by_arm[name])
            for name in having
        )
        if values[1:]:
            is_named = is_everywhere or not is_meant
        else:
            # A file may keep the settings of a measure that it leaves out: no column comes of them.
            is_spare = cases[0][1].endswith(NOT_TAKEN) and not is_arm_s and key not in typed
            is_named = is_everywhere and not (is_meant or is_spare or key in IDLE_ONLY_AS_AXES)
        if is_named:
            found.setdefault(key, cases[0][1])
    return _merged(points, meant) | found


def _merged(points: list[PlannedPoint], meant: _Written) -> dict[str, str]:
    """What no rule foresees shows in the trials' ids, which hold the images and not the keys that chose them."""
    same: dict[Any, list[PlannedPoint]] = defaultdict(list)
    for point in points:
        same[point.arm, point.trials].append(point)
    found: dict[str, str] = {}
    for group in (group for group in same.values() if group[1:]):
        for key in group[0].settings.keys() - found.keys():
            values = _values(group, key)
            if values[1:] and not {(key, value) for value in values} <= meant:
                found[key] = f"between {values[0]} and {values[-1]}, which give one and the same trial"
    return dict(sorted(found.items()))


def _equal_arms(points: list[PlannedPoint]) -> Iterator[str]:
    trials: dict[str | None, set[Any]] = defaultdict(set)
    for point in points:
        trials[point.arm].add(point.trials)
    first: dict[frozenset[Any], str | None] = {}
    for arm, own in trials.items():
        if (other := first.setdefault(frozenset(own), arm)) != arm:
            yield f"The arms {other!r} and {arm!r} have the same trials: what differs is overridden, or has no effect."
