"""A user's own images: tells the kind of source from the path."""

from pathlib import Path

from mi_ray.config.data import DataConfig
from mi_ray.data.imageset import ImageSet
from mi_ray.data.readers import public
from mi_ray.data.readers.assembly import open_listed
from mi_ray.data.readers.cifar import CIFAR10, CIFAR100
from mi_ray.data.readers.folders import TABLE_SUFFIXES, files_named, list_folder, open_listing, scan
from mi_ray.data.readers.idx import find_mnist
from mi_ray.data.readers.labels import a_few
from mi_ray.data.readers.npz import find_npz, list_npz
from mi_ray.data.readers.torch_dataset import from_dataset
from mi_ray.errors import InputError

__all__ = ["from_dataset", "open_own_images"]

_KINDS = "Give a folder of images or of class folders, an .npz file, or a CSV of paths."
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
        return open_listed([file], config, lambda: list_npz({"train": file}, file, file.name))
    if file.suffix.lower() not in (*TABLE_SUFFIXES, ".txt"):
        unpack = "Unpack it. " if file.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else ""
        raise InputError(f"{file} is not a set of images. {unpack}{_KINDS}")
    from mi_ray.data.readers.path_table import list_table  # loads pandas, which is slow

    return open_listing(list_table(file), config)


def _open_folder(folder: Path, config: DataConfig) -> ImageSet:
    if archives := find_npz(folder):
        return open_listed(archives.values(), config, lambda: list_npz(archives, folder, folder.name))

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
    if not (found.files or found.children) and (files := files_named(folder, (".npz", *TABLE_SUFFIXES))):
        if len(files) > 1:
            raise InputError(
                f"{folder} holds no images. Give one of its files: {a_few(f.name for f in files)}."
            )
        return _open_file(files[0], config)
    return open_listing(list_folder(found, folder.name), config)
