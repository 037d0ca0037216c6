"""The rows that run in one process."""

import copy
import itertools
import math
from functools import cache, partial

import torch
from PIL import Image

from benchmarks.speed import baselines
from benchmarks.speed.race import Options, Side, quality, race, share_of_peak, timed
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.measures import MEASURES
from mi_ray.config.resolve import resolve_config
from mi_ray.data.augment import Augment
from mi_ray.data.batches import ImageBatches
from mi_ray.data.opening import open_images
from mi_ray.metrics.extraction import extract_features
from mi_ray.metrics.features import Features
from mi_ray.metrics.measuring import measure_features
from mi_ray.metrics.same_class import network_class_mi
from mi_ray.mi.bounds import infonce
from mi_ray.mi.critics import build_critic
from mi_ray.models.build import build_encoder
from mi_ray.runtime import Runtime
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.training.loop import take_step
from mi_ray.trial import TrialContext

CPU = Runtime(torch.device("cpu"))


def trial(settings: dict, options: Options | None = None) -> EncoderTrial:
    images = {"data.name": "cifar10", "data.path": options.cifar10} if options and options.cifar10 else {}
    return resolve_config(EncoderTrial, images | settings)


def training_of(config: EncoderTrial, runtime: Runtime = CPU) -> ContrastiveTraining:
    torch.manual_seed(0)
    return ContrastiveTraining(build_encoder(config.encoder, 32), config, open_images(config.data), runtime)


def step_of(training: ContrastiveTraining):
    steps = itertools.count()
    return lambda: take_step(training.loss_at(next(steps)), training.optimizer)


@cache
def trained_encoder() -> torch.nn.Module:
    training = training_of(trial({"train.pairing": "class", "train.epochs": 2}))
    training.run(TrialContext(CPU))
    return training.objective.network[0]


def views(options: Options, count: int = 2048) -> None:
    import kornia.augmentation as kornia

    config = trial({}, options)
    data = open_images(config.data)
    batches, order = ImageBatches(data.images, data.splits["train"], CPU), torch.arange(count).split(256)
    ours, per_image = Augment(config.augment, 32, CPU.device), baselines.torchvision_views()
    batched = torch.nn.Sequential(
        kornia.RandomResizedCrop((32, 32), cropping_mode="resample"),
        kornia.RandomHorizontalFlip(),
        kornia.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
        kornia.RandomGrayscale(p=0.2),
    )

    def one_by_one() -> list:
        return [
            torch.stack([per_image(Image.fromarray(data.images[row])) for row in rows.tolist()])
            for rows in order
        ]

    rivals = [
        Side("torchvision, per image", one_by_one, target="8×"),
        Side("kornia", lambda: [batched(batches[rows]) for rows in order], target="2×"),
    ]
    race(f"{count} SimCLR views", Side("", lambda: [ours(batches[rows]) for rows in order]), rivals, options)


def class_information(options: Options) -> None:
    _class_information("the small CNN", trained_encoder(), 30, options)
    resnet = training_of(trial({"encoder": {"name": "resnet18", "stem": "standard"}})).objective.network[0]
    _class_information("an untrained ResNet-18", resnet.eval(), 6, options)


def _class_information(title: str, encoder: torch.nn.Module, timed_steps: int, options: Options) -> None:
    sizes = {"n_train": 7000, "n_val": 1000, "n_test": 2000}
    config = trial({"data": sizes, "measure": {"only": "mi_class", "tasks": "all"}})
    data, found = open_images(config.data), {}
    steps = 30 * data.n_images // 256
    images = torch.from_numpy(data.images[:].copy()).permute(0, 3, 1, 2)
    rows = baselines.same_class_rows(data.labels["all"], 256)

    def ours() -> None:
        found["features"] = extract_features(encoder, data, config, CPU)
        found["bits"] = network_class_mi(found["features"], "all").mi_bits

    paper = partial(baselines.paper_mi, lambda: encoder(images[next(rows)] / 255), encoder.dim, timed_steps)
    usual = Side("the encoder at every critic step, 30 epochs", paper, timed_steps / steps, "20×")
    race(f"Lee's critic on 10,000 images, {title}", Side("", ours), [usual], options, warm_up=False)

    # The encoder is frozen and the pairs are not augmented, so stored features give the baseline's own answer.
    def stored(split: str):
        features = found["features"]
        drawn = baselines.same_class_rows(features.labels["all"][split], 256)
        return lambda: features.clean[split][next(drawn)]

    quality(
        "held-out bits",
        found["bits"],
        baselines.paper_mi(stored("train"), encoder.dim, steps, stored("test")),
        0.1,
    )


def measures(options: Options) -> None:
    config = trial({"measure.only": [name for name in MEASURES if not name.startswith("mi_")]})
    stored, found = extract_features(trained_encoder(), open_images(config.data), config, CPU), {}
    rows = {split: part.numpy() for split, part in stored.clean.items()}
    stored.make_views("train")
    arguments = rows, stored.make_views("test").numpy(), stored.labels

    def ours() -> None:
        found["ours"] = measure_features(
            Features(stored.clean, stored.labels, stored.make_views, stored.config)
        )

    usual = Side(
        "scikit-learn and numpy", lambda: found.update(baselines.plain_measures(*arguments)), target="3×"
    )
    race("All measures but MI, from features, four tasks", Side("", ours), [usual], options, warm_up=False)
    worst = max(found["ours"], key=lambda row: abs(row["accuracy"] - found[f"accuracy {row['task']}"]))
    quality(f"accuracy, on {worst['task']}", worst["accuracy"], found[f"accuracy {worst['task']}"], 0.01)


def joint_critic(options: Options, steps: int = 3) -> None:
    torch.manual_seed(0)
    pixels, ours = torch.randn(4, 64 * 64) / 8, build_critic("joint", 64 * 64, 64 * 64)

    def draw() -> torch.Tensor:
        """Four shared sources, which a critic learns in a few steps."""
        return (torch.randn(64, 4) + 0.5 * torch.randn(2, 64, 4)) @ pixels

    def bits(critic: torch.nn.Module, precision: str, batch: torch.Tensor) -> torch.Tensor:
        with CPU.autocast(precision):
            scores = critic(*batch)
        return infonce(scores.float()) / math.log(2)

    def stepper(critic: torch.nn.Module, precision: str, batches: list[torch.Tensor]):
        optimizer = torch.optim.Adam(critic.parameters(), 5e-4, fused=True)
        return lambda: [take_step(-bits(critic, precision, batch), optimizer) for batch in batches]

    stepper(ours, "float32", [draw() for _ in range(60)])()  # untrained, both sides would read 0 bits
    usual, batches = baselines.ConcatenatingCritic(copy.deepcopy(ours)), [draw() for _ in range(steps)]
    work, target = (
        stepper(ours, options.precision, batches),
        "12×" if options.precision == "float32" else "25×",
    )
    rival = Side("all K² pairs concatenated, float32", stepper(usual, "float32", batches), target=target)
    seconds = race(f"{steps} steps of a joint critic on 64×64 images", Side("", work), [rival], options)
    fresh = draw()
    with torch.no_grad():
        found = float(bits(ours, options.precision, fresh)), float(bits(usual, "float32", fresh))
    quality("bits after the same steps", *found, 0.1)
    share_of_peak(work, seconds, options)


def small_step(options: Options) -> None:
    """No baseline: what is left in the default step, and whether compiling repays its start-up."""
    for compiled in (False, True):
        step = step_of(
            training_of(
                trial(
                    {
                        "train.pairing": "class",
                        "train.precision": options.precision,
                        "train.compile": compiled,
                    }
                )
            )
        )
        first = timed(step, options)
        seconds = (
            min(timed(lambda step=step: [step() for _ in range(10)], options) for _ in range(options.repeats))
            / 10
        )
        print(
            f"\nThe small CNN's step, compile={compiled} ({options.precision}): "
            f"{1000 * seconds:.1f} ms; the first, {first:.1f} s"
        )
        if not compiled:
            share_of_peak(step, seconds, options)
