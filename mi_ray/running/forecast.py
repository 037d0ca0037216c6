"""What `--dry-run` says of the time that a run will take."""

import math
from dataclasses import dataclass

from mi_ray.planning.cost import Costs, side_by_side
from mi_ray.planning.plan import Job
from mi_ray.tune.launch import Launch
from mi_ray.tune.timing import timed_apart

START_SECONDS = {True: 20.0, False: 8.0}  # with and without Ray: imports, start-up and the report
CROWDING = 1.3  # trials side by side may be this much slower than the one that was timed alone
_TIMED_PARTS = 24


def duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 90 else (60, "min") if seconds < 5400 else (3600, "h")
    return f"{seconds / size:,.{0 if size == 1 or seconds / size >= 10 else 1}f} {unit}"


@dataclass(frozen=True)
class Forecast:
    """Seconds. `likely` is for the fewest trials that the run may need, and `high` for the most."""

    low: float
    likely: float
    high: float
    basis: str
    slots: int | None  # trials at once; None if that is not known, and the times are then sums

    def text(self) -> str:
        how = (
            f"{self.slots} at a time"
            if self.slots
            else "summed over trials; divide by those that run at once"
        )
        high = duration(self.high) if math.isfinite(self.high) else "as long as your own loop takes"
        return f"Time: {duration(self.low)} to {high} ({how}), from {self.basis}."


def forecast(
    costs: Costs, fewest: list[Job], most: list[Job], launch: Launch, timing: bool
) -> Forecast | None:
    """None if nothing is timed. With `timing`, kinds of trial that the folder lacks run for a few steps."""
    basis = ["earlier trials"] * costs.is_timed
    if timing and (parts := costs.untimed(most)[:_TIMED_PARTS]):
        timings = timed_apart(parts, launch.cpus_per_trial, launch.gpus_per_trial)
        for (job, part), timed in zip(parts, timings, strict=False):
            if timed:
                costs.learn(job.entry.config | ({"measure.every": 0} if part == "rest" else {}), timed)
        basis += ["a few timed steps on this machine"] * any(timings)
    if not costs.is_timed:
        return None
    slots = 1 if not launch.ray else None
    if launch.ray and launch.address in (None, "local") and costs.devices == {"cpu"}:
        from joblib import cpu_count  # it knows a container's limit

        slots = max(1, int(cpu_count() / (launch.cpus_per_trial or 1)))
    least, largest = costs.work(fewest).values(), costs.work(most).values()
    crowding = CROWDING if slots != 1 and basis != ["earlier trials"] else 1
    start = START_SECONDS[launch.ray]
    return Forecast(
        side_by_side((each.low for each in least), slots or 1) + start / 2,
        side_by_side((each.likely for each in least), slots or 1) + start,
        side_by_side((each.high for each in largest), slots or 1) * crowding + start * 2,
        " and ".join(basis),
        slots,
    )
