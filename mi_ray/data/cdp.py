"""CDP (Lee 2023): a digit in one of four colours, at one of four positions, over a photograph.

The attributes are uniform, independent, and readable without error from the image. So the MI
between two images that share some of them is known: the entropy of what they share.

With `data.difficulty`, the digit is smaller and moves more, and other quadrants hold decoys: digits that
are not among `data.glyphs`, in colours of their own. The labels are those of the one digit that is.
"""

from pathlib import Path

import numpy as np

from mi_ray.config.data import DataConfig
from mi_ray.data import samples
from mi_ray.data.cache.building import cached, file_stamps
from mi_ray.data.cache.entry import ImageWriter
from mi_ray.data.imageset import SPLITS, ImageSet
from mi_ray.data.opening import open_images
from mi_ray.data.readers.idx import read_mnist, require_mnist
from mi_ray.data.splits import FRACTIONS, stratified_split
from mi_ray.errors import InputError

COLORS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "white": (255, 255, 255)}
POSITIONS = ("upper left", "upper right", "lower left", "lower right")
SMALLEST_SIDE = 16
_GLYPH_SCALES = (0.875, 1.0)  # of the quadrant
_SMALLEST_SCALE = 0.625  # at difficulty 1

Glyphs = tuple[np.ndarray, np.ndarray]  # uint8 (N, H, W), and the digit that each one shows


def open_cdp(config: DataConfig) -> ImageSet:
    side = config.size or samples.DEFAULT_SIDE
    if side < SMALLEST_SIDE:
        raise InputError(f"data.size={side} is too small to draw CDP's digits. Use {SMALLEST_SIDE} or more.")
    if len(set(config.glyphs)) < len(config.glyphs):
        raise InputError(f"data.glyphs={list(config.glyphs)} repeats a digit. Name each one once.")
    mnist = require_mnist(config.digits, "data.digits") if config.digits else None
    photos = None
    if config.backgrounds:
        photos = open_images(
            DataConfig(
                name="images", path=config.backgrounds, size=side, skip_bad=config.skip_bad, seed=config.seed
            )
        )
    key = [
        *samples.generated_key(config),
        config.glyphs,
        "legible glyphs",
        mnist and file_stamps(mnist),
        photos and [photos.fingerprint, photos.source, photos.notes],
    ]
    key += [config.difficulty, "decoys"] if config.difficulty else []
    return cached("cdp", key, lambda writer: _build(config, side, mnist, photos, writer))


def _build(
    config: DataConfig, side: int, mnist: list[Path] | None, photos: ImageSet | None, writer: ImageWriter
) -> ImageSet:
    splits, pools = samples.generated_splits(config), _glyph_pools(config, mnist)
    paint = _set_painter(photos) if photos else samples.photo_painter()
    writer.start(sum(map(len, splits.values())), side)
    attributes, n_glyphs = [], {}
    for split, rows in splits.items():
        rng = samples.split_rng(config, split)
        color, digit, position = drawn = _balanced_attributes(len(rows), len(config.glyphs), rng)
        glyphs, values = pools[split]
        decoys = glyphs[~np.isin(values, config.glyphs)]
        if config.difficulty and not len(decoys):
            raise InputError(
                "data.difficulty draws its decoys from the digits that data.glyphs leaves out, and there are "
                "none. Name fewer glyphs, or set data.difficulty=0."
            )
        chosen = np.empty(len(rows), np.int64)
        for index, value in enumerate(config.glyphs):
            candidates = rng.permutation(np.flatnonzero(values == value))
            if not len(candidates):
                raise InputError(
                    f"data.digits: {config.digits} has too few images of the digit {value} to give the "
                    f"{split} split its own. Use the whole of MNIST, or change data.glyphs."
                )
            chosen[digit == index] = np.resize(candidates, np.sum(digit == index))
        for chunk in samples.chunks(len(rows), side):
            masks = _glyph_masks(glyphs[chosen[chunk]], side // 2, rng, config.difficulty)
            # At half brightness no photograph can imitate a stroke, so the labels are always readable.
            images = paint(split, len(masks), side, rng) // 2
            _draw(images, masks, color[chunk], position[chunk])
            if config.difficulty:
                _draw_decoys(images, decoys, position[chunk], config, rng)
            writer.append(images)
        attributes.append(drawn)
        n_glyphs[split] = len(np.unique(chosen))

    color, digit, position = np.concatenate(attributes, axis=1)
    everything = (color * len(config.glyphs) + digit) * len(POSITIONS) + position
    labels = {"all": everything, "color": color, "digit": digit, "position": position}
    digits = [str(value) for value in config.glyphs]
    names = [f"{c} {d} {p}" for c in COLORS for d in digits for p in POSITIONS]
    classes = {"all": names, "color": list(COLORS), "digit": digits, "position": list(POSITIONS)}
    source = f"CDP: {'MNIST' if mnist else 'scikit-learn'} digits ({', '.join(digits)}) over " + (
        photos.source if photos else "patches of scikit-learn's two photographs"
    )
    source += f", at difficulty {config.difficulty:g}" if config.difficulty else ""
    notes = [f"Backgrounds: {note}" for note in photos.notes] if photos else []
    if n_glyphs["test"] < config.n_test:
        notes.append(
            f"The test images reuse {n_glyphs['test']:,} handwritten glyphs, which no other split has. "
            "Intervals cover other images of these glyphs, not other handwriting."
        )
    return ImageSet(writer.finish(), labels, classes, splits, source, not (mnist and photos), tuple(notes))


def _glyph_pools(config: DataConfig, mnist: list[Path] | None) -> dict[str, Glyphs]:
    """Disjoint glyphs for each split. MNIST's own test set serves the test split."""
    (glyphs, values), *held_out = read_mnist(mnist) if mnist else [_legible(*samples.sample_digits())]
    parts = stratified_split(values, len(values), FRACTIONS[:2] if held_out else FRACTIONS, config.seed)
    return dict(zip(SPLITS, [(glyphs[rows], values[rows]) for rows in parts] + held_out, strict=True))


def _legible(glyphs: np.ndarray, values: np.ndarray) -> Glyphs:
    """Those whose three nearest other glyphs show the same digit.

    The stated MI is true only if the digit can be read without error, and at 8×8 a few cannot.
    """
    flat = glyphs.reshape(len(glyphs), -1).astype(np.float64)
    distances = (flat**2).sum(1) - 2 * flat @ flat.T  # up to a constant in each row
    nearest = np.argsort(distances, axis=1, kind="stable")[:, 1:4]
    kept = (values[nearest] == values[:, None]).all(1)
    return glyphs[kept], values[kept]


def _set_painter(photos: ImageSet) -> samples.Painter:
    return lambda split, count, side, rng: np.array(photos.images[rng.choice(photos.splits[split], count)])


def _balanced_attributes(count: int, n_digits: int, rng: np.random.Generator) -> np.ndarray:
    """(3, count): colour, digit, position. A Latin order keeps each one balanced in a partial round too."""
    turn, digit = np.divmod(rng.permutation(count), n_digits)
    return np.stack([(turn + digit) % 4, digit, (turn + turn // 4 + digit) % 4])


def _glyph_masks(
    glyphs: np.ndarray, cell: int, rng: np.random.Generator, difficulty: float = 0
) -> np.ndarray:
    """Opacity (B, cell, cell): each glyph at a random scale and offset, wholly inside the cell."""
    inked = (glyphs.max(2) > 32, glyphs.max(1) > 32)  # rows (B, H), columns (B, W)
    starts = np.stack([line.argmax(1) for line in inked])  # (2, B)
    spans = np.stack([line.shape[1] - line[:, ::-1].argmax(1) for line in inked]) - starts
    smallest, largest = _GLYPH_SCALES
    smallest += difficulty * (_SMALLEST_SCALE - smallest)
    zoom = cell * rng.uniform(smallest, largest, len(glyphs)) / spans.max(0)  # (B,)
    room = cell - spans * zoom
    margins = room / 2 + np.minimum(room, cell / 8 + difficulty * cell / 2) * rng.uniform(
        -0.5, 0.5, room.shape
    )

    # Resampling is separable: one (cell, H) and one (cell, W) matrix of weights for each glyph.
    weights = []
    width = np.maximum(1, 1 / zoom)[:, None, None]
    for start, margin, length in zip(starts, margins, glyphs.shape[1:], strict=True):
        centres = start[:, None] + (np.arange(cell) + 0.5 - margin[:, None]) / zoom[:, None]
        distances = np.abs(centres[:, :, None] - (np.arange(length) + 0.5))
        weights.append(_cubic(distances / width) / width)
    ink = weights[0] @ glyphs @ weights[1].transpose(0, 2, 1)
    ink /= np.maximum(ink.max((1, 2), keepdims=True), 1e-6)
    # Opaque strokes with a soft edge. A hard threshold would fill the loops of small glyphs.
    return np.clip((ink - 0.2) / 0.55, 0, 1).astype(np.float32)


def _cubic(distance: np.ndarray) -> np.ndarray:
    """The Catmull-Rom kernel, as in bicubic resizing."""
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, -0.5 * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, far * (distance < 2))


def _draw_decoys(
    images: np.ndarray, glyphs: np.ndarray, position: np.ndarray, config: DataConfig, rng: np.random.Generator
) -> None:
    """Each other quadrant gets one with the chance `difficulty`. Its glyph and colour owe nothing to the labels."""
    count = len(images)
    for step in range(1, len(POSITIONS)):
        masks = _glyph_masks(rng.choice(glyphs, count), images.shape[1] // 2, rng, config.difficulty)
        masks *= (rng.random(count) < config.difficulty)[:, None, None]
        _draw(images, masks, rng.integers(len(COLORS), size=count), (position + step) % len(POSITIONS))


def _draw(images: np.ndarray, masks: np.ndarray, color: np.ndarray, position: np.ndarray) -> None:
    cell, inks = masks.shape[1], np.array(list(COLORS.values()), np.float32)[color]
    for index in range(len(POSITIONS)):
        top, left = (half * (images.shape[1] - cell) for half in divmod(index, 2))
        here = position == index
        quadrant = (here, slice(top, top + cell), slice(left, left + cell))
        opacity = masks[here, :, :, None]
        images[quadrant] = np.rint(images[quadrant] * (1 - opacity) + inks[here, None, None] * opacity)
