"""What each trial asks of the cluster, and whether the cluster can give it."""

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
import yaml

from mi_ray.errors import InputError
from mi_ray.planning.plan import Job
from mi_ray.runtime.nvidia import nvidia_cards

SHARES = (0.125, 0.25, 0.5, 1.0)
ASSUMED_GPU_GIB = 16.0  # when no GPU is up yet, or its memory cannot be read

Shape = dict[str, float]  # a node's resources


@dataclass(frozen=True)
class Request:
    cpus: float
    gpus: float
    idle_cpus: float = 0  # of `cpus`, those that only keep other trials out of the node's memory

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus - self.idle_cpus + 1e-9))

    def describe(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")

    def fits(self, node: Shape) -> int:
        """How many trials the node holds at once."""
        by_gpu = node.get("GPU", 0) / self.gpus if self.gpus else math.inf
        return int(min(node.get("CPU", 0) / self.cpus, by_gpu) + 1e-9)


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def live_shapes() -> list[Shape]:
    return [node["Resources"] for node in live_nodes()]


def autoscaled_shapes() -> list[Shape]:
    """The kinds of node that `ray up` may add, as it leaves them on the head. Other autoscalers do not say."""
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        config = yaml.safe_load(Path("~/ray_bootstrap_config.yaml").expanduser().read_bytes())
        kinds = config["available_node_types"].values()
        return [dict(kind.get("resources", {})) for kind in kinds if kind.get("max_workers", 1)]
    return []


def gpu_memory_gib() -> float | None:
    """The memory of this node's smallest visible card, without the cost of importing torch."""
    cards, listed = nvidia_cards(), os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "").split(",")
    visible = [card for index, card in enumerate(cards) if str(index) in listed] or cards
    return min(filter(None, (card.memory_gib for card in visible)), default=None)


def gpu_share(needed_gib: float, gpu_gib: float, cpus_per_gpu: float, trials_per_gpu: float) -> float:
    """The smallest share that holds the model, but no smaller than the CPUs and trials can fill."""
    least = max(needed_gib / gpu_gib, 1 / max(min(cpus_per_gpu, math.ceil(trials_per_gpu)), 1))
    return next((share for share in SHARES if share >= least), 1.0)


class Sizer:
    """Gives each trial a request for its own needs, from what is known so far of the nodes and the trials."""

    def __init__(self, cpus: float | None, gpus: float | None, shapes: Iterable[Shape] = ()) -> None:
        self.cpus, self.gpus = cpus or 1, gpus
        self.gpu_gib: float | None = None  # of the smallest card seen
        self.shapes: list[Shape] = []
        self._with_gpus: list[Shape] = []
        self._least: dict[str, Request] = {}  # training or setting -> what it gets, having run out of memory
        self.see_nodes(list(shapes))

    def see_nodes(self, shapes: list[Shape]) -> None:
        """GPUs that have gone are still asked for: a lost node must not move the sweep to the CPU."""
        self.shapes = shapes
        self._with_gpus = [shape for shape in shapes if Request(self.cpus, 1).fits(shape)] or self._with_gpus

    def see_card(self, gib: float | None) -> None:
        self.gpu_gib = min(filter(None, (gib, self.gpu_gib)), default=None)

    @property
    def chooses_share(self) -> bool:
        return self.gpus is None and bool(self._with_gpus)

    def for_need(self, needed_gib: float, trials: int | None) -> Request:
        if not self.chooses_share:
            return Request(self.cpus, self.gpus or 0)
        cpus_per_gpu = min(shape["CPU"] / shape["GPU"] for shape in self._with_gpus) / self.cpus
        per_gpu = (trials or 10**6) / sum(shape["GPU"] for shape in self._with_gpus)
        return Request(
            self.cpus, gpu_share(needed_gib, self.gpu_gib or ASSUMED_GPU_GIB, cpus_per_gpu, per_gpu)
        )

    def reason(self, needed_gib: float) -> str:
        if not self.chooses_share:
            return ""
        size = f"{self.gpu_gib:.0f} GiB" if self.gpu_gib else f"an assumed {ASSUMED_GPU_GIB:.0f} GiB"
        return f" (chosen for about {needed_gib:.1f} GiB a trial on GPUs of {size}; see --gpus-per-trial)"

    def for_job(self, job: Job, trials: int | None) -> Request:
        own = self.for_need(job.gpu_gib, trials)
        floors = [own, *(self._least.get(key, own) for key in (job.shared_id, job.entry.setting))]
        cpus = max(each.cpus for each in floors)
        return Request(cpus, max(each.gpus for each in floors), cpus - self.cpus)

    def enlarged(self, job: Job, had: Request, memory: str) -> Request | None:
        """Twice the share of the `device` or the `host`, also for the job's other seeds. None if it had all."""
        if memory == "device":
            larger = replace(had, gpus=min(1.0, 2 * had.gpus))
        else:
            most = max((shape["CPU"] for shape in self.shapes if had.fits(shape)), default=had.cpus)
            larger = replace(had, cpus=min(2 * had.cpus, most))
        if larger == had:
            return None
        for key in (job.shared_id, job.entry.setting):
            before = self._least.get(key, larger)
            self._least[key] = Request(max(before.cpus, larger.cpus), max(before.gpus, larger.gpus))
        return larger

    def slots(self, request: Request) -> int:
        return sum(map(request.fits, self.shapes))


def shortfall(request: Request, shapes: list[Shape]) -> str:
    most = {name: max((shape.get(name, 0) for shape in shapes), default=0) for name in ("CPU", "GPU")}
    return (
        f"Each trial asks for {request.describe()}, but no node has {'both' if request.gpus else 'that'}: "
        f"the most are {most['CPU']:g} CPU and {most['GPU']:g} GPU."
    )


def trial_request(
    cpus: float | None, gpus: float | None, needed_gib: float, gpu_gib: float | None, trials: int | None
) -> tuple[Request, str]:
    """For a cluster that cannot grow: the request, and why it was chosen. Refuses one that no node can meet."""
    sizer = Sizer(cpus, gpus, live_shapes())
    sizer.see_card(gpu_gib)
    if not sizer.slots(request := sizer.for_need(needed_gib, trials)):
        raise InputError(f"{shortfall(request, sizer.shapes)} Lower --cpus-per-trial or --gpus-per-trial.")
    return request, sizer.reason(needed_gib)
