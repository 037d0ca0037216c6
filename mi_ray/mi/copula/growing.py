"""How many parts: each is cut in two, and the weakest is dropped, for as long as validation rows gain by it."""

from dataclasses import replace

import numpy as np

from mi_ray.mi.copula.parts import Membership, Part, climb, expect, fewest_rows, first_part

_LEAST_GAIN = 0.005  # nats a row


def one_part(z: np.ndarray) -> Membership:
    return climb([first_part(z, np.ones(z.shape[1]), 1.0)], z, 5)


def grown(
    seen: Membership, z: np.ndarray, validation: np.ndarray, most: int, rng: np.random.Generator
) -> Membership:
    """`seen` itself, if more parts do no better."""
    judged, whole = expect(seen.parts, validation), set()
    while len(seen.parts) < most:
        owners, judges, parts = seen.shares.argmax(0), judged.shares.argmax(0), list[Part]()
        for k, part in enumerate(seen.parts):
            rows, halves = np.flatnonzero(owners == k), None
            key = (len(rows), int(rows.sum()))  # a part that kept its rows would not split this time either
            if key not in whole and len(parts) + len(seen.parts) - k < most:
                halves = _halves(part, z[:, rows], seen.pulls[k, rows], validation[:, judges == k], rng)
                whole.add(key)
            parts += halves or [part]
        if len(parts) == len(seen.parts):
            break
        trial = climb(parts, z, 8)
        again = expect(trial.parts, validation)
        if not _gains(again, judged):
            break
        seen, judged = trial, again
    return seen


def pruned(seen: Membership, z: np.ndarray, validation: np.ndarray) -> Membership:
    """An early cut can pass through a cluster, and poor maps need parts that good ones do not."""
    while len(seen.parts) > 1:
        losses = -np.log1p(-seen.shares.clip(max=1 - 1e-6)).sum(1) / seen.shares.sum(1)
        weakest = seen.parts[int(losses.argmin())]
        rest = [
            replace(it, weight=it.weight / (1 - weakest.weight)) for it in seen.parts if it is not weakest
        ]
        trial = climb(rest, z, 4)
        if expect(trial.parts, validation).likelihood < expect(seen.parts, validation).likelihood:
            break
        seen = trial
    return seen


def _gains(new: Membership, old: Membership) -> bool:
    gains = new.densities - old.densities
    return bool(gains.mean() > max(_LEAST_GAIN, gains.std() / np.sqrt(len(gains))))


def _halves(
    part: Part, z: np.ndarray, pulls: np.ndarray, validation: np.ndarray, rng: np.random.Generator
) -> list[Part] | None:
    fewest = fewest_rows(len(z))
    if z.shape[1] < 3 * fewest or validation.shape[1] < 10:
        return None
    trials = [
        climb([first_part(z[:, half], pulls[half], half.mean()) for half in (cut, ~cut)], z, 3)
        for cut in _cuts(part, z, rng)
        if fewest <= cut.sum() <= len(cut) - fewest
    ]
    if not trials:
        return None
    halves = climb(max(trials, key=lambda trial: trial.likelihood).parts, z, 8).parts
    alone = climb([replace(part, weight=1.0)], z, 1).parts
    if len(halves) < 2 or not _gains(expect(halves, validation), expect(alone, validation)):
        return None
    return [replace(half, weight=half.weight * part.weight) for half in halves]


def _cuts(part: Part, z: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Across its length; into core and tails; and by the quadratic form that varies most between its rows."""
    along = np.linalg.eigh(part.shape)[1][:, -1] @ (z - part.mean)
    white = part.white(z.astype(np.float32))
    radii = np.linalg.norm(white, axis=0)
    white /= radii + 1e-12
    scores = rng.standard_normal(len(radii), np.float32)
    for _ in range(12):  # power iteration, without each row's vote for itself
        scores = np.einsum("dn,dn->n", (white * scores) @ white.T @ white, white) - scores
        scores = np.tanh((scores - scores.mean()) / (2 * scores.std() + 1e-12))
        scores -= scores.mean()
    return [along > 0, radii > np.median(radii), scores > 0]
