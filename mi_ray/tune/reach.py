"""Whether each node of a cluster can read and write the result folder."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from mi_ray.errors import InputError
from mi_ray.store.storage import PARTIAL, Storage
from mi_ray.tune.resources import gpu_memory_gib, live_nodes

CHECK_SECONDS = 60
# How long a node keeps trying. Mid-run, giving up ends the sweep: a mount may come late, or a store be down.
FIRST_SECONDS, UNSEEN_SECONDS, OUTAGE_SECONDS = 3, 10, 300
_PREFIX = ".reach-"


@contextmanager
def marked(storage: Storage) -> Iterator[str]:
    """Gives the name of a new file, which a node sees only if it shares the driver's folder."""
    for name in storage.list():
        if name.startswith(_PREFIX):  # of a run that was killed
            storage.delete(name)
    storage.write(marker := f"{_PREFIX}{uuid.uuid4().hex[:8]}{PARTIAL}", b"")
    try:
        yield marker
    finally:
        with suppress(OSError):
            storage.delete(marker)


def inspect_this_node(
    storage: Storage, marker: str, mid_run: bool = False
) -> tuple[str | None, float | None]:
    """Why it cannot use the storage, if it cannot; and the GiB of its smallest GPU."""
    started = time.monotonic()
    while True:
        try:
            if storage.read(marker) is not None:
                storage.write(marker, b"")
                return None, gpu_memory_gib()
            problem, patience = "it does not see the driver's files there", UNSEEN_SECONDS
        except OSError as error:
            problem, patience = str(error), OUTAGE_SECONDS
        if time.monotonic() - started >= (patience if mid_run else FIRST_SECONDS):
            break
        time.sleep(1)
    return (
        f"The node {ray.util.get_node_ip_address()} cannot use {storage.location}: {problem}. "
        "Give --out a folder that every node shares, or an s3:// address."
    ), None


def inspect_nodes(storage: Storage) -> float | None:
    """Refuses storage that a node cannot read and write. Returns the smallest GPU's memory in GiB.

    A node that is slow to answer, or joins later, is checked by its workers before their first trial.
    """
    inspect, sizes = ray.remote(num_cpus=0, max_retries=0)(inspect_this_node), []
    with marked(storage) as marker:
        asked = {
            inspect.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(storage, marker): node["NodeManagerAddress"]
            for node in live_nodes()
            if node["Resources"].get("CPU")
        }
        answered, slow = ray.wait(list(asked), num_returns=len(asked), timeout=CHECK_SECONDS)
        for answer in slow:
            ray.cancel(answer)
        for answer in answered:
            try:
                problem, gpu_gib = ray.get(answer)
            except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
                raise InputError(
                    f"The node {asked[answer]} cannot start a trial: {str(error).strip().splitlines()[-1]}. "
                    "It needs mi-ray's dependencies, and access to --out."
                ) from None
            except ray.exceptions.RayError:
                continue  # it was pre-empted just now
            if problem:
                raise InputError(problem)
            sizes.append(gpu_gib)
    return min(filter(None, sizes), default=None)
