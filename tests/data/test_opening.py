import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from mi_ray.config.data import GENERATED, DataConfig
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import write_cifar10, write_class_folders, write_npz

SMALL = {"n_train": 128, "n_val": 64, "n_test": 64}


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATED)
def test_generated_sets_keep_the_contract(name):
    data, other = (open_images(DataConfig(name=name, size=20, seed=seed, **SMALL)) for seed in (0, 1))
    assert data.images.dtype == np.uint8 and data.images.shape[1:] == (20, 20, 3)
    assert [len(rows) for rows in data.splits.values()] == [128, 64, 64]
    assert len(set(np.concatenate(list(data.splits.values())))) == 256
    assert all(labels.max() + 1 == len(data.classes[task]) for task, labels in data.labels.items())
    assert data.fingerprint != other.fingerprint


def test_classes_and_limit_choose_rows_without_copying(tmp_path):
    path = write_npz(tmp_path / "a.npz", n_classes=5, per_class=40)
    whole = open_images(DataConfig(name="images", path=path))
    part = open_images(DataConfig(name="images", path=path, classes="4,1", limit=10))
    assert part.folder == whole.folder and part.fingerprint != whole.fingerprint
    assert part.classes == {"label": ["class_1", "class_4"]}
    assert "class_1, class_4" in part.source and "at most 10" in part.source
    for name, count in {"train": 5, "val": 4, "test": 5}.items():
        rows = part.splits[name]
        assert set(rows) <= set(whole.splits[name])
        assert np.bincount(part.labels["label"][rows]).tolist() == [count, count]
        assert np.array_equal(np.array([1, 4])[part.labels["label"][rows]], whole.labels["label"][rows])


def test_a_copied_entry_gives_the_same_set(tmp_path):
    config = DataConfig(classes=tuple(range(0, 64, 2)), limit=40, **SMALL)
    data = open_images(config)
    copy = shutil.copytree(data.folder, tmp_path / "copy", copy_function=shutil.copyfile)
    again = open_images(config.model_copy(update={"name": "prepared", "path": Path(copy)}))
    for field in ("images", "labels", "classes", "splits", "source", "stand_in", "notes", "fingerprint"):
        np.testing.assert_equal(getattr(again, field), getattr(data, field))
    with pytest.raises(InputError, match="prepared at 32"):
        open_images(DataConfig(name="prepared", path=copy, size=64))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": [64]}, "from 0 to 63"),
        ({"name": "noise", "classes": [0]}, "no labels"),
        ({"classes": [62], "n_val": 8}, "no image in the val split"),
        ({"name": "prepared", "path": "nowhere"}, "data.name=images"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        open_images(DataConfig(**SMALL | settings))


def test_a_path_that_the_source_would_ignore_is_refused():
    with pytest.raises(ValidationError, match="name=images"):
        DataConfig(path="photos")


def test_opening_data_loads_nothing_heavy(tmp_path):
    open_images(DataConfig(n_train=8, n_val=8, n_test=8))  # only its first build needs scikit-learn
    script = f"""
import sys
from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
open_images(DataConfig(n_train=8, n_val=8, n_test=8))
for path in {[str(write_cifar10(tmp_path / "a")), str(write_class_folders(tmp_path / "b"))]}:
    open_images(DataConfig(name="images", path=path))
print(sorted({{"torch", "sklearn", "pandas", "scipy", "ray"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
