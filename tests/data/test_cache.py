import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.building import cache_root, cached
from mi_ray.data.imageset import SPLITS, ImageSet
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import sample_images, write_class_folders


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MI_RAY_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def build():
    def build(writer):
        build.calls += 1
        images, labels = sample_images(2, 3)
        writer.start(6, 32)
        writer.append(images)
        time.sleep(0.02)
        splits = dict(zip(SPLITS, np.arange(6).reshape(3, 2), strict=True))
        return ImageSet(writer.finish(), {"label": labels}, {"label": ["a", "b"]}, splits, "six images")

    build.calls = 0
    return build


def test_the_root_follows_the_environment(monkeypatch, tmp_path):
    assert cache_root() == tmp_path / "cache"
    monkeypatch.delenv("MI_RAY_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_root() == tmp_path / "mi-ray"


def test_callers_side_by_side_build_once(build):
    with ThreadPoolExecutor(4) as pool:
        sets = list(pool.map(lambda _: cached("six", 1, build), range(4)))
    assert build.calls == 1
    assert all(np.array_equal(data.images, sample_images(2, 3)[0]) for data in sets)
    assert isinstance(sets[0].images, np.memmap) and not sets[0].images.flags.writeable


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "overwritten": lambda file: file.write_bytes(file.read_bytes()[:-40] + bytes(40)),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["images.npy", "rows.npz", "meta.json"])
def test_a_damaged_entry_is_built_again(build, name, damage):
    first = cached("six", 1, build)
    DAMAGE[damage](Path(first.folder) / name)
    assert cached("six", 1, build).fingerprint == first.fingerprint
    assert build.calls == 2


@pytest.mark.parametrize(
    ("error", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_build_leaves_nothing(build, error, raised):
    def failing(writer):
        build(writer)
        raise error

    with pytest.raises(raised):
        cached("six", 1, failing)
    assert not list(cache_root().rglob("*.npy"))
    assert len(cached("six", 1, build).images) == 6


def test_a_disk_that_is_too_small_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"need 3\.1 GB; 1\.0 GB are free.*MI_RAY_CACHE"):
        open_images(DataConfig(name="noise", n_train=10**6))


def test_the_fingerprint_follows_the_contents_and_not_the_place(tmp_path):
    def opened(folder):
        return open_images(DataConfig(name="images", path=folder))

    folder = write_class_folders(tmp_path / "a", suffix=".bmp")
    first = opened(folder)
    assert opened(folder).folder == first.folder
    assert opened(shutil.copytree(folder, tmp_path / "b")).fingerprint == first.fingerprint

    file = next(folder.rglob("*.bmp"))
    status = file.stat()
    Image.new("RGB", (32, 32)).save(file)  # the same size, and then the same time
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    edited = opened(folder)
    file.rename(folder / {"cat": "dog", "dog": "cat"}[file.parent.name] / file.name)
    assert len({first.fingerprint, edited.fingerprint, opened(folder).fingerprint}) == 3
