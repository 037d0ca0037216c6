"""Networks that the same tensors would fit. Each is checked against the source network's own features."""

import argparse
import json
import re

import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.testing import assert_close

from mi_ray.config.encoder import EncoderConfig
from mi_ray.errors import InputError
from mi_ray.evaluation.loading import load_encoder
from mi_ray.models.identity import hub_fingerprint
from mi_ray.training.stored_encoders import encoder_to_bytes

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
TINY = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "image_size": 32,
    "patch_size": 8,
}


def named(prefix, network):
    return {prefix + key: value for key, value in network.state_dict().items()}


@pytest.fixture
def saved(tmp_path):
    def save(content, **beside):
        torch.save(content, tmp_path / "model.ckpt")
        if beside:
            (tmp_path / "args.json").write_text(json.dumps(beside))
        return tmp_path / "model.ckpt"

    return save


@pytest.fixture
def resnet(as_if_trained):
    def make(padding=3, pooled=True):
        network = torchvision.models.resnet18()
        network.fc, network.maxpool = nn.Identity(), network.maxpool if pooled else nn.Identity()
        network.conv1 = network.conv1 if padding == 3 else nn.Conv2d(3, 64, 3, padding=padding, bias=False)
        return as_if_trained(network)

    return make


def scaled(images, mean, std):
    return (images - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]


@pytest.mark.slow
@pytest.mark.parametrize(("first_conv", "pooled"), [(True, False), (False, True)])
def test_the_stem_that_the_file_states(first_conv, pooled, resnet, saved, build, images, normalised):
    network = resnet(3 if first_conv else 1, pooled)
    stated = {"first_conv": first_conv, "maxpool1": pooled}
    encoder = build(saved({"state_dict": named("encoder.", network), "hyper_parameters": stated}))
    assert_close(encoder(images), network(normalised))
    assert "stated in the file" in encoder.info["assumed"][0]


@pytest.mark.slow
def test_a_network_pickled_whole_states_its_own_stem(resnet, saved, build, images, normalised):
    network = resnet(pooled=False)
    assert_close(build(saved(network))(images), network(normalised))


@pytest.mark.slow
def test_solo_learns_args_give_stem_and_normalisation_and_enter_the_id(resnet, saved, build, images):
    network = resnet(2, pooled=False)
    content = {"state_dict": named("backbone.", network)}
    assert hub_fingerprint(EncoderConfig(name=saved(content))) is None
    file = saved(content, method="byol", backbone={"name": "resnet18"}, data={"dataset": "cifar100"})
    expected = network(scaled(images, (0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)))
    assert_close(build(file)(images), expected)
    assert hub_fingerprint(EncoderConfig(name=file))


def test_a_saved_mean_and_deviation_are_used(resnet, saved, build, images):
    network, settings = resnet(), argparse.Namespace(mean="(0.1, 0.2, 0.3)", std=[0.5, 0.4, 0.3])
    encoder = build(saved({"args": settings, "model": network.state_dict()}))
    assert_close(encoder(images), network(scaled(images, (0.1, 0.2, 0.3), (0.5, 0.4, 0.3))))


@pytest.mark.slow
def test_split_batch_norm_in_both_forms(as_if_trained, resnet, saved, build, images, normalised):
    auxiliary = as_if_trained(
        timm.layers.convert_splitbn_model(timm.create_model("resnet18", num_classes=0), 2)
    )
    assert_close(build(saved(auxiliary.state_dict()))(images), auxiliary(normalised))
    network = resnet()
    state = {
        key: torch.cat([value + 0.1, value - 0.1]) if "running_" in key else value
        for key, value in network.state_dict().items()
    }
    assert_close(build(saved(state))(images), network(normalised), **CLOSE)


def small_vit(heads, axes=None):
    network = timm.create_model(
        "vit_small_patch16_224", num_classes=0, img_size=32, patch_size=8, num_heads=heads, depth=2
    )
    for block in network.blocks:
        block.attn.qkv.weight *= 4  # sharp attention, so that the heads matter
    if axes:
        angles = torch.outer(torch.arange(4.0), 10000 ** -(torch.arange(96) / 96))
        waves = torch.cat([angles.sin(), angles.cos()], 1)
        along = {"y": waves.repeat_interleave(4, 0), "x": waves.repeat(4, 1)}
        network.pos_embed[0] = torch.cat([torch.zeros(1, 384), torch.cat([along[axis] for axis in axes], 1)])
    return network.eval()


SOLO = {"classifier.weight": torch.zeros(10, 384)}
HEADS = {
    "moco v3": (12, "yx", lambda net: {"model": net.state_dict()}, {}, False),
    "solo mae": (12, "xy", lambda net: {"state_dict": named("backbone.", net) | SOLO}, {}, True),
    "args": (
        12,
        None,
        lambda net: named("backbone.", net),
        {"method": "mae", "backbone": "vit_small"},
        False,
    ),
    "stated": (8, None, lambda net: {"model": net.state_dict(), "cfg": {"num_heads": 8}}, {}, False),
    "dino": (6, None, lambda net: net.state_dict(), {"decoder": {"num_heads": 12}}, True),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", HEADS)
def test_heads_follow_the_evidence_or_are_named_in_a_warning(source, saved, build, images, normalised):
    heads, axes, layout, beside, warns = HEADS[source]
    network = small_vit(heads, axes)
    encoder = build(saved(layout(network), **beside))
    assert_close(encoder(images), network(normalised), **CLOSE)
    assert any("encoder.heads" in note for note in encoder.notes) == warns


def test_a_vit_at_another_size_and_its_export(saved, build, tmp_path):
    network, images = small_vit(6), torch.rand(2, 3, 64, 64)
    encoder = build(saved(network.state_dict()), input_size=64, mean=0, std=1)
    network.set_input_size(img_size=(64, 64))
    assert_close(encoder(images), network(images), **CLOSE)
    (tmp_path / "ours.safetensors").write_bytes(encoder_to_bytes(encoder))
    assert_close(load_encoder(tmp_path / "ours.safetensors")(images), network(images), **CLOSE)


def randomised(model):
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()


def as_saved_by_dinov2(model):
    """transformers' independent port gives the true features; this undoes its renaming."""
    state = {}
    for name, part in model.embeddings.named_parameters():
        state[
            name.replace("position_embeddings", "pos_embed").replace("embeddings.projection", "embed.proj")
        ] = part
    for number, layer in enumerate(model.encoder.layer):
        linears = [part for part in layer.modules() if isinstance(part, nn.Linear)]
        by_name = {
            name.split(".")[-1][0]: part
            for name, part in layer.attention.named_modules()
            if part in linears[:3]
        }
        parts = {"norm1": layer.norm1, "norm2": layer.norm2, "attn.proj": linears[3]}
        parts |= {"mlp.fc1": linears[4], "mlp.fc2": linears[5]}
        start = f"blocks.{number}.{number}."  # in chunks of one block
        for name, part in parts.items():
            state |= named(f"{start}{name}.", part)
        for kind in ("weight", "bias"):
            state[f"{start}attn.qkv.{kind}"] = torch.cat([getattr(by_name[letter], kind) for letter in "qkv"])
        state |= {
            f"{start}ls1.gamma": layer.layer_scale1.lambda1,
            f"{start}ls2.gamma": layer.layer_scale2.lambda1,
        }
    return state | named("norm.", model.layernorm)


@pytest.mark.slow
@pytest.mark.parametrize("side", [32, 24])
def test_dinov2_with_registers(side, saved, build):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2WithRegistersConfig(**TINY | {"num_attention_heads": 1})
    model, images = randomised(transformers.Dinov2WithRegistersModel(config)), torch.rand(2, 3, side, side)
    encoder = build(saved({"teacher": as_saved_by_dinov2(model)}), input_size=side, mean=0, std=1)
    assert_close(encoder(images), model(images).pooler_output, **CLOSE)


@pytest.mark.parametrize("pretraining", [True, False])
def test_beit(pretraining, saved, build, images, normalised):
    stage = (
        {"use_rel_pos_bias": False, "use_shared_rel_pos_bias": True, "global_pool": "token"}
        if pretraining
        else {}
    )
    sizes = {"img_size": 32, "patch_size": 8, "embed_dim": 48, "depth": 2, "num_heads": 4}
    network = randomised(timm.create_model("beit_base_patch16_224", num_classes=0, **sizes, **stage))
    extra = {"mask_token": torch.ones(1, 1, 48), "lm_head.weight": torch.ones(8, 48)}
    file = saved({"model": network.state_dict() | extra})
    assert_close(build(file)(images), network(normalised), **CLOSE)
    assert build(file, input_size=48)(images).isfinite().all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["Beit", "ViT"])
def test_a_hugging_face_model_at_its_own_size_and_another(kind, build, tmp_path):
    transformers = pytest.importorskip("transformers")
    own = {"use_relative_position_bias": True} if kind == "Beit" else {}
    model = randomised(
        getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**TINY, **own))
    )
    model.save_pretrained(tmp_path)
    for side in (32, 48):
        images = torch.rand(2, 3, side, side)
        output = model(images, interpolate_pos_encoding=side != 32)
        expected = output.pooler_output if kind == "Beit" else output.last_hidden_state[:, 0]
        assert_close(build(tmp_path, input_size=side, mean=0, std=1)(images), expected, **CLOSE)


def test_lightly_trains_checkpoint_gives_the_model_that_it_exports(resnet, saved, build, images):
    exported, student = resnet(), resnet()
    about = {"models": {"model": exported}, "normalize_args": {"mean": (0.5,) * 3, "std": (0.25,) * 3}}
    file = saved({"state_dict": named("student.wrapped_model._features.", student), "lightly_train": about})
    assert_close(build(file)(images), exported((images - 0.5) / 0.25))


def test_a_width_without_a_usual_number_of_heads_is_refused(saved, build):
    network = timm.create_model("vit_tiny_patch16_224", img_size=32, embed_dim=48, depth=1, num_heads=4)
    with pytest.raises(InputError, match=re.escape("encoder.heads")):
        build(saved(network.state_dict()))
    assert build(saved(network.state_dict()), heads=4).dim == 48
