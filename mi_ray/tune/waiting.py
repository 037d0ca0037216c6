"""Waits for a node that fits. Ray cannot tell whether one will come, so this says what for, and for how long."""

import time
from collections.abc import Callable
from contextlib import suppress

import ray

from mi_ray.errors import InputError
from mi_ray.tune.resources import Request, Shape, live_shapes, shortfall
from mi_ray.tune.time_limit import in_words

POLL_SECONDS = 2.0


def autoscaler_news() -> str:
    """Empty if it has none. Only Ray's second autoscaler, the default of `ray up` and KubeRay, reports any."""
    with suppress(Exception):  # the wait goes on without it
        from ray.autoscaler.v2.sdk import get_cluster_status

        status = get_cluster_status(ray.get_runtime_context().gcs_address, timeout=5)
        if coming := {each.ray_node_type_name for each in (*status.pending_launches, *status.pending_nodes)}:
            return f"The autoscaler is starting a node of the type {' and '.join(sorted(coming))}."
        for failed in sorted(status.failed_launches, key=lambda each: each.failed_ts_s or 0)[-1:]:
            return f"The autoscaler could not start a node of the type {failed.ray_node_type_name}: {failed.details}"
    return ""


class NodeWait:
    def __init__(self, seconds: float, say: Callable[[str], None]) -> None:
        self._seconds, self._say = seconds, say
        self._since: float | None = None
        self._said: set[str] = set()

    def end(self) -> None:
        self._since, self._said = None, set()

    def is_over(self, request: Request, shapes: list[Shape]) -> bool:
        """Whether a node fits. Raises once none has for too long."""
        if any(map(request.fits, shapes)):
            self.end()
            return True
        if self._since is None:
            self._since = time.monotonic()
            self._say(
                f"{shortfall(request, shapes)} Waiting up to {in_words(self._seconds)} for one to join "
                "(--wait-for-nodes)."
            )
        news = autoscaler_news()
        if time.monotonic() - self._since >= self._seconds:
            raise InputError(
                f"{shortfall(request, shapes)} None came in {in_words(self._seconds)}. {news + ' ' if news else ''}"
                "Add a node, lower --cpus-per-trial or --gpus-per-trial, or raise --wait-for-nodes; then run the "
                "same command again."
            )
        if news and news not in self._said:
            self._said.add(news)
            self._say(news)
        return False

    def for_first_node(self, request: Request) -> None:
        """One node comes before the others: it shows the GPUs and the storage before more are rented."""
        if self.is_over(request, live_shapes()):
            return
        demand = ray.util.placement_group([{"CPU": request.cpus, "GPU": request.gpus}])
        try:
            while not self.is_over(request, live_shapes()):
                time.sleep(POLL_SECONDS)
        finally:
            ray.util.remove_placement_group(demand)
