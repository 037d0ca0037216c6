"""Checkpoints are written from torchvision's and timm's own networks, which also give the true features."""

import argparse
import copy
import pathlib
from collections import OrderedDict

import pytest
import timm
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

from mi_ray.errors import InputError
from mi_ray.models.checkpoint_file import read_tensors
from mi_ray.models.checkpoint_keys import CheckpointTensors, load_backbone
from mi_ray.models.recipe import Recipe
from mi_ray.models.recognition import fit_to_shapes, recognise
from mi_ray.models.small_cnn import SmallCNN


class AttributeDict(dict):
    """As Lightning keeps hyper-parameters."""


def named(prefix, network):
    return {prefix + key: value for key, value in network.state_dict().items()}


def saved(folder, content, **options):
    torch.save(content, folder / "model.pth", **options)
    return folder / "model.pth"


@pytest.fixture(scope="module")
def resnet(as_if_trained):
    network = torchvision.models.resnet18()
    network.fc = nn.Identity()
    return as_if_trained(network)


@pytest.fixture(scope="module")
def cifar_resnet(resnet):
    network = copy.deepcopy(resnet)
    network.conv1, network.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    return network


HEAD = nn.Sequential(nn.Linear(512, 8), nn.BatchNorm1d(8))
LAYOUTS = {
    "simclr": lambda net: {"state_dict": named("backbone.", net) | named("backbone.fc.", HEAD)},
    "moco": lambda net: {"state_dict": named("module.encoder_q.", net) | {"module.queue": torch.ones(8, 4)}},
    "vissl": lambda net: {
        "classy_state_dict": {"base_model": {"model": {"trunk": named("_feature_blocks.", net)}}}
    },
    "lightly": lambda net: {
        "state_dict": named("backbone.", nn.Sequential(*list(net.children())[:-1])) | named("head.", HEAD),
        "hyper_parameters": AttributeDict(root=pathlib.Path("data"), args=argparse.Namespace(lr=0.1)),
    },
    "whole network": lambda net: nn.Sequential(OrderedDict(encoder=net, head=HEAD)),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_alone_gives_the_networks_features(layout, resnet, build, images, normalised, tmp_path):
    encoder = build(saved(tmp_path, LAYOUTS[layout](resnet)))
    assert_close(encoder(images), resnet(normalised))
    assert encoder.info["architecture"] == "resnet18"
    assert "does not record its preprocessing" in encoder.notes[0]


def test_supcon_in_torchs_old_format(cifar_resnet, build, images, tmp_path):
    state = {
        key.replace("downsample", "shortcut"): v for key, v in named("encoder.module.", cifar_resnet).items()
    }
    content = {"opt": argparse.Namespace(temp=0.1), "model": state | named("head.", HEAD)}
    file = saved(tmp_path, content, _use_new_zipfile_serialization=False)
    encoder = build("resnet18", weights=file, mean=0.5, std="0.2,0.2,0.2")
    assert_close(encoder(images), cifar_resnet((images - 0.5) / 0.2))
    assert encoder.notes == ()


def test_lightlys_cifar_resnet_has_no_first_relu(cifar_resnet, build, images, normalised, tmp_path):
    parts = [part for name, part in cifar_resnet.named_children() if name not in ("relu", "maxpool", "fc")]
    backbone = nn.Sequential(*parts)
    assert_close(
        build(saved(tmp_path, named("backbone.", backbone)))(images), backbone(normalised).flatten(1)
    )


def test_solo_learns_padding_is_pointed_out_and_can_be_set(cifar_resnet, build, images, normalised, tmp_path):
    network = copy.deepcopy(cifar_resnet)
    network.conv1.padding = (2, 2)
    file = saved(tmp_path, {"state_dict": named("backbone.", network) | named("classifier.", HEAD[0])})
    assert "encoder.stem=solo-learn" in build(file).notes[0]
    assert_close(build(file, stem="solo-learn")(images), network(normalised))


def test_a_vits_patch_and_image_size_come_from_its_shapes(as_if_trained, build, images, normalised, tmp_path):
    teacher = as_if_trained(
        timm.create_model("vit_tiny_patch16_224", patch_size=8, img_size=32, num_classes=0)
    )
    content = {"student": named("module.backbone.", teacher), "teacher": named("backbone.", teacher)}
    file = saved(tmp_path, content)
    with pytest.raises(InputError, match=r"2 backbones.*student\.backbone, teacher\.backbone"):
        build(file)
    encoder = build(file, side=64, prefix="teacher")
    assert encoder.input_size == 32
    assert_close(encoder(images), teacher(normalised))


def test_moco_v3s_small_vit_has_twelve_heads(tmp_path):
    network = timm.create_model("vit_small_patch16_224", depth=1, img_size=32, num_heads=12, num_classes=0)
    checkpoint = CheckpointTensors.read(
        saved(tmp_path, {"state_dict": named("module.base_encoder.", network)})
    )
    recipe, notes = fit_to_shapes(Recipe("vit_small_patch16_224"), checkpoint, "state_dict.base_encoder.")
    assert recipe.options == {"patch_size": 16, "img_size": 32, "num_heads": 12}
    assert "encoder.heads=6" in notes[0]


@pytest.mark.parametrize("name", ["resnet34", "resnet50", "wide_resnet50_2", "resnext50_32x4d"])
def test_resnets_are_told_apart(name):
    with torch.device("meta"):
        assert recognise(torchvision.models.get_model(name).state_dict()) == name


def test_a_deeper_network_is_not_loaded_in_part(resnet, build, tmp_path):
    file = saved(tmp_path, resnet.state_dict() | named("layer1.2.", resnet.layer1[1]))
    with pytest.raises(InputError, match=r"no place in it, such as layer1\.2\."):
        build("resnet18", weights=file)


def test_the_chosen_backbone_is_the_one_loaded(as_if_trained, build, images, normalised, tmp_path):
    query, key = as_if_trained(SmallCNN()), as_if_trained(SmallCNN(), seed=1)
    file = saved(
        tmp_path, {"state_dict": named("module.encoder_q.", query) | named("module.encoder_k.", key)}
    )
    with pytest.raises(InputError, match="Say which"):
        build("small_cnn", weights=file)
    with pytest.raises(InputError, match="no backbone under 'encoder'"):
        build("small_cnn", weights=file, prefix="encoder")
    assert_close(build("small_cnn", weights=file, prefix="module.encoder_q.")(images), query(normalised))
    assert_close(build("small_cnn", weights=file, prefix="encoder_k")(images), key(normalised))


SMALL = SmallCNN(0.25).state_dict()


@given(
    dropped=st.sampled_from([key for key in SMALL if "num_batches" not in key]),
    prefix=st.sampled_from(["", "encoder.", "state_dict.model.backbone."]),
)
def test_any_missing_tensor_is_named(dropped, prefix):
    tensors = {prefix + key: value for key, value in SMALL.items() if key != dropped}
    with pytest.raises(InputError, match=f"missing, such as {dropped}"):
        load_backbone(SmallCNN(0.25), "small_cnn", CheckpointTensors(pathlib.Path("a.pt"), tensors, {}), None)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (SMALL, "another shape"),
        (SmallCNN().state_dict() | {"blocks.0.1.bias": torch.full((16,), torch.nan)}, "NaN"),
        ({"epoch": 3}, "no tensors"),
    ],
)
def test_unusable_weights_are_refused(state, message, build, tmp_path):
    with pytest.raises(InputError, match=message):
        build("small_cnn", weights=saved(tmp_path, state))


def test_an_unknown_architecture_is_asked_for(build, tmp_path):
    save_file(SMALL, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=r"--encoder NAME --weights a\.safetensors"):
        build(tmp_path / "a.safetensors")


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_code_is_never_run(zipped, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    content = {"hook": MakesAFile(), "model": {"weight": torch.arange(3.0)}}
    tensors = read_tensors(saved(tmp_path, content, _use_new_zipfile_serialization=zipped))
    assert tensors["model.weight"].tolist() == [0, 1, 2]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_file_cut_short_is_named(kept, tmp_path):
    file = saved(tmp_path, SMALL)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"model\.pth is not a readable checkpoint"):
        read_tensors(file)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "script.pt")
    with pytest.raises(InputError, match="TorchScript"):
        read_tensors(tmp_path / "script.pt")
