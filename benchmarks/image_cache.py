"""Time and memory to prepare a folder of JPEGs, beside torchvision's ImageFolder, as the folder grows.

python benchmarks/image_cache.py [--counts 5000 50000] [--size 64]
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.data.samples import photo_painter


def write_folder(root: Path, count: int, side: int) -> None:
    paint, rng = photo_painter(), np.random.default_rng(0)
    for label in range(10):
        (root / str(label)).mkdir(parents=True)
    for row in range(count):
        Image.fromarray(paint("train", 1, side, rng)[0]).save(root / str(row % 10) / f"{row}.jpg")


def ours(root: Path, size: int) -> str:
    seconds = []
    for _ in range(2):
        start = time.process_time()
        open_images(DataConfig(name="images", path=root, size=size))
        seconds.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"first open {seconds[0]:.2f} s, next open {seconds[1]:.2f} s, peak memory {peak:.0f} MB"


def image_folder(root: Path, size: int) -> str:
    from torchvision import datasets, transforms

    resize = transforms.Resize(size, transforms.InterpolationMode.BICUBIC)
    start = time.process_time()
    for _ in datasets.ImageFolder(root, transforms.Compose([resize, transforms.CenterCrop(size), np.array])):
        pass
    return f"each pass {time.process_time() - start:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--size", type=int, default=64)
    options = parser.parse_args()
    print("CPU time, summed over threads")
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MI_RAY_CACHE"] = scratch
            root = Path(scratch) / "photos"
            write_folder(root, count, options.size * 8 // 7)
            readers = {"mi-ray": ours, "ImageFolder": image_folder}
            for name in readers if count == options.counts[0] else ["mi-ray"]:
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that memory is its own
                    result = fresh.submit(readers[name], root, options.size).result()
                print(f"{count:>7,} images, {name}: {result}", flush=True)


if __name__ == "__main__":
    main()
