"""SimCLR's augmentations for a whole batch, with separate random parameters for each image.

Crop, flip and blur are one small matrix per image and axis; brightness, contrast, saturation and grey
are one 3×3 matrix per image. The host draws each image's few numbers, and the device touches only pixels: so a
seed gives the same views on any device, and a GPU gets few launches. No shape depends on a draw, and nothing is
read back, so the host never waits for it.
"""

import math

import torch
from torch import Tensor

from mi_ray.config.augment import AugmentConfig
from mi_ray.data.batches import sent_to
from mi_ray.plugins import Plugin

LUMA = (0.2989, 0.587, 0.114)
CROP_TRIES = 10
HOST = torch.device("cpu")


def _uniform(low: float, high: float, *shape: int, device: torch.device = HOST) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def _chosen(probability: float, *shape: int) -> Tensor:
    return torch.rand(shape, device=HOST) < probability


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


def resampling(
    start: Tensor,
    length: Tensor,
    inputs: int,
    outputs: int,
    mirrored: Tensor | None = None,
    device: torch.device | None = None,
) -> Tensor:
    """Bilinear weights (..., outputs, inputs) that stretch a span of one axis; antialiased if it shrinks."""
    device, start, length = device or start.device, start[..., None] * inputs, length[..., None] * inputs
    places = torch.linspace(0.5 / outputs, 1 - 0.5 / outputs, outputs, device=start.device)
    centres = torch.addcmul(start - 0.5, length, places).clamp_(start, (start + length).sub_(1))
    if mirrored is not None:
        centres = torch.where(mirrored[..., None], centres.flip(-1), centres)
    weights = (sent_to(device, centres)[..., None] - torch.arange(inputs, device=device)).abs_()
    if inputs > outputs:
        reach = sent_to(device, (length[..., None] / outputs).clamp_(min=1))
        weights = torch.sub(reach, weights, out=weights).relu_()
        return weights.div_(weights.sum(-1, keepdim=True))
    return weights.neg_().add_(1).relu_()


def blurring(sigma: Tensor, kernel: int, side: int) -> Tensor:
    """Gaussian weights (N, side, side), renormalised at the edges."""
    pixels = torch.arange(side, device=sigma.device)
    distance = (pixels[:, None] - pixels).abs()
    weights = torch.exp(-0.5 * (distance / sigma.view(-1, 1, 1)) ** 2) * (distance <= kernel // 2)
    return weights / weights.sum(2, keepdim=True)


def shift_hue(pixels: Tensor, turn: Tensor) -> Tensor:
    """Turns the HSV hue of (N, 3, pixels) by `turn` (N,) of a full circle."""
    red, green, blue = pixels.split(1, dim=1)
    high = pixels.amax(1, keepdim=True)
    chroma = (high - pixels.amin(1, keepdim=True)).clamp_(min=1e-12)
    # Each channel is a trapezoid in hue, so the hue's distance from red, in sixths, has a closed form.
    lean = (green + blue).sub_(red, alpha=2).div_(chroma)  # from −2 at red to 2 at cyan
    hue = lean.sub_(lean.clamp(-1, 1), alpha=0.5).add_(1.5).copysign_(green - blue)
    # How far the new hue is from each channel's own, in turns. The offsets keep `frac` from negative numbers.
    offsets = turn.view(-1, 1, 1) + torch.linspace(2.5, 2.5 - 2 / 3, 3, device=turn.device)[:, None]
    away = torch.add(sent_to(pixels.device, offsets), hue, alpha=1 / 6).frac_().sub_(0.5).abs_()
    # A channel is at its highest within a sixth of its own hue, and at its lowest beyond a third.
    return torch.addcmul(high.add_(chroma), chroma, away.clamp_(1 / 6, 1 / 3), value=-6, out=away)


def _recolour(pixels: Tensor, matrices: Tensor) -> None:
    """In place. `matrices` is (N, 3, 6): one half acts on each pixel, the other on the image's mean pixel."""
    of_pixel, of_mean = matrices.split(3, dim=2)
    shift = torch.bmm(of_mean, pixels.mean(2, keepdim=True))
    torch.clamp(torch.baddbmm(shift, of_pixel, pixels), 0, 1, out=pixels)


class Augment:
    """Maps float images (N, 3, H, W) in [0, 1] to one random view of each, (N, 3, side, side)."""

    def __init__(self, config: AugmentConfig, side: int, device: torch.device) -> None:
        self.config, self.side, self.device = config, side, device
        self._custom = config.custom.load() if isinstance(config.custom, Plugin) else None
        self._identity, self._to_grey = torch.eye(3, device=HOST), torch.tensor([LUMA] * 3, device=HOST)
        self._columns_only = torch.tensor([False, True], device=HOST)
        # For `_recolour`. Brightness, contrast and saturation blend an image with black, its mean grey, its greys.
        self._unchanged = torch.eye(3, 6, device=HOST)
        self._blended_with = torch.zeros(3, 3, 6, device=HOST)
        self._blended_with[1, :, 3:] = self._blended_with[2, :, :3] = self._to_grey

    def __call__(self, images: Tensor) -> Tensor:
        count, config = len(images), self.config
        pixels = self._crop(images).view(count, 3, -1)
        if config.jitter > 0 and config.jitter_probability > 0:
            pixels = self._jitter(pixels)
        if config.grey_probability > 0:
            matrices = torch.where(
                _chosen(config.grey_probability, count, 1, 1), self._to_grey, self._identity
            )
            pixels = torch.bmm(sent_to(self.device, matrices), pixels)
        views = pixels.view(count, 3, self.side, self.side)
        if config.blur_kernel > 1:
            sigma = _uniform(0.1, 2.0, count)
            sigma = torch.where(_chosen(config.blur_probability, count), sigma, 1e-3)
            weights = blurring(sent_to(self.device, sigma), config.blur_kernel, self.side)[:, None]
            views = weights @ views @ weights.mT
        if config.solarize_probability > 0:
            # min(x, 1 − x) inverts the bright half; min(x, 2 − x) leaves an image as it is.
            mirror = 2.0 - _chosen(config.solarize_probability, count, 1, 1, 1).float()
            views = torch.minimum(views, sent_to(self.device, mirror) - views)
        if self._custom is not None:
            views = self._custom(views)
        return views.contiguous(memory_format=torch.channels_last)

    def _crop(self, images: Tensor) -> Tensor:
        count, _, inputs, _ = images.shape
        start, length = crop_boxes(count, self.config.crop_scale, HOST, self.config.crop_max)
        mirrored = _chosen(self.config.flip_probability, count, 1) & self._columns_only
        weights = resampling(start, length.clamp(min=1 / inputs), inputs, self.side, mirrored, self.device)
        rows, columns = weights.unbind(1)
        # Channels last makes the first product a plain (side, H) @ (H, W·3) for each image.
        tall = torch.bmm(rows, images.permute(0, 2, 3, 1).reshape(count, inputs, inputs * 3))
        tall = tall.view(count, self.side, inputs, 3).permute(0, 3, 1, 2).reshape(count, -1, inputs)
        return torch.bmm(tall, columns.mT)  # (N, 3·side, side)

    def _draw_jitter(self, count: int) -> tuple[Tensor, Tensor]:
        """The matrices of three stages, (3, N, 3, 6), and each image's turn of hue."""
        strength = self.config.jitter
        idle = torch.rand(count, device=HOST) >= self.config.jitter_probability
        (low, high), widest_turn = _factor_range(strength), min(0.2 * strength, 0.5)
        factor, turn = _uniform(low, high, 3, count), _uniform(-widest_turn, widest_turn, count)
        # At each stage an image gets brightness (0), contrast (1) or saturation (2).
        operation = torch.rand(3, count, device=HOST).argsort(0)
        if self.config.jitter_saturation != 1:
            least, most = _factor_range(strength * self.config.jitter_saturation)
            factor = torch.where(
                operation == 2, least + (factor - low) * (most - least) / (high - low), factor
            )
        factor = factor.masked_fill_(idle, 1).view(3, count, 1, 1)
        return torch.lerp(self._blended_with[operation], self._unchanged, factor), turn.masked_fill_(idle, 0)

    def _jitter(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        matrices, turn = self._draw_jitter(count)
        # Hue comes before one of the stages, or last: a random quarter of the batch for each place. With the
        # quarters in order, a stage comes before the hue for a tail of the batch, and after it for the rest.
        order = torch.randperm(count, device=HOST)
        stages, turn = sent_to(self.device, matrices.index_select(1, order)).unbind(), turn[order]
        cuts = [count // 4 * quarters + min(quarters, count % 4) for quarters in (1, 2, 3)]
        order = sent_to(self.device, order)
        ordered = pixels.index_select(0, order)
        for stage, cut in zip(stages, cuts, strict=True):
            _recolour(ordered[cut:], stage[cut:])
        ordered = shift_hue(ordered, turn)
        for stage, cut in zip(stages, cuts, strict=True):
            _recolour(ordered[:cut], stage[:cut])
        return pixels.index_copy_(0, order, ordered)
