"""What a `Monitor` call and `compare --layer all` cost, in CPU time on one thread.

python benchmarks/watching_cost.py monitor IMAGES [--limit N]    one call against the forward pass over its images
python benchmarks/watching_cost.py layers IMAGES [--limit N]     every block at once against each in turn
"""

import argparse
import logging
import time

import torch

import mi_ray
from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def monitor_cost(name, data):
    encoder = mi_ray.load_encoder(name)
    monitor = mi_ray.Monitor(data)
    images = open_images(data)
    rows = [row for split in images.splits.values() for row in split]
    pixels = torch.from_numpy(images.images[rows]).permute(0, 3, 1, 2) / 255

    @torch.no_grad()
    def forward():
        return [encoder.backbone(batch) for batch in pixels.split(max(8, 2**18 // images.side**2))]

    calls, passes = zip(
        *((timed(lambda: monitor(encoder.backbone))[0], timed(forward)[0]) for _ in range(2)), strict=True
    )
    print(f"{len(rows):,} images of {images.side} pixels")
    for name, call, bare in zip(("first", "second"), calls, passes, strict=True):
        print(f"{name} call {call:.2f} s, forward pass {bare:.2f} s: {call / bare:.2f} times")


def layers_cost(encoder, data):
    mi_ray.evaluate(
        encoder, data, settings={"measure.only": "probe,mi_label", "data.limit": 40}
    )  # decodes and imports
    at_once, table = timed(lambda: mi_ray.compare(encoder, data, layers="all", device="cpu"))
    in_turn, same = 0.0, {"measure.only": "probe,mi_label"}
    for row in table.sort_values("depth").itertuples():
        layer = None if row.layer == "output" else row.layer
        seconds, alone = timed(
            lambda layer=layer: mi_ray.evaluate(encoder, data, layer=layer, settings=same, device="cpu")
        )
        in_turn += seconds
        found = f"accuracy {row.accuracy:.3f} (alone {alone['accuracy']:.3f}), {row.mi_label_bits:.2f} bits"
        print(f"{row.layer}: {found}; {seconds:.1f} s")
    print(f"{alone['n_images']:,} images of {alone['data']['side']} pixels, {len(table)} layers")
    print(f"at once {at_once:.1f} s, in turn {in_turn:.1f} s: {at_once / in_turn:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["monitor", "layers"])
    parser.add_argument("images")
    parser.add_argument("--encoder", default="timm/resnet18.a1_in1k")
    parser.add_argument("--limit", type=int, help="images of each split")
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    cost = monitor_cost if given.part == "monitor" else layers_cost
    cost(given.encoder, DataConfig(name="images", path=given.images, limit=given.limit))
