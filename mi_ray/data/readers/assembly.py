"""From a list of a user's images to an image set: decodes them, makes the splits, and notes what is odd."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.building import cached, file_stamps
from mi_ray.data.cache.entry import ImageWriter
from mi_ray.data.imageset import ImageSet
from mi_ray.data.readers.decoding import Stream, decode
from mi_ray.data.readers.labels import MAX_CLASSES, Labels, a_few, clean_name
from mi_ray.data.splits import complete_splits, cut_groups
from mi_ray.data.task_checks import refuse_unshared_classes, task_notes, without_unlabelled_splits
from mi_ray.errors import InputError

log = logging.getLogger("mi_ray")


@dataclass(frozen=True)
class Listing:
    """What a source holds, before any image is decoded."""

    stream: Stream
    tasks: dict[str, Labels]
    given: list[str]  # each image's split, as the user has it; all "train" if there is none
    title: str
    notes: list[str] = field(default_factory=list)
    groups: np.ndarray | None = None


def open_listed(
    files: Iterable[str | Path], config: DataConfig, list_images: Callable[[], Listing], key: object = None
) -> ImageSet:
    """The cached set. `list_images` is called only if one of `files`, or `key`, or a setting changed."""

    def build(writer: ImageWriter) -> ImageSet:
        listing = list_images()
        check_classes(listing)
        return assemble(listing, *decode(listing.stream, config, writer), config.seed, writer)

    settings: list[object] = [str(config.path), config.size, config.crop, config.skip_bad, config.seed]
    settings += [config.labels, config.label_kind, config.group, config.bands, config.levels]
    return with_notes_told(cached(config.name, [file_stamps(files), settings, key], build))


def with_notes_told(data: ImageSet) -> ImageSet:
    """Warns once a process, also of a set that an earlier run prepared."""
    _tell(data.folder, data.source.rpartition(" (")[0], data.notes)
    return data


@cache
def _tell(_entry: str, title: str, notes: tuple[str, ...]) -> None:
    for note in notes:
        log.warning("%s: %s", title, note)


def check_classes(listing: Listing) -> None:
    is_train = np.array(listing.given) == "train"
    where = listing.stream.where
    if not is_train.any():
        raise InputError(f"{where} has no training images. Add a train split, or give the images unsplit.")
    for task, labels in listing.tasks.items():
        if len(labels.names) > MAX_CLASSES:
            raise InputError(
                f"{where}: {task!r} has {len(labels.names):,} classes; the limit is {MAX_CLASSES:,}. "
                "Merge classes, or use a part of them."
            )
    for main in list(listing.tasks.values())[:1]:
        refuse_unshared_classes(main, is_train, where)


def assemble(
    listing: Listing, skipped: list[int], notes: list[str], seed: int, writer: ImageWriter
) -> ImageSet:
    """The set of the images that `writer` holds: those of `listing`, less the `skipped` positions."""
    kept = np.delete(np.arange(len(listing.given)), skipped)
    given, notes = np.array(listing.given)[kept], [*listing.notes, *notes]
    tasks = _kept_tasks(listing.tasks, kept, given, notes)
    labels = {task: each.numbers for task, each in tasks.items()}
    groups = None if listing.groups is None else np.unique(listing.groups[kept], return_inverse=True)[1]
    used = without_unlabelled_splits(given, tasks, notes)

    _, originals = np.unique(writer.digests, return_inverse=True)  # equal for exact duplicates
    splits, how = complete_splits(used, list(labels.values()), seed, groups, originals)
    main = next(iter(tasks.values()), None)
    scored = np.ones(len(kept), bool) if main is None else main.labelled
    if not all(scored[rows].any() for rows in splits.values()):
        count = f"{scored.sum():,} {'' if scored.all() else 'labelled '}image(s)"
        units, what = (originals, "distinct") if groups is None else (groups, "group(s)")
        raise InputError(
            f"{listing.stream.where} has {count}, {len(np.unique(units[scored])):,} {what}: "
            "too few to give the train, validation and test splits one each. Add images."
        )
    for task in [
        task for task in tasks if not all(tasks[task].labelled[rows].any() for rows in splits.values())
    ]:
        notes.append(f"{task!r} is not used as a task: one of the splits has no label for it.")
        del tasks[task], labels[task]
    notes += [] if groups is None else cut_groups(groups, splits)
    notes += _duplicate_notes(originals, splits, main.numbers if main and main.kind == "class" else None)
    for task, each in tasks.items():
        notes += task_notes(task, each, each.numbers[splits["train"]])
    notes = [clean_name(note) for note in notes]
    source = clean_name(f"{listing.title} ({len(kept):,} images, {_in_words(main)}; {how})")
    classes = {task: each.names for task, each in tasks.items()}
    return ImageSet(writer.finish(), labels, classes, splits, source, notes=tuple(notes), groups=groups)


def _kept_tasks(
    listed: dict[str, Labels], kept: np.ndarray, given: np.ndarray, notes: list[str]
) -> dict[str, Labels]:
    tasks = {}
    for task, labels in listed.items():
        numbers, names = labels.numbers[kept], labels.names
        if labels.kind == "class":
            used = np.unique(numbers[numbers >= 0])
            numbers, names = (
                np.where(numbers < 0, -1, np.searchsorted(used, numbers)),
                [names[n] for n in used],
            )
            if len(used) and (empty := sorted(set(labels.names) - set(names))):
                notes.append(
                    f"Classes without an image were left out, and the rest renumbered: {a_few(empty)}."
                )
        tasks[task] = replace(labels, numbers=numbers, names=names)
    known = [labels.numbers[labels.labelled] for labels in tasks.values()]
    if not any(map(len, known)):
        return {}
    if not any(labels.labelled[given == "train"].any() for labels in tasks.values()):
        notes.append("The training images have no labels, so all images count as unlabelled.")
    elif all((values == values[:1]).all() for values in known):
        notes.append("All images have the same label, so they count as unlabelled.")
    else:
        return tasks
    return {}


def _in_words(main: Labels | None) -> str:
    if main is None:
        return "no labels"
    kinds = {"class": f"{len(main.names):,} classes", "multi": f"{len(main.names):,} yes/no labels"}
    return kinds.get(main.kind, "a measurement")


def _duplicate_notes(
    originals: np.ndarray, splits: dict[str, np.ndarray], labels: np.ndarray | None
) -> list[str]:
    distinct = int(originals.max()) + 1
    if distinct == len(originals):
        return []
    notes = [f"{len(originals) - distinct:,} image(s) are exact copies of another; all were kept."]
    for first, second in (("train", "test"), ("val", "test"), ("train", "val")):
        if shared := np.isin(originals[splits[second]], originals[splits[first]]).sum():
            notes.append(
                f"{shared:,} of the {len(splits[second]):,} {second} images are also in the {first} split, "
                "as the data came. That flatters held-out results."
            )
    if labels is not None:
        copies, known = originals[labels >= 0], labels[labels >= 0]
        if len(np.unique(copies * (known.max() + 1) + known)) > len(np.unique(copies)):
            notes.append("Some copies of one image have different labels.")
    return notes
