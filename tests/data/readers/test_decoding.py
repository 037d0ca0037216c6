import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFile

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.data.readers import pixels
from mi_ray.data.readers.pixels import Levels, to_square
from mi_ray.errors import InputError
from tests.sample_files import sample_images, write_class_folders

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
GREY = np.stack([RAMP] * 3, axis=2)
COLOR = np.stack([RAMP, RAMP.T, 255 - RAMP], axis=2)


def opened(path, **settings):
    return open_images(DataConfig(name="images", path=path, **settings))


def turned():
    image = Image.fromarray(np.rot90(COLOR))
    image.getexif()[0x0112] = 6  # "turn a quarter clockwise to view"
    return image


def half_transparent():
    return Image.fromarray(np.dstack([COLOR, np.where(RAMP < 128, 255, 0).astype(np.uint8)]))


MODES = {
    "grey.png": (lambda: Image.fromarray(RAMP), GREY),
    "bilevel.png": (lambda: Image.fromarray(RAMP > 99), (GREY > 99) * 255),
    "palette.png": (lambda: Image.fromarray(COLOR).quantize(256), COLOR),
    "opaque.png": (lambda: Image.fromarray(COLOR).convert("RGBA"), COLOR),
    "transparent.png": (half_transparent, np.where(GREY < 128, COLOR, 255)),
    "cmyk.tif": (lambda: Image.fromarray(COLOR).convert("CMYK"), COLOR),
    "deep.png": (lambda: Image.fromarray(RAMP.astype(np.uint16) * 257), GREY),
    "big-endian.tif": (lambda: Image.fromarray((RAMP.astype(np.uint16) * 257).astype(">u2")), GREY),
    "float.tif": (lambda: Image.fromarray(RAMP.astype(np.float32) / 255), GREY),
    "turned.png": (turned, COLOR),
    "turned.tif": (turned, COLOR),
}


@pytest.mark.parametrize("name", MODES)
def test_every_mode_becomes_upright_rgb(tmp_path, name):
    make, expected = MODES[name]
    image = make()
    image.save(tmp_path / name, exif=image.getexif())
    assert np.array_equal(to_square(str(tmp_path / name), 16, 1, Levels()), expected)


@pytest.mark.parametrize("name", ["turned", "cmyk", "large"])
def test_jpegs(tmp_path, name):
    image = {
        "turned": turned(),
        "cmyk": Image.fromarray(COLOR).convert("CMYK"),
        "large": turned().resize((800, 800)),
    }[name]
    image.save(
        tmp_path / "a.jpg", quality=100, subsampling=0, exif=b"" if name == "cmyk" else turned().getexif()
    )
    assert np.abs(to_square(str(tmp_path / "a.jpg"), 16, 1, Levels()) - COLOR.astype(int)).mean() < 2


@given(st.integers(9, 90), st.integers(9, 90), st.sampled_from([1, 0.95, 0.875]))
def test_resizing_is_timms(height, width, crop):
    from torchvision import transforms

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))
    resize = transforms.Resize(int(24 / crop), transforms.InterpolationMode.BICUBIC)
    expected = np.asarray(transforms.CenterCrop(24)(resize(image)), dtype=int)
    assert np.abs(to_square(image, 24, crop, Levels()) - expected).max() == 0


def test_a_thin_strip_gives_its_centre():
    strip = np.zeros((2, 1_000_000), np.uint8)
    strip[:, 499_990:500_010] = 200
    assert (to_square(strip, 224, 1, Levels()) == 200).all()


def test_twelve_bits_in_sixteen_share_one_scale(tmp_path):
    for index, level in enumerate([4095, 2048, 819]):
        Image.fromarray(np.full((16, 16), level, np.uint16)).save(tmp_path / f"{index}.png")
    data = opened(tmp_path)
    assert data.images[:, 0, 0, 0].tolist() == [255, 128, 51]
    assert "4095 as white" in data.notes[0]


@pytest.mark.parametrize(("sizes", "side"), [([(40, 60), (50, 40), (9, 9)], 40), ([(300, 260)] * 3, 224)])
def test_the_side_is_the_images_own_up_to_224(tmp_path, sizes, side):
    for index, size in enumerate(sizes):
        Image.new("RGB", size, (index, 0, 0)).save(tmp_path / f"{index}.png")
    assert opened(tmp_path).side == side


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_truncated_image_is_named_or_skipped_and_counted(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # as a user's script may have set
    write_class_folders(tmp_path, suffix=suffix)
    cut = tmp_path / "cat" / f"0002{suffix}"
    cut.write_bytes(cut.read_bytes()[:-100])
    (tmp_path / "dog" / "empty.png").touch()
    with pytest.raises(InputError, match=rf"2 of 21.*cat/0002{suffix}.*dog/empty.png.*skip_bad"):
        opened(tmp_path)
    data = opened(tmp_path, skip_bad=True)
    assert data.n_images == 19 and "Skipped 2" in data.notes[0] and str(tmp_path) not in data.notes[0]
    images, labels = sample_images(2, 10)
    for label in (0, 1):  # the labels still belong to their images
        means = data.images[data.labels["label"] == label].mean((1, 2))
        assert np.abs(means - images[labels == label].mean((0, 1, 2))).max() < 5
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_too_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "MAX_PIXELS", 2000)
    Image.new("L", (50, 50)).save(write_class_folders(tmp_path) / "cat" / "huge.png")
    with pytest.raises(InputError, match=r"huge.png \(it has more than 2,000 pixels"):
        opened(tmp_path)


@pytest.mark.slow
def test_memory_does_not_hold_the_set(tmp_path, monkeypatch):
    monkeypatch.setattr("mi_ray.data.readers.decoding._MAX_THREADS", 2)
    images = np.zeros((4000, 64, 64, 3), np.uint8)
    images[:, 0, :2, 0] = np.transpose(np.divmod(np.arange(4000), 256))
    np.savez(tmp_path / "a.npz", images=images)
    tracemalloc.start()
    try:
        data = opened(tmp_path / "a.npz")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < images.nbytes / 5
    assert np.array_equal(data.images, images)
