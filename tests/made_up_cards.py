"""A machine with an NVIDIA card, as far as `nvidia-smi` and torch's answers go."""

import os

import torch

from mi_ray.runtime import nvidia

DEFAULT_WHEEL = nvidia.TorchBuild(
    "2.14.1", "13.0", ("sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120")
)


def fit_card(monkeypatch, folder, says, status=0, build=DEFAULT_WHEEL, capability=None):
    """`says` is nvidia-smi's answer, or None if it is not installed. With `capability`, CUDA starts."""
    (slot := folder / "bus/0000:01:00.0").mkdir(parents=True)
    (slot / "vendor").write_text("0x10de\n")
    (slot / "class").write_text("0x030200\n")
    if says is not None:
        (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho '{says}'\nexit {status}\n")
        (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder) if says is None else f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(nvidia, "PCI_DEVICES", folder / "bus")
    monkeypatch.setattr(nvidia.TorchBuild, "installed", lambda: build)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: capability is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
