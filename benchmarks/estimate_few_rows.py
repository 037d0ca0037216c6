"""`estimate_mi` on 200 to 250 rows in 1 to 4 columns a side. The target: within 30% or 0.15 bit.

python benchmarks/estimate_few_rows.py [--estimators auto ksg weighted-kl rank-cca] [--seeds 3]
"""

from functools import partial

from estimate_runs import Sample, parser_for, print_table, run
from few_rows_tasks import TASKS


def _sample(task, seed):
    return Sample(*task.sample(200 + 25 * (seed % 3), seed), task.bits)


if __name__ == "__main__":
    options = parser_for(__doc__, TASKS, "results/estimate_few_rows.jsonl").parse_args()
    runs = run({name: partial(_sample, task) for name, task in TASKS.items()}, options)
    for is_unseen, part in runs.groupby(runs.task.map(lambda name: TASKS[name].unseen)):
        print("Families kept unseen in development" if is_unseen else "Families seen in development")
        print_table(part, allowed=lambda truth: max(0.3 * truth, 0.15))
