"""A user's method, loop or loss, as a trial."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import mi_ray
from mi_ray.analysis.page import Page
from mi_ray.data.opening import open_images
from mi_ray.plugins import Plugin
from mi_ray.trainables.encoder import run
from mi_ray.trial import TrialContext
from tests.small_methods import CPU, FEW_STEPS, config_with, resumed_and_whole

CODE = """
import collections, random
import numpy as np, torch
from torch import nn
import mi_ray

calls = []

class Bank:
    def __init__(self):
        self.total, self.seen = torch.zeros(()), collections.deque(maxlen=3)

class Forgetful(mi_ray.Method):
    def __init__(self, backbone, width, fault=""):
        super().__init__()
        self.backbone, self.head, self.fault = backbone, nn.Linear(width, 4), fault
        self.count, self.bank, self.last, self.rng = 0, Bank(), None, np.random.default_rng(0)
        self.drop, self.scale = nn.Dropout(0.0), np.ones(1) * np.random.rand()
        self.register_buffer("grows", torch.zeros(0))

    def forward(self, views, labels):
        z = self.drop(self.head(self.backbone(views[0])))
        self.count += 1
        self.bank.seen.append(z.mean().detach())
        target = self.count + sum(self.bank.seen) + self.bank.total + self.grows.sum() + (self.last or 0)
        target = target + random.random() + np.random.rand() + self.rng.random() + self.scale[0]
        loss = (z - target / 50).square().mean()
        if self.fault == "raises":
            raise KeyError("oops")  # line A
        faults = {"vector": z, "no loss": {"los": loss}, "term": {"loss": loss, "z": z}}
        faults["detached"] = self.head(torch.ones(self.head.in_features)).sum()
        return faults.get(self.fault, {"loss": loss, "count": self.count, "label": labels.max()})  # line B

    def after_step(self, progress):
        self.grows, self.last = torch.cat([self.grows, torch.rand(1)]), progress
        self.bank.total, self.scale, self.drop.p = self.bank.total + 1, self.scale * 2, progress / 2
        if self.fault == "object":
            self.made = Bank()

NOISE = torch.rand(()) + np.random.rand() + random.random()

class Hooked(mi_ray.Method):
    def __init__(self, backbone, width):
        super().__init__()
        self.backbone, self.seen = backbone, (seen := {})
        backbone.register_forward_hook(lambda layer, inputs, output: seen.update(mean=output.mean().detach()))

    def forward(self, views, labels):
        return self.backbone(views[0]).square().mean() + self.seen["mean"]

class Noisy(Hooked):
    def forward(self, views, labels):
        return 0 * self.backbone(views[0]).sum() + NOISE

class Viewing(nn.Conv2d):
    def forward(self, images):
        return super().forward(images).view(len(images), -1)

def viewing(data, seed):
    return Viewing(3, 4, 4, 4)

def network():
    return nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.Flatten())

def train(data, seed, fault=""):
    torch.set_default_dtype(torch.float64)
    np.savez("given", images=torch.stack([image for image, _ in data]), labels=[label for _, label in data])
    if fault == "raises":
        nn.Linear(2, 2)(torch.ones(3))  # line C
    return {"none": None, "pair": (1, 2), "model": nn.Module()}.get(fault, network())  # line D

class Loss(nn.Module):
    def __init__(self, temperature=1.0):
        super().__init__()
        self.temperature, self.steps = temperature, 0

    def forward(self, first, second):
        self.steps += 1
        return 0 * first.sum() + self.temperature + self.steps

class Told(nn.Module):
    def forward(self, first, second, temperature):
        return 0 * first.sum() + temperature + 8

built, told = Loss(), Told()

def counting(first, second, temperature):
    calls.append(1)
    return 0 * first.sum() + temperature + len(calls)
"""
CELL = """
import mi_ray, torch, helper_beside
WEIGHT, UNUSED = {weight}, {unused}
SHIFT, NAMES = torch.ones(2), {{"a", "b", "c"}}

class Mine(mi_ray.Method):
    def __init__(self, backbone, width, extra=0.0):
        super().__init__()
        self.backbone, self.extra = backbone, extra

    @torch.enable_grad()
    def forward(self, views, labels):
        return 0 * self.backbone(views[0]).sum() + helper_beside.twice(WEIGHT) + self.extra + SHIFT[0] + len(NAMES)
"""


@pytest.fixture(autouse=True)
def code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mi_ray.analysis.report._build", lambda study: Page("", []))
    Path("own.py").write_text(CODE)


def test_state_outside_the_state_dict_and_other_generators_resume_too(tmp_path, monkeypatch):
    config, state = config_with({"method.name": "own:Forgetful"}), np.random.get_state()[1].copy()
    resumed, whole = resumed_and_whole(config, tmp_path / "out", monkeypatch)
    assert resumed.rows == whole.rows and resumed.curves == whole.curves
    assert whole.curves["train"]["count"] == list(range(1, 9))
    assert (np.random.get_state()[1] == state).all()


def test_a_dict_that_a_hook_fills_is_still_the_method_s_after_a_resume(tmp_path, monkeypatch):
    config = config_with({"method.name": "own:Hooked"})
    resumed, whole = resumed_and_whole(config, tmp_path / "out", monkeypatch)
    assert resumed.curves == whole.curves


def test_random_values_made_on_import_are_the_same_in_every_trial():
    sweep = mi_ray.Sweep(base=FEW_STEPS | {"method.name": "own:Noisy"}, grid={"train.lr": [0.1, 0.2]})
    first, second = sweep.run("out", ray=False)["train_loss"]
    assert first == second > 0


def test_a_loop_s_network_is_measured_on_images_laid_out_as_in_training():
    assert run(config_with({"method.name": "own:viewing"})).rows[0]["uniformity"] < 0


def test_state_that_cannot_be_kept_means_no_checkpoint_and_a_warning(monkeypatch):
    monkeypatch.setenv("MI_RAY_CHECKPOINT_SECONDS", "0")
    context = TrialContext(CPU, mi_ray.store.storage.LocalStorage(Path("out")))
    run(config_with({"method": {"name": "own:Forgetful", "fault": "object"}}), context)
    assert "holds a Bank" in context.warnings[0] and not list(Path("out").glob("checkpoints/*"))


def test_terms_are_heard_as_training_goes():
    heard = []
    context = TrialContext(CPU, on_curve=lambda step, terms: heard.append({"step": step, **terms}))
    curve = run(config_with({"method.name": "own:Forgetful"}), context).curves["train"]
    assert {name: [point[name] for point in heard] for name in curve} == curve


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("Forgetful", "raises", "own.py, line A, in forward: KeyError: 'oops'"),
        ("Forgetful", "vector", r"own.py, line B: Forgetful.forward returned the shape \(16, 4\)"),
        ("Forgetful", "no loss", r"line B: .* a dict of \['los'\]"),
        ("Forgetful", "term", "line B: .* 'z', which is not one number"),
        ("train", "raises", "own.py, line C, in train: RuntimeError"),
        ("train", "none", "own.py, line D: train returned None"),
        ("train", "pair", "line D: train returned a tuple"),
        ("train", "model", "line D: train returned a Module that cannot be measured"),
    ],
)
def test_a_fault_points_at_the_user_s_line(name, fault, message):
    mark = re.search("line [A-D]", message)[0]
    number = CODE[: CODE.index(f"# {mark}")].count("\n") + 1
    with pytest.raises(RuntimeError, match=message.replace(mark, f"line {number}")):
        run(config_with({"method": {"name": f"own:{name}", "fault": fault}}))
    assert torch.get_default_dtype() == torch.float32


def test_a_loss_that_skips_the_backbone_is_named():
    run(config_with({"method": {"name": "own:Forgetful", "fault": "detached"}}), context := TrialContext(CPU))
    assert "changed no weight" in context.warnings[-1]


def test_a_whole_loop_gets_the_training_images_alone_and_is_seeded():
    config = config_with({"method.name": "own:train"})
    assert run(config).rows == run(config).rows != run(config.model_copy(update={"seed": 1})).rows
    data, given = open_images(config.data), np.load("given.npz")
    rows = data.splits["train"]
    np.testing.assert_allclose(given["images"].transpose(0, 2, 3, 1), data.images[rows] / 255, atol=1e-6)
    assert list(given["labels"]) == list(data.labels[data.tasks[0]][rows])


def test_a_whole_loop_has_a_control_only_if_one_is_named():
    base = {key: value for key, value in FEW_STEPS.items() if key != "encoder.name"}
    sweep = mi_ray.Sweep(base=base | {"method.name": "own:train"}, control=True)
    assert list(sweep.run("out", dry_run=True)["control"]) == [False]
    table = sweep.run("out", set={"encoder.name": "own:network"}, ray=False)
    assert list(table["control"]) == [False, True] and set(table["status"]) == {"done"}


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["Loss", "built", "Told", "told", "counting"])
def test_a_plug_in_loss_starts_afresh_and_gets_the_temperature(loss):
    sweep = mi_ray.Sweep(
        base=FEW_STEPS | {"train.loss": f"own:{loss}"}, grid={"train.temperature": [0.2, 0.5]}
    )
    assert list(sweep.run("out", ray=False)["train_loss"]) == pytest.approx([8.2, 8.5])


def test_a_built_loss_keeps_its_own_temperature_unless_one_is_set():
    sweep = mi_ray.Sweep(base=FEW_STEPS | {"train.loss": "own:built"})
    assert sweep.run("out", ray=False)["train_loss"].item() == 9
    assert sweep.run("out", set={"train.temperature": 0.2}, ray=False)["train_loss"].item() == pytest.approx(
        8.2
    )


@pytest.mark.slow
def test_a_class_from_a_notebook_is_identified_by_what_it_does(monkeypatch):
    Path("helper_beside.py").write_text("def twice(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(Path.cwd())

    def defined(weight, unused=0, cell="<cell>"):
        exec(
            compile("\n" * unused + CELL.format(**locals()), cell, "exec"), space := {"__name__": "__main__"}
        )
        return space

    first = defined(1)
    assert (
        Plugin.of(first["Mine"])
        == Plugin.of(defined(1, 5, "<later>")["Mine"])
        != Plugin.of(defined(2)["Mine"])
    )
    sweep = mi_ray.Sweep(base=FEW_STEPS | {"method.name": first["Mine"]}, grid={"method.extra": [0, 10]})
    assert list(sweep.run("out", ray=False)["train_loss"]) == [6, 16]
    first["WEIGHT"] = 3
    assert list(sweep.run("out", ray=False)["train_loss"]) == [10, 20]

    first["SHIFT"] = torch.ones(())
    assert "<cell>, line 13, in forward: IndexError" in sweep.run("failed", ray=False)["error"][0]

    # The folder alone can run it again, as a worker without the notebook or its helper would.
    Path("helper_beside.py").unlink()
    del sys.modules["helper_beside"]
    assert list(mi_ray.Sweep.load("out/sweep.yaml").run("again", ray=False)["train_loss"]) == [10, 20]


def test_the_plain_loop_example_runs(monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[2] / "examples/methods")
    train = runpy.run_path(folder / "plain_loop.py")["train"]
    network = train([(torch.rand(3, 16, 16), 0)] * 4, seed=0, device="cpu", epochs=1)
    assert network(torch.rand(2, 3, 16, 16)).shape == (2, 256)
    assert len((folder / "mine.py").read_text().splitlines()) <= 40
