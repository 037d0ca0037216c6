import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import write_class_folders, write_csv, write_pacs


def opened(path, **settings):
    return open_images(DataConfig(name="images", path=path, **settings))


def contents(data, split):
    names = data.classes["label"]
    return {(names[data.labels["label"][row]], data.images[row].tobytes()) for row in data.splits[split]}


def on_disk(folder):
    return {(file.parent.name, Image.open(file).tobytes()) for file in folder.rglob("*.png")}


def test_class_folders_by_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = opened(write_class_folders("photos"))
    assert [len(rows) for rows in data.splits.values()] == [14, 2, 4]
    assert set.union(*(contents(data, split) for split in data.splits)) == on_disk(tmp_path)
    assert not data.notes and str(tmp_path) not in data.source


@pytest.mark.parametrize("held_out", ["val", "Test", "validation"])
def test_one_held_out_folder_is_the_test_split_with_the_same_class_numbers(tmp_path, held_out):
    write_class_folders(tmp_path / "train", ("ant", "bee", "cat"))
    write_class_folders(tmp_path / held_out, ("bee", "cat"), 3, seed=1)
    data = opened(tmp_path)
    assert contents(data, "test") == on_disk(tmp_path / held_out)
    assert contents(data, "train") | contents(data, "val") == on_disk(tmp_path / "train")


def test_three_split_folders_inside_an_unpacked_archive(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        write_class_folders(tmp_path / "archive" / split, per_class=3, seed=seed)
    data = opened(tmp_path)
    assert all(contents(data, split) == on_disk(tmp_path / "archive" / split) for split in data.splits)


def test_a_class_may_be_called_train(tmp_path):
    assert opened(write_class_folders(tmp_path, ("bus", "train"))).classes["label"] == ["bus", "train"]


def test_clutter_changes_nothing(tmp_path):
    clean = opened(write_class_folders(tmp_path / "a", ("café au lait", "thé")))
    folder = write_class_folders(tmp_path / "b", (unicodedata.normalize("NFD", "café au lait"), "thé"))
    write_class_folders(folder, (".ipynb_checkpoints", "__MACOSX", "thé/.ipynb_checkpoints"), 1)
    for name in (".DS_Store", "thé/._0001.png", "thé/Thumbs.db", "README.txt"):
        (folder / name).write_text("not an image")
    (folder / "empty").mkdir()
    (folder / "thé" / "circle").symlink_to(folder)
    (folder / "thé" / "0001.png").rename(folder / "thé" / "0001 é.PNG")
    assert opened(folder).fingerprint == clean.fingerprint


def test_a_flat_folder_has_no_labels(tmp_path):
    data = opened(write_csv(tmp_path).parent)
    assert data.labels == {} and data.n_images == 60
    assert "labels.csv" in data.notes[0]


def test_numbered_classes_are_in_numeric_order(tmp_path):
    assert opened(write_class_folders(tmp_path, ("10", "9", "1"))).classes["label"] == ["1", "9", "10"]


def test_what_is_left_out_is_noted(tmp_path):
    write_class_folders(tmp_path / "train")
    write_class_folders(tmp_path, ("test", "train", "extra"), 1, seed=1)
    (tmp_path / "train" / "cat" / "phone.HEIC").touch()
    data = opened(tmp_path)
    assert data.n_images == 20
    for part in ("1 .heic", "extra/", "in no class folder", "test/ has no class folders"):
        assert part in " ".join(data.notes)


def test_domains_taken_for_classes_are_noted(tmp_path):
    assert "each of which holds dog" in opened(write_pacs(tmp_path, 1, 8)).notes[0]
    assert len(opened(tmp_path / "sketch").classes["label"]) == 7


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_stay_together(tmp_path, seed):
    for file in list(write_class_folders(tmp_path).rglob("*.png")):
        Image.open(file).save(file.with_suffix(".bmp"))
    data = opened(tmp_path, seed=seed)
    assert sum(len(contents(data, split)) for split in data.splits) == 20
    assert data.n_images == 40


def test_duplicates_across_the_users_own_splits_are_noted(tmp_path):
    write_class_folders(tmp_path / "train")
    for seed, split in enumerate(("val", "test"), start=1):
        write_class_folders(tmp_path / split, per_class=2, seed=seed)
    shutil.copy(tmp_path / "train/cat/0000.png", tmp_path / "test/dog/copy.png")
    notes = " ".join(opened(tmp_path).notes)
    assert "1 of the 5 test images are also in the train split" in notes and "different labels" in notes


def test_the_split_is_the_same_at_any_size(tmp_path):
    small, large = (opened(write_class_folders(tmp_path), size=size) for size in (16, 48))
    np.testing.assert_equal(small.splits, large.splits)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ((), "no images in"),
        (("cat", "dog"), "2 image.*too few"),
        (("val/a", "val/b", "test/a", "test/b"), "no train/"),
        (("train/a", "train/b", "val/0", "val/1"), "none in common"),
        (("train/a", "val/a", "valid/a"), "both the val split"),
        (("/".join("d" * 40),), "folders deep"),
    ],
)
def test_refusals(tmp_path, classes, message):
    with pytest.raises(InputError, match=message):
        opened(write_class_folders(tmp_path, classes, 1))


def test_too_many_classes(tmp_path, monkeypatch):
    monkeypatch.setattr("mi_ray.data.readers.assembly.MAX_CLASSES", 2)
    with pytest.raises(InputError, match="3 classes; the limit is 2"):
        opened(write_class_folders(tmp_path, "abc", 1))
