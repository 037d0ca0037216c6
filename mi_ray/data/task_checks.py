"""What is refused or noted about a task and its splits, alike for images and for rows of features."""

import numpy as np

from mi_ray.data.imageset import SPLITS
from mi_ray.data.readers.labels import Labels, a_few
from mi_ray.errors import InputError


def refuse_unshared_classes(labels: Labels, is_train: np.ndarray, where: object) -> None:
    if labels.kind != "class":
        return
    trained, held_out = (np.unique(labels.numbers[rows & labels.labelled]) for rows in (is_train, ~is_train))
    if len(trained) and len(held_out) and not np.isin(held_out, trained).any():
        raise InputError(
            f"{where}: the training classes ({a_few(labels.names[n] for n in trained)}) and the held-out "
            f"ones ({a_few(labels.names[n] for n in held_out)}) have none in common. Name them alike."
        )


def without_unlabelled_splits(
    given: np.ndarray, tasks: dict[str, Labels], notes: list[str], item: str = "image"
) -> np.ndarray:
    """A contest's test items have no labels. They cannot be scored, and are not meant for training."""
    for main in list(tasks.values())[:1]:
        for split in SPLITS[1:]:
            if (rows := given == split).any() and not main.labelled[rows].any():
                notes.append(f"The {split} {item}s have no labels, so they were left out.")
                given = np.where(rows, "", given)
    return given


def task_notes(task: str, labels: Labels, trained: np.ndarray, item: str = "image") -> list[str]:
    """`trained` holds the labels of the training split."""
    notes, known = list(labels.notes), labels.numbers[labels.labelled]
    if missing := len(labels.numbers) - len(known):
        fate = "can train, and are" if item == "image" else "are"
        notes.append(f"{missing:,} {item}(s) have no label in {task!r}: they {fate} not scored.")
    if labels.kind != "class":
        return notes
    causes = {
        f"one {item} only (a typing error?)": np.flatnonzero(np.bincount(known) == 1),
        f"no training {item}, so no probe can learn them": np.setdiff1d(known, trained),
    }
    return notes + [
        f"These classes of {task!r} have {cause}: {a_few(labels.names[number] for number in found)}."
        for cause, found in causes.items()
        if len(found)
    ]
