"""Keys that do nothing for a trial's data, method, optimiser or measures.

A sweep over such a key would report that it makes no difference.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from pydantic import BaseModel

from mi_ray.config.augment import AugmentConfig
from mi_ray.config.base import DataFacts, TrialConfig
from mi_ray.config.bit_trial import BitTrial
from mi_ray.config.data import GENERATED, DataConfig
from mi_ray.config.encoder import PIXELS, EncoderConfig
from mi_ray.config.estimator_names import CLASSICAL_NAMES
from mi_ray.config.estimator_trial import EstimatorTrial
from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.config.method import MethodConfig, warn_once
from mi_ray.config.resolve import parts_of
from mi_ray.methods.configs import METHODS
from mi_ray.plugins import Plugin

# A section, the names in it (none for all), and the words that end "… has no effect".
_Idle: TypeAlias = Iterator[tuple[str, str, str]]

# A fixed value of these is still a fair statement of the recipe.
IDLE_ONLY_AS_AXES = ("train.lr_rule", "train.batch_size")
NOT_TAKEN = "(measure.only)"  # ends the reason of a key whose measure is left out
_NEEDED_TO_SAY_SO = ("train.epochs", "train.pairing", "encoder.name")


def _changed(section: BaseModel, *names: str) -> list[str]:
    return [name for name in names if getattr(section, name) != type(section).model_fields[name].default]


def warn_of_idle_keys(
    train: BaseModel, views: Sequence[AugmentConfig], method: MethodConfig | None, encoder: EncoderConfig
) -> None:
    """Those that no preset leaves behind, and so can be named wherever a config is made."""
    idle: list[tuple[str, list[str], str]] = []
    if vars(train)["optimizer"] == "lars":
        idle.append(("train", _changed(train, "decay_all"), "with train.optimizer=lars"))
    else:
        idle.append(("train", _changed(train, "lars_trust", "lars_clip"), "without train.optimizer=lars"))
    for view in views:
        if view.blur_kernel < 2 and view.blur_probability:
            idle.append(("augment", _changed(view, "blur_probability"), "without augment.blur_kernel"))
    if method is not None and method.name in METHODS and "head_widths" in method.arguments:
        arguments = METHODS[method.name][1](**method.arguments)
        replaced = _changed(arguments, "head_hidden", "head_dim", "head_layers")
        idle.append(("method", replaced, "with method.head_widths"))
    if method is not None and method.is_loop:
        of_network = _changed(encoder, "weights", "prefix", "mean", "std", "stem", "heads")
        idle.append(("encoder", of_network, f"on the network that {method.name} returns"))
    for section, names, condition in idle:
        for name in names:
            warn_once(f"{section}.{name} has no effect {condition}.")


def idle_keys(
    config: TrialConfig, settings: Mapping[str, Any], facts: Mapping[str, DataFacts] | None = None
) -> dict[str, str]:
    """Those of the dotted `settings` that `config` does not read, each with the words that end "has no effect"."""
    reasons: dict[str, str] = {}
    for section, names, reason in _all_idle(config, (facts or {}).get("data")):
        for key in [f"{section}.{name}" for name in names.split()] or [section]:
            reasons.setdefault(key, reason)
    found = {}
    for key, value in settings.items():
        parts = key.split(".")
        within = (".".join(parts[:count]) for count in range(1, len(parts) + 1))
        why = (
            reasons.get(key)
            if key in _NEEDED_TO_SAY_SO
            else next(filter(None, map(reasons.get, within)), None)
        )
        if why and value is not None:
            found[key] = why
    return found


def idle_warnings(reasons: Mapping[str, str]) -> list[str]:
    """One for each reason."""
    keys: dict[str, list[str]] = {}
    for key, reason in reasons.items():
        keys.setdefault(reason, []).append(key)
    return [f"{', '.join(own)} {'have' if own[1:] else 'has'} no effect {why}." for why, own in keys.items()]


def warn_of_idle_settings(config: TrialConfig, settings: Mapping[str, Any]) -> None:
    """For one config alone, as `evaluate` and `measure` have."""
    for warning in idle_warnings(idle_keys(config, settings)):
        warn_once(warning)


def _all_idle(config: Any, facts: DataFacts | None) -> _Idle:
    if isinstance(config, EstimatorTrial):
        yield from _of_estimator(config)
    elif isinstance(config, BitTrial):
        if config.critic.sets == "none":
            yield "critic", "batch_size steps", "with critic.sets=none"
    else:
        yield from _of_training(config, facts) if hasattr(config, "train") else ()
        yield from _of_measures(config.measure, config.critic, facts is None or bool(facts.largest_class))
    encoder = getattr(config, "encoder", None)
    if encoder and str(encoder.name).startswith("small_cnn") and not encoder.starts_from_file:
        yield "encoder", "prefix", "without a checkpoint (encoder.weights)"
    for section, data in parts_of(config, DataConfig).items():
        yield from _of_data(section, data)


def _of_data(section: str, data: DataConfig) -> _Idle:
    on_it = f"with {section}.name={data.name}"
    if data.name not in GENERATED:
        yield (
            section,
            "n_train n_val n_test",
            f"{on_it}, which is not generated. To use fewer images, set {section}.limit",
        )
    if data.name != "cdp":
        yield section, "digits backgrounds glyphs difficulty", on_it
    if data.name in (*GENERATED, "prepared"):
        yield section, "crop bands levels" + " skip_bad" * (data.name != "cdp" or not data.backgrounds), on_it
    if data.name != "images":
        yield section, "labels label_kind image_folder", on_it
    elif data.path and data.path.suffix.lower() == ".npz":
        yield section, "image_folder", "on an .npz file"


def _of_training(config: Any, facts: DataFacts | None) -> _Idle:
    train, method = config.train, config.method
    if config.encoder.name == PIXELS or not train.epochs:
        cause = f"with encoder.name={PIXELS}" if train.epochs else "with train.epochs=0"
        for section in ("train", "augment", "views", "method", "negatives", "measure.every"):
            yield section, "", f"{cause}, where nothing is trained"
    if config.is_own_loop:
        return
    if method is None and not _takes_temperature(train.loss):
        yield "train", "temperature", f"with train.loss={train.loss}"
    if train.method != "class":
        yield "train", "augment_class", "without train.pairing=class"
    elif method is None and not train.augment_class and config.negatives is None:
        yield (
            "augment",
            "",
            "with train.pairing=class, whose images are not augmented. Set train.augment_class=true",
        )
    if not train.weight_decay:
        yield "train", "decay_all", "with train.weight_decay=0"
    if train.batch_size == 64:
        yield "train", "lr_rule", "at train.batch_size=64"
    if facts and train.batch_size >= facts.n_train and train.lr_rule == "fixed":
        yield "train", "batch_size", f"beyond the {facts.n_train:,} training images"
    yield from _of_views("augment", [view.over(config.augment) for view in config.view_groups])
    for name in AugmentConfig.model_fields if config.views else ():
        if all(getattr(view, name) is not None for view in config.view_groups):
            yield "augment", name, "where every view has its own"
    if method and method.name in METHODS and "head_widths" not in method.arguments:
        layers = method.arguments.get("head_layers", 2)
        if layers < 2:
            yield (
                "method",
                "head_hidden" + " head_dim head_norm" * (not layers),
                f"with method.head_layers={layers}",
            )


def _takes_temperature(loss: str) -> bool:
    """A class or an object may; only a plain function is known not to."""
    if not isinstance(loss, Plugin):
        return loss == "infonce"
    names = loss.parameters()
    return names is None or "temperature" in names


def _of_views(section: str, views: Iterable[AugmentConfig]) -> _Idle:
    """Of two keys that are both 0, neither is named: each says the same."""
    views = list(views)
    for switch, others in {
        "jitter": "jitter_probability jitter_saturation",
        "jitter_probability": "jitter jitter_saturation",
        "blur_probability": "blur_kernel",
    }.items():
        if not any(getattr(view, switch) for view in views):
            for name in (name for name in others.split() if any(getattr(view, name) for view in views)):
                yield section, name, f"with {section}.{switch}=0"


def _of_measures(measure: MeasureConfig, critic: CriticConfig, has_labels: bool) -> _Idle:
    chosen = {name: each for name, each in measure.chosen.items() if has_labels or not each.needs_labels}
    lack = "without the measure {} " + NOT_TAKEN if has_labels else "without labels and the measure {}"
    if "knn" not in chosen:
        yield "measure", "neighbours knn_weighting knn_temperature", lack.format("knn")
    elif measure.knn_weighting == "uniform":
        yield "measure", "knn_temperature", "with measure.knn_weighting=uniform"
    if "low_shot" not in chosen:
        yield "measure", "shots", lack.format("low_shot")
    if not any(each.needs_views for each in chosen.values()):
        yield "measure", "views view_images augment", f"without a measure that uses views {NOT_TAKEN}"
    yield from _of_views("measure.augment", [measure.augment])
    if measure.augment.blur_kernel < 2 and measure.augment.blur_probability:
        yield "measure.augment", "blur_probability", "without measure.augment.blur_kernel"
    if not chosen.keys() & {"mi_class", "mi_simclr"}:
        yield "critic", "", f"without the measure mi_class or mi_simclr {NOT_TAKEN}"
    elif critic.steps:
        yield "critic", "epochs", "beside critic.steps"


def _of_estimator(config: EstimatorTrial) -> _Idle:
    data = config.data
    yield (
        "critic" if config.estimator in CLASSICAL_NAMES else "classical",
        "",
        f"with estimator={config.estimator}",
    )
    if config.critic.name in ("inner", "bilinear"):
        yield "critic", "depth width", f"with critic.name={config.critic.name}"
    if config.through != "encoder":
        yield "encoder", "", "without through=encoder"
        yield "classifier", "", "without through=encoder"
    if not data.has_images:
        yield "data", "images side width channels backgrounds", f"with data.domain={data.domain}"
    elif not data.nuisance:
        yield "data", "backgrounds", "with data.nuisance=0"
    if not data.has_text:
        yield "data", "text text_model", f"with data.domain={data.domain}"
