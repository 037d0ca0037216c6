"""What the driver looks after between Tune's steps: trials that start or hang, and nodes that come or go."""

import time
from typing import Any

import ray
from ray import tune

from mi_ray.tune.progress import Progress
from mi_ray.tune.resources import live_shapes
from mi_ray.tune.searcher import QueueSearcher
from mi_ray.tune.time_limit import START_SECONDS
from mi_ray.tune.waiting import POLL_SECONDS, NodeWait

STALL_SECONDS = 10.0  # a step of Tune's that took longer has held up the trials, which wait at each report
BUSY_SECONDS = 120.0


class DriverCallback(tune.Callback):
    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks into a snapshot that is never read


class StartWatcher(DriverCallback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.progress.update(trial.config["job"], "starting", 0.0)


class TrialWatcher(DriverCallback):
    """Ends the workers of trials that pass the time limit, and the sweep if the searcher has met an error."""

    def __init__(self, searcher: QueueSearcher, limit: float | None) -> None:
        self._searcher, self._limit = searcher, limit
        self.running: set[str] = set()
        self._nodes: dict[str, str] = {}  # trial -> the address from which it last reported
        self._deadlines: dict[Any, float] = {}
        self._last_step = time.monotonic()

    def _allow(self, trial: Any, more: float) -> None:
        if self._limit:
            self._deadlines[trial] = time.monotonic() + self._limit + more

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.running.add(trial.trial_id)
        self._allow(trial, START_SECONDS)

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        self._nodes[trial.trial_id] = result["node_ip"]
        if result.get("stage") == "starting":
            self._allow(trial, 0)
        elif "status" in result or result.get("stage") == "fetching":
            self._deadlines.pop(trial, None)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.running.discard(trial.trial_id)
        self._deadlines.pop(trial, None)

    on_trial_error = on_trial_recover = on_trial_complete

    def on_node_named_in(self, error: object) -> set[str]:
        """Of the running trials. If none is known to be there, those that have yet to say where they are."""
        named = {each for each in self.running if f"IP: {self._nodes.get(each)}," in str(error)}
        return named or self.running - self._nodes.keys()

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self._searcher.error:
            raise self._searcher.error
        now, before = time.monotonic(), self._last_step
        self._last_step = now
        for trial, deadline in list(self._deadlines.items()):
            if now - before > STALL_SECONDS:
                self._deadlines[trial] += now - before
            elif now > deadline and self._limit:
                del self._deadlines[trial]
                self._searcher.overdue[trial.trial_id], trial.max_failures = self._limit, 0
                ray.kill(trial.temporary_state.ray_actor)


class NodeWatcher(DriverCallback):
    """Sizes later trials for the nodes that are up, and limits the wait when all that fit have gone."""

    def __init__(self, searcher: QueueSearcher, trials: TrialWatcher, wait: NodeWait) -> None:
        self._searcher, self._trials, self._wait = searcher, trials, wait
        self._looked = time.monotonic()
        self._busy_since: float | None = self._looked

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if (now := time.monotonic()) - self._looked < POLL_SECONDS:
            return
        self._looked, sizer = now, self._searcher.sizer
        sizer.see_nodes(live_shapes())
        request = max(set(self._searcher.requests.values()), key=sizer.slots, default=None)
        if self._trials.running or request is None:
            self._wait.end()
            self._busy_since = now
        elif not self._wait.is_over(request, sizer.shapes):
            self._busy_since = now
        elif self._busy_since and now - self._busy_since > BUSY_SECONDS:
            self._busy_since = None
            self._searcher.progress.say(
                f"Waiting for {request.describe()}: the nodes that have it are busy with other work, or starting."
            )
