"""The one loop that trains every encoder."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mi_ray.errors import DivergedError
from mi_ray.runtime import reseed, seeded, without_denormals
from mi_ray.trial import TrialContext

READ_EVERY = 25  # steps between reads of the loss; a read waits for the device


@dataclass
class History:
    losses: list[float] = field(default_factory=list)  # one per step
    kept: dict[str, Any] = field(default_factory=dict)  # the caller's own state; checkpointed with the rest


def take_step(loss: Tensor, optimizer: torch.optim.Optimizer) -> Tensor:
    optimizer.zero_grad(set_to_none=True)
    with without_denormals():
        loss.backward()
        optimizer.step()
    return loss.detach().clone()  # a CUDA graph reuses its output's memory


def train(
    model: nn.Module,
    loss_at: Callable[[int], Tensor],
    optimizer: torch.optim.Optimizer,
    context: TrialContext,
    *,
    seed: int,
    epochs: int,
    steps_per_epoch: int,
    lr_at: Callable[[int], float] | None = None,
    after_epoch: Callable[[int, History], None] | None = None,
    stage: str = "training",
) -> History:
    """Minimises `loss_at(step)`, going on from the stage's checkpoint if there is one.

    torch's random numbers are seeded from (seed, step) before each step, so a resumed run equals an
    undisturbed one as long as `loss_at` keeps no state outside `model`.
    """
    device, steps = context.runtime.device, epochs * steps_per_epoch
    checkpoint, history = context.checkpoint(stage), History()
    if state := checkpoint.load():
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        history = History(state["losses"].tolist(), state["kept"])
    unread: list[Tensor] = []

    def read_losses() -> None:
        for loss in torch.stack(unread).tolist() if unread else []:
            if not math.isfinite(loss):
                raise DivergedError(
                    f"The loss became {loss} at step {len(history.losses) + 1}. Try a lower learning rate."
                )
            history.losses.append(loss)
        unread.clear()

    model.train()
    with seeded(device, seed), torch.enable_grad():
        for step in range(len(history.losses), steps):
            reseed(device, seed, stage, step)
            if lr_at is not None:
                for group in optimizer.param_groups:
                    group["lr"] = lr_at(step)
            unread.append(take_step(loss_at(step), optimizer))
            epoch, within = divmod(step + 1, steps_per_epoch)
            if within == 0 or len(unread) == READ_EVERY:
                read_losses()
            if within == 0 and after_epoch is not None:
                after_epoch(epoch, history)
                model.train()
            if checkpoint.due():
                read_losses()
                weights = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                checkpoint.save({**weights, "losses": torch.tensor(history.losses), "kept": history.kept})
            context.progress(stage, (step + 1) / steps)
    model.eval()
    return history


def thinned(values: list[float], points: int = 100) -> tuple[list[int], list[float]]:
    """A curve of at most `points` means, each placed at the last step that it covers."""
    width = max(1, math.ceil(len(values) / points))
    spans = [values[start : start + width] for start in range(0, len(values), width)]
    ends = [min((index + 1) * width, len(values)) for index in range(len(spans))]
    return ends, [sum(span) / len(span) for span in spans]
