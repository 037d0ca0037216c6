import copy
import json

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import mi_ray
from mi_ray.config.data import DataConfig
from mi_ray.evaluation.one_encoder import Images

PROBE = {"measure.only": "probe"}


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    return (data.images[:600] * 15).astype(np.uint8), data.target[:600]


@pytest.fixture(scope="module")
def archive(digits, tmp_path_factory):
    file = tmp_path_factory.mktemp("images") / "digits.npz"
    np.savez(file, images=digits[0], labels=digits[1])
    return file


def test_pixels_separate_digits_and_a_path_equals_a_dataset(digits, archive):
    from_path = mi_ray.evaluate(nn.Flatten(), archive, settings=PROBE)
    assert from_path["accuracy"] > 0.93
    assert (from_path["n_images"], from_path["n_classes"], from_path["encoder"]["dim"]) == (600, 10, 192)
    assert "not normalised" in from_path["warnings"][0]
    from_dataset = mi_ray.evaluate(nn.Flatten(), list(zip(*digits, strict=True)), settings=PROBE)
    assert from_dataset["tasks"] == from_path["tasks"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_users_network_and_random_state_are_left_alone(dtype, archive):
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten()).to(dtype)
    network[2].eval()
    before, generator = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    result = mi_ray.evaluate(network, archive, layer="1", settings={"measure.only": "knn,alignment"})
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert [part.training for part in network] == [True, True, False, True]
    assert all(weight.requires_grad for weight in network.parameters())
    assert torch.equal(torch.get_rng_state(), generator)
    assert network(torch.zeros(2, 3, 8, 8, dtype=dtype)).shape == (2, 144)  # no hook is left
    assert "seems to have random weights" in result["warnings"][0]


def test_random_weights_are_announced_and_follow_the_seed(cli, archive):
    def run(seed):
        settings = ("--set", "measure.only=uniformity", "--set", f"seed={seed}")
        status, out, err = cli("evaluate", "--encoder", "small_cnn", "--data", archive, "--json", *settings)
        assert status == 0
        assert "small_cnn has random weights" in err
        return json.loads(out)

    assert run(0) == run(0)
    assert run(1)["uniformity"] != run(0)["uniformity"]


def test_unlabelled_images_get_the_label_free_measures(cli, digits, tmp_path):
    np.savez(tmp_path / "a.npz", images=digits[0][:50])
    only = ("--set", "measure.only=probe,rankme")
    status, out, _ = cli("evaluate", "--encoder", "small_cnn", "--data", tmp_path / "a.npz", *only)
    assert (status, "rankme" in out, "accuracy" in out) == (0, True, False)


@pytest.mark.parametrize(
    ("own", "preferred", "side"),
    [(40, None, 40), (40, 16, 16), (40, 224, 40), (230, 224, 224), (230, 228, 228)],
)
def test_images_are_decoded_at_the_weights_size_unless_they_are_smaller(own, preferred, side):
    pictures = list(np.random.default_rng(0).integers(0, 255, (10, own, own, 3), np.uint8))
    assert Images(pictures).open(DataConfig(name="images"), preferred and (preferred, 0.9)).side == side


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--encoder", "smal_cnn"], "Did you mean 'small_cnn'"),
        (["--weights", "absent.pt"], "absent.pt"),
        (["--data", "digits"], "There is no file or folder"),
        (["--layer", "block"], "Did you mean 'blocks'"),
        (["--set", "data.limt=3"], "Did you mean 'data.limit'"),
        (["--set", "train.epochs=3"], "nothing is trained"),
        (["--set", "measure.tasks=colour"], "Unknown task 'colour'"),
        (["--set", "seed"], "KEY=VALUE"),
        (["--device", "gpu"], "Try cpu"),
    ],
)
def test_bad_input_is_refused(arguments, message, cli, archive):
    status, out, err = cli("evaluate", "--encoder", "small_cnn", "--data", archive, *arguments)
    assert (status, out) == (2, "")
    assert message in err


class Blind(nn.Module):
    """Sees only the first `rows` rows of pixels."""

    def __init__(self, rows):
        super().__init__()
        self.rows = rows

    def forward(self, images):
        return images[:, 0, : self.rows].flatten(1)


def test_compare_finds_the_worse_and_not_a_twin(digits, archive, tmp_path):
    np.savez(tmp_path / "turned.npz", images=digits[0].transpose(0, 2, 1), labels=digits[1])
    table = mi_ray.compare(
        {"top": Blind(2), "all": Blind(8), "twin": Blind(8)}, [archive, tmp_path / "turned.npz"]
    )
    assert list(table.encoder) == ["all", "twin", "top"] * 3
    assert list(table.verdict) == ["best", "cannot tell", "worse"] * 3
    assert list(table["rank"]) == [1, 1, 3] * 3
    first, second, mean = (table.iloc[start : start + 3].reset_index() for start in (0, 3, 6))
    assert first.accuracy[2] == mi_ray.evaluate(Blind(2), archive, settings=PROBE)["accuracy"]
    assert first.difference[2] == pytest.approx(first.accuracy[2] - first.accuracy[0])
    assert list(mean.accuracy) == pytest.approx(list((first.accuracy + second.accuracy) / 2))


def test_compare_refuses_before_it_measures(cli, digits, archive, tmp_path):
    np.savez(tmp_path / "bare.npz", images=digits[0][:50])
    (tmp_path / "cut.pt").write_bytes(b"PK\x03\x04")
    for arguments, message in [
        (["--data", archive], "needs two"),
        (["small_cnn", "--data", archive], "given twice"),
        (["small_cnn_wide"], "--data PATH"),
        (
            [
                "small_cnn_wide",
                "--data",
                archive,
                "--data",
                tmp_path / "bare.npz",
                "--set",
                "measure.only=probe",
            ],
            "needs labels",
        ),
        ([tmp_path / "cut.pt", "--data", archive], "cut.pt is not a readable"),
    ]:
        status, _, err = cli("compare", "small_cnn", *arguments)
        assert (status, message in err, "Measuring" in err) == (2, True, False)
