"""`estimate_mi` and its peers on the 40 tasks of Czyż et al. (2023), which `bmi_samples.py` writes to results/bmi.

python benchmarks/estimate_bmi.py [--estimators auto ksg cca rank-cca weighted-kl] [--seeds 3]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from estimate_runs import Sample, parser_for, print_table, run


def _sample(path, seed):
    with np.load(path) as task:
        return Sample(task["x"][seed], task["y"][seed], float(task["bits"]))


if __name__ == "__main__":
    tasks = {path.stem: partial(_sample, path) for path in sorted(Path("results/bmi").glob("*.npz"))}
    peers = ["auto", "ksg", "cca", "rank-cca", "weighted-kl"]
    options = parser_for(__doc__, tasks, "results/estimate_bmi.jsonl", peers).parse_args()
    if not tasks:
        sys.exit("results/bmi holds no tasks. Write them with benchmarks/bmi_samples.py.")
    print_table(run(tasks, options))
