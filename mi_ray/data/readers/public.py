"""Published data sets, from files that the user has fetched. Nothing is downloaded."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mi_ray.config.data import DataConfig
from mi_ray.data.imageset import ImageSet
from mi_ray.data.readers import idx
from mi_ray.data.readers.assembly import Listing, open_listed
from mi_ray.data.readers.cifar import CIFAR10, CIFAR100, Cifar
from mi_ray.data.readers.decoding import Stream
from mi_ray.data.readers.folders import list_folder, open_listing, scan
from mi_ray.data.readers.imagenet100 import IMAGENET100
from mi_ray.data.readers.label_arrays import label_names
from mi_ray.data.readers.labels import ONLY_TASK, a_few, class_names, from_names
from mi_ray.data.readers.npz import find_npz, list_npz
from mi_ray.errors import InputError

_GET_IMAGENET = (
    "Get ILSVRC2012 from https://image-net.org (it needs an account), unpack it to DIR/train/CLASS/ and "
    "DIR/val/CLASS/ (torchvision.datasets.ImageNet('DIR', split) does that), and set data.path=DIR."
)


def open_cifar10(config: DataConfig) -> ImageSet:
    return open_cifar(CIFAR10, config)


def open_cifar100(config: DataConfig) -> ImageSet:
    return open_cifar(CIFAR100, config)


def open_cifar(cifar: Cifar, config: DataConfig) -> ImageSet:
    how = f"Download it with {cifar.how_to_get} and set data.path=DIR."
    root = _root(config, cifar.title, how)
    if batches := cifar.find(root):

        def list_batches() -> Listing:
            parts, names = cifar.read(batches)
            return _compared(_list_arrays(parts, class_names(names), root, cifar.title), 60_000)

        return open_listed(batches, config, list_batches)

    archives = find_npz(root)
    if archives is None or "test" not in archives:
        raise InputError(
            f"data.path: {root} does not hold {cifar.title}: neither all of {cifar.folder}/ "
            f"({', '.join((*cifar.batches, cifar.meta))}) nor train.npz and test.npz. {how}"
        )

    def list_archives() -> Listing:
        listing = list_npz(archives, root, cifar.title)
        if (found := _class_count(listing)) != cifar.n_classes:
            raise InputError(
                f"data.path: {root} has {found} classes, so it is not {cifar.title}. "
                "Correct the path, or set data.name=images to read it as it is."
            )
        return _compared(listing, 60_000)

    return open_listed(archives.values(), config, list_archives)


def open_mnist(config: DataConfig) -> ImageSet:
    root = _root(config, "MNIST", f"Download it with {idx.HOW_TO_GET} and set data.path=DIR.")
    return open_idx(idx.require_mnist(root, "data.path"), config, "MNIST")


def open_idx(files: list[Path], config: DataConfig, title: str) -> ImageSet:
    return open_listed(
        files,
        config,
        lambda: _compared(_list_arrays(idx.read_mnist(files), None, files[0].parent, title), 70_000),
    )


def open_imagenet(config: DataConfig) -> ImageSet:
    root = _root(config, "ImageNet-1k", _GET_IMAGENET)
    return open_listing(_list_imagenet(root, "ImageNet-1k", 1000), config)


def open_imagenet100(config: DataConfig) -> ImageSet:
    """A folder of at most 100 classes is used whole; from more, the published 100 are taken."""
    root = _root(config, "ImageNet-100", _GET_IMAGENET)
    classes = {path.name for path in root.glob("train/[!.]*/")}
    if len(classes) <= 100 and classes != IMAGENET100:
        return open_listing(_list_imagenet(root, "ImageNet-100, with the folder's own classes", 100), config)
    if missing := sorted(IMAGENET100 - classes):
        raise InputError(
            f"data.path: {root} has {len(classes)} classes, but lacks {a_few(missing)} of the 100 that "
            "Tian et al. chose. Give a folder with at most 100 classes, or set data.name=imagenet and "
            "choose with data.classes."
        )
    title = "ImageNet-100, with the classes of Tian et al."
    return open_listing(_list_imagenet(root, title, 100, IMAGENET100), config)


def _list_imagenet(root: Path, title: str, n_classes: int, only: frozenset[str] | None = None) -> Listing:
    folder = scan(str(root), only)
    # ImageNet's own test images have no public labels; results are published on val.
    folder.children = {name: folder.children[name] for name in ("train", "val") if name in folder.children}
    if len(folder.children) < 2 or not all(len(split.children) > 1 for split in folder.children.values()):
        raise InputError(f"data.path: {root} needs class folders in both train/ and val/. {_GET_IMAGENET}")
    listing = list_folder(folder, title)
    if (found := _class_count(listing)) != n_classes:
        listing.notes.append(
            f"The folder has {found:,} classes, not {n_classes:,}: it is not the published set."
        )
    return listing


def _root(config: DataConfig, title: str, how_to_get: str) -> Path:
    if config.path is None:
        raise InputError(f"{title} is not downloaded for you, and data.path is not set. {how_to_get}")
    if not config.path.is_dir():
        raise InputError(f"data.path: {config.path} is not a folder that holds {title}. {how_to_get}")
    return config.path


def _class_count(listing: Listing) -> int:
    return len(listing.tasks[ONLY_TASK].names) if listing.tasks else 0


def _compared(listing: Listing, published: int) -> Listing:
    if listing.stream.count == published:
        return listing
    note = (
        f"These are {listing.stream.count:,} images, not the published {published:,}, so results differ too."
    )
    return replace(listing, notes=[*listing.notes, note])


def _list_arrays(
    parts: list[tuple[np.ndarray, np.ndarray]], classes: list[str] | None, root: Path, title: str
) -> Listing:
    """`parts`: (images, labels) for training, and last for testing."""
    names = label_names(np.concatenate([labels for _, labels in parts]), classes, str(root))
    count, n_test = sum(len(images) for images, _ in parts), len(parts[-1][0])
    stream = Stream(
        lambda: (image for images, _ in parts for image in images), count, "image {}".format, str(root)
    )
    tasks = {ONLY_TASK: from_names(names, classes or ())} if names else {}
    return Listing(stream, tasks, ["train"] * (count - n_test) + ["test"] * n_test, title)
