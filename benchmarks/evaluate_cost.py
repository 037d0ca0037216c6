"""What `mi_ray.evaluate` costs. Each run is a new process with an empty image cache.

python benchmarks/evaluate_cost.py share IMAGES [--encoder NAME]    forward passes against all other work
python benchmarks/evaluate_cost.py scaling [--images 5000 50000]    growth of time and memory
"""

import argparse
import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil


class PeakMemory(threading.Thread):
    """The most private memory held. Pages of the memory-mapped image cache are not private."""

    def __init__(self):
        super().__init__(daemon=True)
        self.bytes = 0

    def run(self):
        process = psutil.Process()
        while True:
            memory = process.memory_info()
            self.bytes = max(self.bytes, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)


def measure(encoder, images):
    peak = PeakMemory()
    peak.start()
    import torch

    import mi_ray
    from mi_ray.models.encoder import Encoder

    torch.set_num_threads(1)
    evaluate, forward, figures = mi_ray.evaluate, Encoder.forward, {"forward": 0.0, "passes": 0}
    figures["imports"] = time.process_time()

    def timed(self, batch):
        start = time.thread_time()
        features = forward(self, batch)
        figures["forward"] += time.thread_time() - start
        figures["passes"] += len(batch)
        return features

    Encoder.forward = timed
    with tempfile.TemporaryDirectory() as os.environ["MI_RAY_CACHE"]:
        result = evaluate(encoder, images, device="cpu")
    return figures | {"total": time.process_time(), "peak": peak.bytes, "result": result}


def in_new_process(encoder, images):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, encoder, images).result()


def share(arguments):
    run = in_new_process(arguments.encoder, arguments.images)
    result, other = run["result"], run["total"] - run["forward"]
    print(f"{result['n_images']} images, {result['n_classes']} classes: accuracy {result['accuracy']:.3f}")
    print(f"forward passes: {run['forward']:.1f} CPU s for {run['passes']} images and views")
    print(f"of which the images alone: {run['forward'] * result['n_images'] / run['passes']:.1f} CPU s")
    print(f"all other work, with imports and decoding: {other:.1f} CPU s ({other / run['total']:.0%})")


def write_images(path, count):
    """Ten classes of coarse colour patterns under noise, which a probe separates only in part."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 16, (10, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    labels = np.arange(count) % 10
    np.savez(
        path, images=patterns[labels] + rng.integers(0, 240, (count, 32, 32, 3), np.uint8), labels=labels
    )


def scaling(arguments):
    figures = []
    for count in arguments.images:
        with tempfile.TemporaryDirectory() as folder:
            write_images(Path(folder, "images.npz"), count)
            run = in_new_process("small_cnn", Path(folder, "images.npz"))
        seconds = run["total"] - run["imports"]
        mebibytes = (run["peak"] - 4 * count * run["result"]["encoder"]["dim"]) / 2**20
        figures.append((seconds, mebibytes))
        print(
            f"{count} images: {seconds:.1f} CPU s after imports, {mebibytes:.0f} MiB beyond the cache and "
            f"the features, accuracy {run['result']['accuracy']:.3f}"
        )
    print("growth: time {:.2f}×, memory {:.2f}×".format(*np.divide(figures[-1], figures[0])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("share")
    command.add_argument("images")
    command.add_argument("--encoder", default="timm/resnet18.a1_in1k")
    command.set_defaults(run=share)
    command = commands.add_parser("scaling")
    command.add_argument("--images", type=int, nargs=2, default=[5000, 50000])
    command.set_defaults(run=scaling)
    arguments = parser.parse_args()
    arguments.run(arguments)
