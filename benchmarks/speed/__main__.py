"""Runs each row beside its baseline, on the same cores, in turns, and prints the ratios with their spread."""

import argparse
import os
import sys
import time
import warnings
from dataclasses import replace

import torch
from threadpoolctl import threadpool_limits

from benchmarks.speed import resnet, rows, whole_sweeps
from benchmarks.speed.race import Options
from mi_ray.tune.execution import keep_freed_memory

# name -> the row, and whether bfloat16 changes it (features and measures are always float32)
ROWS = {
    "views": (rows.views, False),
    "resnet": (resnet.simclr, True),
    "class-mi": (rows.class_information, False),
    "measures": (rows.measures, False),
    "joint-critic": (rows.joint_critic, True),
    "small-step": (rows.small_step, True),
    "infomin": (whole_sweeps.infomin, True),
    "gpu": (whole_sweeps.gpu, False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Any of {', '.join(ROWS)}. Default: all.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--cifar10", help="A CIFAR-10 root. Without it, CDP images of the same size stand in."
    )
    parser.add_argument("--threads", type=int, default=1, help="For both sides. A trial has one.")
    parser.add_argument("--cpu-time", action="store_true", help="Time CPU use, for a busy machine.")
    asked = parser.parse_args()
    sys.path.append(os.path.join(sys.prefix, "peers"))  # where `make bench` puts the baselines' libraries
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or importing it calls its makers
    warnings.simplefilter("ignore")
    keep_freed_memory()  # for the baselines too
    threadpool_limits(asked.threads)
    torch.set_num_threads(asked.threads)
    options = Options(
        asked.repeats, "float32", asked.cifar10, time.process_time if asked.cpu_time else time.perf_counter
    )
    has_bf16 = rows.CPU.precision() == "bfloat16"
    print(
        f"torch {torch.__version__}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}"
    )
    for name in asked.rows or ROWS:
        row, depends_on_precision = ROWS[name]
        row(options)
        if depends_on_precision and has_bf16:
            row(replace(options, precision="bfloat16"))
        elif depends_on_precision:
            print("  with bfloat16: not measured, this CPU lacks it")


main()
