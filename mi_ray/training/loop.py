"""The one loop that trains every encoder."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mi_ray.errors import DivergedError
from mi_ray.methods.method import Method
from mi_ray.runtime import reseed, seeded, without_denormals
from mi_ray.runtime.switches import true_float32
from mi_ray.training.loose_state import CannotBeSaved, LooseState
from mi_ray.trial import TrialContext

READ_EVERY = 25  # steps between reads of the loss; a read waits for the device
CURVE_POINTS = 100


@dataclass
class History:
    losses: list[float] = field(default_factory=list)  # one per step
    kept: dict[str, Any] = field(default_factory=dict)  # the caller's own state; checkpointed with the rest
    terms: dict[str, list[float]] = field(default_factory=dict)  # one per step; NaN where a step gave none

    @property
    def precision(self) -> str:
        """`bfloat16+float32` if `auto` meant another on the machine where the training was resumed."""
        return "+".join(self.kept["precisions"])

    def add(self, unread: list[dict[str, Any]]) -> None:
        tensors = [term for terms in unread for term in terms.values() if isinstance(term, Tensor)]
        numbers = iter(torch.stack(tensors).tolist() if tensors else [])
        for terms in unread:
            read = {name: next(numbers) if isinstance(term, Tensor) else term for name, term in terms.items()}
            if not math.isfinite(loss := read.pop("loss")):
                raise DivergedError(
                    f"The loss became {loss} at step {len(self.losses) + 1}. Try a lower learning rate."
                )
            for name in [name for name in read if name not in self.terms]:
                self.terms[name] = [math.nan] * len(self.losses)
            for name, values in self.terms.items():
                values.append(read.get(name, math.nan))
            self.losses.append(loss)

    def means(self, start: int, end: int) -> dict[str, float]:
        """Of the loss and each term, over some steps."""
        return {
            name: _mean(values[start:end]) for name, values in {"loss": self.losses, **self.terms}.items()
        }

    def curve(self) -> dict[str, list[Any]]:
        terms = {name: thinned(values)[1] for name, values in self.terms.items()}
        steps, losses = thinned(self.losses)
        return {"step": steps, "loss": losses, **terms}


def take_step(loss: Tensor, optimizer: torch.optim.Optimizer) -> Tensor:
    optimizer.zero_grad(set_to_none=True)
    with without_denormals():
        loss.backward()
        optimizer.step()
    return loss.detach().clone()  # a CUDA graph reuses its output's memory


def _kept(term: Any, device: torch.device) -> Tensor | float:
    return (
        term.detach().to(device, torch.float32, copy=True).view(())
        if isinstance(term, Tensor)
        else float(term)
    )


class _TrainingCheckpoint:
    def __init__(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, context: TrialContext, stage: str
    ) -> None:
        self._model, self._optimizer, self._context = model, optimizer, context
        self._file, self._possible = context.checkpoint(stage), True
        self._loose = LooseState(model, context.runtime.device) if isinstance(model, Method) else None

    def due(self) -> bool:
        return self._possible and self._file.due()

    def resume(self) -> History:
        if not (state := self._file.load()):
            return History()
        if self._loose and state.get("loose"):  # first, since it gives buffers their shapes
            self._loose.restore(state["loose"])
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        terms = {name: values.tolist() for name, values in state.get("terms", {}).items()}
        return History(state["losses"].tolist(), state["kept"], terms)

    def save(self, history: History) -> None:
        try:
            loose = self._loose and self._loose.saved()
        except CannotBeSaved as kind:
            self._possible = False
            return self._context.warn(
                f"The method holds a {kind} that it made during training, which a checkpoint cannot keep. If "
                "interrupted, this trial repeats those steps. Make it in __init__, or keep tensors and numbers."
            )
        terms = {name: torch.tensor(values, dtype=torch.float64) for name, values in history.terms.items()}
        weights = {"model": self._model.state_dict(), "optimizer": self._optimizer.state_dict()}
        curves = {"losses": torch.tensor(history.losses), "terms": terms}
        self._file.save({**weights, **curves, "kept": history.kept, "loose": loose})


def train(
    model: nn.Module,
    loss_at: Callable[[int], Tensor | Mapping[str, Any]],
    optimizer: torch.optim.Optimizer,
    context: TrialContext,
    *,
    seed: int,
    epochs: int,
    steps_per_epoch: int,
    lr_at: Callable[[int], float] | None = None,
    after_epoch: Callable[[int, History], None] | None = None,
    after_step: Callable[[int], None] | None = None,
    stage: str = "training",
    precision: str = "float32",
) -> History:
    """Minimises `loss_at(step)`, or its term `loss`, going on from the stage's checkpoint if there is one.

    torch's random numbers are seeded from (seed, step) before each step, so a resumed run equals an
    undisturbed one as long as `loss_at` keeps no state outside `model`.
    """
    device, steps = context.runtime.device, epochs * steps_per_epoch
    checkpoint = _TrainingCheckpoint(model, optimizer, context, stage)
    history, unread, logged = checkpoint.resume(), list[dict[str, Any]](), 0
    history.kept["precisions"] = sorted({precision, *history.kept.get("precisions", ())})

    def read_losses() -> None:
        nonlocal logged
        history.add(unread)
        unread.clear()
        while context.on_curve and logged < (end := min(logged + _span(steps), steps)) <= len(history.losses):
            context.on_curve(end, history.means(logged, end))
            logged = end

    def enter_training_mode() -> None:
        if not isinstance(model, Method):  # which may keep its teacher in evaluation mode
            model.train()

    enter_training_mode()
    with seeded(device, seed), torch.enable_grad(), true_float32(autotune=True):
        for step in range(len(history.losses), steps):
            reseed(device, seed, stage, step)
            if lr_at is not None:
                for group in optimizer.param_groups:
                    group["lr"] = lr_at(step) if group.get("scheduled", True) else group["lr"]
            output = loss_at(step)
            terms = output if isinstance(output, Mapping) else {"loss": output}
            unread.append({str(name): _kept(term, device) for name, term in terms.items()})
            take_step(terms["loss"], optimizer)
            if after_step is not None:
                after_step(step)
            epoch, within = divmod(step + 1, steps_per_epoch)
            if within == 0 or len(unread) == READ_EVERY:
                read_losses()
            if within == 0 and after_epoch is not None:
                after_epoch(epoch, history)
                enter_training_mode()
            if checkpoint.due():
                read_losses()
                checkpoint.save(history)
            context.progress(stage, (step + 1) / steps)
    model.eval()
    return history


def _span(steps: int, points: int = CURVE_POINTS) -> int:
    return max(1, math.ceil(steps / points))


def _mean(values: list[float]) -> float:
    given = [value for value in values if not math.isnan(value)]
    return sum(given) / len(given) if given else math.nan


def thinned(values: list[float], points: int = CURVE_POINTS) -> tuple[list[int], list[float]]:
    """A curve of at most `points` means, each placed at the last step that it covers."""
    width = _span(len(values), points)
    starts = range(0, len(values), width)
    ends = [min(start + width, len(values)) for start in starts]
    return ends, [_mean(values[start : start + width]) for start in starts]
