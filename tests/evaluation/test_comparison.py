import json

import numpy as np
import pytest
import timm
import torch
import torchvision
from sklearn.datasets import load_digits
from torch import nn

import mi_ray
from mi_ray.models.blocks import block_widths
from mi_ray.models.encoder import Encoder
from mi_ray.models.preprocessing import UNCHANGED
from mi_ray.models.recipe import Recipe
from mi_ray.models.small_cnn import SmallCNN

DIGITS = load_digits(n_class=4)
PIXELS = (DIGITS.images[:300] * 15).astype(np.uint8)
PROBE = {"measure.only": "probe"}


class Rows(nn.Module):
    def __init__(self, count):
        super().__init__()
        self.count = count

    def forward(self, images):
        return images[:, 0, : self.count].flatten(1)


def saved(folder, **arrays):
    np.savez(folder / "set.npz", images=PIXELS, **arrays)
    return folder / "set.npz"


def plain():
    shared = nn.Conv2d(4, 4, 1)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 4, 1), shared, shared
    )


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (SmallCNN, [f"blocks.{n}" for n in range(4)]),
        (torchvision.models.resnet18, [f"layer{stage}.{n}" for stage in (1, 2, 3, 4) for n in (0, 1)]),
        (lambda: timm.create_model("test_vit", img_size=32), [f"blocks.{n}" for n in range(6)]),
        (
            lambda: timm.create_model("test_convnext"),
            [f"stages.{s}.blocks.{n}" for s, count in enumerate((1, 2, 4, 2)) for n in range(count)],
        ),
        (plain, ["2", "4"]),
    ],
)
def test_the_blocks_of_any_network(make, expected):
    encoder = Encoder(make().eval(), Recipe("any", "module"), UNCHANGED, 32)
    assert list(block_widths(encoder)) == [*expected, None]


@pytest.mark.slow
def test_every_layer_in_one_pass_gives_each_layers_own_numbers(tmp_path):
    torch.manual_seed(0)
    model, data, seen = SmallCNN(0.25), saved(tmp_path, labels=DIGITS.target[:300]), []
    with model.blocks[0].register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0]))):
        table = mi_ray.compare(model, data, layers="all", out=tmp_path / "out")
    assert 300 <= sum(seen) < 310 and len(table) == 5 and table["mi_label_bits"].notna().all()
    row = table.set_index("layer").loc["blocks.2"]
    alone = mi_ray.evaluate(model, data, layer="blocks.2", settings={"measure.only": "probe,mi_label"})
    assert (row["accuracy"], row["mi_label_bits"]) == pytest.approx(
        (alone["accuracy"], alone["mi_label_bits"])
    )
    assert table["best_layer"].tolist() == [True, False, False, False, False]
    assert table["val_accuracy"][0] == table["val_accuracy"].max()
    assert (tmp_path / "out/figures/by_depth.pdf").exists()


def test_the_best_layer_is_chosen_on_validation_images_even_if_test_images_disagree():
    from mi_ray.evaluation.ranking import ranked
    from mi_ray.metrics.paired import Contest

    hits = np.arange(200) < np.array([[100], [190]])
    rows = [
        {"data": "", "task": "", "encoder": name, "val_accuracy": value}
        for name, value in (("a", 0.9), ("b", 0.8))
    ]
    table = ranked([Contest.of_hits(hits)], rows, "accuracy", on_validation=True)
    assert [(row["encoder"], row["verdict"]) for row in table] == [("a", "best"), ("b", "better")]


@pytest.mark.slow
@pytest.mark.parametrize("column", ["r2", "mean_average_precision"])
def test_other_kinds_of_label_are_ranked_by_their_own_measure(column, tmp_path):
    ink = PIXELS[:, 4:].mean((1, 2)) + 0.5
    labels = np.where(np.arange(300) % 5, ink, np.nan) if column == "r2" else PIXELS[:, 5, 2:6] > 120
    data = saved(tmp_path, labels=labels, patient=np.arange(300) // 2)
    table = mi_ray.compare(
        {"top_$1": Rows(2), "all": Rows(8)}, data, settings={"data.group": "patient"}, out=tmp_path / "out"
    )
    assert table["verdict"].tolist() == ["best", "worse"] and table[column][0] > 0.95
    assert table["difference"][1] == pytest.approx(table[column][1] - table[column][0])
    assert r"top\_\$1" in (tmp_path / "out/tables/comparison.tex").read_text()


def test_without_labels(cli, tmp_path):
    data, cheap = saved(tmp_path), ("--set", "measure.only=rankme,uniformity")
    rows = json.loads(cli("compare", "small_cnn", "small_cnn_narrow", "--data", data, *cheap, "--json")[1])
    assert [row["rankme"] > 1 and "verdict" not in row for row in rows] == [True, True]
    assert "uniformity" in cli("compare", "small_cnn", "small_cnn_narrow", "--data", data, *cheap)[1]
    for command in (["evaluate", "--encoder"], ["compare", "small_cnn_wide"]):
        status, _, error = cli(*command, "small_cnn", "--data", data, "--set", "measure.only=probe,knn")
        assert status == 2 and "needs labels" in error
