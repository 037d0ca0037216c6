"""Mishaps beside a sweep that must not cost it a trial, and limits on what a trial may cost."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mi_ray
from mi_ray.errors import InputError
from mi_ray.store import lease
from mi_ray.tune.time_limit import seconds_in
from tests.small_methods import FEW_STEPS
from tests.small_sweeps import records, wait_for, write_sweep

pytestmark = pytest.mark.usefixtures("no_figures")

PLUGINS = """
import os, shutil, sys, time, weakref
from pathlib import Path
import torch
import mi_ray

def delete_cache(features):
    shutil.rmtree(os.environ["MI_RAY_CACHE"])
    return 0.0

def damage_cache(features):
    for file in Path(os.environ["MI_RAY_CACHE"]).rglob("images.npy"):
        shutil.copy(file, "damaged")
        with open("damaged", "r+b") as content:
            content.seek(1000)
            content.write(bytes(range(256)))
        os.replace("damaged", file)
    return 0.0

def delete_cache_and_source(features):
    os.remove("set.npz")
    return delete_cache(features)

def chatty(features):
    print("measuring", flush=True)
    print("measuring", file=sys.stderr, flush=True)
    return 0.0

def hang_once(features):
    if not Path("hung").exists():
        Path("hung").touch()
        time.sleep(1000)
    return 0.0

def network():
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = network()

    def forward(self, images):
        return self.blocks(images)

def loop(data, seed):
    net = Net()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    net(data[0][0][None]).sum().backward()
    optimizer.step()
    Path("trained").touch()
    return net

BANK = torch.ones(10)

class Banked(mi_ray.Method):
    def __init__(self, backbone, width):
        super().__init__()
        self.backbone = backbone
        sys.banks.append(weakref.ref(BANK))

    def forward(self, views, labels):
        return self.backbone(views[0]).mean()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MI_RAY_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mishaps.py").write_text(PLUGINS)
    mi_ray.plugins.plugin.forget_imports()


def run(out, settings, seeds=1, **options):
    sweep = mi_ray.Sweep(base=FEW_STEPS | {"train.epochs": 1} | settings, seeds=seeds)
    return sweep.run(out, ray=False, gpus_per_trial=0, **options)


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["delete_cache", "damage_cache"])
def test_the_cache_is_built_again_and_the_numbers_stay(mishap):
    table = run("out", {"measure.custom": f"mishaps:{mishap}"}, seeds=2)
    assert list(table["status"]) == ["done"] * 2
    assert list(table["uniformity"]) == list(run("calm", {}, seeds=2)["uniformity"])


def test_images_that_cannot_be_built_again_fail_their_trials_by_name(caplog):
    images = np.random.default_rng(0).integers(0, 255, (120, 16, 16, 3), np.uint8)
    np.savez("set.npz", images=images, labels=np.arange(120) % 2)
    own = {"data.name": "images", "data.path": "set.npz", "measure.custom": "mishaps:delete_cache_and_source"}
    table = run("out", own, seeds=2)
    assert list(table["status"]) == ["done", "failed"] and "cache has lost" in table["error"][1]
    assert "could not be prepared again" in caplog.text and "set.npz" in caplog.text


def test_no_trial_fails_when_the_reader_of_its_output_has_left(monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as errors, open(os.dup(writing), "w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", errors)
        patch.setattr(sys, "stdout", output)
        assert list(run("out", {"measure.custom": "mishaps:chatty"})["status"]) == ["done"]


def test_a_file_never_receives_the_text_of_a_stream_that_was_closed_from_the_start():
    code = """
import os, sys
from mi_ray.tune.streams import forgiving_streams
with forgiving_streams(), open("result", "w") as file:
    print("chatter", file=sys.stderr, flush=True)
    os.write(2, b"chatter")
    file.write("whole")
"""
    subprocess.run(["sh", "-c", 'exec "$0" -c "$1" 2>&-', sys.executable, code], check=True)
    assert Path("result").read_text() == "whole"


@pytest.mark.slow
def test_without_ray_a_hung_trial_fails_with_its_line_and_the_sweep_goes_on():
    table = run("out", {"measure.custom": "mishaps:hang_once", "train.epochs": 0}, seeds=2, time_limit="8s")
    line = PLUGINS.splitlines().index("        time.sleep(1000)") + 1
    assert list(table["status"]) == ["failed", "done"]
    assert f"time limit of 8 s, at mishaps.py, line {line}, in hang_once" in table["error"][0]


def test_a_trial_that_has_just_failed_is_not_reported_as_running(monkeypatch):
    def fail_once_seen(config, context):
        context.progress("training", 0.0)
        wait_for(lambda: lease.running_trials(context.storage))
        raise ValueError("no luck")

    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.3)
    monkeypatch.setattr("mi_ray.trainables.encoder.run", fail_once_seen)
    assert list(run("out", {})["status"]) == ["failed"]


def test_times_are_read_with_their_units(cli, tmp_path):
    times = (90, "90", "90s", "1.5m", "1.5 min", "0.025H")
    assert [seconds_in(each, "") for each in times] == pytest.approx([90] * 6)
    for bad in ("0", "-1", "nan", "inf", "soon", "1:30", "2w", ""):
        code, _, error = cli("run", write_sweep(tmp_path), "--time-limit", bad)
        assert code == 2 and "such as 90s" in error


@pytest.mark.parametrize(
    "settings",
    [
        {"encoder.layer": "blokcs.0"},
        {"encoder.layer": "blokcs.0", "encoder.name": "mishaps:Net"},
        {"encoder.layer": "method.head.33"},
    ],
)
def test_a_mistyped_layer_is_refused_before_anything_is_written(settings):
    with pytest.raises(InputError, match=f"Unknown encoder.layer '{settings['encoder.layer']}'"):
        run("out", settings)
    assert not Path("out").exists()


def test_each_arm_s_layer_is_looked_for_in_its_own_head():
    def plan(**layers):
        arms = {
            name: {"method.head_layers": depth, "encoder.layer": f"method.head.{layers[name]}"}
            for name, depth in (("two", 2), ("three", 3))
        }
        return mi_ray.Sweep(base=FEW_STEPS | {"method.name": "simclr"}, arms=arms).run("out", dry_run=True)

    assert len(plan(two=3, three=6)) == 2
    with pytest.raises(InputError, match=r"method\.head\.6"):
        plan(two=6, three=6)


def test_an_own_loop_with_a_mistyped_layer_stops_at_its_first_step():
    def with_layer(layer):
        settings = {key: value for key, value in FEW_STEPS.items() if key.startswith(("data.", "measure."))}
        sweep = mi_ray.Sweep(base=settings | {"method.name": "mishaps:loop", "encoder.layer": layer})
        return sweep.run(layer, ray=False).iloc[0]

    assert "Did you mean 'blocks.0'" in with_layer("blokcs.0")["error"] and not Path("trained").exists()
    assert with_layer("blocks.0")["status"] == "done"


@pytest.mark.slow
def test_what_a_plug_in_held_is_freed_by_the_end_of_the_next_trial(monkeypatch):
    monkeypatch.setattr(sys, "banks", [], raising=False)
    run("out", {"method.name": "mishaps:Banked"}, seeds=3)
    assert [bank() is None for bank in sys.banks] == [True, True, False]
    assert gc.get_freeze_count() == 0  # the user's own objects are collected again


def zero_the_middle(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 400] = bytes(400)
    file.write_bytes(content)


@pytest.mark.slow
def test_damaged_weights_are_named_wherever_they_are_read_and_trained_again(caplog):
    first = run("out", {"encoder.layer": "method.head"}).iloc[0]
    encoder, head = sorted(Path("out/encoders").glob("*.safetensors"), key=lambda file: len(file.name))
    for file in (encoder, head):
        whole = file.read_bytes()
        zero_the_middle(file)
        for name in (encoder, f"out:{first.trial_id}"):
            with pytest.raises(InputError, match=f"{file.name} is (missing or )?damaged"):
                mi_ray.load_encoder(name, settings={"encoder.layer": "method.head"})
        shutil.rmtree("out/trials")
        assert run("out", {"encoder.layer": "method.head"})["uniformity"][0] == first.uniformity
        assert f"{file.name} is damaged, so it is trained again" in caplog.text and file.read_bytes() == whole
    assert len(records("out")) == 1
