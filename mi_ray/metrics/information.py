"""What frozen features tell about labels, about their class mates and about their own views, as columns."""

from typing import Any

from mi_ray.config.description import qualifier
from mi_ray.data.imageset import SPLITS
from mi_ray.errors import InputError
from mi_ray.metrics.features import Features
from mi_ray.metrics.same_class import class_mi_of_task
from mi_ray.mi.labels.bits import label_information, own_bits, reach
from mi_ray.mi.paired import paired_mi
from mi_ray.mi.pairs import ViewPairs
from mi_ray.mi.result import MIEstimate, estimate_columns

RISING_BITS = 0.1
FEW_ROWS = 500  # a reader that finds nothing with fewer shows no rise either


def _columns(name: str, estimate: MIEstimate) -> dict[str, Any]:
    critic = {f"{name}_{key}": estimate.details[key] for key in ("critic", "critic_train_bits")}
    return estimate_columns(name, estimate) | critic


def _with_interval(column: str, value: float, low: float, high: float) -> dict[str, Any]:
    return {column: value, qualifier(column, "low"): low, qualifier(column, "high"): high}


def mi_label(features: Features, task: str) -> dict[str, Any]:
    chances, halved = (features.reading.chances(task, effort) for effort in ("best", "half"))
    estimate, gains = label_information(chances), own_bits(chances) - own_bits(halved)
    rise, half_width = float(gains.mean()), reach(chances, gains)
    is_rising = rise > max(RISING_BITS, half_width)
    if chances.details["train_rows"] < FEW_ROWS and not estimate.saturated:
        estimate.warnings.append(
            f"With under {FEW_ROWS} training rows, the truth may lie far above the bound."
        )
    features.warnings += [f"Label MI of {task}: {warning}" for warning in estimate.warnings]
    return (
        estimate_columns("mi_label", estimate)
        | {"mi_label_reader": estimate.details["critic"], "mi_label_rising": is_rising}
        | _with_interval("mi_label_rise_bits", rise, rise - half_width, rise + half_width)
    )


def mi_label_linear(features: Features, task: str) -> dict[str, Any]:
    estimate = label_information(features.reading.chances(task, "linear"))
    return _with_interval("mi_label_linear_bits", estimate.mi_bits, estimate.low_bits, estimate.high_bits)


def mi_class(features: Features, task: str) -> dict[str, Any]:
    estimate = class_mi_of_task(features, task)
    if "curve" in estimate.details:
        features.curves[f"critic:{task}"] = estimate.details["curve"]
    features.warnings += [f"Same-class MI of {task}: {warning}" for warning in estimate.warnings]
    network = {
        f"mi_class_{key}": value for key, value in estimate.details.items() if key.startswith("network_")
    }
    return (
        _columns("mi_class", estimate)
        | network
        | {"label_entropy_bits": estimate.details["label_entropy_bits"]}
    )


def mi_simclr(features: Features) -> dict[str, Any]:
    splits = {
        split: ViewPairs(features.standardise(features.make_views(split)), features.view_groups(split))
        for split in SPLITS
    }
    if min(pairs.n_items for pairs in splits.values()) < 2:
        raise InputError("SimCLR MI needs two images in each split.")
    estimate = paired_mi(splits, features.critic, features.seed)
    features.curves["critic_simclr"] = estimate.details["curve"]
    features.warnings += [f"SimCLR MI: {warning}" for warning in estimate.warnings]
    return _columns("mi_simclr", estimate)
