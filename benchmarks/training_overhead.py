"""Is the default sweep's training as fast as in another checkout? CPU time on one thread, taken in turns.

python benchmarks/training_overhead.py OTHER_CHECKOUT [--rounds 12]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import stats

# Trains 32 steps for each line that it reads, with only names that every release has.
WORKER = """
import sys, time, warnings
warnings.simplefilter("ignore")
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.sources import open_images
from mi_ray.execution import keep_freed_memory
from mi_ray.models.build import build_encoder
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.trial import TrialContext

keep_freed_memory()
config = EncoderTrial(data={"n_train": 2048}, train={"pairing": "class:digit", "epochs": 1})
data, context = open_images(config.data), TrialContext()
for _ in sys.stdin:
    training = ContrastiveTraining(build_encoder(config.encoder, data.side), config, data, context.runtime)
    started = time.process_time()
    training.run(context)
    print((time.process_time() - started) / training.steps, flush=True)
"""


def worker(checkout):
    environment = os.environ | {
        "PYTHONPATH": str(checkout),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-P", "-c", WORKER], env=environment, **pipes)


def seconds_a_step(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=os.path.abspath)
    parser.add_argument("--rounds", type=int, default=12)
    options = parser.parse_args()
    with worker(Path(__file__).absolute().parents[1]) as ours, worker(options.other) as theirs:
        rounds = [[seconds_a_step(ours), seconds_a_step(theirs)] for _ in range(1 + options.rounds)]
    times = np.array(rounds[1:])
    low, high = np.exp(stats.ttest_1samp(np.log(times[:, 0] / times[:, 1]), 0).confidence_interval())
    here, there = 1000 * np.median(times, axis=0)
    print(f"A step: {here:.1f} ms here, {there:.1f} ms there; the ratio is {low:.2f} to {high:.2f}")
