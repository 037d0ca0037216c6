"""The rows that start Ray: the default sweep beside Ray Tune as its tutorials use it, and the GPU rows."""

import tempfile
import time
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.speed import baselines
from benchmarks.speed.race import Options, quality, timed
from benchmarks.speed.rows import step_of, training_of, trial
from mi_ray import Sweep
from mi_ray.config.data import DataConfig
from mi_ray.data.opening import open_images
from mi_ray.models.build import build_encoder
from mi_ray.models.heads import projection_head
from mi_ray.runtime import Runtime
from mi_ray.training.loop import take_step
from mi_ray.tune.startup import embedded_ray

EPOCHS, CRITIC_STEPS, TIMED_STEPS = 5, 30 * 8192 // 256, 20


def tutorial_trial(config: dict) -> dict:
    """The same model and steps. Each critic runs a few steps, and the time that the rest would take is returned."""
    data = open_images(DataConfig())
    images = torch.from_numpy(data.images[:].copy()).permute(0, 3, 1, 2)
    train, labels = data.splits["train"], data.labels[config["task"]]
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
    for _ in range(config["epochs"]):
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
    started = time.perf_counter()
    for of_task in tasks.values():
        drawn = baselines.same_class_rows(of_task["train"], 256)
        baselines.paper_mi(
            lambda drawn=drawn: encoder(images[train[next(drawn)]] / 255), encoder.dim, TIMED_STEPS
        )
    baselines.paper_mi(lambda: views(np.tile(np.random.choice(train, 256), 2)), encoder.dim, TIMED_STEPS)
    untimed = (time.perf_counter() - started) * (CRITIC_STEPS / TIMED_STEPS - 1)
    return {"accuracy": found["accuracy all"], "untimed": untimed}


def infomin(options: Options) -> None:
    """One round only: it takes minutes. The baseline runs a trained trial and a control, and is scaled to 12 + 3."""
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        table = Sweep.load("infomin").run(out, set={"train.precision": options.precision}, gpus_per_trial=0)
        ours, started = time.perf_counter() - started, time.perf_counter()
        with embedded_ray(dashboard=True, num_gpus=0):
            import ray
            from ray import tune

            cores, start_up = ray.cluster_resources()["CPU"], time.perf_counter() - started
            space = {"task": "all", "epochs": tune.grid_search([EPOCHS, 0])}
            settings = tune.RunConfig(storage_path=out, verbose=0)
            begun = time.time()
            trained, control = (
                run.metrics
                for run in tune.Tuner(tutorial_trial, param_space=space, run_config=settings).fit()
            )
    each = [run["timestamp"] - begun + run["untimed"] for run in (trained, control)]
    usual = start_up + (12 * each[0] + 3 * each[1]) / min(cores, 15)
    print(f"\nThe default InfoMin sweep ({options.precision}): ours {ours:.0f} s")
    print(
        f"  {usual / ours:.1f}×, target 4×: Tune as in its tutorials, {usual:.0f} s, "
        f"from 2 of 15 trials and {TIMED_STEPS} of each critic's {CRITIC_STEPS} steps"
    )
    own = table[(table["train.pairing"] == "class:all") & (table["task"] == "all")]
    quality("accuracy of class:all", own["accuracy"].mean(), trained["accuracy"], 0.01)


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
