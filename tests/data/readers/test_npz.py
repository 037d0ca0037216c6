import numpy as np
import pytest

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import sample_images

IMAGES, LABELS = sample_images(3, 8, side=12)


def opened(path, **arrays):
    if arrays:
        np.savez_compressed(path, **arrays)
    return open_images(DataConfig(name="images", path=path))


def names_of(data):
    return [data.classes["label"][number] for number in data.labels["label"]]


FORMS = {
    "uint8": IMAGES,
    "channels first": IMAGES.transpose(0, 3, 1, 2),
    "column major": np.asfortranarray(IMAGES),
    "0 to 1": IMAGES / 255,
    "half": (IMAGES / 255).astype(np.float16),
    "0 to 255": IMAGES.astype(np.float32),
    "int64": IMAGES.astype(np.int64),
    "16-bit": IMAGES.astype(np.uint16) * 257,
    "four channels": np.concatenate([IMAGES, IMAGES[..., :1]], axis=3),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels(tmp_path, form):
    data = opened(tmp_path / "a.npz", images=FORMS[form], labels=LABELS)
    assert np.array_equal(data.images, IMAGES) and np.array_equal(data.labels["label"], LABELS)


@pytest.mark.parametrize("grey", [IMAGES[..., 0], IMAGES[..., :1], IMAGES[:, None, :, :, 0]])
def test_grey(tmp_path, grey):
    data = opened(tmp_path / "a.npz", images=grey)
    assert np.array_equal(data.images, IMAGES[..., [0, 0, 0]]) and not data.labels


@pytest.mark.parametrize(
    "labels",
    [LABELS + 1, LABELS * 10.0, LABELS[:, None], np.eye(3)[LABELS], np.array([b"a", b"b", b"c"])[LABELS]],
)
def test_every_form_of_labels_gives_the_same_numbers(tmp_path, labels):
    assert np.array_equal(opened(tmp_path / "a.npz", images=IMAGES, labels=labels).labels["label"], LABELS)


def test_files_that_order_their_classes_differently_are_matched_by_name(tmp_path):
    np.savez(tmp_path / "train.npz", images=IMAGES[:18], labels=LABELS[:18], classes=["z", "y", "x"])
    np.savez(tmp_path / "test.npz", images=IMAGES[18:], labels=2 - LABELS[18:], classes=["x", "y", "z"])
    data = opened(tmp_path)
    assert names_of(data) == ["z", "y", "x"] * 8
    assert sorted(data.splits["test"]) == list(range(18, 24))


def test_classes_with_one_name_stay_apart_and_empty_ones_go(tmp_path):
    data = opened(
        tmp_path / "a.npz", images=IMAGES, labels=LABELS + 1, classes=["none", "crane", "crane", "ox"]
    )
    assert data.classes["label"] == ["crane (1)", "crane (2)", "ox"]
    assert "none" in data.notes[0]


def test_keras_keys_in_a_folder_with_one_file(tmp_path):
    np.savez(
        tmp_path / "a.npz", x_train=IMAGES[:18], y_train=LABELS[:18], x_test=IMAGES[18:], y_test=LABELS[18:]
    )
    assert sorted(opened(tmp_path).splits["test"]) == list(range(18, 24))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": IMAGES}, "no array called 'images', only: pictures"),
        ({"images": IMAGES.reshape(24, -1)}, r"shape \(24, 432\)"),
        ({"images": np.zeros((5, 12, 12, 7), np.uint8)}, r"images\[0\].*7 bands.*data.bands"),
        ({"images": IMAGES / 127.5 - 1}, "without Normalize"),
        ({"images": IMAGES / 100}, "without Normalize"),
        ({"images": IMAGES * np.nan}, "nan"),
        ({"images": IMAGES, "labels": LABELS[1:]}, r"24 images.*\(23,\)"),
        ({"images": IMAGES, "labels": LABELS.astype(object)}, "pickled"),
        ({"images": IMAGES, "labels": np.full((24, 2), 2)}, "images take a CSV"),
        ({"images": IMAGES, "labels": LABELS + 1, "classes": list("abc")}, "from 0 to 2"),
    ],
)
def test_refusals(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "a.npz", **arrays)


@pytest.mark.parametrize("damage", [lambda raw: raw[:-200], lambda raw: raw[:6000] + bytes(50) + raw[6050:]])
def test_a_damaged_file(tmp_path, damage):
    path = tmp_path / "a.npz"
    np.savez(path, images=IMAGES)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"a\.npz is damaged"):
        opened(path)


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (np.where(np.arange(24) % 4, LABELS, -1), "class"),
        (np.where(np.arange(24) % 4, np.arange(24) / 7, np.nan), "measurement"),
        (np.where(np.arange(24)[:, None] % 4, LABELS[:, None] >= [0, 1, 2], -1), "multi"),
    ],
)
def test_every_kind_of_label_survives_the_cache_and_the_unlabelled_train(tmp_path, labels, kind):
    data = opened(tmp_path / "a.npz", images=IMAGES, labels=labels)
    np.testing.assert_equal(data.labels["label"], labels)
    assert data.kind("label") == kind and set(range(0, 24, 4)) <= set(data.splits["train"])


def test_an_array_of_groups_is_pointed_out_and_can_be_used(tmp_path):
    patients = np.arange(24) // 2
    assert (
        "data.group=patients"
        in opened(tmp_path / "a.npz", images=IMAGES, labels=LABELS, patients=patients).notes[0]
    )
    data = open_images(DataConfig(name="images", path=tmp_path / "a.npz", group="patients"))
    assert sum(len(set(patients[rows])) for rows in data.splits.values()) == 12
