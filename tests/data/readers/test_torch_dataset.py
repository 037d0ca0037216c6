import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.data.readers.own_images import from_dataset
from mi_ray.errors import InputError
from tests.sample_files import sample_images, write_class_folders

IMAGES, LABELS = sample_images(3, 8, side=12)
TENSORS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
PAIRS = list(zip(IMAGES, LABELS, strict=True))


class Streamed(IterableDataset):
    def __iter__(self):
        return iter(PAIRS)


FORMS = {
    "arrays": PAIRS,
    "pil": [(Image.fromarray(image), int(label)) for image, label in PAIRS],
    "dicts": [{"image": image, "label": label} for image, label in PAIRS],
    "bytes": TensorDataset(TENSORS, torch.from_numpy(LABELS)),
    "floats": TensorDataset((TENSORS / 255).requires_grad_(), torch.from_numpy(LABELS)),
    "streamed": Streamed(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_set(form):
    data = from_dataset(FORMS[form], DataConfig())
    assert np.array_equal(data.images, IMAGES) and np.array_equal(data.labels["label"], LABELS)
    assert data.fingerprint == from_dataset(PAIRS).fingerprint


@pytest.mark.parametrize("dataset", [IMAGES, TENSORS, TensorDataset(TENSORS)])
def test_without_labels(dataset):
    data = from_dataset(dataset, DataConfig(size=8, limit=4))
    assert not data.labels and data.side == 8 and len(data.splits["train"]) == 4


def test_image_folders_by_split_match_the_folder_itself(tmp_path):
    from torchvision.datasets import ImageFolder

    train = ImageFolder(write_class_folders(tmp_path / "train", ("ant", "bee", "cat")))
    test = ImageFolder(write_class_folders(tmp_path / "test", ("bee", "cat"), 2, seed=1))
    data = from_dataset({"train": Subset(train, range(30)), "test": test})
    assert data.fingerprint == open_images(DataConfig(name="images", path=tmp_path)).fingerprint

    (tmp_path / "train/bee/0001.png").write_bytes(b"")
    with pytest.raises(InputError, match="item 10"):
        from_dataset(train)
    skipped = from_dataset(train, DataConfig(skip_bad=True))
    assert np.bincount(skipped.labels["label"]).tolist() == [10, 9, 10] and "Skipped 1" in skipped.notes[0]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (TensorDataset((TENSORS / 255 - 0.5) / 0.25), "without Normalize"),
        (DataLoader(PAIRS), "loader.dataset"),
        (iter(PAIRS), "not a dataset"),
        ([], "no readable image"),
        ([1, 2, 3], "holds no image"),
        (TensorDataset(TENSORS, TENSORS), "label of shape"),
        ({"tarin": PAIRS}, "Did you mean 'train'"),
    ],
)
def test_refusals(dataset, message):
    with pytest.raises(InputError, match=message):
        from_dataset(dataset)


def test_gaps_measurements_and_groups():
    assert from_dataset([*PAIRS[1:], IMAGES[0]]).labels["label"].tolist() == [*LABELS[1:], -1]
    items = [
        {"image": image, "age": row + 0.5, "patient": f"P{row // 3}"} for row, image in enumerate(IMAGES)
    ]
    data = from_dataset(items, DataConfig(labels="age", group="patient"))
    assert data.labels["age"].tolist() == [item["age"] for item in items]
    assert sum(len(set(rows // 3)) for rows in data.splits.values()) == 8
