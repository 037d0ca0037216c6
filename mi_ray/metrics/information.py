"""The two post-training MIs, as columns."""

from typing import Any

from mi_ray.data.imageset import SPLITS
from mi_ray.errors import InputError
from mi_ray.metrics.features import Features
from mi_ray.metrics.same_class import class_mi_of_task
from mi_ray.mi.paired import paired_mi
from mi_ray.mi.pairs import ViewPairs
from mi_ray.mi.result import MIEstimate, estimate_columns


def _columns(name: str, estimate: MIEstimate) -> dict[str, Any]:
    critic = {f"{name}_{key}": estimate.details[key] for key in ("critic", "critic_train_bits")}
    return estimate_columns(name, estimate) | critic


def mi_class(features: Features, task: str) -> dict[str, Any]:
    estimate = class_mi_of_task(features, task)
    features.curves[f"critic:{task}"] = estimate.details["curve"]
    features.warnings += [f"Same-class MI of {task}: {warning}" for warning in estimate.warnings]
    extras = {"mi_class_network_bits": estimate.details["network_bits"]}
    return (
        _columns("mi_class", estimate)
        | extras
        | {"label_entropy_bits": estimate.details["label_entropy_bits"]}
    )


def mi_simclr(features: Features) -> dict[str, Any]:
    splits = {split: ViewPairs(features.standardise(features.make_views(split))) for split in SPLITS}
    if min(pairs.n_items for pairs in splits.values()) < 2:
        raise InputError("SimCLR MI needs two images in each split.")
    estimate = paired_mi(splits, features.critic, features.seed)
    features.curves["critic_simclr"] = estimate.details["curve"]
    features.warnings += [f"SimCLR MI: {warning}" for warning in estimate.warnings]
    return _columns("mi_simclr", estimate)
