"""Labels that come as arrays, one for each file or dataset of a set."""

from collections.abc import Sequence

import numpy as np

from mi_ray.data.readers.labels import ONLY_TASK, Labels, from_names
from mi_ray.errors import InputError


def label_names(values: np.ndarray, classes: list[str] | None, where: str) -> list[str] | None:
    """The class name of each row, for a set in which every image has a class. None if none has."""
    if (
        values.ndim == 1
        and values.dtype.kind in "iu"
        and 0 <= values.min() <= values.max() < len(classes or range(10))
    ):
        return [classes[number] if classes else str(number) for number in values.tolist()]  # without pandas
    labels = joined_labels([values], [classes], "class", where)
    if labels is not None and not labels.labelled.all():
        raise InputError(f"{where}: {np.sum(~labels.labelled):,} images have no label. Fetch the set again.")
    return None if labels is None else [labels.names[number] for number in labels.numbers.tolist()]


def joined_labels(
    parts: Sequence[np.ndarray],
    classes: Sequence[list[str] | None],
    kind: str,
    where: str,
    name: str = ONLY_TASK,
) -> Labels | None:
    """One task from the labels of several files or datasets; None if no row has a label.

    Parts that name their classes are matched by name: two ImageFolders differ if one lacks a class.
    """
    from mi_ray.data.tasks import read_labels  # loads pandas, which a cached set does not need

    try:
        if all(names == classes[0] for names in classes):
            labels = read_labels(_concatenated(parts), name, kind, classes[0])
        else:
            each = [
                read_labels(part, name, "class", names) for part, names in zip(parts, classes, strict=True)
            ]
            names = [name for one in each for name in np.array([*one.names, None])[one.numbers]]
            labels = from_names(names, classes[0] or ())
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return labels if labels.labelled.any() else None


def _concatenated(parts: Sequence[np.ndarray]) -> np.ndarray:
    parts = [part[:, 0] if part.shape[1:] == (1,) else part for part in parts]
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError("the splits' labels differ in shape. Write them all one way.")
    joined = np.concatenate(parts)
    return joined.astype(np.int8) if joined.dtype == bool else joined


def joined_groups(parts: Sequence[np.ndarray], name: str) -> np.ndarray:
    from mi_ray.data.tasks import read_groups

    return read_groups(_concatenated(parts), name)
