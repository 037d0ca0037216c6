"""Stored heads, frozen layers and transfer sets."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import mi_ray
from mi_ray.analysis.page import Page
from mi_ray.data.opening import open_images
from mi_ray.trainables.encoder import run
from mi_ray.training.view_stream import PairStream
from mi_ray.trial import TrialContext
from tests.small_methods import CPU, FEW_STEPS, config_with, training_of

DIGITS = {"name": "digits", "n_train": 64, "n_val": 32, "n_test": 32}


@pytest.fixture(autouse=True)
def no_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mi_ray.analysis.report._build", lambda study: Page("", []))


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "byol"])
def test_the_stored_head_is_measured_like_any_layer(method, tmp_path):
    layers = {"encoder.layer": [None, "method.head", "method.head.2"]}
    sweep = mi_ray.Sweep(base=FEW_STEPS | {"method.name": method}, grid=layers, control=True)
    table = sweep.run("out", ray=False)
    assert list(table["control"]) == [False] * 3 + [True] and table["uniformity"].nunique() == 4
    assert len(list(tmp_path.glob("out/encoders/*.json"))) == 1

    config = config_with({"method.name": method})
    data = open_images(config.data)
    images = torch.tensor(data.images[data.splits["test"]]).permute(0, 3, 1, 2) / 255
    backbone, with_head = (mi_ray.load_encoder(f"out:{name}") for name in table["trial_id"][:2])
    head = mi_ray.methods.mlp(backbone.dim, *((512, 128) if method else (128, 64))).eval()
    head.load_state_dict(load_file(next(tmp_path.glob("out/encoders/*.head.safetensors"))))
    assert head[1].num_batches_tracked == 8
    torch.testing.assert_close(with_head(images), head(backbone(images)))
    again = mi_ray.evaluate(
        f"out:{table['trial_id'][1]}", config.data, settings={"measure.only": "uniformity"}
    )
    assert again["uniformity"] == pytest.approx(table["uniformity"][1], abs=1e-4)


def test_a_mistyped_layer_is_found_before_training():
    context = TrialContext(CPU, on_progress=lambda *_: pytest.fail("It trained."))
    with pytest.raises(mi_ray.InputError, match=r"method\.head\.3"):
        run(config_with({"encoder.layer": "method.head.33"}), context)
    with pytest.raises(mi_ray.InputError, match=r"train\.freeze: 'block'\. Did you mean 'blocks'"):
        run(config_with({"train.freeze": "block"}), context)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "freeze"), [(None, "blocks.0,blocks.1"), ("byol", "..blocks.1")])
def test_fine_tuning_leaves_frozen_layers_and_their_statistics(method, freeze, tmp_path):
    mi_ray.Sweep(base=FEW_STEPS).run("first", ray=False)
    start = next(tmp_path.glob("first/encoders/*epoch2.safetensors"))
    base = FEW_STEPS | {
        "encoder.name": start,
        "method.name": method,
        "train.freeze": freeze,
        "measure.every": 1,
    }
    mi_ray.Sweep(base=base).run("tuned", ray=False)
    before, after = load_file(start), load_file(next(tmp_path.glob("tuned/encoders/*epoch2.safetensors")))
    kept = {key for key in before if torch.equal(before[key], after[key])}
    assert kept == {key for key in before if key.startswith(("blocks.0", "blocks.1"))}


def test_transfer_sets_are_measured_with_the_stored_encoder(tmp_path):
    sweep = mi_ray.Sweep(base=FEW_STEPS | {"measure.only": "knn", "measure.tasks": None}, control=True)
    alone = sweep.run("out", ray=False)
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/encoders/*epoch2*")}
    same = {
        key[5:]: value for key, value in FEW_STEPS.items() if key.startswith("data.") and key != "data.size"
    }
    table = sweep.run("out", set={"transfer": {"digits": DIGITS, "same": same}}, ray=False)
    assert stored and stored == {
        path: path.stat().st_mtime_ns for path in tmp_path.glob("out/encoders/*epoch2*")
    }
    for control in (False, True):
        own, rows = (t[t["control"] == control].set_index("task")["knn_accuracy"] for t in (alone, table))
        assert list(rows.index) == [*own.index, "digits", *(f"same:{task}" for task in own.index)]
        assert list(rows.drop("digits")) == 2 * list(own)


@pytest.mark.parametrize("settings", [{"train.pairing": "class"}, {"method.name": "supervised"}])
def test_unlabelled_images_are_never_a_class(settings):
    config = config_with(settings)
    data = open_images(config.data)
    labels = np.where(np.arange(len(data.images)) % 2, -1, np.arange(len(data.images)) % 4)
    stream = PairStream(
        config, replace(data, labels={"half": labels}), CPU, skip_unlabelled=bool(config.method)
    )
    seen = torch.cat([stream.batch(step).labels for step in range(4 * stream.steps_per_epoch)])
    assert set(seen.tolist()) == {0, 2}


def test_each_view_has_its_own_settings_and_size():
    plain = {"crop_scale": 1, "flip_probability": 0, "jitter": 0, "grey_probability": 0}
    views = [{}, {"solarize_probability": 1}, {"count": 2, "size": 0.5, "grey_probability": 1}]
    training, _ = training_of(config_with({"method.name": "simclr", "augment": plain, "views": views}))
    whole, solarised, *small = training.pairs.batch(0).views
    torch.testing.assert_close(solarised, torch.where(whole > 0.5, 1 - whole, whole))
    assert [view.shape for view in small] == [(16, 3, 8, 8)] * 2 and small[0].std(1).max() < 1e-5


def test_simsiam_s_predictor_keeps_its_rate():
    training, _ = training_of(config_with({"method.name": "simsiam", "train.lr": 0.01}))
    training.run(TrialContext(CPU))
    rates = {
        id(weight): group["lr"] for group in training.optimizer.param_groups for weight in group["params"]
    }
    assert (
        rates[id(training.objective.predictor[0].weight)]
        == 0.01
        > 5 * rates[id(training.objective.head[0].weight)]
    )
