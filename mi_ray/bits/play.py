"""Plays the game with a frozen encoder and distinguisher."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mi_ray.bits.game import Game
from mi_ray.data.batches import ImageBatches
from mi_ray.intervals import t_reach, wilson

# At a time: (on a CPU, whose cache they then fit; on an accelerator).
PIXELS, TOKENS = (2**15, 2**19), (2**10, 2**16)


@dataclass(frozen=True)
class Encoded:
    """A set of images as both players see it, computed once for all games and masks."""

    codes: np.ndarray  # bool (N, bits)
    embeddings: Tensor  # (N, 128)


@dataclass(frozen=True)
class Score:
    accuracy: float
    low: float  # 95% interval
    high: float
    ceiling: float  # what a perfect distinguisher would win of the same games


@torch.no_grad()
def encode(game: Game, images: ImageBatches) -> Encoded:
    game.eval()
    indices = torch.arange(len(images), device=images.index_device)
    size = max(1, PIXELS[images.device.type != "cpu"] // images[indices[:1]][0, 0].numel())
    codes, embeddings = [], []
    for chunk in indices.split(size):
        pixels = images[chunk]
        codes.append(game.channel(game.encoder(pixels)).bool())
        embeddings.append(game.embedder(pixels))
    return Encoded(torch.cat(codes).cpu().numpy(), torch.cat(embeddings))


def draw_groups(count: int, k: int, games: int, rng: np.random.Generator) -> np.ndarray:
    """(groups, k) distinct images. A group is k games, as each member is the target once.

    No image is used again before (nearly) all have been used.
    """
    wanted, per_round = math.ceil(games / k), count // k
    rounds = [rng.permutation(count)[: per_round * k] for _ in range(math.ceil(wanted / per_round))]
    return np.concatenate(rounds).reshape(-1, k)[:wanted]


@torch.no_grad()
def play(
    game: Game, encoded: Encoded, groups: np.ndarray, hidden: np.ndarray | None = None, fill: float = 0.5
) -> Score:
    """`hidden` marks the masked bits: bool (bits,), or (groups, bits) for a mask of each group's own."""
    game.eval()
    (count, k), bits, device = groups.shape, encoded.codes.shape[1], encoded.embeddings.device
    hidden = np.broadcast_to(False if hidden is None else hidden, (count, bits))
    size, wins, distinct = max(1, TOKENS[device.type != "cpu"] // k**2), [], 0
    for start in range(0, count, size):
        members, masked = groups[start : start + size], hidden[start : start + size, None]
        codes = encoded.codes[members]  # (groups, k, bits)
        messages = torch.from_numpy(np.where(masked, np.float32(fill), codes)).to(device)
        candidates = encoded.embeddings[torch.from_numpy(members).to(device)].repeat_interleave(k, dim=0)
        picks = game.distinguisher(messages.flatten(0, 1), candidates).argmax(1).view(-1, k)
        wins.append(picks == torch.arange(k, device=device))
        # Members that send the same message get the same pick, so only one of them can win.
        distinct += sum(len(set(map(bytes, group))) for group in np.packbits(codes & ~masked, axis=2))
    shares = torch.cat(wins).cpu().numpy().mean(1)
    accuracy = round(shares.sum() * k) / groups.size
    return Score(accuracy, *_interval(shares, k, len(encoded.codes)), distinct / groups.size)


def _interval(shares: np.ndarray, k: int, images: int) -> tuple[float, float]:
    """Wilson's interval from each group's share of wins. Groups that use images again add no certainty."""
    independent = min(len(shares), images // k)
    if independent < 2:
        return 0.0, 1.0
    mean, variance = float(shares.mean()), float(shares.var(ddof=1))
    games = independent * (min(k, mean * (1 - mean) / variance) if variance > 0 else k)
    low, high = wilson(mean, games, t_reach(1, independent))
    return max(0.0, low), min(1.0, high)
