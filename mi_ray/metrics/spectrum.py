"""How many directions the features use: RankMe, LiDAR, and the collapse flag. None needs labels."""

import torch
from torch import Tensor

from mi_ray.errors import InputError
from mi_ray.metrics.features import Features
from mi_ray.mi.labels.logistic import CHUNK

LIDAR_RIDGE = 1e-4  # of the mean variance
COLLAPSED_SPREAD = 1e-3
COLLAPSED_SHARE = 0.99


def effective_rank(spectrum: Tensor) -> float:
    """exp of the entropy of the spectrum, normalised to sum to 1. Zero for an all-zero spectrum."""
    spectrum = spectrum.clamp(min=0)
    return float(torch.special.entr(spectrum / spectrum.sum()).sum().exp()) if spectrum.sum() > 0 else 0.0


def _squared_singular_values(rows: Tensor) -> Tensor:
    tall = rows if len(rows) >= rows.shape[1] else rows.T
    return torch.linalg.eigvalsh(sum(part.double().T @ part.double() for part in tall.split(CHUNK))).clamp(
        min=0
    )


def rankme(features: Features) -> dict[str, float]:
    """Garrido et al. (2023), on the test images."""
    return {"rankme": effective_rank(_squared_singular_values(features.clean["test"]).sqrt())}


def lidar(features: Features) -> dict[str, float]:
    """Thilak et al. (2023): each training image with stored views is a class, and its views the members."""
    views = features.make_views("train").double()  # (images, views, D)
    images, per_image, width = views.shape
    if images < 2:
        raise InputError("LiDAR needs two training images.")
    centres = views.mean(1)
    within = (views - centres[:, None]).flatten(0, 1)
    centres = (centres - centres.mean(0)) / (images - 1) ** 0.5
    scatter = within.T @ within / (images * (per_image - 1))
    ridge = LIDAR_RIDGE * (scatter.trace() + centres.square().sum()) / width
    if ridge == 0:
        return {"lidar": 0.0}
    scatter.diagonal().add_(ridge)
    whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), centres.T, upper=False)
    return {"lidar": effective_rank(_squared_singular_values(whitened))}


def collapse(features: Features) -> dict[str, bool]:
    """Collapsed: the features barely vary beside their size, or one direction has 99% of the variance."""
    rows = features.clean["train"][:CHUNK].double()
    centred = rows - rows.mean(0)
    if centred.norm() <= COLLAPSED_SPREAD * rows.norm():
        return {"collapsed": True}
    # A direction with nearly all the variance is found by a few power iterations from the farthest row.
    direction = centred[centred.norm(dim=1).argmax()]
    for _ in range(4):
        direction = centred.T @ (centred @ (direction / direction.norm()))
    share = float(direction.norm() / centred.square().sum())
    return {"collapsed": rows.shape[1] > 1 and len(rows) > 2 and share > COLLAPSED_SHARE}
