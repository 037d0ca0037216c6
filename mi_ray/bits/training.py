"""Trains the game, keeps its best checkpoint by validation accuracy, and stores it for other trials."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mi_ray.bits.augment import STRENGTHS, augment
from mi_ray.bits.game import Game
from mi_ray.bits.play import draw_groups, encode, play
from mi_ray.config.bit_trial import BitTraining
from mi_ray.data.batches import ImageBatches
from mi_ray.data.imageset import ImageSet
from mi_ray.runtime import Runtime, seeded
from mi_ray.training.loop import History, train
from mi_ray.training.schedule import rate_share
from mi_ray.training.stored_products import ProductStore
from mi_ray.trial import TrialContext

VALIDATION_GAMES = 2000
WARMUP = 0.05


@dataclass(frozen=True)
class Trained:
    game: Game  # at its best epoch
    losses: list[float]  # nats, one per step
    validation: list[float]  # accuracy, one per epoch
    precision: str = "float32"

    @property
    def best_epoch(self) -> int:
        """From 1; the latest of equals."""
        return len(self.validation) - int(np.argmax(self.validation[::-1]))

    @property
    def final_loss(self) -> float:
        """Over the last tenth of the steps."""
        return float(np.mean(self.losses[-math.ceil(len(self.losses) / 10) :]))


def sample_rows(data: ImageSet, splits: Sequence[str], most: int) -> np.ndarray:
    """At most `most` rows, taken from the splits in turn; the same for every trial."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.permutation(data.splits[split]) for split in splits])[:most]


def new_game(config: BitTraining, side: int, device: torch.device) -> Game:
    with seeded(torch.device("cpu"), config.seed, "game"):
        game = Game(config.code_length, side, config.network)
    return game.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def step_loss(
    game: Game, images: ImageBatches, config: BitTraining, runtime: Runtime
) -> Callable[[int], Tensor]:
    size, strength = min(config.train.batch_size, len(images)), STRENGTHS[config.train.augment]
    loss = torch.compile(game.loss, mode=runtime.compile_mode) if config.train.compile else game.loss

    @lru_cache(maxsize=1)
    def order(epoch: int) -> Tensor:
        with seeded(images.index_device, config.seed, "order", epoch):
            return torch.randperm(len(images), device=images.index_device)

    def loss_at(step: int) -> Tensor:
        epoch, within = divmod(step, len(images) // size)
        batch = images[order(epoch)[within * size : (within + 1) * size]]
        described, shown = augment(batch, strength), augment(batch, strength)
        with runtime.autocast(config.train.precision):
            return loss(described, shown, config.k, config.train.games_per_image)

    return loss_at


def train_game(config: BitTraining, data: ImageSet, context: TrialContext) -> Trained:
    runtime, settings = context.runtime, config.train
    game = new_game(config, data.side, runtime.device)
    images = ImageBatches(data.images, data.splits["train"], runtime)
    held_out = ImageBatches(data.images, sample_rows(data, ["val"], VALIDATION_GAMES), runtime)
    groups = draw_groups(len(held_out), config.k, VALIDATION_GAMES, np.random.default_rng(0))
    steps_per_epoch = max(1, len(images) // settings.batch_size)
    steps = steps_per_epoch * settings.epochs

    def decaying(step: int) -> float:
        return settings.lr * rate_share(step, steps, rise=WARMUP * steps, hold=WARMUP)

    def validate(epoch: int, history: History) -> None:
        accuracies = history.kept.setdefault("validation", [])
        accuracies.append(play(game, encode(game, held_out), groups).accuracy)
        if accuracies[-1] == max(accuracies):
            history.kept["best"] = {name: part.cpu().clone() for name, part in game.state_dict().items()}

    history = train(
        game,
        step_loss(game, images, config, runtime),
        torch.optim.Adam(game.parameters(), settings.lr, fused=True),
        context,
        seed=config.seed,
        epochs=settings.epochs,
        steps_per_epoch=steps_per_epoch,
        lr_at=decaying if settings.schedule == "decay" else None,
        after_epoch=validate,
        precision=runtime.precision(settings.precision),
    )
    game.load_state_dict(history.kept["best"])
    return Trained(game, history.losses, history.kept["validation"], history.precision)


def weights_file(config: BitTraining, context: TrialContext) -> str:
    return f"encoders/{context.shared_id}-v{config.versions()['training']}.safetensors"


def trained_game(config: BitTraining, data: ImageSet, context: TrialContext) -> Trained:
    """The stored game of these settings, or a newly trained one, which is then stored."""

    def parse(content: bytes) -> Trained:
        tensors = safetensors.torch.load(content)
        losses, validation = tensors.pop("losses").tolist(), tensors.pop("validation").tolist()
        precision = context.runtime.precision(config.train.precision)  # for a file that does not say
        if "precision" in tensors:
            precision = bytes(tensors.pop("precision").tolist()).decode()
        game = new_game(config, data.side, context.runtime.device)
        game.load_state_dict(tensors)
        return Trained(game.eval(), losses, validation, precision)

    def train_and_pack() -> bytes:
        trained = train_game(config, data, context)
        tensors = {key: part.cpu().contiguous() for key, part in trained.game.state_dict().items()}
        tensors["losses"] = torch.tensor(trained.losses, dtype=torch.float64)
        tensors["validation"] = torch.tensor(trained.validation, dtype=torch.float64)
        tensors["precision"] = torch.tensor(list(trained.precision.encode()), dtype=torch.uint8)
        return safetensors.torch.save(tensors)

    return ProductStore(context).load_or_train(weights_file(config, context), parse, train_and_pack)
