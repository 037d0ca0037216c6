"""Times trials: those that run, and a few steps of those that are only planned."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mi_ray.planning.cost import is_own_loop
from mi_ray.planning.plan import Job

now = time.monotonic
WARM_UP, TRAINING, MEASURING = 0.3, 1.0, 15.0  # seconds that a timed part may take
IN_ALL, AT_MOST = 18.0, 45.0  # no part starts after the first; the process is ended at the second


class StageClock:
    """Hears a trial's progress, and tells its training from the rest."""

    def __init__(self) -> None:
        self.started, self._stage = now(), ""
        self._heard: dict[str, list[tuple[float, float]]] = {}  # stage -> its first and last (time, share)

    def hear(self, stage: str, share: float) -> None:
        self._stage, moment = stage, (now(), share)
        self._heard[stage] = [self._heard.get(stage, [moment])[0], moment]

    def spent(self, stage: str) -> float:
        (start, _), (end, _) = self._heard.get(stage, [(0, 0), (0, 0)])
        return end - start

    def whole(self, stage: str) -> float | None:
        """What all of a stage takes at its pace so far, though it was resumed or is unfinished."""
        (_, first), (_, last) = self._heard.get(stage, [(0, 0), (0, 0)])
        return self.spent(stage) / (last - first) if last > first else None

    def timing(self) -> dict[str, Any]:
        return {"training": self.whole("training"), "rest": now() - self.started - self.spent("training")}

    def timing_if_finished(self) -> dict[str, Any]:
        """For a trial that was cut short. Only a staircase is known to be the last stage."""
        if self._stage == "training":
            return {"training": self.whole("training")}
        left = max((self.whole(self._stage) or 0) - self.spent(self._stage), 0)
        return {"rest": self.timing()["rest"] + left, "rough": self._stage != "staircase"}


class _Enough(BaseException):
    """Passes through whatever handlers a trial has."""


def _timed(job: Job, part: str, gpus: float | None) -> dict[str, Any]:
    from mi_ray.data.cache.building import cache_root
    from mi_ray.plugins import resolve
    from mi_ray.runtime import Runtime
    from mi_ray.trial import TrialContext
    from mi_ray.tune.shipping import Localiser

    trains_since = 0.0

    def hear(stage: str, share: float) -> None:
        nonlocal trains_since
        if stage == "training":
            trains_since = trains_since or now()
            if now() - trains_since < WARM_UP and share < 0.5:
                return
        clock.hear(stage, share)
        has_trained = stage == "training" and (share == 1 or clock.spent(stage) > TRAINING)
        is_long = clock.spent("staircase") > 3 * TRAINING or now() - clock.started > MEASURING
        if has_trained or (is_long and stage != "training"):
            raise _Enough

    runtime, config = Runtime.detect("cpu" if gpus == 0 else None), Localiser(cache_root())(job)
    # A control has the same measures, and no training.
    untrained = config.control() if part == "rest" and not is_own_loop(job.entry.config) else None
    function, clock = resolve(job.function), StageClock()
    try:
        function(untrained or config, TrialContext(runtime, on_progress=hear, fingerprints=job.fingerprints))
        timing = clock.timing()
    except _Enough:
        timing = clock.timing_if_finished()
    return timing | {"device": runtime.describe()["device"]}


def timed_here(parts: list[tuple[Job, str]], gpus: float | None) -> Iterator[dict[str, Any]]:
    """A timing for each part in turn, while time lasts. It is empty if the trial fails."""
    started = 0.0
    for job, part in parts:
        if started and now() - started > IN_ALL:
            return
        timing: dict[str, Any] = {}
        with suppress(Exception):  # the run itself will report it
            timing = _timed(job, part, gpus)
            if (timing.get("rest") or MEASURING) < 3 * TRAINING:  # much of that was imports
                timing = _timed(job, part, gpus)
        started = started or now()
        yield timing


def timed_apart(parts: list[tuple[Job, str]], cpus: float | None, gpus: float | None) -> list[dict[str, Any]]:
    """The same in a process of its own, which can be ended when a user's code never reports."""
    with tempfile.TemporaryDirectory() as folder:
        results, quiet = Path(folder, "timings"), subprocess.DEVNULL
        results.touch()
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [sys.executable, "-m", __name__, results],
                input=pickle.dumps((parts, cpus, gpus)),
                stdout=quiet,
                stderr=quiet,
                timeout=AT_MOST,
                cwd=folder,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        return [json.loads(line) for line in results.read_text().splitlines()]


def _serve(results: str) -> None:
    import torch

    from mi_ray.tune.execution import keep_freed_memory

    parts, cpus, gpus = pickle.load(sys.stdin.buffer)
    keep_freed_memory()
    torch.set_num_threads(max(1, int(cpus or 1)))
    with open(results, "w") as lines:
        for timing in timed_here(parts, gpus):
            print(json.dumps(timing), file=lines, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
