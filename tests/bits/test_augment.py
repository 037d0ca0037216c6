import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from mi_ray.bits.augment import STRENGTHS, Strength, augment, warp
from mi_ray.runtime import seeded

CPU = torch.device("cpu")


def test_warp_is_scipys_with_nearest_fill():
    image = np.random.default_rng(0).random((20, 20), np.float32)

    def warped(angle=0.0, shift=(0.0, 0.0), scale=1.0):
        return warp(torch.tensor(image)[None, None], *map(torch.tensor, ([angle], [shift], [scale])))[
            0, 0
        ].numpy()

    nearest = {"order": 1, "mode": "nearest"}
    assert warped(0.3) == pytest.approx(
        ndimage.rotate(image, math.degrees(0.3), reshape=False, **nearest), abs=1e-4
    )
    assert warped(shift=(0.1, -0.05)) == pytest.approx(ndimage.shift(image, (-1, 2), **nearest), abs=1e-4)
    assert warped(scale=1.1) == pytest.approx(
        ndimage.affine_transform(image, [1.1, 1.1], -0.95, **nearest), abs=1e-4
    )


@pytest.mark.parametrize(("name", "degrees", "contrast"), [("paper", 5.73, 0.1), ("code", 36, 0.2)])
def test_each_image_gets_its_own_draw_within_the_published_range(name, degrees, contrast):
    ramps = torch.linspace(0.3, 0.7, 17).expand(400, 3, 17, 17)
    with seeded(CPU, 0):
        views = augment(ramps, Strength(STRENGTHS[name].rotation, STRENGTHS[name].contrast, 0, 0))[:, 0]
    down, across = views[:, 9, 8] - views[:, 8, 8], views[:, 8, 9] - views[:, 8, 8]
    angles, slopes = torch.atan2(down, across).rad2deg(), torch.hypot(down, across) / 0.025
    assert [angles.min(), angles.max()] == pytest.approx([-degrees, degrees], rel=0.03)
    assert [slopes.min(), slopes.max()] == pytest.approx([1 - contrast, 1 + contrast], abs=0.01)
