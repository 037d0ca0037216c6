import itertools

import numpy as np
import pytest
from PIL import Image

from mi_ray.config.data import DataConfig
from mi_ray.data import cdp, samples
from mi_ray.data.opening import open_images
from mi_ray.errors import InputError
from tests.sample_files import write_mnist, write_npz_folder

SMALL = {"n_train": 640, "n_val": 64, "n_test": 256}


def read_color_and_position(image):
    """Only ink is brighter than half of white."""
    rows, columns = np.nonzero(image.max(2) > 127)
    [position] = set(2 * (rows >= len(image) / 2) + (columns >= len(image) / 2))
    return list(cdp.COLORS.values()).index(tuple(255 * (image.max((0, 1)) == 255))), position


@pytest.mark.slow
@pytest.mark.parametrize("size", [16, 32, 45])
def test_colour_and_position_are_readable_without_error(size):
    data = open_images(DataConfig(size=size, **SMALL))
    read = np.array([read_color_and_position(image) for image in np.asarray(data.images)])
    assert np.array_equal(read[:, 0], data.labels["color"])
    assert np.array_equal(read[:, 1], data.labels["position"])


def test_the_digit_of_a_held_out_glyph_is_readable():
    data = open_images(DataConfig(**SMALL))
    ink = np.maximum(data.images.max(3), 127).astype(np.float32).reshape(-1, 2, 16, 2, 16).max((1, 3))
    train, test = (ink[data.splits[name]].reshape(-1, 256) for name in ("train", "test"))
    nearest = ((train**2).sum(1) - 2 * test @ train.T).argmin(1)
    digit = data.labels["digit"]
    assert np.mean(digit[data.splits["train"]][nearest] == digit[data.splits["test"]]) > 0.95


def test_the_classes_are_balanced_and_named_after_their_attributes():
    data = open_images(DataConfig(**SMALL))
    assert data.tasks == ["all", "color", "digit", "position"]
    assert data.stand_in
    for rows in data.splits.values():
        assert np.bincount(data.labels["all"][rows]).tolist() == [len(rows) // 64] * 64
    for row in range(100):
        name, *parts = (data.classes[task][data.labels[task][row]] for task in data.tasks)
        assert name == " ".join(parts)


def test_a_count_that_is_no_multiple_of_64_is_balanced_as_far_as_it_can_be():
    data = open_images(DataConfig(n_train=90, n_val=8, n_test=13))
    for task, rows in itertools.product(data.tasks, data.splits.values()):
        assert np.ptp(np.bincount(data.labels[task][rows], minlength=len(data.classes[task]))) <= 1


def test_no_glyph_is_in_two_splits(tmp_path):
    for files in (None, cdp.require_mnist(write_mnist(tmp_path), "data.digits")):
        pools = [
            {g.tobytes() for g in glyphs} for glyphs, _ in cdp._glyph_pools(DataConfig(), files).values()
        ]
        assert (
            sum(map(len, pools)) == len(set.union(*pools)) == (140 if files else 1745)
        )  # the legible ones of 1,797


def test_the_background_says_nothing_about_the_labels():
    from scipy.stats import kruskal

    data = open_images(DataConfig(**SMALL))
    brightness = np.median(data.images.reshape(len(data.images), -1), axis=1)
    for task in ("digit", "position"):
        assert kruskal(*(brightness[data.labels[task] == number] for number in range(4))).pvalue > 0.01


def test_the_papers_version_keeps_backgrounds_in_their_splits_and_writes_nothing_there(tmp_path):
    mnist, photos = write_mnist(tmp_path / "mnist"), write_npz_folder(tmp_path / "photos")
    before = sorted(tmp_path.rglob("*"))
    data = open_images(DataConfig(digits=mnist, backgrounds=photos, n_train=64, n_val=8, n_test=64))
    assert not data.stand_in
    assert "MNIST" in data.source and "photos" in data.source
    assert sorted(tmp_path.rglob("*")) == before
    dimmed = np.load(photos / "test.npz")["images"] // 2
    for name, rows in data.splits.items():
        found = [(dimmed == image).all(3).mean((1, 2)).max() >= 0.75 for image in data.images[rows]]
        assert set(found) == {name == "test"}


def test_other_digits_and_more_training_images():
    assert open_images(DataConfig(glyphs=(6, 7, 8), **SMALL)).classes["digit"] == ["6", "7", "8"]
    few, more = (open_images(DataConfig(**SMALL | {"n_train": count})) for count in (64, 640))
    assert np.array_equal(few.images[few.splits["test"]], more.images[more.splits["test"]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"size": 8}, "data.size=8"), ({"glyphs": (2, 2)}, "repeats"), ({"digits": "nowhere"}, "download=True")],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        open_images(DataConfig(**settings))


def test_glyphs_are_resampled_as_pillow_does(monkeypatch):
    monkeypatch.setattr(cdp, "_GLYPH_SCALES", (1, 1))
    glyph = np.random.default_rng(0).integers(64, 192, (8, 8)).astype(np.uint8)
    padded = Image.fromarray(np.pad(glyph, 2).astype(np.float32))
    ink = np.asarray(padded.resize((16, 16), Image.Resampling.BICUBIC, (2, 2, 10, 10)))
    [mask] = cdp._glyph_masks(glyph[None], 16, np.random.default_rng(0))
    assert np.allclose(mask, np.clip((ink / ink.max() - 0.2) / 0.55, 0, 1), atol=1e-4)


def test_the_sample_digits_are_scikit_learns():
    from sklearn.datasets import load_digits

    (glyphs, values), truth = samples.sample_digits(), load_digits()
    assert np.array_equal(values, truth.target)
    assert np.abs(glyphs / 255 - truth.images / 16).max() < 0.003


def inked_quadrants(data):
    """[images, 4]: the colour of each quadrant's ink, or −1."""
    brightest = data.images.reshape(-1, 2, 16, 2, 16, 3).max((2, 4)).reshape(-1, 4, 1, 3)
    matches = ((brightest == 255) == (np.array(list(cdp.COLORS.values())) == 255)).all(3)
    return np.where(matches.any(2), matches.argmax(2), -1)


@pytest.mark.slow
@pytest.mark.parametrize("difficulty", [0.25, 1])
def test_decoys_come_as_often_as_asked_and_leave_the_labels_true(difficulty):
    data = open_images(DataConfig(difficulty=difficulty, **SMALL))
    inks, color = inked_quadrants(data), data.labels["color"]
    is_labelled = np.arange(4) == data.labels["position"][:, None]
    assert np.array_equal(inks[is_labelled], color)
    others = inks[~is_labelled].reshape(-1, 3)
    assert np.mean(others >= 0) == pytest.approx(difficulty, abs=0.03)
    assert np.mean((others == color[:, None])[others >= 0]) == pytest.approx(0.25, abs=0.05)
    assert data.fingerprint != open_images(DataConfig(**SMALL)).fingerprint and "difficulty" in data.source


def test_decoys_need_a_digit_that_is_no_label():
    with pytest.raises(InputError, match="fewer glyphs"):
        open_images(DataConfig(difficulty=0.5, glyphs=tuple(range(10)), **SMALL))
