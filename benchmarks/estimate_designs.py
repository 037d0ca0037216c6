"""`estimate_mi` with groups, ordered rows and conditioning, and its p-value.

    python benchmarks/estimate_designs.py               # accuracy on 4,000 rows. The target: within 0.12 bit
    python benchmarks/estimate_designs.py false-alarms  # 250 rows, MI 0. The target: p < 0.05 in at most 7%
    python benchmarks/estimate_designs.py power         # three pairs correlated by 0.3, on 600 rows: p < 0.01 in 90%

--seeds counts the runs of each family (a fifth as many false-alarm runs with labels). design_tasks.py has the families.
"""

from argparse import Namespace
from functools import partial

import numpy as np
import pandas as pd
from design_tasks import KINDS, UNSEEN, gaussian_bits, white_pair
from estimate_runs import Sample, parser_for, print_table, run

KIND_OF = {family.__name__: kind for kind, families in KINDS.items() for family in families}
FAMILIES = {family.__name__: family for families in KINDS.values() for family in families}


def sample(family, rows, rho, seed):
    return family(np.random.default_rng([seed, *family.__name__.encode()]), rows, rho)


def three_pairs(rng, n, rho):
    return Sample(*white_pair(rng, n, 3, rho), gaussian_bits(rho, 3))


def accuracy(options):
    options.tasks = [name for name in options.tasks if KIND_OF[name] != "independent rows"]
    runs = run({name: partial(sample, family, 4000, 0.8) for name, family in FAMILIES.items()}, options)
    print_table(runs, allowed=lambda truth: 0.12)
    kinds = runs.task.map(lambda name: "unseen" if FAMILIES[name] in UNSEEN else KIND_OF[name])
    print(runs.groupby(kinds).error.agg(["size", "mean", "max"]).round(3).to_string())


def false_alarms(options):
    tasks = {name: partial(sample, family, 250, 0) for name, family in FAMILIES.items()}
    with_labels = [name for name in options.tasks if tasks[name](0).y is None]
    others = [name for name in options.tasks if name not in with_labels]
    shares = [(others, options.seeds), (with_labels, -(-options.seeds // 5))]  # the label reader is slower
    runs = pd.concat(
        run(tasks, Namespace(**vars(options) | {"tasks": names, "seeds": seeds}))
        for names, seeds in shares
        if names
    )
    runs = runs.assign(alarm=runs.p_value < 0.05, near=runs.error <= 0.12)
    columns = {"runs": ("alarm", "size"), "alarms": ("alarm", "sum"), "within_0.12": ("near", "sum")}
    for by in (runs.task, runs.task.map(KIND_OF)):
        print(runs.groupby(by, sort=False).agg(**columns).to_string(), "\n")
    print(f"p < 0.05 in {runs.alarm.sum()} of {len(runs)} runs ({runs.alarm.mean():.1%})")


def power(options):
    options.tasks = ["three_pairs"]
    runs = run({"three_pairs": partial(sample, three_pairs, 600, 0.3)}, options)
    print(f"p < 0.01 in {(runs.p_value < 0.01).sum()} of {len(runs)} runs")


PARTS = {"accuracy": (accuracy, 3), "false-alarms": (false_alarms, 19), "power": (power, 30)}

if __name__ == "__main__":
    parser = parser_for(__doc__, FAMILIES, "")
    parser.add_argument("part", choices=list(PARTS), nargs="?", default="accuracy")
    part = parser.parse_known_args()[0].part
    parser.set_defaults(seeds=PARTS[part][1], log=f"results/estimate_designs_{part}.jsonl")
    PARTS[part][0](parser.parse_args())
