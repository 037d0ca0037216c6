"""Mosaics: one labelled image for each source, side by side over a background."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mi_ray.config.capacity import tile_grid, tile_size
from mi_ray.config.estimator_trial import KnownMIConfig
from mi_ray.data.imageset import ImageSet
from mi_ray.errors import InputError
from mi_ray.known_mi.exemplars import Exemplars

MOST_PIXELS = 2**28  # of tiles, and of backgrounds; a larger set is thinned evenly


def grey_images(data: ImageSet, size: tuple[int, int]) -> tuple[Tensor, np.ndarray]:
    """The training images as uint8 (N, *size), and their rows. Resizing here makes a batch a mere copy."""
    rows = data.splits["train"]
    rows = rows[:: math.ceil(len(rows) * math.prod(size) / MOST_PIXELS)]
    parts = []
    for part in np.array_split(
        rows, min(len(rows), math.ceil(len(rows) * max(data.side, *size) ** 2 / 2**22))
    ):
        grey = torch.from_numpy(np.asarray(data.images[part])).float().mean(3)[:, None]
        resized = functional.interpolate(grey, size, mode="bicubic", antialias=True)
        parts.append(resized[:, 0].round_().clamp_(0, 255).byte())
    return torch.cat(parts), rows


class Mosaics(Exemplars):
    def __init__(
        self, config: KnownMIConfig, images: ImageSet, backgrounds: ImageSet | None, device: torch.device
    ) -> None:
        if not images.labels:
            raise InputError(f"data.images needs labels, but there are none in {images.source}.")
        if not images.has_classes:
            raise InputError(
                f"data.images needs a class for every image; {images.source} has not. Use other images."
            )
        tiles, rows = grey_images(images, tile_size(config.tiles, *config.size))
        super().__init__(
            tiles.to(device), images.labels[images.tasks[0]][rows], config.sources, images.source
        )
        self.shape, self.nuisance = (config.channels, *config.size), config.nuisance
        self.grid = tile_grid(config.tiles)
        self.backgrounds = (
            None if backgrounds is None else grey_images(backgrounds, config.size)[0].to(device)
        )

    def show(self, labels: Tensor) -> Tensor:
        """(N, sources) -> (N, channels, height, width) in [0, 1]."""
        (channels, height, width), (rows, columns) = self.shape, self.grid
        tiles = functional.pad(self.pick(labels), (0, 0, 0, 0, 0, channels * rows * columns - self.sources))
        mosaic = tiles.unflatten(1, (channels, rows, columns)).transpose(3, 4).flatten(4).flatten(2, 3)
        mosaic = functional.pad(mosaic, (0, width - mosaic.shape[3], 0, height - mosaic.shape[2]))
        ink = mosaic.float().div_(255)
        if self.backgrounds is None:
            return ink
        chosen = torch.randint(len(self.backgrounds), (len(labels),), device=labels.device)
        return self._over(ink, self.backgrounds.index_select(0, chosen)[:, None])

    def as_shown(self, rows: np.ndarray) -> np.ndarray:
        ink = torch.from_numpy(super().as_shown(rows)) / 255
        if self.backgrounds is None:
            return ink.numpy()
        chosen = np.random.default_rng(0).integers(len(self.backgrounds), size=len(rows))
        corners = self.backgrounds[:, : self.items.shape[1], : self.items.shape[2]].cpu()
        return self._over(ink, corners[chosen].flatten(1)).numpy()

    def _over(self, ink: Tensor, background: Tensor) -> Tensor:
        """White ink over η times the background. Adding and clipping instead would erase faint strokes."""
        return torch.addcmul(ink, 1 - ink, background.float(), value=self.nuisance / 255)
