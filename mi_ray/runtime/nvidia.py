"""The NVIDIA cards of this machine, and why torch cannot use them. torch is imported only if there is one."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
# torch's CUDA 12.6 build, for old cards and drivers: its compute capabilities, and its driver.
OLD_BUILD, OLD_BUILD_CARDS, OLD_BUILD_DRIVER = "CUDA 12.6 build (cu126)", range(50, 100), LEAST_DRIVER[12]
INSTALL = "pytorch.org/get-started/locally gives the command"
NO_DRIVER = "its driver is not installed or not loaded"


@dataclass(frozen=True)
class NvidiaCard:
    name: str
    driver: str | None = None
    memory_gib: float | None = None
    capability: int | None = None  # 75 for 7.5
    fault: str | None = None  # why the driver does not answer


@dataclass(frozen=True)
class TorchBuild:
    version: str
    cuda: str | None
    architectures: tuple[str, ...]  # `sm_75` is machine code; `compute_75` is compiled when first used

    @classmethod
    def installed(cls) -> "TorchBuild":
        import torch

        # Not `get_arch_list`, which some releases leave empty unless CUDA works.
        listed = torch._C._cuda_getArchFlags() if torch.version.cuda else None
        return cls(str(torch.__version__), torch.version.cuda, tuple((listed or "").split()))

    @property
    def capabilities(self) -> list[int]:
        return [int(name.partition("_")[2].rstrip("af")) for name in self.architectures]

    def runs_on(self, capability: int) -> bool:
        return not self.architectures or any(
            built <= capability and (built // 10 == capability // 10 or name.startswith("compute"))
            for name, built in zip(self.architectures, self.capabilities, strict=True)
        )


def gpus_are_hidden() -> bool:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    by_cuda = listed is not None and (
        listed.strip().lower() in ("", "none", "nodevfiles") or "-" in listed[:1]
    )
    return by_cuda or os.environ.get("NVIDIA_VISIBLE_DEVICES") == "none"


def _ask_driver(fields: str) -> subprocess.CompletedProcess[str]:
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    return subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=20)


def _number(text: str, scale: float) -> float | None:
    try:
        return float(text) * scale
    except ValueError:  # `[N/A]`
        return None


def _is_on_the_bus() -> bool:
    with suppress(OSError):
        return any(
            vendor.read_text().strip() == "0x10de" and vendor.with_name("class").read_text()[:4] == "0x03"
            for vendor in PCI_DEVICES.glob("*/vendor")
        )
    return False


def nvidia_cards() -> list[NvidiaCard]:
    """Those that the driver lists, whatever CUDA_VISIBLE_DEVICES says; or one with the driver's `fault`."""
    fields = "name,driver_version,memory.total"
    try:
        if (answer := _ask_driver(f"{fields},compute_cap")).returncode:
            answer = _ask_driver(fields)  # old drivers lack that field
    except subprocess.TimeoutExpired:
        return [NvidiaCard("card", fault="nvidia-smi does not answer")]
    except OSError:
        return [NvidiaCard("card", fault=NO_DRIVER)] * _is_on_the_bus()
    if answer.returncode:
        said = answer.stdout + answer.stderr
        if "version mismatch" in said:
            return [NvidiaCard("card", fault="its driver was updated, and the old one is still loaded")]
        # "No devices were found" is a working driver, in a job that was given no card.
        return [NvidiaCard("card", fault=NO_DRIVER)] * ("No devices" not in said and _is_on_the_bus())
    cards = []
    for line in answer.stdout.splitlines():
        if len(cells := [cell.strip() for cell in line.split(",")]) >= 3:
            name, driver, mebibytes, capability = [*cells, ""][:4]
            tenths = _number(capability, 10)
            cards.append(
                NvidiaCard(name, driver, _number(mebibytes, 1 / 1024), round(tenths) if tenths else None)
            )
    return cards


def cause_and_mend(card: NvidiaCard, build: TorchBuild) -> str:
    """For a card on which this build of torch does not work."""
    if card.fault:
        mend = (
            "Install NVIDIA's driver (start a container with --gpus all)"
            if card.fault == NO_DRIVER
            else "Reboot"
        )
        return f"{card.fault}. {mend}."
    capability, driver = card.capability, _number(str(card.driver).partition(".")[0], 1)
    if capability is not None and capability < OLD_BUILD_CARDS.start:
        return f"its compute capability is {capability / 10}, and no build of torch goes below 5.0. Use a newer card."
    if build.cuda is None:
        which = OLD_BUILD if (capability or 75) < 75 or (driver or 580) < 580 else "CUDA build"
        which = which if (capability or 75) in OLD_BUILD_CARDS else "CUDA build"
        return f"torch {build.version} is built without CUDA. Install its {which}; {INSTALL}."
    if capability is not None and not build.runs_on(capability):
        lacks = f"its compute capability is {capability / 10}, and torch {build.version}"
        if capability > min(build.capabilities):
            return f"{lacks} has no code for that. Install a build for a newer CUDA; {INSTALL}."
        update = f", and driver {OLD_BUILD_DRIVER} or newer" * bool(driver and driver < OLD_BUILD_DRIVER)
        return (
            f"{lacks} needs {min(build.capabilities) / 10}. Install torch's {OLD_BUILD}{update}; {INSTALL}."
        )
    least = LEAST_DRIVER.get(int(build.cuda.partition(".")[0]), max(LEAST_DRIVER.values()))
    if driver is not None and driver < least:
        other = f", or install torch's {OLD_BUILD}; {INSTALL}"
        other *= driver >= OLD_BUILD_DRIVER and (capability or 75) in OLD_BUILD_CARDS
        return (
            f"its driver is {card.driver}, and torch {build.version} needs {least}. Update the driver{other}."
        )
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA finds no card, with CUDA_VISIBLE_DEVICES={listed}. Check that against `nvidia-smi -L`."
    return "CUDA does not start, though its driver is new enough. Reboot, or reload the nvidia_uvm module."


def torch_has_gpu() -> bool:
    """`torch.cuda.is_available()` is also true of a card that is too old for this build's code."""
    import torch

    if not torch.cuda.is_available():
        return False
    major, minor = torch.cuda.get_device_capability()
    return TorchBuild.installed().runs_on(10 * major + minor)


def unusable_gpu() -> str | None:
    """A sentence or two, if this machine has an NVIDIA card that the user has not hidden and torch cannot use."""
    if gpus_are_hidden() or not (cards := nvidia_cards()) or torch_has_gpu():
        return None
    build = TorchBuild.installed()
    card = next((card for card in cards if card.capability and not build.runs_on(card.capability)), cards[0])
    name = card.name.removeprefix("NVIDIA ")
    return f"This machine has an NVIDIA {name} that torch cannot use: {cause_and_mend(card, build)}"
