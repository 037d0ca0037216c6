import copy
import random
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from torch import nn

import mi_ray
from mi_ray.errors import InputError
from mi_ray.models.small_cnn import SmallCNN
from tests.sample_files import sample_images

ROOT = Path(__file__).parents[2]
IMAGES, LABELS = sample_images(3, 20, side=16)
PAIRS = list(zip(IMAGES, LABELS, strict=True))


class Restless(nn.Module):
    """Draws random numbers of every kind, and counts its calls, in evaluation mode too."""

    def __init__(self):
        super().__init__()
        self.network, self.dropout = SmallCNN(0.25), nn.Dropout()
        self.network.blocks[0].eval()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, images):
        self.calls += 1
        return self.dropout(self.network(images)) + 1e-3 * (
            torch.rand(()) + np.random.rand() + random.random()
        )


def trained(is_watched):
    torch.manual_seed(0), np.random.seed(0), random.seed(0)
    model = Restless()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    monitor = is_watched and mi_ray.Monitor(PAIRS, settings={"measure.only": "probe,knn,alignment"})
    for _ in range(2):
        model(torch.rand(8, 3, 16, 16)).square().mean().backward()
        if monitor:
            with torch.inference_mode(), torch.autocast("cpu"):
                assert monitor(model)["accuracy"] > 0.9
        optimizer.step()
    modes = [part.training for part in model.modules()]
    return model.state_dict(), (modes, torch.rand(()).item(), np.random.rand(), random.random())


def test_a_watched_run_is_the_same_run():
    (weights, rest), (watched_weights, watched_rest) = trained(False), trained(True)
    torch.testing.assert_close(watched_weights, weights, rtol=0, atol=0)
    assert watched_rest == rest


@pytest.mark.slow
def test_its_numbers_are_evaluates_and_its_folder_is_drawn(tmp_path, cli):
    model, monitor = SmallCNN(0.25), mi_ray.Monitor(PAIRS, out=tmp_path)
    measures = monitor(torch.nn.DataParallel(model), step=5)
    expected = mi_ray.evaluate(model, PAIRS, settings={"measure.only": "knn,rankme"})
    assert (measures["knn_accuracy"], measures["rankme"]) == (expected["knn_accuracy"], expected["rankme"])
    assert all(type(value) is float for value in measures.values()) and "val_knn_accuracy" in measures

    broken = copy.deepcopy(model)
    nn.init.constant_(broken.blocks[0][0].weight, torch.nan)
    resumed = mi_ray.Monitor(PAIRS, out=tmp_path)
    assert resumed(model) and resumed(broken) == {}
    assert cli("report", tmp_path)[0] == 0
    table = pd.read_csv(tmp_path / "results.csv")
    assert table["step"].tolist() == [5, 6] and table["rankme"][0] == pytest.approx(measures["rankme"])
    assert "First at step 7" in (tmp_path / "report.html").read_text() and list(
        tmp_path.glob("figures/*.pdf")
    )
    with pytest.raises(InputError, match="other images"):
        mi_ray.Monitor(PAIRS[1:], out=tmp_path)


def test_a_timm_model_keeps_the_images_size_once_it_has_trained():
    model, sides = timm.create_model("test_resnet", num_classes=0), set()
    nn.init.normal_(model.bn1.bias)
    model.register_forward_pre_hook(lambda _, inputs: sides.add(inputs[0].shape[-1]))
    assert "knn_accuracy" not in mi_ray.Monitor(list(IMAGES))(model) and sides == {16}


@pytest.mark.slow
def test_the_example_learns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]):
        assert runpy.run_path(str(ROOT / "examples/monitor/plain_loop.py"))["measures"]["knn_accuracy"] > 0.85
