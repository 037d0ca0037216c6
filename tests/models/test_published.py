"""Model folders and the Hub's cache, made here from tiny networks."""

import json
import os
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from mi_ray.config.encoder import EncoderConfig
from mi_ray.errors import InputError
from mi_ray.evaluation.loading import load_encoder
from mi_ray.models.identity import check_encoder, is_pretrained, preferred_input, timm_names
from mi_ray.models.preprocessing import from_transformers
from mi_ray.training.stored_encoders import encoder_to_bytes

TINY_VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TINY_VIT |= {"image_size": 32, "patch_size": 8}


def test_timm_weights_bring_their_own_preprocessing(as_if_trained, build, images, tmp_path):
    network = as_if_trained(timm.create_model("test_resnet"))
    own = {"input_size": [3, 32, 32], "mean": [0.1, 0.2, 0.3], "std": [0.5] * 3, "crop_pct": 0.9}
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": own}))
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    encoder = build(tmp_path, side=48)
    network.reset_classifier(0)
    assert_close(encoder(images), network((images - torch.tensor(own["mean"])[:, None, None]) / 0.5))
    assert (encoder.info["input_size"], encoder.info["mean"]) == (32, own["mean"])
    assert preferred_input(EncoderConfig(name=tmp_path)) == (32, 0.9)
    flat = torch.full((1, 3, 32, 32), 0.3)
    assert_close(encoder(torch.full((1, 3, 100, 100), 0.3)), encoder(flat))


@pytest.mark.slow
def test_a_hugging_face_vit_gives_its_class_token(build, images, tmp_path):
    transformers = pytest.importorskip("transformers")
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY_VIT)).eval()
    model.save_pretrained(tmp_path)
    processor = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    expected = model.vit(2 * images - 1).last_hidden_state[:, 0]
    encoder = build(tmp_path)
    assert_close(encoder(images), expected)

    (tmp_path / "ours.safetensors").write_bytes(encoder_to_bytes(encoder))
    assert_close(load_encoder(tmp_path / "ours.safetensors")(images), expected)

    tensors = load_file(tmp_path / "model.safetensors")
    partial = {key: value.clone() for key, value in tensors.items() if key != "vit.layernorm.weight"}
    (tmp_path / "model.safetensors").unlink()
    save_file(partial, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match="lacks 1 of"):
        build(tmp_path)


@pytest.mark.slow
def test_clip_gives_its_image_half(build, images, normalised, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.CLIPConfig(vision_config=TINY_VIT, text_config=TINY_VIT | {"vocab_size": 8})
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(tmp_path)
    encoder = build(tmp_path)
    assert_close(encoder(images), model.vision_model(normalised).pooler_output)
    assert "ImageNet's are assumed" in encoder.notes[0]


@pytest.mark.parametrize(
    ("processor", "side", "crop"),
    [
        ({"size": {"height": 384, "width": 384}}, 384, 1.0),
        ({"size": 224, "crop_pct": 0.875}, 224, 0.875),
        ({"size": {"shortest_edge": 256}, "crop_size": {"height": 224}, "do_center_crop": True}, 224, 0.875),
        ({"size": 256, "crop_size": 224, "do_center_crop": False}, 256, 1.0),
    ],
)
def test_each_way_of_stating_a_size(processor, side, crop):
    preprocessing = from_transformers(processor, {})
    assert (preprocessing.input_size, preprocessing.crop) == (side, crop)


@pytest.mark.slow
def test_every_name_in_timms_registry_is_accepted():
    assert set(timm.list_models()) <= timm_names()[0]
    assert all(is_pretrained(EncoderConfig(name=name)) for name in timm.list_pretrained() if "." in name)


def test_timms_names_survive_a_damaged_or_unwritable_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MI_RAY_CACHE", str(tmp_path))
    names = timm_names.__wrapped__()
    [file] = tmp_path.iterdir()
    assert timm_names.__wrapped__() == names
    file.write_text('{"resnet18": [')
    assert timm_names.__wrapped__() == names
    monkeypatch.setenv("MI_RAY_CACHE", str(file))
    assert timm_names.__wrapped__() == names


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet_18", "Did you mean 'resnet18'"),
        ("smallcnn", "Did you mean 'small_cnn'"),
        ("timm/resnet18.a1_1nk1", "Did you mean 'timm/resnet18.a1_in1k'"),
        ("timm/resnet18", "Did you mean 'timm/resnet18.a1_in1k'"),
        ("absent.pth", "does not exist"),
    ],
)
def test_a_mistyped_name_is_refused_with_the_nearest(name, message):
    with pytest.raises(InputError, match=message):
        check_encoder(EncoderConfig(name=name))


def test_only_names_with_weights_are_pretrained():
    names = ["small_cnn", "resnet18", "resnet18.a1_in1k", "timm/resnet18.a1_in1k", "owner/model", "a.pth"]
    assert [is_pretrained(EncoderConfig(name=name)) for name in names] == [False] * 2 + [True] * 4


def test_identity_works_from_the_cache_without_torch(tmp_path):
    repository, commit = tmp_path / "models--timm--resnet18.a1_in1k", "a" * 40
    for file, text in {
        "refs/main": commit,
        f"snapshots/{commit}/config.json": '{"architecture": "x"}',
    }.items():
        (repository / file).parent.mkdir(parents=True)
        (repository / file).write_text(text)
    script = """
import sys
from mi_ray.models.identity import *
config = EncoderConfig(name="resnet18.a1_in1k")
print(hub_fingerprint(config), preferred_input(config)[0], hub_fingerprint(EncoderConfig()))
try:
    hub_fingerprint(EncoderConfig(name="resnet50.a1_in1k"))
except InputError as error:
    print("Check the name, your network" in str(error), {"torch", "timm"} & set(sys.modules))
"""
    timm_names.__wrapped__()  # now they are on disk
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == [commit, "224", "None", "True", "set()"]
