"""`mi_ray.compare`: which of several encoders is best, and how sure that is."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import flatten
from mi_ray.errors import InputError
from mi_ray.evaluation.given_encoders import GivenEncoder, given_encoder
from mi_ray.evaluation.one_encoder import Evaluation, Images, configure, run_evaluation, runtime_for
from mi_ray.evaluation.stored_trials import best_trials, is_result_folder
from mi_ray.metrics.paired import differences_from_best
from mi_ray.models.build import build_encoder
from mi_ray.models.identity import checkpoint_of
from mi_ray.runtime import Runtime, seeded

logger = logging.getLogger("mi_ray")

MEAN = "mean"  # stands in the `data` column for the mean over all sets


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _given_encoders(encoders: Any, top: int, layers: Sequence[str]) -> list[GivenEncoder]:
    if not isinstance(encoders, Mapping | list | tuple):
        encoders = [encoders] if _is_path(encoders) or callable(encoders) else list(encoders)
    found = []
    for label, encoder in (
        encoders.items() if isinstance(encoders, Mapping) else ((None, e) for e in encoders)
    ):
        if _is_path(encoder) and is_result_folder(os.fspath(encoder)):
            found += [GivenEncoder.of_trial(trial) for trial in best_trials(os.fspath(encoder), top)]
        else:
            each = given_encoder(encoder)
            if label is None and each.module is not None:
                label = f"{each.name} {len(found) + 1}"
            found.append(each if label is None else replace(each, name=str(label)))
    if layers:
        found = [
            replace(one, name=f"{one.name} at {layer}", settings=one.settings | {"encoder.layer": layer})
            for one in found
            for layer in layers
        ]
    _refuse_repeats([each.name for each in found])
    if len(found) < 2:
        raise InputError(f"A comparison needs two encoders, and has {len(found)}. Add one, or use evaluate.")
    return found


def _refuse_repeats(names: list[str]) -> None:
    if repeated := [name for place, name in enumerate(names) if name in names[:place]]:
        raise InputError(f"{repeated[0]} is given twice. Remove one.")


def _image_sets(data: Any, given: list[GivenEncoder]) -> list[Images]:
    if data is None:
        own = {each.trial.data() for each in given if each.trial}
        if len(own) > 1:  # perhaps only decoded differently, as each encoder will be again
            own = {
                one if one.path is None else one.model_copy(update={"size": None, "crop": 1.0}) for one in own
            }
        if len(own) != 1:
            cause = "The trials were trained on different images" if own else "No images are given"
            raise InputError(f"{cause}. Say which to compare on: --data PATH.")
        return [Images(own.pop())]
    # A list is several sets, unless its items are images themselves.
    is_several = isinstance(data, list | tuple) and all(
        _is_path(item)
        or isinstance(item, torch.utils.data.Dataset)
        or "train" in getattr(item, "keys", list)()
        for item in data
    )
    items = list(data) if is_several and data else [data]
    _refuse_repeats([os.path.abspath(item) for item in items if _is_path(item)])
    sets = [Images(item) for item in items]
    for place, (item, images) in enumerate(zip(items, sets, strict=True), start=1):
        if len(items) > 1 and not _is_path(item):
            images.name += f" {place}"
    return sets


def _check_inputs(given: list[GivenEncoder], sets: list[Images], configs: list[list[EncoderTrial]]) -> None:
    """A fault in the last checkpoint or set must not wait until all the others are measured."""
    for images, row in zip(sets, configs, strict=True):
        data = images.open(row[0].data, given[0].preferred_input(row[0].encoder))
        if not data.labels:
            raise InputError(
                f"{images.name} has no labels, and a comparison ranks by accuracy. Use evaluate."
            )
        if "probe" not in row[0].measure.chosen:
            raise InputError("A comparison ranks by the probe's accuracy. Add probe to measure.only.")
    for each, config in zip(given[1:], configs[0][1:], strict=True):
        preferred = each.preferred_input(config.encoder)
        if each.module is None and (checkpoint_of(config.encoder) or config.encoder.layer):
            with seeded(torch.device("cpu"), 0):
                build_encoder(config.encoder, sets[0].open(config.data, preferred).side)


def _evaluate_all(
    given: list[GivenEncoder], images: Images, configs: list[EncoderTrial], runtime: Runtime
) -> list[Evaluation]:
    done: list[Evaluation] = []
    for each, config in zip(given, configs, strict=True):
        logger.info(f"Measuring {each.name} on {images.name} ({len(done) + 1} of {len(given)})")
        done.append(run_evaluation(each, images, config, runtime))
        first, last = done[0].images, done[-1].images
        same_labels = all(
            np.array_equal(first.labels[task], last.labels.get(task, ())) for task in first.labels
        )
        if not same_labels or not np.array_equal(first.splits["test"], last.splits["test"]):
            raise InputError(
                f"{images.name} gave other test images at {last.side} pixels than at {first.side}, so they "
                "cannot be paired. Set data.size to one side for all, and do not shuffle the dataset."
            )
    return done


def _ranked(hits: list[np.ndarray], rows: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    best, differences = differences_from_best(hits)
    accuracies = np.mean([table.mean(1) for table in hits], axis=0)
    for place in np.argsort(-accuracies, kind="stable"):
        difference = differences[place]
        yield {key: rows[place][key] for key in ("data", "task", "encoder")} | {
            "rank": 1 + int((accuracies > accuracies[place]).sum()),
            "accuracy": float(accuracies[place]),
            "difference": difference.value,
            "difference_low": difference.low,
            "difference_high": difference.high,
            "verdict": "best" if place == best else "worse" if difference.high < 0 else "cannot tell",
            "n_test": sum(table.shape[1] for table in hits),
            **rows[place],
        }


def _row(name: str, task: str, each: GivenEncoder, result: dict[str, Any]) -> dict[str, Any]:
    trial = {"trial": each.trial.label} if each.trial else {}
    about = {"encoder_info": result["encoder"], "warnings": [*result["warnings"], *result["data"]["notes"]]}
    return {"data": name, "encoder": each.name, **result["tasks"][task], **trial, **about}


def compare(
    encoders: Any,
    data: Any = None,
    *,
    architecture: str | None = None,
    prefix: str | None = None,
    top: int = 5,
    layers: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
) -> pd.DataFrame:
    """Ranks encoders by linear-probe accuracy on the same test images.

    Args:
        encoders: A list of whatever `evaluate` takes, or a dict of them by name. A result folder stands
            for its `top` trials by validation accuracy.
        data: One labelled set as `evaluate` takes it, or a list of them. By default, the trials' own.
        architecture: That of the checkpoint files, if their shapes do not tell.
        prefix: Which backbone to take from each checkpoint file that is not given as `FILE:PREFIX`.
        top: How many trials to take from each result folder.
        layers: Compare each encoder at each of these layers.
        settings: As in `evaluate`. Only the probe is measured, unless `measure.only` names more.
        device: By default a GPU, if there is one.

    Returns:
        One row per set, task and encoder, best first. `difference` is its accuracy minus the best's, within
        `difference_low` and `difference_high`; a ranking's intervals hold together with 95% confidence.
        `verdict` is `best`, `worse` or `cannot tell`. With several sets, `data == "mean"` ranks over all.

    Example:
        >>> table = mi_ray.compare(["small_cnn", "small_cnn_narrow"], "photos")
        >>> table["verdict"][0]
        'best'
    """
    if top < 1:
        raise InputError(f"top is {top}. Take at least one trial of each result folder.")
    flat = {"measure.only": "probe"} | flatten(settings or {})
    given = _given_encoders(encoders, top, [layers] if isinstance(layers, str) else layers)
    given = [each.as_checkpoint(architecture, prefix) for each in given]
    sets, runtime = _image_sets(data, given), runtime_for(device)
    configs = [[configure(each, images, flat) for each in given] for images in sets]
    _check_inputs(given, sets, configs)

    rows: list[dict[str, Any]] = []
    main_hits = []
    for images, row_of_configs in zip(sets, configs, strict=True):
        done = _evaluate_all(given, images, row_of_configs, runtime)
        hits = {task: np.stack([one.correct[task] for one in done]) for task in done[0].result["tasks"]}
        for task, table in hits.items():
            pairs = zip(given, done, strict=True)
            rows += _ranked([table], [_row(images.name, task, who, one.result) for who, one in pairs])
        main_hits.append(next(iter(hits.values())))
    if len(sets) > 1:
        rows += _ranked(main_hits, [{"data": MEAN, "task": None, "encoder": one.name} for one in given])
    return pd.DataFrame(rows)
