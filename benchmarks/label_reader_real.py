"""The label reader against a tuned MLP, on real encoders. Both get the same features and splits.

    python benchmarks/label_reader_real.py sweep results/infomin   # the first seed's stored encoders
    python benchmarks/label_reader_real.py images FOLDER…          # a pretrained ResNet-18 on each set

The MLP has batch normalisation and dropout. Its settings, its stopping step and its temperature are chosen on
validation images.
"""

import argparse
import json
import logging
import math
from pathlib import Path

import torch
from torch import nn

import mi_ray
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.opening import open_images
from mi_ray.metrics.extraction import extract_features
from mi_ray.metrics.measuring import measure_features
from mi_ray.runtime import Runtime

# (hidden units, dropout, learning rate, weight decay)
SETTINGS = [(256, 0.1, 0.01, 0.1), (256, 0.3, 0.003, 0.1), (512, 0.5, 0.003, 1.0), (256, 0.3, 0.01, 1.0)]
STEPS, TEMPERATURES = 900, (0.6, 0.8, 1.0, 1.25, 1.6, 2.0, 3.0)


def bits(logits: torch.Tensor, labels: torch.Tensor) -> float:
    entropy = torch.special.entr(labels.bincount() / len(labels)).sum()
    return float(entropy - nn.functional.cross_entropy(logits, labels)) / math.log(2)


def tuned_mlp_bits(features, task: str) -> float:
    rows, labels = features.standard, {split: features.targets(task, split) for split in features.standard}
    found = []
    for hidden, dropout, rate, decay in SETTINGS:
        torch.manual_seed(0)
        layers = [
            nn.Linear(rows["train"].shape[1], hidden),
            nn.BatchNorm1d(hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
        ]
        network = nn.Sequential(*layers, nn.Linear(hidden, features.n_classes(task)))
        optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        for step in range(1, STEPS + 1):
            chosen = torch.randint(len(rows["train"]), (256,))
            optimizer.zero_grad()
            nn.functional.cross_entropy(
                network.train()(rows["train"][chosen]), labels["train"][chosen]
            ).backward()
            optimizer.step()
            schedule.step()
            if step % 75 == 0:
                with torch.no_grad():
                    logits = {split: network.eval()(rows[split]) for split in ("val", "test")}
                found += [
                    [bits(logits[split] / heat, labels[split]) for split in logits] for heat in TEMPERATURES
                ]
    return max(found)[1]


def compare(name: str, encoder: nn.Module, data: dict, tasks: list[str] | None) -> None:
    config = EncoderTrial(data=data, measure={"only": "mi_label"})
    features = extract_features(encoder, open_images(config.data), config, Runtime.detect())
    for row in measure_features(features):
        if tasks is None or row["task"] in tasks:
            ours, theirs = row["mi_label_bits"], tuned_mlp_bits(features, row["task"])
            print(
                f"| {name} | {row['task']} | {ours:.2f} | {theirs:.2f} | {ours - theirs:+.2f} |", flush=True
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["sweep", "images"])
    parser.add_argument("paths", nargs="+", type=Path)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_flush_denormal(True)
    # For each encoder, the attribute that its pairs did not share and that it holds least of; and all at once.
    hardest = {"none": ["digit"], "class:color": ["digit"], "class:digit": ["color", "all"]}
    for path in options.paths:
        if options.part == "images":
            encoder = mi_ray.load_encoder("timm/resnet18.a1_in1k")
            encoder.input_size = 64  # a twelfth of the cost of its own 224 pixels
            compare(path.name, encoder, {"name": "images", "path": path, "limit": 8000}, None)
        for record in (json.loads(file.read_bytes()) for file in sorted(path.glob("trials/*.json"))):
            pairing, config = record["config"]["train.pairing"], record["config"]
            if config["seed"] == 0 and pairing in hardest and config["encoder.name"] != "pixels":
                encoder = mi_ray.load_encoder(path / record["artifacts"]["encoder"])
                compare(pairing, encoder, {"size": 32}, hardest[pairing])
