"""From a list of a user's images to an image set: decodes them, makes the splits, and notes what is odd."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.building import cached, file_stamps
from mi_ray.data.cache.entry import ImageWriter
from mi_ray.data.imageset import ImageSet
from mi_ray.data.readers.decoding import Stream, decode
from mi_ray.data.readers.labels import MAX_CLASSES, Labels, a_few, clean_name
from mi_ray.data.splits import complete_splits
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


def open_listed(
    files: Iterable[str | Path], config: DataConfig, list_images: Callable[[], Listing], key: object = None
) -> ImageSet:
    """The cached set. `list_images` is called only if one of `files`, or `key`, or a setting changed."""

    def build(writer: ImageWriter) -> ImageSet:
        listing = list_images()
        check_classes(listing)
        return assemble(listing, *decode(listing.stream, config, writer), config.seed, writer)

    settings = [str(config.path), config.size, config.crop, config.skip_bad, config.seed]
    return cached(config.name, [file_stamps(files), settings, key], build)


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
    for labels in list(listing.tasks.values())[:1]:
        trained, held_out = np.unique(labels.numbers[is_train]), np.unique(labels.numbers[~is_train])
        if len(held_out) and not np.isin(held_out, trained).any():
            raise InputError(
                f"{where}: the training classes ({a_few(labels.names[n] for n in trained)}) and the held-out "
                f"ones ({a_few(labels.names[n] for n in held_out)}) have none in common. Name them alike."
            )


def assemble(
    listing: Listing, skipped: list[int], notes: list[str], seed: int, writer: ImageWriter
) -> ImageSet:
    """The set of the images that `writer` holds: those of `listing`, less the `skipped` positions."""
    kept = np.delete(np.arange(len(listing.given)), skipped)
    given, notes = np.array(listing.given)[kept], [*listing.notes, *notes]
    labels, classes = {}, {}
    for task, listed in listing.tasks.items():
        used, labels[task] = np.unique(listed.numbers[kept], return_inverse=True)
        classes[task] = [listed.names[number] for number in used]
        if empty := sorted(set(listed.names) - set(classes[task])):
            notes.append(f"Classes without an image were left out, and the rest renumbered: {a_few(empty)}.")
    if labels and all(len(names) == 1 for names in classes.values()):
        notes.append("All images have the same label, so they count as unlabelled.")
        labels, classes = {}, {}

    _, originals = np.unique(writer.digests, return_inverse=True)  # equal for exact duplicates
    main = next(iter(labels.values()), None)
    splits, how = complete_splits(given, list(labels.values()), seed, None, originals)
    if not all(map(len, splits.values())):
        raise InputError(
            f"{listing.stream.where} has {len(kept):,} image(s), {len(np.unique(originals)):,} distinct: "
            "too few to give the train, validation and test splits one each. Add images."
        )
    notes += _duplicate_notes(originals, splits, main)
    for task, numbers in labels.items():
        notes += _class_notes(task, numbers, classes[task], splits["train"])
    notes = [clean_name(note) for note in notes]
    for note in notes:
        log.warning("%s: %s", listing.title, note)
    kinds = f"{len(next(iter(classes.values()))):,} classes" if classes else "no labels"
    source = clean_name(f"{listing.title} ({len(kept):,} images, {kinds}; {how})")
    return ImageSet(writer.finish(), labels, classes, splits, source, notes=tuple(notes))


def _class_notes(task: str, numbers: np.ndarray, names: list[str], train: np.ndarray) -> list[str]:
    causes = {
        "one image only (a typing error?)": np.flatnonzero(np.bincount(numbers) == 1),
        "no training image, so no probe can learn them": np.setdiff1d(numbers, numbers[train]),
    }
    return [
        f"These classes of {task!r} have {cause}: {a_few(names[number] for number in found)}."
        for cause, found in causes.items()
        if len(found)
    ]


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
    if labels is not None and len(np.unique(originals * (labels.max() + 1) + labels)) > distinct:
        notes.append("Some copies of one image have different labels.")
    return notes
