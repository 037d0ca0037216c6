"""Progress on standard error: a live display on a terminal, plain lines anywhere else."""

import sys
import time
from collections import Counter
from types import TracebackType
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from mi_ray.planning.plan import Job
from mi_ray.store.records import Record
from mi_ray.text import for_terminal

SHOWN_TRIALS = 8
QUIET_SECONDS = 60  # in a log, the longest silence
# Their share of a trial's time. The stages after them count as nearly done.
LONG_STAGES = {"starting": 0.75, "training": 0.75, "staircase": 1.0}


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class Progress:
    def __init__(self) -> None:
        self.total: int | None = 0
        self.failures: dict[str, str] = {}
        self._ended: Counter[str] = Counter()
        self._running: dict[str, tuple[str, str, float]] = {}  # id -> label, stage, share of the stage
        self._console = Console(
            file=sys.stderr, markup=False, highlight=False, emoji=False, force_jupyter=False
        )
        self._started = self._spoke = time.monotonic()
        self._live = Live(
            console=self._console,
            get_renderable=self._display,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def __enter__(self) -> Self:
        self._started = time.monotonic()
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

    def update(self, job: Job, stage: str, share: float) -> None:
        self._running[job.id] = (job.entry.label, stage, share)
        if not self._console.is_terminal and time.monotonic() - self._spoke > QUIET_SECONDS:
            self.say(f"{self._headline()} {job.entry.label}: {stage} {share:.0%}")

    def ended(self, job: Job, record: Record | None) -> None:
        self._running.pop(job.id, None)
        if record is None:
            return
        self._ended[record.status] += 1
        for warning in record.warnings:
            if "damaged" in warning or "on the CPU" in warning:  # the rest are in the report
                self.say(f"Warning: {warning}")
        if record.status == "failed":
            self.failures[job.id] = record.error or ""
            self.say(f"{self._headline()} failed: {job.entry.label}: {record.error}")
        elif not self._console.is_terminal:
            self.say(f"{self._headline()} {record.status}: {job.entry.label}")

    def _headline(self) -> str:
        ended, elapsed = self._ended.total(), time.monotonic() - self._started
        text = f"{ended}/{self.total or '?'} trials, {clock(elapsed)} gone"
        under_way = sum(
            LONG_STAGES[stage] * share if stage in LONG_STAGES else 0.8
            for _, stage, share in self._running.copy().values()
        )
        if self.total and ended < self.total and ended + under_way > 0.05:
            text += f", about {clock(max(elapsed * (self.total / (ended + under_way) - 1), 1))} left"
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
