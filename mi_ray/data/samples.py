"""Image sets that need no download: scikit-learn's photographs and digits, and noise."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version

import numpy as np
from PIL import Image

from mi_ray.config.data import DataConfig
from mi_ray.data.cache.building import cached
from mi_ray.data.cache.entry import ImageWriter
from mi_ray.data.imageset import SPLITS, ImageSet
from mi_ray.data.splits import FRACTIONS, stratified_split

# function(split, count, side, rng) -> uint8 (count, side, side, 3)
Painter = Callable[[str, int, int, np.random.Generator], np.ndarray]

DEFAULT_SIDE = 32
# Each photograph is cut into these tiles, and each tile serves one split (an index into SPLITS).
# They are interleaved so that all splits see sky, buildings, petals and leaves.
_TILE_SPLITS = ((0, 2, 0, 0, 1, 0), (0, 0, 1, 0, 0, 2), (2, 0, 0, 2, 0, 0), (0, 1, 0, 0, 2, 0))


def sample_digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's handwritten digits: uint8 (1797, 8, 8), and their values."""
    from sklearn.datasets import load_digits  # slow to import, and a cached set does not need it

    digits = load_digits()
    return np.rint(digits.images * (255 / 16)).astype(np.uint8), digits.target.astype(np.int64)


def photo_painter() -> Painter:
    """Cuts random patches, of varied scale, from the regions of the photographs that a split owns."""
    from sklearn.datasets import load_sample_images

    tiles: dict[str, list[Image.Image]] = {name: [] for name in SPLITS}
    for photo in map(Image.fromarray, load_sample_images().images):
        edge = min(photo.height // len(_TILE_SPLITS), photo.width // len(_TILE_SPLITS[0]))
        for (row, column), split in np.ndenumerate(_TILE_SPLITS):
            box = (column * edge, row * edge, (column + 1) * edge, (row + 1) * edge)
            tiles[SPLITS[split]].append(photo.crop(box))

    def paint(split: str, count: int, side: int, rng: np.random.Generator) -> np.ndarray:
        spans = rng.integers(edge // 4, edge * 3 // 4, count)
        lefts, tops = rng.integers(0, edge - spans + 1, (2, count))
        boxes = np.stack([lefts, tops, lefts + spans, tops + spans], 1).tolist()
        pixels = bytearray()
        for tile, box in zip(rng.integers(len(tiles[split]), size=count), boxes, strict=True):
            pixels += tiles[split][tile].resize((side, side), Image.Resampling.BILINEAR, box).tobytes()
        patches = np.frombuffer(pixels, np.uint8).reshape(count, side, side, 3)
        mirrored = rng.random(count) < 0.5
        patches[mirrored] = patches[mirrored, :, ::-1]
        return patches

    return paint


def generated_splits(config: DataConfig) -> dict[str, np.ndarray]:
    counts = (config.n_train, config.n_val, config.n_test)
    return dict(zip(SPLITS, np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]), strict=True))


def generated_key(config: DataConfig) -> list[object]:
    """What every generated set depends on."""
    library = version("scikit-learn")
    return [library, config.size or DEFAULT_SIDE, config.seed, config.n_train, config.n_val, config.n_test]


def split_rng(config: DataConfig, split: str) -> np.random.Generator:
    """One stream for each source and split: more training images leave the test images as they were."""
    return np.random.default_rng([config.seed, SPLITS.index(split), *config.name.encode()])


def chunks(count: int, side: int) -> Iterator[slice]:
    """Runs of about a million pixels."""
    step = max(1, 2**20 // side**2)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _build_unlabelled(config: DataConfig, paint: Painter, source: str, writer: ImageWriter) -> ImageSet:
    side, splits = config.size or DEFAULT_SIDE, generated_splits(config)
    writer.start(sum(map(len, splits.values())), side)
    for split, rows in splits.items():
        rng = split_rng(config, split)
        for chunk in chunks(len(rows), side):
            writer.append(paint(split, chunk.stop - chunk.start, side, rng))
    return ImageSet(writer.finish(), {}, {}, splits, source, stand_in=config.name == "photos")


def open_photos(config: DataConfig) -> ImageSet:
    def build(writer: ImageWriter) -> ImageSet:
        return _build_unlabelled(config, photo_painter(), "patches of scikit-learn's two photographs", writer)

    return cached("photos", generated_key(config), build)


def open_noise(config: DataConfig) -> ImageSet:
    def paint(split: str, count: int, side: int, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(0, 256, (count, side, side, 3), dtype=np.uint8)

    return cached("noise", generated_key(config), partial(_build_unlabelled, config, paint, "uniform noise"))


def open_digits(config: DataConfig) -> ImageSet:
    """Each of the 1,797 digits at most once; `n_train`, `n_val` and `n_test` are upper limits."""

    def build(writer: ImageWriter) -> ImageSet:
        (glyphs, values), side = sample_digits(), config.size or DEFAULT_SIDE
        writer.start(len(glyphs), side)
        for glyph in glyphs:
            image = Image.fromarray(glyph).resize((side, side), Image.Resampling.BICUBIC)
            writer.append(np.asarray(image.convert("RGB"))[None])
        splits = {}
        parts = stratified_split(values, len(values), FRACTIONS, config.seed)
        for (name, wanted), rows in zip(generated_splits(config).items(), parts, strict=True):
            shares = (len(wanted), max(0, len(rows) - len(wanted)))
            splits[name] = rows[stratified_split(values[rows], len(rows), shares, config.seed)[0]]
        classes = {"label": [str(value) for value in range(10)]}
        source = "scikit-learn's handwritten digits"
        return ImageSet(writer.finish(), {"label": values}, classes, splits, source, stand_in=True)

    return cached("digits", generated_key(config), build)
