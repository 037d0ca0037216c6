"""What a setting has room for. A sweep asks before any trial starts, so nothing here needs torch."""

import math

from mi_ray.errors import InputError

GAUSSIAN_BITS_PER_SOURCE = 16  # beyond this the noise nears float32's rounding


def check_level(bits: float, sources: int, classes: int | None) -> None:
    """`classes` is None for Gaussians."""
    most = sources * (GAUSSIAN_BITS_PER_SOURCE if classes is None else math.log2(classes))
    if bits > most + 1e-9:
        each = "Gaussians in float32" if classes is None else f"labels of {classes} classes"
        raise InputError(
            f"staircase.bits asks for {bits:g}, but data.sources={sources} {each} carry at most "
            f"{most:.10g} bits. Add sources, or ask for less."
        )


def check_same_classes(image_classes: int, text_classes: int) -> None:
    if image_classes != text_classes:
        raise InputError(
            f"data.images has {image_classes} classes but data.text has {text_classes}. "
            "Keep as many of one as of the other, with data.images.classes."
        )


def check_class_sizes(counts: list[int], name: str) -> None:
    if len(counts) < 2 or min(counts) < 3:
        found = "only one class" if len(counts) < 2 else "a class with fewer than three items"
        raise InputError(f"{name} has {found}. Give two classes or more, each of three items or more.")


def tile_grid(tiles: int) -> tuple[int, int]:
    """Rows and columns: full if that is near enough to square (10 is 2×5), else with blank places."""
    side = math.isqrt(tiles)
    rows = next(count for count in range(side, 0, -1) if tiles % count == 0)
    return (rows, tiles // rows) if tiles <= 3 * rows**2 else (side, math.ceil(tiles / side))


def tile_size(tiles: int, height: int, width: int) -> tuple[int, int]:
    rows, columns = tile_grid(tiles)
    if height < rows or width < columns:
        raise InputError(
            f"data.sources needs {rows}×{columns} tiles, which do not fit in {height}×{width} pixels. "
            f"Raise data.side to {columns} or more."
        )
    return height // rows, width // columns
