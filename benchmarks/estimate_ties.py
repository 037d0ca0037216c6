"""`estimate_mi` on zero-inflated, rounded, censored, count and copied rows. The target: within 0.12 bit.

python benchmarks/estimate_ties.py [--estimators auto ksg weighted-kl] [--seeds 3]
"""

from functools import partial

import numpy as np
from estimate_runs import Sample, parser_for, print_table, run
from tied_tasks import TASKS, UNSEEN


def _sample(rows, family, seed):
    return Sample(*family(np.random.default_rng(seed), rows))


if __name__ == "__main__":
    tasks = {name: partial(_sample, *task) for name, task in (TASKS | UNSEEN).items()}
    runs = run(tasks, parser_for(__doc__, tasks, "results/estimate_ties.jsonl").parse_args())
    for is_unseen, part in runs.groupby(runs.task.isin(UNSEEN)):
        print("Families kept unseen in development" if is_unseen else "Families seen in development")
        print_table(part, allowed=lambda truth: 0.12)
