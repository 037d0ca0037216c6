"""What each trial asks of the cluster, and whether the cluster can give it."""

import math
import subprocess
import uuid
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mi_ray.errors import InputError
from mi_ray.store.storage import Storage

SHARES = (0.125, 0.25, 0.5, 1.0)
ASSUMED_GPU_GIB = 16.0  # when no GPU is up yet, or its memory cannot be read
CHECK_SECONDS = 60


@dataclass(frozen=True)
class Request:
    cpus: float
    gpus: float

    def describe(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")

    def fits(self, node: dict[str, float]) -> int:
        """How many trials the node holds at once."""
        by_gpu = node.get("GPU", 0) / self.gpus if self.gpus else math.inf
        return int(min(node.get("CPU", 0) / self.cpus, by_gpu) + 1e-9)


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def autoscaled_shapes() -> list[dict[str, float]]:
    """The resources of each kind of node that an autoscaler could add; empty without one."""
    from ray._private.state import state

    config = state.get_cluster_config()
    return [dict(group.resources) for group in config.node_group_configs if group.max_count] if config else []


def gpu_memory_gib() -> float | None:
    """The memory of this node's smallest gpu_gib, without the cost of importing torch."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout.split()
        return min(map(float, lines)) / 1024
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def _inspect_node(storage: Storage, marker: str) -> tuple[str | None, float | None]:
    try:
        if storage.read(marker) is None:
            return "it does not see the driver's files there", None
        storage.write(marker, b"")
    except OSError as error:
        return str(error), None
    return None, gpu_memory_gib()


def inspect_nodes(storage: Storage) -> float | None:
    """Refuses storage that a node cannot read and write. Returns the smallest GPU's memory in GiB."""
    marker = f".reach-{uuid.uuid4().hex[:8]}.partial"
    storage.write(marker, b"")
    inspect, sizes = ray.remote(num_cpus=0, max_retries=0)(_inspect_node), []
    try:
        asked = {
            inspect.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(storage, marker): node["NodeManagerAddress"]
            for node in live_nodes()
            if node["Resources"].get("CPU")
        }
        for answer, host in asked.items():
            try:
                problem, gpu_gib = ray.get(answer, timeout=CHECK_SECONDS)
            except (ray.exceptions.TaskUnschedulableError, ray.exceptions.NodeDiedError):
                continue  # it was pre-empted just now
            except ray.exceptions.RayError as error:
                problem, gpu_gib = str(error).strip().splitlines()[-1], None
            if problem:
                raise InputError(
                    f"The node {host} cannot use {storage.location}: {problem}. "
                    "Give --out a folder that every node shares, or an s3:// address."
                )
            sizes.append(gpu_gib)
    finally:
        storage.delete(marker)
    return min(filter(None, sizes), default=None)


def gpu_share(needed_gib: float, gpu_gib: float, cpus_per_gpu: float, trials_per_gpu: float) -> float:
    """The smallest share that holds the model, but no smaller than the CPUs and trials can fill."""
    least = max(needed_gib / gpu_gib, 1 / max(min(cpus_per_gpu, math.ceil(trials_per_gpu)), 1))
    return next((share for share in SHARES if share >= least), 1.0)


def trial_request(
    cpus: float | None, gpus: float | None, needed_gib: float, gpu_gib: float | None, trials: int | None
) -> tuple[Request, str]:
    """The request, and in words why it was chosen. Refuses one that no node can meet."""
    shapes = [node["Resources"] for node in live_nodes()] + autoscaled_shapes()
    cpus, reason = cpus or 1, ""
    if gpus is None and (with_gpus := [shape for shape in shapes if shape.get("GPU") and shape.get("CPU")]):
        cpus_per_gpu = min(shape["CPU"] / shape["GPU"] for shape in with_gpus) / cpus
        per_gpu = (trials or 10**6) / sum(shape["GPU"] for shape in with_gpus)
        gpus = gpu_share(needed_gib, gpu_gib or ASSUMED_GPU_GIB, cpus_per_gpu, per_gpu)
        size = f"{gpu_gib:.0f} GiB" if gpu_gib else f"an assumed {ASSUMED_GPU_GIB:.0f} GiB"
        reason = f" (chosen for about {needed_gib:.1f} GiB a trial on GPUs of {size}; see --gpus-per-trial)"
    request = Request(cpus, gpus or 0)
    if not any(request.fits(shape) for shape in shapes):
        most = {name: max(shape.get(name, 0) for shape in shapes) for name in ("CPU", "GPU")}
        raise InputError(
            f"Each trial asks for {request.describe()}, but no node has both: the most are {most['CPU']:g} CPU "
            f"and {most['GPU']:g} GPU. Lower --cpus-per-trial or --gpus-per-trial."
        )
    return request, reason
