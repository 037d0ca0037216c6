import pytest
import torch

from mi_ray.errors import InputError
from mi_ray.runtime import Runtime, nvidia, runtime_for
from mi_ray.runtime.nvidia import NvidiaCard, TorchBuild, nvidia_cards, unusable_gpu
from tests.made_up_cards import fit_card
from tests.made_up_trials import make_up
from tests.small_sweeps import write_sweep

OLD_DRIVER = "NVIDIA A100-SXM4-40GB, 535.104.05, 40960, 8.0"
V100 = "Tesla V100-SXM2-16GB, 580.65.06, 16384, 7.0"
CPU_WHEEL, OLD_WHEEL = TorchBuild("2.14.1+cpu", None, ()), TorchBuild("2.11.0", "12.6", ("sm_50", "sm_90"))


@pytest.mark.parametrize(
    ("machine", "said"),
    [
        ({"says": OLD_DRIVER}, ["A100", "535.104.05", "needs 580", "Update the driver, or install", "cu126"]),
        ({"says": "NVIDIA T4, 470.57.02, 15360"}, ["needs 580. Update the driver."]),
        ({"says": V100, "capability": (7, 0)}, ["V100", "is 7.0", "needs 7.5", "cu126"]),
        ({"says": "Tesla K80, 470.57.02, 11441, 3.7"}, ["3.7", "Use a newer card"]),
        ({"says": OLD_DRIVER, "build": CPU_WHEEL}, ["built without CUDA", "cu126"]),
        (
            {"says": "NVIDIA B200, 580.65.06, 183359, 10.0", "build": OLD_WHEEL, "capability": (10, 0)},
            ["10.0", "a newer CUDA"],
        ),
        ({"says": None}, ["driver is not installed", "Install NVIDIA's driver"]),
        ({"says": "Failed to initialize NVML: Driver/library version mismatch", "status": 18}, ["Reboot"]),
    ],
)
def test_a_card_that_torch_cannot_use_is_named_with_its_mend(machine, said, monkeypatch, tmp_path):
    fit_card(monkeypatch, tmp_path, **machine)
    problem = unusable_gpu()
    assert [words for words in said if words not in problem] == []
    assert Runtime.detect().device.type == "cpu"


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_card_that_works_is_used(capability, monkeypatch, tmp_path):
    fit_card(monkeypatch, tmp_path, "NVIDIA L4, 580.65.06, 23034, 8.9", capability=capability)
    assert unusable_gpu() is None and Runtime.detect().device.type == "cuda"
    assert Runtime.detect().precision() == ("float32" if capability == (7, 5) else "bfloat16")


@pytest.mark.parametrize("listed", ["", "-1", "NoDevFiles"])
def test_a_hidden_card_is_no_problem(listed, monkeypatch, tmp_path):
    fit_card(monkeypatch, tmp_path, OLD_DRIVER)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert unusable_gpu() is None


@pytest.mark.parametrize("says", [None, "No devices were found"])
def test_nor_is_a_machine_or_a_job_without_a_card(says, monkeypatch, tmp_path):
    fit_card(monkeypatch, tmp_path, says, status=6)
    if says is None:
        (tmp_path / "bus/0000:01:00.0/class").write_text("0x020000\n")  # one of NVIDIA's network cards
    assert nvidia_cards() == [] and unusable_gpu() is None


def test_what_the_driver_does_not_know_stays_unknown(monkeypatch, tmp_path):
    fit_card(monkeypatch, tmp_path, f"{OLD_DRIVER}\nNVIDIA GB10, 580.95.05, [N/A], 12.1")
    assert nvidia_cards() == [
        NvidiaCard("NVIDIA A100-SXM4-40GB", "535.104.05", 40.0, 80),
        NvidiaCard("NVIDIA GB10", "580.95.05", None, 121),
    ]


@pytest.mark.skipif(torch.version.cuda is None, reason="torch is built without CUDA")
def test_the_installed_build_is_read_without_a_card():
    build = TorchBuild.installed()
    assert build.runs_on(90) and not build.runs_on(35)
    assert int(build.cuda.partition(".")[0]) in nvidia.LEAST_DRIVER


def test_a_run_says_so_unless_it_was_sent_to_the_cpu(cli, monkeypatch, tmp_path):
    fit_card(monkeypatch, tmp_path, OLD_DRIVER)
    make_up(monkeypatch, lambda config: {"accuracy": 0.5})
    run = ("run", write_sweep(tmp_path), "--no-ray", "--out")
    status, _, error = cli(*run, tmp_path / "one")
    assert status == 0 and error.count("NVIDIA A100-SXM4-40GB that torch cannot use") == 1
    assert "NVIDIA" not in cli(*run, tmp_path / "two", "--gpus-per-trial", 0)[2]


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's card would answer")
def test_so_do_measure_evaluate_and_compare(monkeypatch, tmp_path, caplog):
    fit_card(monkeypatch, tmp_path, OLD_DRIVER)
    runtime_for("cpu")
    assert not caplog.text
    assert runtime_for(None).device.type == "cpu" and "needs 580" in caplog.text
    with pytest.raises(InputError, match=r"needs 580.*Or use the device cpu"):
        runtime_for("cuda")
