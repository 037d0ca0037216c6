import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from mi_ray.errors import InputError


@pytest.mark.parametrize(("name", "dim"), [("small_cnn", 256), ("small_cnn_wide", 512), ("test_vit", 64)])
def test_features_do_not_depend_on_the_batch(name, dim, build, images):
    encoder = build(name)
    assert (encoder.dim, encoder.info["weights"]) == (dim, "random")
    assert_close(encoder(images), torch.cat([encoder(image[None]) for image in images]))


def test_the_callers_seed_decides_random_weights(build, images):
    def features(seed):
        torch.manual_seed(seed)
        return build("small_cnn")(images)

    assert torch.equal(features(1), features(1))
    assert not torch.equal(features(1), features(2))


@pytest.mark.parametrize(("side", "stem", "kernel"), [(64, None, 3), (65, None, 7), (32, "standard", 7)])
def test_small_images_get_the_small_stem(side, stem, kernel, build):
    assert build("resnet18", side, stem=stem).backbone.conv1.kernel_size == (kernel, kernel)


def test_building_leaves_batch_norm_statistics_alone(build):
    assert build("small_cnn").backbone.blocks[0][1].num_batches_tracked == 0


def test_an_inner_layer_is_pooled_to_a_bounded_width(build, images, normalised):
    encoder = build("small_cnn", layer="blocks.0")
    maps = encoder.backbone.blocks[0](normalised)  # (3, 16, 16, 16)
    assert_close(encoder(images), functional.avg_pool2d(maps, 2).flatten(1))
    assert encoder.dim == build("small_cnn", side=224, layer="blocks.0").dim == 1024
    assert_close(encoder.at_layer(None)(images), encoder.backbone(normalised))


def test_a_layer_of_tokens_gives_their_mean(build, images, normalised):
    encoder = build("test_vit", layer="norm")
    assert_close(encoder(images), encoder.backbone.forward_features(normalised).mean(1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "small_cnn", "layer": "blocks.9"}, "Did you mean 'blocks"),
        ({"name": "small_cnn", "stem": "small"}, "Unset encoder.stem"),
        ({"name": "small_cnn", "prefix": "teacher"}, "none is given"),
        ({"name": "test_vit", "heads": 7}, "encoder.heads"),
        ({"name": "test_vit", "side": 8}, "encoder.input_size"),
    ],
)
def test_impossible_settings_are_refused(settings, message, build):
    with pytest.raises(InputError, match=message):
        build(**settings)


def test_a_plugin_sees_plain_pixels(build, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "from torch import nn\ndef maps(): return nn.Identity()\ndef text(): return 'resnet'\n"
    (tmp_path / "plain_networks.py").write_text(source)
    assert_close(build("plain_networks:maps")(images), images.mean((2, 3)))
    with pytest.raises(InputError, match="returned str"):
        build("plain_networks:text")
