"""SimCLR with ResNet-18 beside lightly's: whole runs from the same weights, on 16×16 images to take minutes."""

import copy
from functools import cache

import torch
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.speed.race import Options, quality, timed
from benchmarks.speed.rows import CPU, trial
from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.data.opening import open_images
from mi_ray.metrics.measuring import measure_encoder
from mi_ray.models.build import build_encoder
from mi_ray.training.contrastive import ContrastiveTraining
from mi_ray.training.loop import take_step
from mi_ray.training.schedule import warm_cosine
from mi_ray.trial import TrialContext

SIDE, PAIRS = 16, 32
SETTINGS = {
    "data": {"size": SIDE, "limit": 5000},
    "encoder.name": "resnet18",
    "train": {"batch_size": PAIRS, "epochs": 1, "optimizer": "sgd", "lr": 0.03, "decay_all": True},
    "measure": {"only": "probe,mi_label_linear", "tasks": "main"},
}
SCORES = {
    "accuracy": 0.03,
    "mi_label_linear_bits": 0.1,
}  # and the gap that one seed of each cannot tell from 0


def _training(config: EncoderTrial) -> ContrastiveTraining:
    torch.manual_seed(0)
    return ContrastiveTraining(build_encoder(config.encoder, SIDE), config, open_images(config.data), CPU)


def _scores(network: torch.nn.Sequential, config: EncoderTrial) -> dict:
    return measure_encoder(network[0], open_images(config.data), config, CPU).rows[0]


@cache
def _with_lightly(cifar10: str | None, clock) -> tuple[float, dict]:
    from lightly.loss import NTXentLoss
    from lightly.transforms import SimCLRTransform

    options = Options(1, "float32", cifar10, clock)
    config = trial(SETTINGS, options)
    ours, data, settings = _training(config), open_images(config.data), config.train
    network = copy.deepcopy(ours.objective.network).to(memory_format=torch.contiguous_format)
    optimizer = torch.optim.SGD(network.parameters(), settings.lr, 0.9, weight_decay=settings.weight_decay)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: warm_cosine(step, ours.steps, settings.warmup)
    )
    loss = NTXentLoss(settings.temperature)
    transform = SimCLRTransform(SIDE, cj_strength=0.5, gaussian_blur=0, normalize=None)

    def collate(rows: list[int]) -> torch.Tensor:
        pairs = [transform(Image.fromarray(data.images[row])) for row in rows]
        return torch.stack([view for side in zip(*pairs, strict=True) for view in side])

    def epoch() -> None:
        for views in DataLoader(
            data.splits["train"], PAIRS, shuffle=True, drop_last=True, collate_fn=collate
        ):
            take_step(loss(*network(views).chunk(2)), optimizer)
            schedule.step()

    return timed(epoch, options), _scores(network, config)


def simclr(options: Options) -> None:
    config = trial(SETTINGS | {"train.precision": options.precision}, options)
    training = _training(config)
    seconds = timed(lambda: training.run(TrialContext(CPU)), options)
    usual, theirs = _with_lightly(options.cifar10, options.clock)
    target = "2.5×" if options.precision == "bfloat16" else "1×"
    print(
        f"\n{training.steps} SimCLR steps of ResNet-18, {PAIRS} pairs ({options.precision}): ours {seconds:.3g} s"
    )
    print(f"  {usual / seconds:.1f}×, target {target}: lightly, a DataLoader, float32, {usual:.3g} s")
    ours = _scores(training.objective.network, config)
    for column, within in SCORES.items():
        quality(column, ours[column], theirs[column], within)
