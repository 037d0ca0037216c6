import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torchvision.transforms import v2

from mi_ray.config.augment import AugmentConfig
from mi_ray.data.augment import Augment, blurring, crop_boxes, resampling, shift_hue
from mi_ray.data.batches import SameClassPairs

CPU = torch.device("cpu")
NOTHING = {"crop_scale": 1, "flip_probability": 0, "jitter": 0, "grey_probability": 0}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@given(st.floats(-0.5, 0.5))
def test_hue_matches_torchvision(turn):
    image = torch.randint(5, (3, 12, 12)) / 4 if turn > 0 else torch.rand(3, 12, 12)  # with ties, and without
    ours = shift_hue(image.view(1, 3, -1), torch.tensor([turn])).view_as(image)
    torch.testing.assert_close(ours, v2.functional.adjust_hue(image, turn), atol=1e-4, rtol=0)


def test_a_crop_matches_torchvision():
    image = torch.rand(3, 32, 32)
    rows, columns = resampling(torch.tensor([4, 9]) / 32, torch.tensor([20, 13]) / 32, 32, 32)
    expected = v2.functional.resized_crop(image, 4, 9, 20, 13, [32, 32])
    torch.testing.assert_close(rows @ image @ columns.T, expected, atol=1e-5, rtol=0)


def test_blur_matches_torchvision_away_from_the_edge():
    image, (weights,) = torch.rand(3, 16, 16), blurring(torch.tensor([1.3]), 5, 16)
    expected = v2.functional.gaussian_blur(image, [5, 5], [1.3, 1.3])
    torch.testing.assert_close((weights @ image @ weights.T)[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2])


@pytest.mark.parametrize("largest", [1, 0.4])
def test_crop_sizes_are_distributed_as_torchvision_s(largest):
    start, length = crop_boxes(1500, 0.08, CPU, largest)
    crop, image = v2.RandomResizedCrop(8, (0.08, largest)), torch.empty(3, 1000, 1000)
    boxes = [crop.make_params([image]) for _ in range(1500)]
    assert ks_2samp(length.prod(1), [box["height"] * box["width"] / 1e6 for box in boxes]).pvalue > 0.01
    assert ks_2samp(start[:, 0], [box["top"] / 1e3 for box in boxes]).pvalue > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("saturation", [1, 0.25])
def test_each_image_gets_its_own_jitter_distributed_as_torchvision_s(saturation):
    image = torch.rand(3, 8, 8) * torch.tensor([1, 0.6, 0.3]).view(3, 1, 1)
    config = AugmentConfig(
        **NOTHING | {"jitter": 1, "jitter_probability": 1, "jitter_saturation": saturation}
    )
    ours = Augment(config, 8, CPU)(image.expand(800, -1, -1, -1))
    theirs = torch.stack([v2.ColorJitter(0.8, 0.8, 0.8 * saturation, 0.2)(image) for _ in range(800)])
    for statistic in (lambda x: x[:, 0].mean((1, 2)), lambda x: x[:, 2, 0, 0], lambda x: x.std((1, 2, 3))):
        assert ks_2samp(statistic(ours), statistic(theirs)).pvalue > 0.005


def test_flip_and_grey_happen_at_their_rates():
    image = torch.rand(3, 8, 8)
    views = Augment(AugmentConfig(**NOTHING | {"flip_probability": 0.3}), 8, CPU)(
        image.expand(1000, -1, -1, -1)
    )
    flipped, kept = ((views - other).abs().amax((1, 2, 3)) < 1e-5 for other in (image.flip(2), image))
    assert (flipped | kept).all() and flipped.float().mean() == pytest.approx(0.3, abs=0.05)
    views = Augment(AugmentConfig(), 8, CPU)(image.expand(1000, -1, -1, -1))
    assert (views.std(1).amax((1, 2)) < 1e-5).float().mean() == pytest.approx(0.2, abs=0.05)
    assert views.min() >= -1e-5 and views.max() <= 1 + 1e-5


@given(st.lists(st.integers(0, 5), min_size=7, max_size=20))
def test_partners_are_all_the_other_items_of_the_class(labels):
    pairs = SameClassPairs(np.array(labels), CPU)
    items = pairs.pairable.repeat(400)
    drawn = set(zip(items.tolist(), pairs.partners(items).tolist(), strict=True))
    assert drawn == {(i, j) for i, a in enumerate(labels) for j, b in enumerate(labels) if a == b and i != j}
