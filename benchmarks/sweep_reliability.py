"""What a sweep costs beyond its trials, and what it loses when killed.

python -m benchmarks.sweep_reliability [kills] [overhead] [large-folder] [stopping]
python -m benchmarks.sweep_reliability busy RESULT_FOLDER     (of a sweep that ran in one go)
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import psutil

from mi_ray import Sweep
from mi_ray.store.folder import ResultFolder
from tests.small_sweeps import Command, numbers, records, results, wait_for, write_sweep

NEAR_EMPTY = {"train.epochs": 0, "measure": {"only": ["collapse"]}}


def count(out: Path) -> int:
    return len(list(out.glob("trials/*.json")))


def kills(folder: Path, times: int = 20) -> None:
    """A third of the kills come while Ray starts; the others while trials train, measure and are stored."""
    sweep, out = write_sweep(folder, {"train.epochs": 4}, seeds=120), folder / "out"
    rng, kept, lost, lingering = random.Random(0), dict[str, bytes](), 0, 0.0
    arguments, env = ("run", sweep, "--out", out, "--no-dashboard"), {"MI_RAY_CHECKPOINT_SECONDS": "0.1"}
    for turn in range(times):
        with Command(folder, *arguments, env=env) as run:
            if turn % 3:
                run.until(lambda kept=kept: count(out) > len(kept))
            time.sleep(rng.uniform(0, 1 if turn % 3 else 10))
            run.family()
            run.process.kill()
            killed = time.monotonic()
            wait_for(lambda: not run.family(), 60)
            lingering = max(lingering, time.monotonic() - killed)
        lost += len(kept.items() - records(out).items())  # a record holds its own time, so a rerun changes it
        kept = records(out)
    with Command(folder, *arguments, env=env) as run:
        assert run.finish() == 0, run.output
    lost += len(kept.items() - records(out).items())
    Sweep.load(sweep).run(folder / "calm", ray=False)
    same = numbers(results(out)).equals(numbers(results(folder / "calm")))
    print(
        f"{times} kills, with {len(kept)} of {count(out)} trials done by the last: {lost} lost or repeated. "
        f"Ray's processes ended within {lingering:.1f} s. Equal to an undisturbed run: {same}."
    )


def stopping(folder: Path) -> None:
    sweep = write_sweep(folder, {"train.epochs": 10_000}, seeds=2)
    for number in (signal.SIGINT, signal.SIGTERM):
        out = folder / number.name
        with Command(folder, "run", sweep, "--out", out, env={"MI_RAY_CHECKPOINT_SECONDS": "1"}) as run:
            run.until(lambda out=out: list(out.glob("checkpoints/*.pt")))
            sent = time.monotonic()
            (os.killpg if number == signal.SIGINT else os.kill)(run.process.pid, number)
            code = run.finish()
            print(
                f"{number.name}: exit {code} after {time.monotonic() - sent:.1f} s, {len(run.family())} processes left."
            )


def overhead(folder: Path, trials: int = 1000) -> None:
    out, marks = folder / "out", []
    with Command(folder, "run", write_sweep(folder, NEAR_EMPTY, seeds=trials), "--out", out) as run:
        started = time.monotonic()
        for share in (0.1, 0.5, 0.99):
            while count(out) < share * trials:
                assert run.process.poll() is None, run.output
                time.sleep(1)
            marks.append(psutil.Process(run.process.pid).memory_info().rss / 2**20)
        assert run.finish() == 0, run.output
    seconds = time.monotonic() - started
    print(
        f"{trials} near-empty trials: {seconds / trials:.3f} s each, start-up, their own work and the report included. "
        f"Driver memory at 10%, 50% and 99%: {', '.join(f'{mark:.0f}' for mark in marks)} MiB."
    )


def large_folder(folder: Path, trials: int = 10_000) -> None:
    """Copies of one real record, with every measure and curve, as 100 settings × 100 seeds."""
    base = {"measure": {"tasks": "main", "view_images": 16}, "train.epochs": 12}
    Sweep.load(write_sweep(folder, base)).run(folder / "out", ray=False)
    store, rng = ResultFolder(folder / "out"), random.Random(0)
    manifest = store.manifest()
    entry, record = manifest.trials.pop(), store.record(store.stored_ids()[0])
    assert record
    for index in range(trials):
        axes = {"train.lr": 0.001 * (1 + index % 10), "train.temperature": 0.1 * (1 + index // 10 % 10)}
        config = entry.config | axes | {"seed": index // 100}
        manifest.trials.append(
            replace(entry, id=f"t{index}", setting=f"s{index % 100}", config=config, axes=axes)
        )
        row = {
            key: value * rng.uniform(0.9, 1) if isinstance(value, float) else value
            for key, value in record.rows[0].items()
        }
        copy = replace(record, trial_id=f"t{index}", config=config, rows=[row])
        (folder / f"out/trials/t{index}.json").write_bytes(copy.to_bytes())
    store.write_manifest(manifest)
    for command in ("status", "report"):
        started, before = time.monotonic(), sum(os.times()[2:4])
        subprocess.run(
            [sys.executable, "-m", "mi_ray", command, folder / "out"], check=True, capture_output=True
        )
        used = sum(os.times()[2:4]) - before
        print(f"{command} on {trials:,} trials: {time.monotonic() - started:.1f} s ({used:.1f} s of CPU).")


def busy(location: str, cores: int = 2) -> None:
    store = ResultFolder(location)
    spans = [
        (end - record.seconds, end)
        for record in map(store.record, store.stored_ids())
        if record
        and record.finished
        and record.seconds
        and (end := datetime.fromisoformat(record.finished).timestamp())
    ]
    whole = max(end for _, end in spans) - min(start for start, _ in spans)
    share = sum(end - start for start, end in spans) / whole / cores
    print(
        f"From the first trial's start to the last one's end, {cores} cores ran trials {share:.0%} of the time."
    )


if __name__ == "__main__":
    parts = {"kills": kills, "stopping": stopping, "overhead": overhead, "large-folder": large_folder}
    if sys.argv[1:2] == ["busy"]:
        busy(sys.argv[2])
    else:
        for name in sys.argv[1:] or parts:
            with tempfile.TemporaryDirectory() as scratch:
                parts[name](Path(scratch))
