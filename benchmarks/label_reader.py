"""How near the label reader comes to known truths, and what it costs. Run one part:

python benchmarks/label_reader.py known [--seeds N]   # classes, with the truth by simulation
python benchmarks/label_reader.py few                 # the same tasks at 60 and 300 rows
python benchmarks/label_reader.py groups              # labels drawn at random for each group
python benchmarks/label_reader.py measurements        # against closed forms
python benchmarks/label_reader.py classes             # time, from 500 to 5,000 classes
python benchmarks/label_reader.py rows N              # time and memory of `measure` on N × 512
"""

import argparse
import logging
import resource
import time

import numpy as np
from label_tasks import TASKS, UNSEEN, leaky, make, network, rotated
from scipy import stats

import mi_ray

BITS = {"measure.only": "mi_class", "critic.steps": 1}  # the paper's critic has no say in these columns


def against_truth(names: list[str], seeds: int, rows: int) -> None:
    """Prints the errors of both measures, as estimate minus truth."""
    errors, overshoots = [], []
    for name in names:
        started, truths = time.process_time(), []
        for seed in range(seeds):
            features, labels, mixture = make(name, seed, rows)
            result = mi_ray.measure(features, labels, settings=BITS | {"seed": seed})
            truths.append(mixture.truth())
            errors.append(np.subtract([result["mi_label_bits"], result["mi_class_bits"]], truths[-1]))
            overshoots.append(
                np.greater(
                    [result["mi_label_low_bits"], result["mi_class_low_bits"]], np.add(truths[-1], 1e-9)
                )
            )
        truth, error = np.mean(truths, axis=0), np.mean(errors[-seeds:], axis=0)
        seconds = (time.process_time() - started) / seeds
        print(
            f"| {name} | {truth[0]:.2f} | {error[0]:+.2f} | {truth[1]:.2f} | {error[1]:+.2f} | {seconds:.0f} s |",
            flush=True,
        )
    sizes = np.abs(errors)
    print(
        f"{len(errors)} runs of {rows}: mean error {sizes.mean(0).round(3)}, median {np.median(sizes, 0).round(3)},"
    )
    print(
        f"worst {sizes.max(0).round(2)}; low end above the truth in {np.sum(overshoots, axis=0)}", flush=True
    )


def groups(runs: int = 100) -> None:
    covered, bits = [], []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        count, classes = rng.choice([60, 150, 400]), rng.choice([2, 3])
        group = np.repeat(np.arange(count), rng.integers(1, 10, count))
        features = rng.normal(size=(count, 32))[group] + 0.2 * rng.normal(size=(len(group), 32))
        labels = rng.integers(classes, size=count)[group]
        only = "probe,mi_label" if seed % 4 == 0 else "probe"
        result = mi_ray.measure(features, labels, groups=group, settings={"measure.only": only, "seed": seed})
        covered.append(result["accuracy_low"] <= 1 / classes <= result["accuracy_high"])
        bits += [result["mi_label_bits"]] if "mi_label_bits" in result else []
    print(f"The interval covers chance in {sum(covered)} of {runs} runs.")
    print(
        f"mi_label_bits in {len(bits)} runs: mean {np.mean(bits):+.3f}, from {min(bits):+.3f} to {max(bits):+.3f}"
    )


def measurements(rows: int = 10_000) -> None:
    """A Gaussian signal with Gaussian noise, or a scale; both sides then pass through injective maps."""
    rng = np.random.default_rng(0)
    latent, noise = rng.normal(size=(rows, 4)), rng.normal(size=rows)
    signal = latent.sum(1) / 2
    cases = {}
    for bits in (0, 0.3, 1, 3):
        value = signal * np.sqrt(1 - 4.0**-bits) + noise * 2.0**-bits
        cases[f"linear, {bits} bits"] = rotated(rng, latent, 128), value, bits
    value = signal * np.sqrt(0.75) + noise / 2
    cases["log-normal label"] = rotated(rng, latent, 64), np.exp(value), 1
    cases["curved features"] = network(rng, latent, 128), value, 1
    cases["kinked features"] = leaky(rng, latent, 256), 40 + 12 * value, 1
    for name, value in {"parabola": signal**2 + noise / 2, "only the spread": np.exp(signal) * noise}.items():
        # h(y) from a large sample, less the known h(y | x).
        many, more = np.random.default_rng(1).normal(size=(2, 10**6))
        drawn, spread = (many**2 + more / 2, 0.5) if name == "parabola" else (np.exp(many) * more, 1.0)
        cases[name] = (
            rotated(rng, latent, 32),
            value,
            (stats.differential_entropy(drawn) - stats.norm(0, spread).entropy()) / np.log(2),
        )
    for name, (features, value, truth) in cases.items():
        result = mi_ray.measure(features, value, settings={"measure.only": "mi_label"})
        print(f"| {name} | {truth:.2f} | {result['mi_label_bits'] - truth:+.2f} |", flush=True)


def separate_classes(rows: int, columns: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels, features = np.arange(rows) % classes, rng.standard_normal((rows, columns), dtype=np.float32)
    features[:, :32] += rng.standard_normal((classes, 32), dtype=np.float32)[labels] * (
        2 if classes > 100 else 0.5
    )
    return features, labels


def classes() -> None:
    for count in (500, 5000):
        features, labels = separate_classes(20 * count, 64, count)
        started = time.process_time()
        bits = mi_ray.class_mi(features, labels, steps=300).mi_bits
        print(
            f"{count} classes: {bits:.2f} of {np.log2(count):.2f} bits, {time.process_time() - started:.0f} s",
            flush=True,
        )


def rows(count: int) -> None:
    features, labels = separate_classes(count, 512, 10)
    started = time.process_time()
    mi_ray.measure(features, labels)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{count:,} rows: {time.process_time() - started:.0f} s, {peak:.1f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["known", "few", "groups", "measurements", "classes", "rows"])
    parser.add_argument("count", nargs="?", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.part == "known":
        for tasks in (TASKS, UNSEEN):
            against_truth(list(tasks), options.seeds, 10_000)
    elif options.part == "few":
        for count in (60, 300):
            against_truth([name for name in TASKS if make(name, 0, 2)[2].classes.max() < 10], 1, count)
    elif options.part == "rows":
        rows(options.count)
    else:
        {"groups": groups, "measurements": measurements, "classes": classes}[options.part]()
