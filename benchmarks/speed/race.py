"""Times rival ways of doing one piece of work, in turns."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import torch


@dataclass
class Side:
    name: str
    work: Callable[[], object]
    share: float = 1.0  # of the whole job that one call does
    target: str = ""

    def took(self, seconds: float) -> str:
        return f"{seconds:.3g} s" + (f", timed on {self.share:.1%} of the work" if self.share < 1 else "")


@dataclass(frozen=True)
class Options:
    repeats: int
    precision: str
    cifar10: str | None
    clock: Callable[[], float] = time.perf_counter


def timed(work: Callable[[], object], options: Options) -> float:
    started = options.clock()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return options.clock() - started


def race(title: str, ours: Side, baselines: list[Side], options: Options, warm_up: bool = True) -> float:
    """Prints each baseline's time over ours, as the median and range of the rounds. Returns our seconds."""
    sides = [ours, *baselines]
    for side in sides if warm_up else []:
        side.work()
    rounds = [[timed(side.work, options) / side.share for side in sides] for _ in range(options.repeats)]
    seconds = [median(column) for column in zip(*rounds, strict=True)]
    print(f"\n{title} ({options.precision}): ours {ours.took(seconds[0])}")
    for index, side in enumerate(baselines, start=1):
        ratios = [times[index] / times[0] for times in rounds]
        print(
            f"  {median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f}), target {side.target}: "
            f"{side.name}, {side.took(seconds[index])}",
            flush=True,
        )
    return seconds[0]


def quality(what: str, ours: float, theirs: float, within: float) -> None:
    verdict = "equal" if abs(ours - theirs) <= within else "NOT EQUAL, so the row does not count"
    print(f"  {what}: ours {ours:.3f}, baseline {theirs:.3f}: {verdict}", flush=True)


def share_of_peak(step: Callable[[], object], seconds: float, options: Options) -> None:
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        step()
    square = torch.randn(1024, 1024).to(getattr(torch, options.precision))
    peak = 2 * 1024**3 / min(timed(lambda: square @ square, options) for _ in range(8))
    print(
        f"  a step reaches {counter.get_total_flops() / seconds / peak:.0%} of the matmul peak, "
        f"{peak / 1e9:.0f} GFLOP/s"
    )
