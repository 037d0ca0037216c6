"""A user's own images: tells the kind of source from the path."""

from dataclasses import replace
from pathlib import Path

from mi_ray.config.data import FOLDER, DataConfig
from mi_ray.data.imageset import ImageSet
from mi_ray.data.readers import public
from mi_ray.data.readers.assembly import Listing, open_listed
from mi_ray.data.readers.cifar import CIFAR10, CIFAR100
from mi_ray.data.readers.folders import (
    TABLE_SUFFIXES,
    files_named,
    folder_names,
    list_folder,
    open_listing,
    scan,
    split_folders,
)
from mi_ray.data.readers.idx import find_mnist
from mi_ray.data.readers.labels import a_few
from mi_ray.data.readers.npz import find_npz, list_npz
from mi_ray.data.readers.torch_dataset import from_dataset
from mi_ray.errors import InputError

__all__ = ["from_dataset", "open_own_images"]

_KINDS = "Give a folder of images or of class folders, an .npz file, or a CSV of paths."
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_SHARDS = ("[!.]*.parquet", "[!.]*/[!.]*.parquet", "[!.]*/*/[!.]*.parquet")
_IDX_SETS = ("MNIST", "FashionMNIST", "KMNIST")


def open_own_images(config: DataConfig) -> ImageSet:
    path = config.path
    if path is None:
        raise InputError(f"data.name=images needs data.path. {_KINDS}")
    try:
        if path.is_dir():
            return _open_folder(path, config)
        if not path.is_file():
            raise InputError(f"There is no file or folder {path}. {_KINDS}")
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path and its permissions."
        ) from None
    return _open_file(path, config)


def _open_file(file: Path, config: DataConfig) -> ImageSet:
    if file.suffix.lower() == ".npz":
        return open_listed([file], config, lambda: list_npz({"train": file}, file, file.name, config))
    if file.suffix.lower() not in (*TABLE_SUFFIXES, ".txt"):
        unpack = "Unpack it. " if file.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else ""
        raise InputError(f"{file} is not a set of images. {unpack}{_KINDS}")
    if file.suffix.lower() == ".parquet" and (embedded := _open_parquet([file], file, config)):
        return embedded
    from mi_ray.data.readers.path_table import list_table  # loads pandas, which is slow

    return open_listing(list_table(file, config), config)


def _open_parquet(files: list[Path], where: Path, config: DataConfig) -> ImageSet | None:
    """None unless the files have the images inside."""
    from mi_ray.data.readers.parquet_images import image_columns, list_parquet

    if not image_columns(files[0]):
        return None
    return open_listed(files, config, lambda: list_parquet(files, where, config))


def _open_folder(folder: Path, config: DataConfig) -> ImageSet:
    if archives := find_npz(folder):
        return open_listed(archives.values(), config, lambda: list_npz(archives, folder, folder.name, config))

    cifars = [cifar for cifar in (CIFAR10, CIFAR100) if cifar.find(folder)]
    idx_sets = {files[0].parent: files for name in _IDX_SETS if (files := find_mnist(folder, name))}
    inner = [cifar.folder for cifar in cifars] + [str(place.relative_to(folder)) for place in idx_sets]
    if len(inner) > 1:
        raise InputError(f"{folder} holds several data sets. Give one of its folders: {a_few(inner)}.")
    if cifars:
        return public.open_cifar(cifars[0], config)
    for place, files in idx_sets.items():
        return public.open_idx(files, config, (place.parent if place.name == "raw" else place).name)

    found = scan(str(folder))
    if not (found.files or found.children):
        shards = sorted(file for pattern in _SHARDS for file in folder.glob(pattern))
        if shards and (embedded := _open_parquet(shards, folder, config)):
            return embedded
    if not (found.files or found.children) and (files := files_named(folder, (".npz", *TABLE_SUFFIXES))):
        if len(files) > 1:
            raise InputError(
                f"{folder} holds no images. Give one of its files: {a_few(f.name for f in files)}."
            )
        return _open_file(files[0], config)
    splits = split_folders(found, [])
    places = dict.fromkeys([found.path, *(split.path for split in splits.values())])
    tables = [Path(place, name) for place in places for name in _METADATA if Path(place, name).is_file()]
    if tables and (found.files or found.children):
        from mi_ray.data.readers.path_table import list_with_metadata

        return open_listing(list_with_metadata(found, splits, tables, config), config)
    return open_listing(_as_asked(list_folder(found, folder.name), config), config)


def _as_asked(listing: Listing, config: DataConfig) -> Listing:
    """Folder names as groups (`benign/patient7/1.png`), or as a measurement (`63/1.png`)."""
    if config.group is None and not config.label_kind:
        return listing
    from mi_ray.data.tasks import read_groups, read_labels

    if config.group not in (None, FOLDER):
        raise InputError(
            f"data.group is {config.group!r}, but a folder of images has no columns. Give a table of paths "
            f"with that column; or set data.group={FOLDER}, if each group has a folder."
        )
    names = folder_names(listing.stream.pictures())
    tasks = {
        task: read_labels([labels.names[number] for number in labels.numbers], task, config.kind_of(0))
        for task, labels in listing.tasks.items()
    }
    if config.group is None:
        return replace(listing, tasks=tasks)
    is_grouped_by_class = any(set(labels.names) == set(names) for labels in listing.tasks.values())
    return replace(listing, tasks={} if is_grouped_by_class else tasks, groups=read_groups(names, FOLDER))
