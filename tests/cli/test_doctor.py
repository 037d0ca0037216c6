import json
import shutil
import sys
import threading
from importlib import metadata

import pytest
import torch
from torch import nn

from mi_ray.running import device_paths
from mi_ray.running.device_paths import CPU, PATHS, DevicePath, check_path
from tests.made_up_cards import fit_card


@pytest.fixture
def plain_machine(monkeypatch, tmp_path):
    """No card, room on its disk, and packages that are all in order."""
    fit_card(monkeypatch, tmp_path, "No devices were found", status=6)
    monkeypatch.setattr(metadata, "requires", lambda _: ["torch>=2.11", 'pytest>=99; extra == "dev"'])
    monkeypatch.setattr("mi_ray.running.checkup.LEAST_GIB", 0.0)
    monkeypatch.chdir(tmp_path)


def test_a_sound_machine(cli, plain_machine, tmp_path):
    status, text, _ = cli("doctor")
    assert status == 0 and text.endswith("No problem found.\n") and not (tmp_path / "results").exists()
    assert {"versions", "device", "driver", "precision", "memory", "cache", "disk"} <= set(text.split())
    found = json.loads(cli("doctor", "--json")[1])
    assert found["versions"]["torch"] == metadata.version("torch") and found["precision"] == CPU.precision()
    assert (found["devices"]["used"], found["paths"], found["problems"]) == ("cpu", [], [])
    assert found["disk"]["results"]["free_gib"] == pytest.approx(shutil.disk_usage(".").free / 2**30, abs=2)


def test_each_problem_comes_with_its_mend(cli, plain_machine, monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla T4, 535.104.05, 15360, 7.5'\n")
    monkeypatch.setenv("MI_RAY_CACHE", str(tmp_path / "nvidia-smi/cache"))
    monkeypatch.setattr(metadata, "requires", lambda _: ["typer>=99", "no-such-package"])
    monkeypatch.setattr("mi_ray.running.checkup.LEAST_GIB", 10**9)
    status, text, _ = cli("doctor")
    assert status == 1 and "Tesla T4, 15 GiB, compute capability 7.5" in text
    mends = ["pip install 'typer>=99'", "no-such-package is not", "End other programs", "give another --out"]
    mends += ["Not a directory. Mend that, or set MI_RAY_CACHE", "set TMPDIR", "needs 580. Update the driver"]
    assert [mend for mend in mends if mend not in text] == []


def test_it_answers_where_torchvision_does_not_import(cli, plain_machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    status, text, _ = cli("doctor")
    assert status == 1 and "torchvision cannot be imported" in text and "GiB free" in text


@pytest.mark.parametrize("flags", [("--device", "abacus"), ("--out", "s3://bucket/results")])
def test_bad_input(cli, plain_machine, flags):
    status, text, error = cli("doctor", *flags)
    assert (status, text) == (2, "") and error.startswith("Error: ")


@pytest.mark.slow
def test_every_path_runs_and_the_cpu_agrees_with_itself(cli, plain_machine):
    status, text, _ = cli("doctor", "--device", "cpu", "--json")
    differences = {check["path"]: check["difference"] for check in json.loads(text)["paths"]}
    assert status == 0 and list(differences) == list(PATHS)
    assert (differences.pop("training in `auto`") > 0) == (CPU.precision() == "bfloat16")
    assert set(differences.values()) == {0}


def test_a_gpu_is_tried_unasked_and_a_fault_in_one_path_leaves_the_others(cli, plain_machine, monkeypatch):
    def crash(runtime):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution")

    def on_card(value):
        return DevicePath(lambda runtime: value if runtime.device.type == "cuda" else 1.0, 0.1)

    paths = {"a": DevicePath(crash, 0.1), "b": on_card(1.2), "c": on_card(float("nan")), "d": on_card(1.05)}
    monkeypatch.setattr(device_paths, "PATHS", paths)
    answers = {"is_available": True, "get_device_capability": (9, 0), "get_device_name": "NVIDIA H100"}
    for name, answer in (answers | {"device_count": 1, "mem_get_info": (20 * 2**30, 80 * 2**30)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    status, text, _ = cli("doctor")
    assert status == 1 and "20.0 of 80.0 GiB free on the GPU" in text and "processes hold 60" in text
    assert "On NVIDIA H100, a fails with RuntimeError: CUDA error: no kernel image is available." in text
    checks = json.loads(cli("doctor", "--json")[1])["paths"]
    assert [check["ok"] for check in checks] == [False, False, False, True]


def in_tf32(monkeypatch):
    def rounded(values):
        return ((values.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)

    convolve = nn.Conv2d._conv_forward
    monkeypatch.setattr(
        nn.Conv2d,
        "_conv_forward",
        lambda layer, x, weight, bias: convolve(layer, rounded(x), rounded(weight), bias),
    )


def with_idle_optimisers(monkeypatch):
    for kernel in ("_fused_adamw_", "_fused_sgd_"):
        monkeypatch.setattr(torch, kernel, lambda *_, **__: None)


def with_other_kernels(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("features in float32", in_tf32),
        ("training in float32, AdamW", with_idle_optimisers),
        ("training in float32, LARS", with_idle_optimisers),
    ],
)
def test_a_path_notices_a_fault_and_allows_rounding(name, fault):
    path = PATHS[name]

    def on_a_device(change):
        def work(runtime):
            with pytest.MonkeyPatch.context() as monkeypatch:
                change(monkeypatch)
                return path.work(runtime)

        return check_path(name, DevicePath(work, path.tolerance, path.work), CPU)

    assert on_a_device(with_other_kernels).difference < path.tolerance / 5
    assert on_a_device(fault).difference > 2 * path.tolerance


@pytest.mark.slow
def test_compile_is_tried_twice_outside_the_main_thread(cli, plain_machine, monkeypatch):
    threads = []
    monkeypatch.setattr(device_paths, "PATHS", {})
    monkeypatch.setattr(
        torch, "compile", lambda step, mode: threads.append(threading.current_thread()) or step
    )
    status, text, _ = cli("doctor", "--compile")
    assert status == 0 and "compiled training  ok" in text
    assert len({*threads} - {threading.main_thread()}) == 2
