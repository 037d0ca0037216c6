"""Kills a sweep that tunes, then adds seeds until it can decide, and whose methods have teachers.

python -m benchmarks.kills_in_rounds [RAY_EVERY]

Each kill comes at a random moment after a random trial. With RAY_EVERY=4, only every fourth run uses Ray, which
saves its start-up.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import mi_ray
from mi_ray.store.folder import ResultFolder
from tests.small_sweeps import Command, numbers, records, results, wait_for, write_sweep

KILLS, FIRST_SEEDS = 20, 3
KEYS = {
    "ablate": {"moco": {"method.name": "moco"}, "dino": {"method.name": "dino"}},
    "tune": {"train.lr": [0.001, 0.003, 0.01]},
    "seeds": FIRST_SEEDS,
    "decide": {"metric": "accuracy", "margin": 0.01, "max_seeds": 9},
}


def main(folder: Path, ray_every: int) -> None:
    sweep, out = write_sweep(folder, {"method.name": "byol", "train.epochs": 2}, **KEYS), folder / "out"
    calm = mi_ray.Sweep.load(sweep).run(folder / "calm", ray=False, gpus_per_trial=0)
    manifest, stored = ResultFolder(folder / "calm").manifest(), records(folder / "calm")
    tuning, first = len(manifest.tuning_trials), len(manifest.tuning_trials) + 3 * FIRST_SEEDS
    rng, kept, lost, moments = random.Random(0), dict[str, bytes](), 0, Counter[str]()

    def start(with_ray: bool) -> Command:
        options = "--gpus-per-trial", 0, "--no-dashboard" if with_ray else "--no-ray"
        env = {"MI_RAY_CHECKPOINT_SECONDS": "0.1", "RAY_worker_niceness": "0"}
        while True:
            run = Command(folder, "run", sweep, "--out", out, *options, env=env)
            while with_ray and "can run at once" not in run.output and run.process.poll() is None:
                time.sleep(0.1)
            if "Ray did not start" not in run.output:  # on a busy machine, Ray gives up after 30 s
                return run

    def checkpoints() -> set[int]:
        with suppress(FileNotFoundError):  # its trial has just ended
            return {file.stat().st_mtime_ns for file in out.glob("checkpoints/[!.]*.pt")}
        return set()

    for turn, after in enumerate(sorted(rng.sample(range(len(stored) - 4), KILLS))):
        before = checkpoints()
        with start(with_ray := turn % ray_every == 0) as run:
            while len(list(out.glob("trials/*.json"))) < after or not checkpoints() - before:
                assert run.process.poll() is None, run.output
                time.sleep(0.1)
            run.family()
            time.sleep(rng.uniform(0, calm["seconds"].median()))
            run.process.kill()
            wait_for(lambda: not run.family())
        lost += len(kept.items() - records(out).items())  # a record holds its own time, so a rerun changes it
        kept = records(out)
        phase = "tune" if len(kept) < tuning else "the first seeds" if len(kept) < first else "decide"
        moments.update([f"in {phase}", *["in training"] * bool(checkpoints()), *["under Ray"] * with_ray])
        print(f"Kill {turn + 1}: {len(kept)} of {len(stored)} stored, {lost} lost or repeated.", flush=True)
    with start(with_ray=ray_every == 1) as run:
        assert run.process.wait() == 0, run.output
    lost += len(kept.items() - records(out).items())
    same = {
        "trials": records(out).keys() == stored.keys(),
        "numbers": numbers(results(out)).equals(numbers(results(folder / "calm"))),
        "tuned values": ResultFolder(out).manifest().tuning == manifest.tuning,
        "verdicts": mi_ray.effects(out).equals(mi_ray.effects(folder / "calm")),
    }
    print(f"{KILLS} kills {dict(moments)}: {lost} lost or repeated. Equal to an undisturbed run: {same}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1)
