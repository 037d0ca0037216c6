import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from mi_ray.config.capacity import tile_grid
from mi_ray.config.estimator_trial import KnownMIConfig
from mi_ray.data.imageset import ImageSet
from mi_ray.errors import InputError
from mi_ray.known_mi.channel import channel_matrix, flip_for, table_bits
from mi_ray.known_mi.exemplars import ExemplarPairs, Exemplars
from mi_ray.known_mi.gaussian import GaussianPairs
from mi_ray.known_mi.mosaic import Mosaics

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def plain_images(shades, labels):
    images = np.broadcast_to(np.array(shades, np.uint8)[:, None, None, None], (len(shades), 8, 8, 3))
    return ImageSet(images, {"label": np.array(labels)}, {}, {"train": np.arange(len(shades))}, "plain")


def test_flip_rates_for_the_published_staircase():
    flips = [flip_for(bits / 10) for bits in (0, 2, 4, 6, 8, 10)]
    assert flips == pytest.approx([0.5, 0.243004, 0.146102, 0.079383, 0.031124, 0], abs=1e-6)


@given(st.integers(2, 50), st.floats(0, 1))
def test_the_channel_carries_what_was_asked(classes, share):
    bits = share * math.log2(classes)
    assert table_bits(channel_matrix(flip_for(bits, classes), classes)) == pytest.approx(bits, abs=1e-9)


def test_gaussians_have_the_stated_mi():
    covariance = torch.cat(GaussianPairs(3, CPU).draw(50_000, 4.0), dim=1).T.cov()
    nats = (covariance[:3, :3].logdet() + covariance[3:, 3:].logdet() - covariance.logdet()) / 2
    assert nats / math.log(2) == pytest.approx(4, abs=0.05)


@pytest.mark.parametrize(("sizes", "bits"), [((3, 3), 2.0), ((3, 9), 0.7), ((3, 4, 5), 2.5), ((3, 3), 0.0)])
def test_the_items_themselves_share_the_stated_mi(sizes, bits):
    """With so few items, forbidding a repeat in x and y would add half a bit a source."""
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    items = Exemplars(torch.arange(len(labels))[:, None], labels * 5 + 1, sources=2, name="items")
    x, y = (side @ torch.tensor([1, 100]) for side in ExemplarPairs(items, items).draw(200_000, bits))
    assert mutual_info_score(x, y) / math.log(2) == pytest.approx(bits, abs=0.1)


def test_overlapping_classes_make_the_stated_mi_an_upper_bound():
    labels = np.arange(3000) % 2
    noise = torch.randn(3000, 1)

    def truth(gap):
        items = Exemplars(noise + gap * torch.tensor(labels)[:, None], labels, sources=3, name="items")
        return ExemplarPairs(items, items).truth(3.0)

    assert truth(20).exact
    misread = 0.158655  # one standard deviation from the boundary
    flip = 2 * misread * (1 - misread)
    assert not truth(2).exact
    expected = 3 * (1 + flip * math.log2(flip) + (1 - flip) * math.log2(1 - flip))
    assert truth(2).low_bits == pytest.approx(expected, abs=0.12)


def test_levels_out_of_reach_and_tiny_classes_are_refused():
    items = Exemplars(torch.zeros(6, 1), np.arange(6) % 2, sources=2, name="items")
    with pytest.raises(InputError, match="at most 2 bits"):
        ExemplarPairs(items, items).truth(2.5)
    with pytest.raises(InputError, match="fewer than three"):
        Exemplars(torch.zeros(5, 1), np.arange(5) % 2, sources=2, name="items")


@given(st.integers(1, 1024))
def test_every_tile_has_a_place(tiles):
    rows, columns = tile_grid(tiles)
    assert tiles <= rows * columns < tiles + rows and rows <= columns <= 3 * rows


@pytest.mark.parametrize(
    ("sources", "channels", "rows", "columns"), [(10, 1, 2, 5), (7, 1, 2, 4), (6, 3, 1, 2)]
)
def test_each_tile_shows_its_own_source(sources, channels, rows, columns):
    config = KnownMIConfig(domain="image", sources=sources, channels=channels, side=12, width=21)
    mosaics = Mosaics(config, plain_images([51, 255] * 3, [0, 1] * 3), None, CPU)
    labels, (height, width) = mosaics.draw_labels(5), (12 // rows, 21 // columns)
    expected = torch.zeros(5, channels, 12, 21)
    for source in range(sources):
        channel, row, column = np.unravel_index(source, (channels, rows, columns))
        tile = expected[:, channel, row * height : (row + 1) * height, column * width : (column + 1) * width]
        tile += 0.2 + 0.8 * labels[:, source, None, None]
    torch.testing.assert_close(mosaics.show(labels), expected)


def test_ink_lies_over_a_background_that_x_and_y_do_not_share():
    config = KnownMIConfig(domain="image", sources=1, side=4, nuisance=0.5)
    mosaics = Mosaics(config, plain_images([0, 255] * 3, [0, 1] * 3), plain_images([51, 102], [0, 0]), CPU)
    x, y = (side[:, 0, 0, 0].numpy().round(3) for side in ExemplarPairs(mosaics, mosaics).draw(5000, 1.0))
    np.testing.assert_allclose(np.unique(x), [0.1, 0.2, 1.0])
    assert mutual_info_score(x.astype(str), y.astype(str)) / math.log(2) == pytest.approx(1, abs=0.01)
