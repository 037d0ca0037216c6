"""What every method must do, built in or a user's own."""

from pathlib import Path

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from mi_ray.config.base import FromFile
from mi_ray.methods.configs import METHODS
from mi_ray.runtime import Runtime
from mi_ray.training.loop import take_step
from mi_ray.trial import TrialContext
from tests.small_methods import CPU, config_with, resumed_and_whole, training_of

EXAMPLE = FromFile.at("mine:Mine", Path(__file__).parents[2] / "examples/methods")
each_method = pytest.mark.parametrize("name", [*METHODS, EXAMPLE])


def same_image_is_nearest(training, encoder):
    """The share of views whose nearest other view shows the same class: what no method gets for free."""
    batches = [training.pairs.batch(step) for step in range(training.pairs.steps_per_epoch)]
    images, labels = torch.cat([b.views[0] for b in batches]), torch.cat([b.labels for b in batches])
    with torch.no_grad():
        features = encoder.train()(images)
    unit = torch.nn.functional.normalize(features - features.mean(0), dim=1)
    return float((labels[(unit @ unit.T).fill_diagonal_(-1).argmax(1)] == labels).float().mean())


@pytest.mark.slow
@each_method
def test_it_learns(name):
    gentle = {"crop_scale": 0.6, "flip_probability": 0, "solarize_probability": 0}
    data = {"name": "digits", "n_train": 512, "n_val": 8, "n_test": 8, "size": 16}
    settings = {"method.name": name, "data": data, "augment": gentle, "train.batch_size": 32}
    training, encoder = training_of(config_with(settings | {"train.epochs": 6}))
    torch.manual_seed(0)
    before = same_image_is_nearest(training, encoder)
    losses = training.run(TrialContext(CPU)).losses
    assert sum(losses[-10:]) < sum(losses[:10])
    assert same_image_is_nearest(training, encoder) > before + 0.08


@pytest.mark.slow
@each_method
def test_it_resumes_to_the_same_numbers(name, tmp_path, monkeypatch):
    resumed, whole = resumed_and_whole(config_with({"method.name": name}), tmp_path, monkeypatch)
    assert resumed.rows == whole.rows and resumed.curves == whole.curves


@pytest.mark.slow
@each_method
def test_under_bfloat16_the_loss_is_float32_and_close(name):
    losses = []
    for precision in ("float32", "bfloat16"):
        training, _ = training_of(config_with({"method.name": name, "train.precision": precision}))
        for step in range(2):
            torch.manual_seed(step)
            loss = take_step(training.loss_at(step), training.optimizer)
            training.after_step(step)
        losses.append(loss)
    assert losses[1].dtype == torch.float32
    assert losses[0] != losses[1] and float(losses[1]) == pytest.approx(float(losses[0]), rel=0.1, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_with_any_views_and_head_a_step_never_reads_the_device(name):
    views = [{"count": 2, "blur_kernel": 3}, {"solarize_probability": 0.5}, {"count": 2, "size": 8}]
    head = {} if name == "supervised" else {"method.head_layers": 3, "method.head_norm": "all"}
    config = config_with({"method.name": name, "views": views, "train.optimizer": "lars", **head})
    training, _ = training_of(config, Runtime(torch.device("meta")))
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert take_step(training.loss_at(0), training.optimizer).device.type == "meta"
        training.after_step(0)


def test_vicreg_stays_finite_under_the_sgd_that_breaks_it_unclipped():
    settings = {"method.name": "vicreg", "train.optimizer": "sgd", "train.lr": 0.4, "train.epochs": 4}
    losses = training_of(config_with(settings))[0].run(TrialContext(CPU)).losses
    assert losses[-1] < losses[0]
    with pytest.raises(RuntimeError, match="The loss became"):
        training_of(config_with(settings | {"train.clip_gradients": None}))[0].run(TrialContext(CPU))
