"""SimCLR's augmentations for a whole batch, with separate random parameters for each image.

Crop, flip and blur are one small matrix per image and axis; brightness, contrast, saturation and grey
are one 3×3 matrix per image. No shape depends on a random draw, so a GPU never waits for the host.
"""

import math

import torch
from torch import Tensor

from mi_ray.config.augment import AugmentConfig
from mi_ray.plugins import Plugin

LUMA = (0.2989, 0.587, 0.114)
CROP_TRIES = 10


def _uniform(low: float, high: float, *shape: int, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def _factor_range(strength: float) -> tuple[float, float]:
    return max(0, 1 - 0.8 * strength), 1 + 0.8 * strength


def crop_boxes(
    count: int, min_scale: float, device: torch.device, max_scale: float = 1
) -> tuple[Tensor, Tensor]:
    """The start and length of each crop, (N, 2) as shares of the height and width."""
    area = _uniform(min_scale, max_scale, count, CROP_TRIES, device=device)
    aspect = _uniform(-math.log(4 / 3), math.log(4 / 3), count, CROP_TRIES, device=device).exp()
    sides = torch.stack([area / aspect, area * aspect], dim=2).sqrt()  # (N, tries, 2)
    fits, first = (sides <= 1).all(2).max(1)
    length = sides.gather(1, first.view(-1, 1, 1).expand(-1, 1, 2)).squeeze(1)
    length = torch.where(fits[:, None], length, 1.0)
    return torch.rand_like(length) * (1 - length), length


def resampling(start: Tensor, length: Tensor, inputs: int, outputs: int) -> Tensor:
    """Bilinear weights (..., outputs, inputs) that stretch a span of one axis; antialiased if it shrinks."""
    start, length = start[..., None] * inputs, length[..., None] * inputs
    centres = start + length * (torch.arange(outputs, device=start.device) + 0.5) / outputs - 0.5
    centres = torch.minimum(torch.maximum(centres, start), start + length - 1)
    weights = (centres[..., None] - torch.arange(inputs, device=start.device)).abs_()
    if inputs > outputs:
        weights = weights.div_((length[..., None] / outputs).clamp(min=1)).neg_().add_(1).relu_()
        return weights / weights.sum(-1, keepdim=True)
    return weights.neg_().add_(1).relu_()


def blurring(sigma: Tensor, kernel: int, side: int) -> Tensor:
    """Gaussian weights (N, side, side), renormalised at the edges."""
    pixels = torch.arange(side, device=sigma.device)
    distance = (pixels[:, None] - pixels).abs()
    weights = torch.exp(-0.5 * (distance / sigma.view(-1, 1, 1)) ** 2) * (distance <= kernel // 2)
    return weights / weights.sum(2, keepdim=True)


def shift_hue(pixels: Tensor, turn: Tensor) -> Tensor:
    """Turns the HSV hue of (N, 3, pixels) by `turn` (N,) of a full circle."""
    red, green, blue = pixels.unbind(1)
    high = torch.maximum(torch.maximum(red, green), blue)
    low = torch.minimum(torch.minimum(red, green), blue)
    chroma = high - low
    # Each channel is a trapezoid in hue, so the hue's distance from red, in sixths, has a closed form.
    distance = (green + blue - 2 * red).div_(chroma + 1e-12)
    distance = torch.where(
        red == high, distance + 2, torch.where(red == low, distance + 1, distance * 0.5 + 1.5)
    )
    hue = torch.copysign(distance, green - blue).add_(6 * turn[:, None])
    offsets = torch.arange(3, device=pixels.device).view(1, 3, 1) * 2
    away = (hue[:, None] - offsets).div_(6)
    away = away.sub_(away.round()).abs_()  # from each channel's own hue, in turns
    return torch.addcmul(high[:, None], chroma[:, None], away.mul_(6).sub_(1).clamp_(0, 1), value=-1)


class Augment:
    """Maps float images (N, 3, H, W) in [0, 1] to one random view of each, (N, 3, side, side)."""

    def __init__(self, config: AugmentConfig, side: int, device: torch.device) -> None:
        self.config, self.side, self.device = config, side, device
        self._custom = config.custom.load() if isinstance(config.custom, Plugin) else None
        self._identity = torch.eye(3, device=device)
        self._to_grey = torch.tensor([LUMA] * 3).to(device)

    def __call__(self, images: Tensor) -> Tensor:
        count, config = len(images), self.config
        pixels = self._crop(images).view(count, 3, -1)
        if config.jitter > 0 and config.jitter_probability > 0:
            pixels = self._jitter(pixels)
        if config.grey_probability > 0:
            grey = self._chosen(config.grey_probability, count).view(-1, 1, 1)
            pixels = torch.where(grey, self._to_grey, self._identity) @ pixels
        views = pixels.view(count, 3, self.side, self.side)
        if config.blur_kernel > 1:
            sigma = _uniform(0.1, 2.0, count, device=self.device)
            sigma = torch.where(self._chosen(config.blur_probability, count), sigma, 1e-3)
            weights = blurring(sigma, config.blur_kernel, self.side)[:, None]
            views = weights @ views @ weights.mT
        if config.solarize_probability > 0:
            # min(x, 1 − x) inverts the bright half; min(x, 2 − x) leaves an image as it is.
            mirror = 2.0 - self._chosen(config.solarize_probability, count).float().view(-1, 1, 1, 1)
            views = torch.minimum(views, mirror - views)
        if self._custom is not None:
            views = self._custom(views)
        return views.contiguous(memory_format=torch.channels_last)

    def _chosen(self, probability: float, count: int) -> Tensor:
        return torch.rand(count, device=self.device) < probability

    def _crop(self, images: Tensor) -> Tensor:
        count, _, inputs, _ = images.shape
        start, length = crop_boxes(count, self.config.crop_scale, self.device, self.config.crop_max)
        rows, columns = resampling(start, length.clamp(min=1 / inputs), inputs, self.side).unbind(1)
        flipped = self._chosen(self.config.flip_probability, count).view(-1, 1, 1)
        columns = torch.where(flipped, columns.flip(1), columns)
        # Channels last makes the first product a plain (side, H) @ (H, W·3) for each image.
        tall = rows @ images.permute(0, 2, 3, 1).reshape(count, inputs, inputs * 3)
        tall = tall.view(count, self.side, inputs, 3).permute(0, 3, 1, 2).reshape(count, -1, inputs)
        return tall @ columns.mT  # (N, 3·side, side)

    def _jitter(self, pixels: Tensor) -> Tensor:
        count, strength = len(pixels), self.config.jitter
        active = self._chosen(self.config.jitter_probability, count)
        low, high = _factor_range(strength)
        factor = _uniform(low, high, 3, count, 1, 1, device=self.device)
        turn = _uniform(-1, 1, count, device=self.device) * min(0.2 * strength, 0.5) * active
        # At each of three stages an image gets brightness (0), contrast (1) or saturation (2).
        operation = torch.rand(3, count, 1, 1, device=self.device).argsort(0)
        if self.config.jitter_saturation != 1:
            least, most = _factor_range(strength * self.config.jitter_saturation)
            factor = torch.where(
                operation == 2, least + (factor - low) * (most - least) / (high - low), factor
            )
        factor = torch.where(active.view(-1, 1, 1), factor, 1.0)
        matrices = factor * self._identity + (1 - factor) * (operation == 2) * self._to_grey
        pull_to_mean = (1 - factor) * (operation == 1)
        # Hue comes before one of the stages, or last: a random quarter of the batch for each place.
        quarters = torch.randperm(count, device=self.device).tensor_split(4)
        for stage, chosen in enumerate(quarters):
            pixels.index_copy_(0, chosen, shift_hue(pixels.index_select(0, chosen), turn[chosen]))
            if stage < 3:
                mean = self._to_grey @ pixels.mean(2, keepdim=True)
                pixels = (matrices[stage] @ pixels).add_(pull_to_mean[stage] * mean).clamp_(0, 1)
        return pixels
