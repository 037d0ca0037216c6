import pickle

import numpy as np
import pytest

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.data.readers.imagenet100 import IMAGENET100
from mi_ray.errors import InputError
from tests import sample_files


def opened(name, path, **settings):
    return open_images(DataConfig(name=name, path=path, **settings))


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "mnist"])
def test_the_same_images_and_labels_as_torchvision(tmp_path, monkeypatch, name):
    from torchvision import datasets

    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    settings = {"compressed": False} if name == "mnist" else {}
    root = getattr(sample_files, f"write_{name}")(tmp_path, **settings)
    train, test = (getattr(datasets, name.upper())(root, train=train) for train in (True, False))
    data = opened(name, root)
    assert np.array_equal(data.images, [np.asarray(image.convert("RGB")) for image, _ in train + test])
    assert data.labels["label"].tolist() == [label for _, label in train + test]
    assert sorted(data.splits["test"]) == list(range(len(train), len(train) + len(test)))
    assert "not the published" in data.notes[0]
    assert opened("images", root).fingerprint == data.fingerprint


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "mnist", "imagenet", "imagenet100"])
def test_missing_data_says_how_to_get_it(tmp_path, name):
    for path in (None, tmp_path, tmp_path / "nowhere"):
        with pytest.raises(InputError, match=r"torchvision\.datasets.*data\.path=DIR"):
            opened(name, path)


def test_cifar_as_npz_must_have_its_number_of_classes(tmp_path):
    root = sample_files.write_npz_folder(tmp_path, n_classes=10)
    assert opened("cifar10", root, size=16).images.shape == (140, 16, 16, 3)
    with pytest.raises(InputError, match="10 classes, so it is not CIFAR-100"):
        opened("cifar100", root)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_batches_saved_again_by_python_3(tmp_path, protocol):
    first = opened("cifar10", sample_files.write_cifar10(tmp_path))
    file = tmp_path / "cifar-10-batches-py" / "test_batch"
    file.write_bytes(pickle.dumps(pickle.loads(file.read_bytes()), protocol))
    assert opened("cifar10", tmp_path).fingerprint == first.fingerprint


def test_a_pickle_that_calls_a_function_is_refused(tmp_path, capsys):
    class Speaks:
        def __reduce__(self):
            return print, ("it ran",)

    (sample_files.write_cifar10(tmp_path) / "cifar-10-batches-py/test_batch").write_bytes(
        pickle.dumps(Speaks())
    )
    with pytest.raises(InputError, match="test_batch is not a CIFAR-10 file"):
        opened("cifar10", tmp_path)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("compressed", [True, False])
def test_a_cut_mnist_file_is_named(tmp_path, compressed):
    [file] = sample_files.write_mnist(tmp_path, compressed=compressed).rglob("t10k-images*")
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match="t10k-images"):
        opened("mnist", tmp_path)


def test_a_root_with_several_sets_asks_which(tmp_path):
    sample_files.write_mnist(sample_files.write_cifar10(tmp_path))
    with pytest.raises(InputError, match="cifar-10-batches-py, MNIST/raw"):
        opened("images", tmp_path)
    assert opened("images", tmp_path / "MNIST" / "raw").side == 28


def test_imagenet_is_tested_on_val_and_says_when_it_is_not_whole(tmp_path):
    root = sample_files.write_imagenet(tmp_path)
    sample_files.write_class_folders(root, ["test"], 3)
    for name in ("imagenet", "imagenet100"):
        data = opened(name, root)
        assert [len(rows) for rows in data.splits.values()] == [36, 4, 16]
        assert "not the published set" in data.notes[0]


def test_imagenet100_takes_the_published_classes_from_a_larger_folder(tmp_path):
    for seed, split in enumerate(("train", "val")):
        sample_files.write_class_folders(tmp_path / split, [*IMAGENET100, "n0", "n1"], 1, 8, seed=seed)
    data = opened("imagenet100", tmp_path)
    assert data.classes["label"] == sorted(IMAGENET100) and len(IMAGENET100) == 100
    assert "Tian" in data.source
    (tmp_path / "train" / "n02869837").rename(tmp_path / "train" / "n2")
    with pytest.raises(InputError, match="lacks n02869837"):
        opened("imagenet100", tmp_path)
