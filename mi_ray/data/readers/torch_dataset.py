"""Images from a torch `Dataset`, or any sequence of images. torch itself is not needed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.building import cached_by_content
from mi_ray.data.cache.entry import ImageWriter
from mi_ray.data.imageset import SPLIT_NAMES, SPLITS, ImageSet
from mi_ray.data.opening import select
from mi_ray.data.readers.assembly import Listing, assemble, check_classes, with_notes_told
from mi_ray.data.readers.decoding import Stream, decode
from mi_ray.data.readers.label_arrays import joined_groups, joined_labels
from mi_ray.data.readers.labels import ONLY_TASK, Labels, a_few, class_names
from mi_ray.data.readers.pixels import Picture
from mi_ray.errors import InputError, unknown

_IMAGE_KEYS, _LABEL_KEYS = ("image", "img", "pixel_values"), ("label", "labels", "target", "fine_label")
_ITEMS = (
    "Each item should be an image (PIL, array or tensor), (image, label), or a dict with 'image' and 'label'."
)

_Item = tuple[Picture, np.ndarray | None, Any]  # an image, its label and its group


def from_dataset(dataset: Any, config: DataConfig | None = None) -> ImageSet:
    """Reads a dataset, or a dict of them by split, into the cache. `config.name` and `.path` are not used.

    The dataset is read at every call, since nothing else can tell whether it changed.
    """
    config = config or DataConfig()
    reader = _Reader(_by_split(dataset), config)

    def build(writer: ImageWriter) -> ImageSet:
        count = sum(len(part) if isinstance(part, Sized) else 0 for part in reader.parts.values())
        stream = Stream(reader.pictures, count, reader.name, "The dataset")
        skipped, notes = decode(stream, config, writer)
        if not reader.given:
            raise InputError(f"The dataset has no readable image. {_ITEMS}")
        if reader.unreadable:
            notes.append(
                f"Skipped {len(reader.unreadable):,} unreadable image(s): {a_few(reader.unreadable)}."
            )
        title = f"a Python {type(reader.parts['train']).__name__}"
        listing = Listing(stream, reader.tasks(), reader.given, title, groups=reader.group_numbers())
        check_classes(listing)
        return assemble(listing, skipped, notes, config.seed, writer)

    return select(with_notes_told(cached_by_content("dataset", build)), config)


def _by_split(dataset: Any) -> dict[str, Any]:
    parts = {}
    for name, part in (dataset if isinstance(dataset, Mapping) else {"train": dataset}).items():
        if str(name).lower() not in SPLIT_NAMES:
            raise unknown("split", str(name), SPLITS)
        if hasattr(part, "batch_sampler"):
            raise InputError("That is a DataLoader. Give its dataset instead: loader.dataset.")
        if isinstance(part, str | Iterator) or not (isinstance(part, Iterable) or _is_indexed(part)):
            raise InputError(
                f"A {type(part).__name__} is not a dataset. Give a torch Dataset or a list. {_ITEMS}"
            )
        parts[SPLIT_NAMES[str(name).lower()]] = part
    if "train" not in parts:
        raise InputError("The dict of datasets needs the key 'train'. Or give one dataset, to be split.")
    return {split: parts[split] for split in SPLITS if split in parts}


def _is_indexed(dataset: Any) -> bool:
    # An IterableDataset inherits a __getitem__ that only raises.
    is_stream = any(kind.__name__ == "IterableDataset" for kind in type(dataset).__mro__)
    return isinstance(dataset, Sized) and hasattr(dataset, "__getitem__") and not is_stream


@dataclass
class _Reader:
    """Gathers labels while the images stream past. One thread reads: datasets are seldom thread-safe."""

    parts: dict[str, Any]
    config: DataConfig
    labels: list[Any] = field(default_factory=list)
    groups: list[Any] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def pictures(self) -> Iterator[Picture]:
        self.labels, self.groups, self.given, self.indices, self.unreadable = [], [], [], [], []
        for split, dataset in self.parts.items():
            for index, (picture, label, group) in self._items(dataset):
                self.groups.append(group)
                self.labels.append(label)
                self.given.append(split)
                self.indices.append(index)
                yield picture

    def name(self, row: int) -> str:
        return f"item {self.indices[row]}" + (f" of {self.given[row]}" if len(self.parts) > 1 else "")

    def _items(self, dataset: Any) -> Iterator[tuple[int, _Item]]:
        if not _is_indexed(dataset):
            yield from ((index, _unpack(item, index, self.config)) for index, item in enumerate(dataset))
            return
        for index in range(len(dataset)):
            try:
                yield index, _unpack(dataset[index], index, self.config)
            except OSError as error:
                if not self.config.skip_bad:
                    raise InputError(
                        f"The dataset cannot read item {index}: {error}. Mend or remove it, "
                        "or set data.skip_bad=true to skip and count such items."
                    ) from error
                self.unreadable.append(f"item {index}")

    def tasks(self) -> dict[str, Labels]:
        known = [label for label in self.labels if label is not None]
        if not known:
            return {}
        lists = [_class_list(dataset) for dataset in self.parts.values()]
        if len({label.shape for label in known}) > 1 or len(known) < len(self.labels):
            # Lists of tags, or gaps: each label stays an object of its own.
            values = np.empty(len(self.labels), object)
            values[:] = [None if label is None else label.tolist() for label in self.labels]
        else:
            values = np.array(known)
        parts = [values[np.array(self.given) == split] for split in self.parts]
        name = self.config.labels[0] if self.config.labels else ONLY_TASK
        classes = lists if all(lists) else [None] * len(lists)
        labels = joined_labels(parts, classes, self.config.kind_of(0), "The dataset", name)
        return {name: labels} if labels else {}

    def group_numbers(self) -> np.ndarray | None:
        return (
            joined_groups([np.array(self.groups, object)], self.config.group) if self.config.group else None
        )


def _class_list(dataset: Any) -> list[str] | None:
    while hasattr(dataset, "indices") and hasattr(dataset, "dataset"):  # a Subset
        dataset = dataset.dataset
    classes = getattr(dataset, "classes", None)
    if not isinstance(classes, list | tuple) or getattr(dataset, "target_transform", None) is not None:
        return None
    return class_names(classes)


def _named_part(item: Any, name: str, setting: str) -> Any:
    """A dict's value, or a tuple's by its position: `data.group=2`."""
    keyed = dict(enumerate(item)) if isinstance(item, tuple | list) else item
    parts = {str(key): part for key, part in keyed.items()} if isinstance(keyed, Mapping) else {}
    if name not in parts:
        raise InputError(f"{setting} names a key or a position in each item. {unknown('one', name, parts)}")
    return parts[name]


def _unpack(item: Any, index: int, config: DataConfig) -> _Item:
    image, label = item, None
    if isinstance(item, Mapping):
        image, label = (
            next((item[key] for key in keys if key in item), None) for keys in (_IMAGE_KEYS, _LABEL_KEYS)
        )
    elif isinstance(item, tuple | list) and item:
        image, label = item[0], item[1] if len(item) > 1 else None
    if isinstance(image, str | os.PathLike):
        image = os.fspath(image)
    elif isinstance(image, Image.Image):
        image.load()  # Pillow opens lazily, and a truncated file must fail here to be skipped
    elif hasattr(image, "__array__"):
        image = _array(image)
    else:
        raise InputError(f"Item {index} of the dataset holds no image, but {type(image).__name__}. {_ITEMS}")
    label = _named_part(item, config.labels[0], "data.labels") if config.labels else label
    label = None if label is None else _array(label)
    if label is not None and label.squeeze().ndim > 1:
        raise InputError(f"Item {index} of the dataset has a label of shape {label.shape}. {_ITEMS}")
    group = _array(_named_part(item, config.group, "data.group")).tolist() if config.group else None
    return image, label, group


def _array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    return np.array(value)  # a copy: a dataset may reuse its buffer
