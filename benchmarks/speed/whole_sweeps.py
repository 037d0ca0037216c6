"""The rows that start Ray: the default sweep beside Ray Tune as its tutorials use it, and the GPU rows."""

import tempfile
import time
from functools import cache, partial

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.speed import baselines
from benchmarks.speed.race import Options, quality, timed
from benchmarks.speed.rows import step_of, training_of, trial
from mi_ray import Sweep
from mi_ray.config.data import DataConfig
from mi_ray.config.measures import MEASURES
from mi_ray.data.opening import open_images
from mi_ray.models.build import build_encoder
from mi_ray.models.heads import projection_head
from mi_ray.runtime import Runtime
from mi_ray.training.loop import take_step
from mi_ray.tune.startup import embedded_ray

# A quarter of the default sweep's images and one seed, so that the baseline can run whole. Neither side takes
# the SimCLR MI: with views made image by image at every step, it would be most of the baseline's time.
SIZES = {"n_train": 2048, "n_val": 512, "n_test": 1024}
EPOCHS, CRITIC_STEPS = 10, 30 * SIZES["n_train"] // 256
TASKS = ("all", "color", "digit", "position")


def tutorial_trial(config: dict) -> dict:
    """The same model and steps, and the paper's way of estimating. Without a task, it is the untrained control."""
    torch.manual_seed(0)
    np.random.seed(0)
    data = open_images(DataConfig(**SIZES))
    images = torch.from_numpy(data.images[:].copy()).permute(0, 3, 1, 2)
    train, labels = data.splits["train"], data.labels[config["task"] or "all"]
    members = {label: train[labels[train] == label] for label in set(labels)}

    class Pairs(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(train)

        def __getitem__(self, index: int) -> tuple:
            return images[train[index]] / 255, images[np.random.choice(members[labels[train[index]]])] / 255

    encoder = build_encoder(trial({}).encoder, 32)
    network = torch.nn.Sequential(encoder, projection_head(encoder.dim, 128, 64))
    optimizer = torch.optim.AdamW(network.parameters(), 0.005, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.005, EPOCHS * len(train) // 64, pct_start=0.05
    )
    for _ in range(EPOCHS if config["task"] else 0):
        for sides in DataLoader(Pairs(), 64, shuffle=True, drop_last=True):
            take_step(baselines.nt_xent(network(torch.cat(sides)), 0.2), optimizer)
            schedule.step()
    with torch.no_grad():
        features = torch.cat([encoder.eval()(part / 255) for part in images.split(256)]).numpy()
    rows = {split: features[chosen] for split, chosen in data.splits.items()}
    tasks = {
        task: {split: of_task[chosen] for split, chosen in data.splits.items()}
        for task, of_task in data.labels.items()
    }
    augment = baselines.torchvision_views()

    def views(chosen: np.ndarray) -> torch.Tensor:
        return encoder(torch.stack([augment(Image.fromarray(data.images[row])) for row in chosen]))

    with torch.no_grad():
        found = baselines.plain_measures(rows, views(train[:512].repeat(4)).view(512, 4, -1).numpy(), tasks)

    def batches(task: str, split: str):
        drawn = baselines.same_class_rows(tasks[task][split], 256)
        return lambda: encoder(images[data.splits[split][next(drawn)]] / 255)

    for task in tasks:
        found[f"bits {task}"] = baselines.paper_mi(
            batches(task, "train"), encoder.dim, CRITIC_STEPS, batches(task, "test")
        )
    return {key: float(value) for key, value in found.items()}


def infomin(options: Options) -> None:
    """One round only: it takes minutes."""
    settings = {
        "data": SIZES,
        "train": {"epochs": EPOCHS, "precision": options.precision},
        "measure.only": [name for name in MEASURES if name != "mi_simclr"],
    }
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        table = Sweep.load("infomin").run(out, set=settings, seeds=1, gpus_per_trial=0)
        ours = time.perf_counter() - started
    usual, theirs = tutorial_sweep()
    print(f"\nThe InfoMin sweep on {SIZES['n_train']} images ({options.precision}): ours {ours:.0f} s")
    print(f"  {usual / ours:.1f}×, target 4×: Tune as in its tutorials, float32, {usual:.0f} s")
    own = table[table["train.pairing"] == "class:" + table["task"]]
    for what, column, within in (("accuracy", "accuracy", 0.01), ("bits", "mi_class_network_bits", 0.1)):
        usual_mean = np.mean([theirs[task][f"{what} {task}"] for task in TASKS])
        quality(f"{column}, the mean of each pairing's own task", own[column].mean(), usual_mean, within)


@cache
def tutorial_sweep() -> tuple[float, dict]:
    """Its seconds, with Ray's start-up, and each pairing's results."""
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as out, embedded_ray(dashboard=True, num_gpus=0):
        from ray import tune

        space, settings = (
            {"task": tune.grid_search([*TASKS, None])},
            tune.RunConfig(storage_path=out, verbose=0),
        )
        runs = tune.Tuner(tutorial_trial, param_space=space, run_config=settings).fit()
        return time.perf_counter() - started, {run.config["task"]: run.metrics for run in runs}


def gpu(options: Options) -> None:
    titles = (
        "A CIFAR-10 SimCLR epoch of ResNet-18 (goal on an H100: 3 s)",
        "Four packed trials against one (goal: 2.5×)",
    )
    if not torch.cuda.is_available():
        print("", *(f"{title}: not measured, there is no GPU" for title in titles), sep="\n")
        return
    for compiled in (False, True):
        settings = {"encoder.name": "resnet18", "train.batch_size": 512, "train.compile": compiled}
        step = step_of(training_of(trial(settings, options), Runtime.detect()))
        epochs = [
            timed(lambda step=step: [step() for _ in range(50_000 // 512)], options)
            for _ in range(1 + options.repeats)
        ]
        print(f"\n{titles[0]}, compile={compiled}: {min(epochs[1:]):.2f} s ({max(epochs[1:]):.2f} at most)")
    sweep, seconds = (
        Sweep("packed", {"train.epochs": 40, "measure.only": "probe"}, seeds=4 * torch.cuda.device_count()),
        [],
    )
    for share in (1, 0.25):
        with tempfile.TemporaryDirectory() as out:
            seconds.append(timed(partial(sweep.run, out, gpus_per_trial=share, dashboard=False), options))
    print(f"{titles[1]}: {seconds[0] / seconds[1]:.1f}×, start-up included")
