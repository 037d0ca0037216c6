"""What a sweep would use on this machine, and what is wrong. It must work where torch does not."""

import os
import platform
import shutil
import tempfile
from dataclasses import asdict, dataclass, field
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import psutil
from packaging.requirements import Requirement

from mi_ray import __version__
from mi_ray.data.cache.building import cache_root
from mi_ray.data.cache.contents import cached_items
from mi_ray.runtime.nvidia import TorchBuild, nvidia_cards, torch_has_gpu, unusable_gpu

if TYPE_CHECKING:
    from mi_ray.runtime import Runtime

GIB = 2**30
LEAST_GIB = 1.0  # of free memory or disk, below which even a small sweep may fail


@dataclass
class Checkup:
    versions: dict[str, str | None] = field(default_factory=dict)
    devices: dict[str, Any] = field(default_factory=dict)
    driver: str | None = None
    precision: str | None = None  # what `auto` means
    memory: dict[str, float] = field(default_factory=dict)
    cache: dict[str, Any] = field(default_factory=dict)
    disk: dict[str, dict[str, Any]] = field(default_factory=dict)
    paths: list[dict[str, Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def _check_versions(found: Checkup) -> None:
    found.versions = {"mi-ray": __version__, "python": platform.python_version()}
    try:
        needs = [Requirement(line) for line in metadata.requires("mi-ray") or ()]
    except metadata.PackageNotFoundError:  # a checkout on PYTHONPATH
        needs = [Requirement(name) for name in ("torch", "ray")]
    for need in (need for need in needs if need.marker is None):
        try:
            found.versions[need.name] = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            found.versions[need.name] = None
        version = found.versions[need.name]
        if version is None or not need.specifier.contains(version, prereleases=True):
            state = "is not installed" if version is None else f"is at {version}"
            found.problems.append(f"{need.name} {state}. Mend that with: pip install '{need}'")


def _imports_work(found: Checkup) -> bool:
    for name in ("torch", "torchvision"):
        try:
            import_module(name)
        except Exception as error:  # a torchvision made for another torch raises RuntimeError
            found.problems.append(
                f"{name} cannot be imported: {error}. Install torch and torchvision again, in one command."
            )
            return False
    return True


def _check_torch(found: Checkup, device: str | None) -> "Runtime":
    import torch

    from mi_ray.runtime import Runtime, runtime_for

    runtime = Runtime.detect() if device is None else runtime_for(device)
    found.versions["cuda"] = TorchBuild.installed().cuda
    found.devices |= {
        "used": runtime.describe()["device"],
        "cpu": torch.backends.cpu.get_cpu_capability(),
        "gpus": torch.cuda.device_count() if torch_has_gpu() else 0,
    }
    found.precision = runtime.precision()
    if problem := unusable_gpu():
        found.problems.append(f"{problem} Until then, trials run on the CPU.")
    if runtime.device.type == "cuda":
        try:
            free, total = torch.cuda.mem_get_info(runtime.device)
        except RuntimeError as error:  # the card is full, or another process has it to itself
            found.problems.append(f"CUDA does not start: {str(error).splitlines()[0]}. See `nvidia-smi`.")
            return runtime
        found.memory |= {"gpu_gib": total / GIB, "gpu_free_gib": free / GIB}
        if free < 0.75 * total and total - free > 2 * GIB:
            found.problems.append(
                f"Other processes hold {(total - free) / GIB:.0f} of the GPU's {total / GIB:.0f} GiB, and trials "
                "share it out as if it were empty. End them, or raise --gpus-per-trial."
            )
    return runtime


def _check_folder(found: Checkup, role: str, folder: Path, mend: str) -> None:
    """Makes nothing that stays."""
    place = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    free, cause = shutil.disk_usage(place).free / GIB, None
    try:
        tempfile.TemporaryFile(dir=place).close()
    except OSError as error:
        cause = error.strerror
    found.disk[role] = {"folder": str(folder), "free_gib": free, "writable": cause is None}
    if cause:
        found.problems.append(f"The {role} folder {folder} cannot be written: {cause}. Mend that, or {mend}.")
    elif free < LEAST_GIB:
        found.problems.append(f"The {role} folder {folder} has {free:.1f} GiB free. Free some, or {mend}.")


def check_machine(out: Path, device: str | None = None, compiled: bool = False) -> Checkup:
    """The paths are tried on a GPU, and on any device that is named."""
    found, host, cards = Checkup(), psutil.virtual_memory(), nvidia_cards()
    _check_versions(found)
    found.devices = {"cpus": joblib.cpu_count(), "nvidia": [asdict(card) for card in cards]}
    found.driver = next((card.driver for card in cards), None)
    found.memory = {"host_gib": host.total / GIB, "host_free_gib": host.available / GIB}
    if host.available < LEAST_GIB * GIB:
        found.problems.append(f"Only {host.available / GIB:.1f} GiB of memory is free. End other programs.")
    _check_folder(found, "results", out.expanduser().absolute(), "give another --out")
    _check_folder(found, "cache", cache_root(), "set MI_RAY_CACHE to another")
    _check_folder(found, "temporary", Path(tempfile.gettempdir()), "set TMPDIR to another")
    items = cached_items() if found.disk["cache"]["writable"] else []
    found.cache = {
        "folder": str(cache_root()),
        "items": len(items),
        "bytes": sum(item.bytes for item in items),
    }
    if not _imports_work(found):
        return found
    runtime = _check_torch(found, device)
    if runtime.device.type != "cpu" or device is not None or compiled:
        from mi_ray.running.device_paths import COMPILED, PATHS, check_path

        for name, path in (PATHS | (COMPILED if compiled else {})).items():
            check = check_path(name, path, runtime)
            found.paths.append(asdict(check))
            if not check.ok:
                what = f"fails with {check.error}" if check.error else "gives other numbers than the CPU"
                mend = (
                    "Leave train.compile off"
                    if name in COMPILED
                    else "Until that is mended, use --gpus-per-trial 0"
                )
                found.problems.append(f"On {found.devices['used']}, {name} {what.rstrip('.')}. {mend}.")
    return found
