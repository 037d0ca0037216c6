import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from mi_ray import load_encoder
from mi_ray.config.encoder import EncoderConfig
from mi_ray.errors import InputError
from mi_ray.models.identity import preferred_input
from mi_ray.training.stored_encoders import encoder_to_bytes


def exported(encoder, folder):
    (folder / "encoder.safetensors").write_bytes(encoder_to_bytes(encoder))
    return folder / "encoder.safetensors"


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "small_cnn_wide", "mean": 0.3, "layer": "blocks.2"},
        {"name": "resnet18"},
        {"name": "test_vit"},
    ],
)
def test_a_file_gives_the_same_features(settings, as_if_trained, build, images, tmp_path):
    encoder = as_if_trained(build(**settings)).to(memory_format=torch.channels_last)
    file, generator = exported(encoder, tmp_path), torch.get_rng_state()
    assert_close(load_encoder(file)(images), encoder(images))
    assert torch.equal(torch.get_rng_state(), generator)
    assert preferred_input(EncoderConfig(name=file)) == (32, 1.0)


def test_timm_loads_it(as_if_trained, build, images, normalised, tmp_path):
    encoder = as_if_trained(build("test_resnet"))
    network = timm.create_model("test_resnet", num_classes=0, checkpoint_path=exported(encoder, tmp_path))
    assert_close(network.eval()(normalised), encoder(images))


def test_exporting_is_repeatable(build, tmp_path):
    encoder = build("small_cnn")
    file = exported(encoder, tmp_path)
    assert encoder_to_bytes(load_encoder(file)) == file.read_bytes()
    assert load_file(file).keys() == encoder.backbone.state_dict().keys()
    with pytest.raises(InputError, match="holds a small_cnn, not a resnet18"):
        build("resnet18", weights=file)


def test_a_file_never_chooses_a_plugin(build, images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exported_net.py").write_text("from torch import nn\ndef make(): return nn.Conv2d(3, 4, 3)\n")
    encoder = build("exported_net:make")
    file = exported(encoder, tmp_path)
    with pytest.raises(InputError, match="exported_net:make"):
        load_encoder(file)
    assert_close(build("exported_net:make", weights=file)(images), encoder(images))
