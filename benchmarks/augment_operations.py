"""Operations and CPU time of one call of the augmentation, beside those of another checkout.

    python -m benchmarks.augment_operations [CHECKOUT]

Operations are counted by a dispatch mode on the `meta` device, which stands in for a GPU: one with an output there
would be a launch or a copy. Views launch nothing, and are left out. With CHECKOUT, the two also get the same seed,
and the largest difference between their views is shown.
"""

import runpy
import sys
import time
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mi_ray.config.augment import AugmentConfig
from mi_ray.data.augment import Augment

CPU, META = torch.device("cpu"), torch.device("meta")
ALL_ON = AugmentConfig(blur_kernel=9, solarize_probability=0.2, jitter_saturation=0.5)
# name -> the settings, images, their side, the views' side
CASES = {
    "default": (AugmentConfig(), 128, 32, 32),
    "large batch": (AugmentConfig(), 1024, 32, 32),
    "small crops": (AugmentConfig(), 127, 32, 16),
    "224 pixels, blurred": (ALL_ON, 32, 224, 224),
}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.by_device = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        output = operation(*args, **(kwargs or {}))
        if not operation.is_view and operation is not torch.ops.aten._unsafe_view.default:
            self.by_device[tree_leaves(output)[0].device.type] += 1
        return output


def main(checkout=None):
    kinds = {"this": Augment}
    if checkout:
        kinds["other"] = runpy.run_path(f"{checkout}/mi_ray/data/augment.py")["Augment"]
    for case, (config, count, inputs, side) in CASES.items():
        images = torch.rand(count, inputs, inputs, 3).permute(0, 3, 1, 2)
        augments, times = {name: kind(config, side, CPU) for name, kind in kinds.items()}, Counter()
        views, rounds = {}, max(3, 2**21 // images[:, 0].numel())
        for _ in range(rounds):
            for name, augment in augments.items():
                torch.manual_seed(0)
                started = time.process_time()
                views[name] = augment(images)
                times[name] += time.process_time() - started
        for name, kind in kinds.items():
            augment, there = kind(config, side, META), images.to(META)
            with Operations() as operations:
                augment(there)
            counts, off = operations.by_device, float((views[name] - views["this"]).abs().max())
            print(
                f"{case:20} {name:6} {counts['meta']:4} on the device, {counts['cpu']:3} on the host; "
                f"{1000 * times[name] / rounds:6.2f} ms on the CPU"
                + f"; views within {off:.0e}"
                * (name != "this")
            )


if __name__ == "__main__":
    from mi_ray.tune.execution import keep_freed_memory

    keep_freed_memory()  # as in a worker
    main(*sys.argv[1:])
