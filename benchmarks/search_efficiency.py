"""How near a search comes to a full grid's best accuracy, with at most a third of its training steps.

    python -m benchmarks.search_efficiency [--out results/search-grid]

The grid runs once, with the score that ASHA sees at each epoch. A trial always gives the same numbers,
so each search then replays stored trials through the product's own queue and scheduler, one at a time.
"""

import argparse
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import torch

from mi_ray import Sweep
from mi_ray.data.cache.building import cache_root
from mi_ray.planning.search import SearchQueue
from mi_ray.runtime import Runtime
from mi_ray.store.records import Record, best_on_validation
from mi_ray.trial import TrialContext
from mi_ray.tune.execution import execute, keep_freed_memory
from mi_ray.tune.launch import Launch
from mi_ray.tune.runner import asha_scheduler
from mi_ray.tune.shipping import Localiser

EPOCHS = 6
SWEEP = Sweep(
    "search-grid",
    base={
        "data": {"n_train": 1024, "n_val": 1024, "n_test": 2048},
        "encoder.name": "small_cnn_narrow",
        "train": {"pairing": "class", "epochs": EPOCHS},
        "measure": {"only": "probe", "tasks": "main"},
    },
    grid={
        "train.lr": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1],
        "train.temperature": [0.03, 0.1, 0.3, 1.0, 3.0],
        "train.optimizer": ["adamw", "sgd"],
    },
)


def run_grid(out: Path) -> dict[str, Record]:
    run, records = SWEEP.prepare(out, "laptop", {}, Launch()), {}
    run.folder.write_manifest(run.manifest)
    for job in run.jobs:
        context = TrialContext(
            Runtime.detect(), run.folder.storage, job.id, job.shared_id, on_epoch=lambda *_: None
        )
        records[job.id] = execute(job, context, Localiser(cache_root()))
    return records


def replay(grid: dict[str, Record], out: Path, budget: int, **search: object) -> tuple[float, int, int]:
    """The winner's test accuracy, the epochs spent and the trials started."""
    run = SWEEP.prepare(out / "unused", "laptop", {"search": {"trials": len(grid), **search}}, Launch())
    assert run.search and run.manifest.search
    queue = SearchQueue(run.search, [], [], lambda job: None)
    scheduler, spent, ended = asha_scheduler(queue.early_stopping()), 0, []
    while spent + EPOCHS <= budget and (job := queue.take()):
        record, epochs, trial = grid[job.id], EPOCHS, SimpleNamespace(trial_id=job.id)
        scores = record.curves.get("quick_score", {"epoch": [], "score": []})
        if scheduler:
            scheduler.on_trial_add(None, trial)
            for epoch, score in zip(scores["epoch"], scores["score"], strict=True):
                if scheduler.on_trial_result(None, trial, {"epoch": epoch, "quick_score": score}) == "STOP":
                    seen = {name: values[:epoch] for name, values in scores.items()}
                    record, epochs = Record(job.id, "stopped", {}, curves={"quick_score": seen}), epoch
                    break
        queue.ended(job, record)
        ended.append(record)
        spent += epochs
    winner = best_on_validation(ended, run.manifest.search)
    assert winner
    return winner.rows[0]["accuracy"], spent, len(ended)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/search-grid"))
    out = parser.parse_args().out
    torch.set_num_threads(1)
    keep_freed_memory()
    grid = run_grid(out)
    accuracies = [record.rows[0]["accuracy"] for record in grid.values() if record.rows]
    best, epochs = max(accuracies), len(grid) * EPOCHS
    good = sum(accuracy >= best - 0.01 for accuracy in accuracies)
    print(
        f"Grid: {len(grid)} trials, best {best:.1%}, median {median(accuracies):.1%}; {good} within 1 point."
    )
    for name, search in {"TPE + ASHA": {}, "random": {"algorithm": "random", "asha": False}}.items():
        runs = [replay(grid, out, epochs // 3, seed=seed, **search) for seed in range(20)]
        gaps = [100 * (best - accuracy) for accuracy, _, _ in runs]
        print(
            f"{name}: seeds 0-2 end {', '.join(f'{gap:.1f}' for gap in gaps[:3])} points from the best "
            f"(median {median(gaps[:3]):.1f}); {sum(gap <= 1 for gap in gaps)} of {len(gaps)} seeds are within 1. "
            f"At most {max(run[1] for run in runs) / epochs:.0%} of the steps, "
            f"{median(run[2] for run in runs):g} trials."
        )


if __name__ == "__main__":
    main()
