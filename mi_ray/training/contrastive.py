"""Trains an encoder by a method: a built-in one, a user's, or the one that `train.loss` names."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real

import torch
from torch import Tensor, nn

from mi_ray.config.encoder_trial import EncoderTraining
from mi_ray.config.method_signature import read_signature
from mi_ray.config.resolve import parts_of
from mi_ray.data.imageset import ImageSet
from mi_ray.errors import InputError
from mi_ray.methods.configs import METHODS
from mi_ray.methods.method import Method, Terms
from mi_ray.models.encoder import Encoder
from mi_ray.plugins import Plugin, resolve
from mi_ray.plugins.blame import ReturnError
from mi_ray.runtime import Runtime, seeded
from mi_ray.training.backbone import TrainingBackbone, freeze
from mi_ray.training.loop import History, train
from mi_ray.training.losses import objective_class
from mi_ray.training.optimizers import build_optimizer, peak_lr
from mi_ray.training.other_generators import reseed_others, seeded_with_others
from mi_ray.training.schedule import warm_cosine
from mi_ray.training.view_stream import PairStream, contact_sheet
from mi_ray.trial import TrialContext

RESERVED_TERMS = (
    "step",
    "epoch",
    "task",
    "seed",
    "setting",
    "arm",
    "control",
    "trial_id",
)  # columns of curves
HEAD_NAMES = ("head", "projection_head", "projector")


def build_method(encoder: Encoder, config: EncoderTraining, data: ImageSet, runtime: Runtime) -> Method:
    """In training mode, except where the method itself chose otherwise."""
    # Settled here: asking the hardware within a step would cut a compiled graph in two.
    precision = runtime.precision(config.train.precision)
    freeze(encoder.train().backbone, config.train.freeze)
    with seeded_with_others(runtime.device, config.seed, "head"):
        if config.method is None:
            return objective_class(config.train)(
                encoder, config.train, partial(runtime.autocast, precision)
            ).train()
        name, arguments = config.method.name, config.method.arguments
        kind = name.load() if isinstance(name, Plugin) else resolve(METHODS[name][0])
        if read_signature(name, kind).offered:
            arguments = arguments | {"n_classes": len(data.classes[str(config.train.task_among(data.tasks))])}
        method = kind(TrainingBackbone(encoder, precision), encoder.dim, **copy.deepcopy(arguments))
    if not any(part is encoder.backbone for part in method.modules()):
        raise InputError(f"{name} does not keep the backbone that is measured. Set self.backbone = backbone.")
    return method


def head_of(method: Method) -> nn.Module | None:
    return next(
        (part for name in HEAD_NAMES if isinstance(part := getattr(method, name, None), nn.Module)), None
    )


class ContrastiveTraining:
    def __init__(self, encoder: Encoder, config: EncoderTraining, data: ImageSet, runtime: Runtime) -> None:
        self.config, self.device = config, runtime.device
        self.objective = build_method(encoder, config, data, runtime)
        self.pairs = PairStream(config, data, runtime, self.objective.skips_unlabelled)
        self.steps_per_epoch = config.train.steps_per_epoch or self.pairs.steps_per_epoch
        self.steps = config.train.epochs * self.steps_per_epoch
        self.objective.to(runtime.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if config.train.compile:
            self.objective.compile(mode=runtime.compile_mode)
        self.optimizer = build_optimizer(self.objective, config.train)
        self._runs_own_code = bool(parts_of(config, Plugin))

    def terms_at(self, step: int) -> Terms:
        if self._runs_own_code:
            reseed_others(self.config.seed, step)
        with torch.no_grad():
            self.objective.before_step(step / self.steps)
        output = self.objective.on_batch(self.pairs.batch(step))
        terms = dict(output) if isinstance(output, Mapping) else {"loss": output}
        loss = terms.get("loss")
        if not (isinstance(loss, Tensor) and loss.numel() == 1 and loss.requires_grad):
            found = f"a dict of {list(terms)}" if "loss" not in terms else type(loss).__name__
            if isinstance(loss, Tensor):
                found = "a loss without a gradient" if loss.numel() == 1 else f"the shape {tuple(loss.shape)}"
            raise ReturnError(
                getattr(self.objective, "function", self.objective),
                f"returned {found}. Return one number as a tensor, or a dict with that under 'loss'.",
            )
        for name, term in terms.items():
            is_number = term.numel() == 1 if isinstance(term, Tensor) else isinstance(term, Real)
            if not is_number or name in RESERVED_TERMS:
                problem = (
                    "has a name that curves keep for themselves. Rename it"
                    if is_number
                    else "is not one number. Take its mean"
                )
                raise ReturnError(self.objective, f"returned the term {name!r}, which {problem}.")
        return terms

    def loss_at(self, step: int) -> Tensor:
        return self.terms_at(step)["loss"]

    @torch.no_grad()
    def after_step(self, step: int) -> None:
        self.objective.after_step((step + 1) / self.steps)

    def sample_pairs(self, count: int = 6) -> bytes:
        """A PNG of a few images' views as training sees them, one image to a column."""
        with seeded(self.device, self.config.seed, "samples"):
            return contact_sheet(self.pairs.batch(0).views, count)

    def run(
        self, context: TrialContext, after_epoch: Callable[[int, History], None] | None = None
    ) -> History:
        settings = self.config.train
        with seeded_with_others(self.device, self.config.seed):
            return train(
                self.objective,
                self.terms_at,
                self.optimizer,
                context,
                seed=self.config.seed,
                epochs=settings.epochs,
                steps_per_epoch=self.steps_per_epoch,
                lr_at=lambda step: peak_lr(settings) * warm_cosine(step, self.steps, settings.warmup),
                after_epoch=after_epoch,
                after_step=self.after_step,
                precision=context.runtime.precision(settings.precision),
            )
