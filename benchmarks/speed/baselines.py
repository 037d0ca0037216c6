"""The usual stack, written as a competent user would."""

import itertools
import math

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize
from torch import nn
from torch.nn import functional
from torchvision.transforms import v2

from mi_ray.mi.labels.logistic import INVERSE_PENALTIES
from mi_ray.models.heads import projection_head


def torchvision_views() -> v2.Compose:
    return v2.Compose(
        [
            v2.RandomResizedCrop(32),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )


def nt_xent(views: torch.Tensor, temperature: float) -> torch.Tensor:
    unit = functional.normalize(views)
    logits = (unit @ unit.T / temperature).masked_fill(torch.eye(len(unit), dtype=torch.bool), -math.inf)
    return functional.cross_entropy(logits, torch.arange(len(unit)).roll(len(unit) // 2))


def same_class_rows(labels: np.ndarray, pairs: int):
    rng, members = np.random.default_rng(0), {label: np.flatnonzero(labels == label) for label in set(labels)}
    while True:
        anchors = rng.choice(len(labels), pairs, replace=False)
        partners = [members[label][rng.integers(len(members[label]))] for label in labels[anchors]]
        yield np.concatenate([anchors, partners])


def paper_mi(next_features, width: int, steps: int, held_out=None) -> float:
    """Lee's estimate in bits. `next_features()` gives a batch's 2K features, and so runs the encoder."""
    critic = projection_head(width, 128, 64)
    optimizer, losses = torch.optim.Adam(critic.parameters(), 1e-3), []
    for _ in range(steps):
        with torch.no_grad():
            features = next_features()
        loss = nt_xent(critic(features), 0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if held_out:
        losses = [nt_xent(critic.eval()(held_out()), 0.1).item() for _ in range(30)]
    return (math.log(len(features) - 1) - np.mean(losses[-1000:])) / math.log(2)


def probe(rows: dict[str, np.ndarray], labels: dict[str, np.ndarray]) -> float:
    scaler = StandardScaler().fit(rows["train"])
    rows = {split: scaler.transform(part) for split, part in rows.items()}
    model, scores = LogisticRegression(warm_start=True), []
    for model.C in INVERSE_PENALTIES:
        model.fit(rows["train"], labels["train"])
        scores.append([model.score(rows[split], labels[split]) for split in ("val", "test")])
    return max(scores, key=lambda pair: pair[0])[1]


def _effective_rank(spectrum: np.ndarray) -> float:
    shares = spectrum.clip(1e-12) / spectrum.sum()
    return math.exp(-(shares * np.log(shares)).sum())


def _hsic(a: np.ndarray, b: np.ndarray) -> float:
    n = len(a)
    return (a * b).sum() + a.sum() * b.sum() / (n - 1) / (n - 2) - 2 * a.sum(0) @ b.sum(1) / (n - 2)


def plain_measures(
    rows: dict[str, np.ndarray], views: np.ndarray, tasks: dict[str, dict[str, np.ndarray]]
) -> dict:
    """Every measure but the two MIs, which scikit-learn lacks. `views` is (images, views, D)."""
    unit, rng = normalize(rows["test"]), np.random.default_rng(0)
    unit_views = views / np.linalg.norm(views, axis=2, keepdims=True)
    view_pairs = itertools.combinations(unit_views.transpose(1, 0, 2), 2)
    within = np.cov((views - views.mean(1, keepdims=True)).reshape(-1, views.shape[2]).T)
    values, axes = np.linalg.eigh(within + 1e-4 * np.eye(len(within)))
    found = {
        "alignment": np.mean([((u - v) ** 2).sum(1).mean() for u, v in view_pairs]),
        "uniformity": torch.pdist(torch.from_numpy(unit)).pow(2).mul(-2).exp().mean().log().item(),
        "rankme": _effective_rank(np.linalg.svd(rows["test"], compute_uv=False)),
        "lidar": _effective_rank(np.linalg.eigvalsh(np.cov((views.mean(1) @ axes / values**0.5).T))),
    }
    for task, labels in tasks.items():
        found[f"accuracy {task}"] = probe(rows, labels)
        neighbours = KNeighborsClassifier(
            20, metric="cosine", weights=lambda distance: np.exp(-distance / 0.07)
        )
        found[f"knn {task}"] = neighbours.fit(rows["train"], labels["train"]).score(
            rows["test"], labels["test"]
        )
        scaler = StandardScaler().fit(rows["train"])
        train, test = scaler.transform(rows["train"]), scaler.transform(rows["test"])
        for draw in range(5):
            few = np.concatenate(
                [rng.choice(np.flatnonzero(labels["train"] == c), 5) for c in set(labels["train"])]
            )
            model = LogisticRegression().fit(train[few], labels["train"][few])
            found[f"low-shot {task} {draw}"] = model.score(test, labels["test"])
        same = (labels["test"][:, None] == labels["test"]) & ~np.eye(len(unit), dtype=bool)
        found[f"tolerance {task}"] = (unit @ unit.T)[same].mean()
        sums = np.zeros(3)
        for batch in itertools.islice(same_class_rows(labels["test"], 200), 5):
            a, b = (side @ side.T * (1 - np.eye(200)) for side in np.split(rows["test"][batch], 2))
            sums += _hsic(a, b), _hsic(a, a), _hsic(b, b)
        found[f"cka {task}"] = sums[0] / math.sqrt(sums[1] * sums[2])
    return found


class ConcatenatingCritic(nn.Module):
    """The joint critic as published: one MLP over all K² pairs, with the weights of `ours`."""

    def __init__(self, ours: nn.Module) -> None:
        super().__init__()
        self.first = nn.Linear(ours.x_weight.shape[1] * 2, len(ours.bias))
        self.first.load_state_dict(
            {"weight": torch.cat([ours.x_weight, ours.y_weight], 1), "bias": ours.bias}
        )
        self.rest = ours.rest

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        pairs = torch.cat([x.repeat_interleave(len(y), 0), y.repeat(len(x), 1)], dim=1)
        return self.rest(self.first(pairs).relu()).view(len(x), len(y))
