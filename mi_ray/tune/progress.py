"""Progress on standard error: a live display on a terminal, plain lines anywhere else."""

import math
import sys
import time
from collections import Counter
from types import TracebackType
from typing import Self

import rich.progress
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from mi_ray.planning.cost import Work
from mi_ray.planning.plan import Job
from mi_ray.store.records import Record
from mi_ray.text import for_terminal

SHOWN_TRIALS = 8
QUIET_SECONDS = 60  # in a log, the longest silence
# The share of a trial's time that each takes, where nothing better is known of the trial.
LONG_STAGES = {"training": 0.75, "staircase": 1.0}
_UNKNOWN = Work(LONG_STAGES["training"], 1 - LONG_STAGES["training"])
_SAMPLES = 900  # rich keeps 1,000; this many span the whole run


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class Progress:
    def __init__(self) -> None:
        self.total: int | None = 0
        self.may_grow = False
        self.failures: dict[str, str] = {}
        self._ended: Counter[str] = Counter()
        self._running: dict[str, tuple[str, str, float]] = {}  # id -> label, stage, share of the stage
        self._console = Console(
            file=sys.stderr, markup=False, highlight=False, emoji=False, force_jupyter=False
        )
        self._spoke = time.monotonic()
        self._work: dict[str, Work] = {}
        self._credited: dict[str, float] = {}  # of each running job's work
        self._total_work = self._done_work = 0.0
        self._clock = rich.progress.Progress(
            console=self._console,
            speed_estimate_period=math.inf,
            get_time=lambda: time.monotonic(),
            disable=True,
        )
        self._clock.add_task("", total=None)
        (self._task,) = self._clock.tasks
        self._live = Live(
            console=self._console,
            get_renderable=self._display,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._clock.reset(self._task.id)
        self._clock.advance(self._task.id, 0)
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._live.stop()
        self._running.clear()

    def say(self, message: str) -> None:
        self._console.print(for_terminal(message), soft_wrap=True)
        self._spoke = time.monotonic()

    def running(self) -> dict[str, str]:
        return {key: f"{stage} {share:.0%}" for key, (_, stage, share) in self._running.copy().items()}

    def expect(self, work: dict[str, Work]) -> None:
        """The work of queued jobs. Without it, as in a search, all count alike."""
        self._work |= work
        self._total_work += sum(each.training + each.rest for each in work.values())
        self.total = len(self._work)

    def _credit(self, job: Job, reached: float, took_time: bool = True) -> None:
        """Work that took no time now (resumed, or spared by a failure) leaves the total, and is not counted as pace."""
        gain = max(reached - self._credited.get(job.id, 0.0), 0.0)
        self._credited[job.id] = self._credited.get(job.id, 0.0) + gain
        self._done_work += gain * took_time
        self._total_work -= gain * (not took_time)
        # Set directly: rich forgets its pace when it is told of a new total.
        self._task.total, self._task.finished_time = self._total_work if self._work else self.total, None
        if self._done_work - self._task.completed >= (self._task.total or math.inf) / _SAMPLES:
            self._clock.update(self._task.id, completed=self._done_work)

    def update(self, job: Job, stage: str, share: float) -> None:
        self._running[job.id] = (job.entry.label, stage, share)
        work = self._work.get(job.id, _UNKNOWN)
        if stage == "training":
            self._credit(job, work.training * share, not work.resumed or job.id in self._credited)
        elif stage == "staircase":
            self._credit(job, (work.training + work.rest) * share)
        elif stage not in ("starting", "fetching"):
            self._credit(job, work.training, not work.resumed or job.id in self._credited)
            self._credit(job, work.training + work.rest * (share if stage == "measuring" else 0))
        if not self._console.is_terminal and time.monotonic() - self._spoke > QUIET_SECONDS:
            self.say(f"{self._headline()} {job.entry.label}: {stage} {share:.0%}")

    def ended(self, job: Job, record: Record | None) -> None:
        self._running.pop(job.id, None)
        if record is None:
            return
        self._ended[record.status] += 1
        work = self._work.get(job.id, _UNKNOWN)
        self._credit(job, work.training + work.rest, record.status != "failed" or not self._work)
        del self._credited[job.id]
        for warning in record.warnings:
            if "damaged" in warning or "on the CPU" in warning:  # the rest are in the report
                self.say(f"Warning: {warning}")
        if record.status == "failed":
            self.failures[job.id] = record.error or ""
            self.say(f"{self._headline()} failed: {job.entry.label}: {record.error}")
        elif not self._console.is_terminal:
            self.say(f"{self._headline()} {record.status}: {job.entry.label}")

    def _headline(self) -> str:
        ended = self._ended.total()
        text = (
            f"{ended}/{self.total or '?'}{'+' * self.may_grow} trials, {clock(self._task.elapsed or 0)} gone"
        )
        if self.total and ended < self.total and (left := self._task.time_remaining) is not None:
            text += f", {'at least' if self.may_grow else 'about'} {clock(max(left, 1))} left"
        return f"[{text}]"

    def _display(self) -> Group:
        running = list(self._running.copy().values())
        lines = [
            Text(for_terminal(f"  {stage:<14} {share:4.0%}  {label}"), no_wrap=True, overflow="ellipsis")
            for label, stage, share in running[:SHOWN_TRIALS]
        ]
        more = [Text(f"  and {len(running) - SHOWN_TRIALS} more")] if len(running) > SHOWN_TRIALS else []
        bar = ProgressBar(self.total or None, self._ended.total(), width=50)
        return Group(Text(self._headline()), *lines, *more, bar)
