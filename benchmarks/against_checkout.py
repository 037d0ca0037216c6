"""Is the default sweep as fast as in another checkout? CPU time on one thread, taken in turns.

python benchmarks/against_checkout.py step OTHER_CHECKOUT [--rounds 12]   # a step of training
python benchmarks/against_checkout.py trial OTHER_CHECKOUT --rounds 4     # a trial of each pairing, and a control
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import stats

# Each does its work once for each line that it reads, with only names that every release has.
START = """
import itertools, sys, time, warnings
warnings.simplefilter("ignore")
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.sources import open_images
from mi_ray.execution import keep_freed_memory
from mi_ray.models.build import build_encoder
from mi_ray.trainables.encoder import run
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.trial import TrialContext

keep_freed_memory()
precision = {"precision": sys.argv[1]}
"""
WORK = {
    "step": """
config = EncoderTrial(data={"n_train": 2048}, train=precision | {"pairing": "class:digit", "epochs": 1})
data, context = open_images(config.data), TrialContext()
for _ in sys.stdin:
    training = ContrastiveTraining(build_encoder(config.encoder, data.side), config, data, context.runtime)
    started = time.process_time()
    training.run(context)
    print((time.process_time() - started) / training.steps, flush=True)
""",
    "trial": """
shared = {"data": {"size": 32}, "critic": {"steps": 90}, "measure": {"view_images": 512}}
pairings = itertools.cycle(f"class:{task}" for task in ("all", "color", "digit", "position"))
warm_up = EncoderTrial(**shared | {"measure": {"only": "rankme"}}, train=precision | {"epochs": 1})
trials = (EncoderTrial(**shared, train=precision | {"pairing": pairing, "epochs": 5}) for pairing in pairings)
control = EncoderTrial(**shared, train={"epochs": 0})
pairs = ((trial, control.model_copy(update={"seed": seed})) for seed, trial in enumerate(trials))
for _, configs in zip(sys.stdin, itertools.chain([[warm_up]], pairs)):
    started = time.process_time()
    for config in configs:
        run(config)
    print(time.process_time() - started, flush=True)
""",
}


def worker(checkout, options):
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", "-c", START + WORK[options.work], options.precision]
    return subprocess.Popen(command, env=environment, **pipes)


def seconds(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=WORK)
    parser.add_argument("other", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--precision", default="auto", choices=("auto", "float32", "bfloat16"))
    options = parser.parse_args()
    here = Path(__file__).absolute().parents[1]
    with worker(here, options) as ours, worker(options.other, options) as theirs:
        rounds = [[seconds(ours), seconds(theirs)] for _ in range(1 + options.rounds)]
    times = np.array(rounds[1:])
    low, high = np.exp(stats.ttest_1samp(np.log(times[:, 0] / times[:, 1]), 0).confidence_interval())
    mine, other = times.mean(0)
    print(
        f"A {options.work}: {mine:.3g} s here, {other:.3g} s there; ratio {mine / other:.2f} ({low:.2f} to {high:.2f})"
    )
