"""From a data config to an image set."""

from dataclasses import replace

import numpy as np

from mi_ray.config.data import DATA_SOURCES, DataConfig
from mi_ray.data.cache.entry import fingerprint
from mi_ray.data.imageset import ImageSet
from mi_ray.data.splits import strata, stratified_split
from mi_ray.errors import InputError
from mi_ray.plugins import resolve


def open_images(config: DataConfig) -> ImageSet:
    """The images that `config` names, from this node's cache."""
    return select(resolve(DATA_SOURCES[config.name])(config), config)


def select(data: ImageSet, config: DataConfig) -> ImageSet:
    """Applies `classes` and `limit`. No image is copied: the splits just name fewer rows."""
    if config.group is not None and data.groups is None:
        raise InputError(f"data.group is set, but {data.source} has no groups. Give a table that names them.")
    chosen = data
    if config.classes is not None:
        chosen = _keep_classes(chosen, sorted(set(config.classes)))
    if config.limit is not None:
        chosen = _keep_at_most(chosen, config.limit, config.seed)
    return data if chosen is data else replace(chosen, fingerprint=fingerprint(data.fingerprint, chosen))


def _keep_classes(data: ImageSet, kept: list[int]) -> ImageSet:
    """Renumbers the kept classes from 0. The other classes' rows are in no split, and have the label -1."""
    if not data.labels:
        raise InputError(f"data.classes is set, but there are no labels in {data.source}. Leave it unset.")
    task = data.tasks[0]
    if data.kind(task) != "class":
        raise InputError(f"data.classes is set, but {task!r} has no classes: its kind is {data.kind(task)}.")
    names = data.classes[task]
    if not kept or kept[-1] >= len(names):
        raise InputError(
            f"data.classes is {kept}, but {data.source} has {len(names)} classes. "
            f"Choose numbers from 0 to {len(names) - 1}."
        )
    if len(kept) == len(names):
        return data
    numbers = np.full(len(names) + 1, -1, np.int64)  # the last is for the unlabelled
    numbers[kept] = np.arange(len(kept))
    labels = numbers[data.labels[task]]
    stays = (labels >= 0) | (data.labels[task] < 0)
    splits = {name: rows[stays[rows]] for name, rows in data.splits.items()}
    for name, rows in splits.items():
        if not (labels[rows] >= 0).any():
            raise InputError(
                f"data.classes={kept} leaves no image in the {name} split of {data.source}. "
                "Keep more classes, or use more images."
            )
    listing = f" ({', '.join(names[number] for number in kept)})" if len(kept) <= 10 else ""
    return replace(
        data,
        labels=data.labels | {task: labels},
        classes=data.classes | {task: [names[number] for number in kept]},
        splits=splits,
        source=f"{data.source}; {len(kept)} of its {len(names)} classes{listing}",
    )


def _keep_at_most(data: ImageSet, limit: int, seed: int) -> ImageSet:
    too_long = {name: rows for name, rows in data.splits.items() if len(rows) > limit}
    if not too_long:
        return data
    splits = dict(data.splits)
    for name, rows in too_long.items():
        labels = strata(data.labels[data.tasks[0]][rows]) if data.labels else None
        splits[name] = rows[stratified_split(labels, len(rows), (limit, len(rows) - limit), seed)[0]]
    return replace(data, splits=splits, source=f"{data.source}; at most {limit:,} images of each split")
