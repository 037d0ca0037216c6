import json
import os
import time

import pytest

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.building import cached
from mi_ray.data.opening import open_images
from mi_ray.planning.inputs import Inputs


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MI_RAY_CACHE", str(tmp_path))
    return tmp_path


def noise(seed):
    return DataConfig(name="noise", n_train=16, n_val=16, n_test=16, size=16, seed=seed)


def names(items):
    return [os.path.basename(item["name"]) for item in items]


def test_clearing_leaves_what_a_sweep_uses_and_what_is_not_ours(root, cli):
    sweep = Inputs()
    used, idle = (os.path.basename(data.folder) for data in (sweep.images(noise(0)), open_images(noise(1))))
    (own := root / "images" / "holiday.jpg").write_text("mine")
    shown = json.loads(cli("cache", "--json")[1])
    files = root.glob("images/*/*")
    assert shown["bytes"] == sum(file.stat().st_size for file in files) and "in use" in cli("cache")[1]

    cleared = json.loads(cli("cache", "--clear", "--json")[1])
    assert (names(cleared["items"]), names(cleared["removed"])) == ([used], [idle])
    assert (root / "images" / used).exists() and not (root / "images" / idle).exists()
    del sweep
    assert "Removed 1 item" in cli("cache", "--clear")[1] and own.exists()


def test_only_what_has_lain_unused_is_pruned(root, cli):
    old, reused = (open_images(noise(seed)).folder for seed in (0, 1))
    for folder in (old, reused):
        os.utime(folder, (time.time() - 40 * 86400,) * 2)
    open_images(noise(1))
    cli("cache", "--clear", "--unused-days", 30)
    assert not os.path.exists(old) and os.path.exists(reused)


def test_images_that_are_being_built_stay(root, cli):
    data = open_images(noise(0))

    def build(writer):
        writer.start(len(data.images), data.side)
        cli("cache", "--clear")
        writer.append(data.images)
        writer.finish()
        return data

    assert (cached("copy", 0, build).images == data.images).all() and not os.path.exists(data.folder)
