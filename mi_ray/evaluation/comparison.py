"""`mi_ray.compare`: which of several encoders is best, and how sure that is."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import torch

from mi_ray.config.encoder_trial import EncoderTrial
from mi_ray.config.resolve import flatten
from mi_ray.errors import InputError
from mi_ray.evaluation.every_block import evaluate_every_block
from mi_ray.evaluation.given_encoders import GivenEncoder, given_encoder
from mi_ray.evaluation.one_encoder import (
    Evaluation,
    Images,
    configure,
    measures_giving,
    refuse_without_labels,
    run_evaluation,
)
from mi_ray.evaluation.ranking import RANKED_BY, ComparedRow, best_on_validation, contest, ranked
from mi_ray.evaluation.stored_trials import best_trials, is_result_folder
from mi_ray.metrics.paired import Contest
from mi_ray.models.build import build_encoder
from mi_ray.models.identity import checkpoint_of
from mi_ray.runtime import Runtime, runtime_for, seeded
from mi_ray.store.storage import open_storage

logger = logging.getLogger("mi_ray")

MEAN = "mean"  # stands in the `data` column for the mean over all sets
EVERY_LAYER, OUTPUT = "all", "output"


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
    if EVERY_LAYER in layers and len(layers) > 1:
        raise InputError("--layer all measures every block. Leave out the other layers.")
    if layers and EVERY_LAYER not in layers:
        found = [
            replace(one, name=f"{one.name} at {layer}", settings=one.settings | {"encoder.layer": layer})
            for one in found
            for layer in layers
        ]
    _refuse_repeats([each.name for each in found])
    if len(found) < (1 if EVERY_LAYER in layers else 2):
        raise InputError(
            f"A comparison needs two encoders, and has {len(found)}. Add one, give --layer all, or use evaluate."
        )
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


def _configs(
    given: list[GivenEncoder], images: Images, flat: dict[str, Any], by_depth: bool
) -> list[EncoderTrial]:
    """Unless the user chooses: the probe that ranks each task, or without labels every measure that needs none."""
    first = [configure(each, images, flat) for each in given][0]  # noqa: RUF015 (it checks them all)
    data = images.open(first.data, given[0].preferred_input(first.encoder))
    columns = [RANKED_BY[data.kind(task)] for task in first.measure.tasks_among(data.tasks)]
    usual = {"measure.only": measures_giving([*columns, *["mi_label_bits"] * by_depth])} if columns else {}
    configs = [configure(each, images, usual | flat) for each in given]
    refuse_without_labels(data, configs[0])
    if missing := [name for name in measures_giving(columns) if name not in configs[0].measure.chosen]:
        raise InputError(f"A comparison ranks by the probe's {columns[0]}. Add {missing[0]} to measure.only.")
    return configs


def _check_encoders(given: list[GivenEncoder], sets: list[Images], configs: list[list[EncoderTrial]]) -> None:
    """A fault in the last checkpoint must not wait until all the others are measured."""
    for each, config in zip(given[1:], configs[0][1:], strict=True):
        preferred = each.preferred_input(config.encoder)
        if each.module is None and (checkpoint_of(config.encoder) or config.encoder.layer):
            with seeded(torch.device("cpu"), 0):
                build_encoder(config.encoder, sets[0].open(config.data, preferred).side)


def _evaluate_all(
    given: list[GivenEncoder], images: Images, configs: list[EncoderTrial], runtime: Runtime, by_depth: bool
) -> list[tuple[ComparedRow, Evaluation]]:
    """Each evaluation, beside the columns that say whose it is."""
    done: list[tuple[ComparedRow, Evaluation]] = []
    for place, (each, config) in enumerate(zip(given, configs, strict=True), start=1):
        logger.info(f"Measuring {each.name} on {images.name} ({place} of {len(given)})")
        who: ComparedRow = {"encoder": each.name} | ({"trial": each.trial.label} if each.trial else {})
        if by_depth:
            layers = evaluate_every_block(each, images, config, runtime)
            for depth, (layer, one) in enumerate(layers.items(), start=1):
                name = f"{each.name} at {layer}" if layer else each.name
                done.append(
                    (
                        who
                        | {"encoder": name, "network": each.name, "layer": layer or OUTPUT, "depth": depth},
                        one,
                    )
                )
        else:
            done.append((who, run_evaluation(each, images, config, runtime)))
        first, last = done[0][1].images, done[-1][1].images
        same_labels = all(
            np.array_equal(first.labels[task], last.labels.get(task, ()), equal_nan=True)
            for task in first.labels
        )
        if not same_labels or not np.array_equal(first.splits["test"], last.splits["test"]):
            raise InputError(
                f"{images.name} gave other test images at {last.side} pixels than at {first.side}, so they "
                "cannot be paired. Set data.size to one side for all, and do not shuffle the dataset."
            )
    return done


def _rows(name: str, task: str | None, done: list[tuple[ComparedRow, Evaluation]]) -> list[ComparedRow]:
    rows = []
    for who, one in done:
        result = one.result
        measures = result["tasks"][task] if task else one.label_free
        about = {
            "encoder_info": result["encoder"],
            "warnings": [*result["warnings"], *result["data"]["notes"]],
        }
        rows.append({"data": name, "task": task, **who, **measures, **about})
    return rows


def _with_best_layers(rows: list[ComparedRow], column: str) -> list[ComparedRow]:
    by_network = [list(own) for _, own in groupby(rows, key=lambda row: row["network"])]
    best = [own[best_on_validation(own, column)] for own in by_network]
    return [row | {"best_layer": any(row is other for other in best)} for row in rows]


def _mean_rows(rankings: list[list[ComparedRow]], column: str) -> list[ComparedRow]:
    rows = []
    for same in zip(*rankings, strict=True):
        who = {key: same[0][key] for key in ("encoder", "network", "layer", "depth") if key in same[0]}
        validation = {f"val_{column}": float(np.mean([row[f"val_{column}"] or 0 for row in same]))}
        rows.append(
            {"data": MEAN, "task": None, **who, **validation, "n_test": sum(row["n_test"] for row in same)}
        )
    return rows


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
    out: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Ranks encoders by a linear probe on the same test images.

    Args:
        encoders: A list of whatever `evaluate` takes, or a dict of them by name. A result folder stands
            for its `top` trials by validation accuracy.
        data: One set as `evaluate` takes it, or a list of them. By default, the trials' own.
        architecture: That of the checkpoint files, if their shapes do not tell.
        prefix: Which backbone to take from each checkpoint file that is not given as `FILE:PREFIX`.
        top: How many trials to take from each result folder.
        layers: Compare each encoder at each of these layers. `all` is every block, in one pass over the images.
        settings: As in `evaluate`. Only the probe is measured, unless `measure.only` names more.
        device: By default a GPU, if there is one.
        out: A folder for a page, booktabs tables and PDF figures.

    Returns:
        One row per set, task and encoder, best first by `ranked_by`: `accuracy`, `r2` or `mean_average_precision`.
        `difference` is its value minus the best's, within `difference_low` and `difference_high`; a ranking's
        intervals hold together with 95% confidence. `verdict` is `best`, `worse` or `cannot tell`. With several
        sets, `data == "mean"` ranks over all. With `layers="all"`, validation images choose the best row and each
        `network`'s `best_layer`. Unlabelled images give the label-free measures, and no ranking.

    Example:
        >>> table = mi_ray.compare(["small_cnn", "small_cnn_narrow"], "photos")
        >>> table["verdict"][0]
        'best'
    """
    if top < 1:
        raise InputError(f"top is {top}. Take at least one trial of each result folder.")
    layers = [layers] if isinstance(layers, str) else layers
    given = [each.as_checkpoint(architecture, prefix) for each in _given_encoders(encoders, top, layers)]
    sets, runtime, by_depth = _image_sets(data, given), runtime_for(device), EVERY_LAYER in layers
    if out is not None:  # matplotlib takes a second to import
        from mi_ray.analysis.comparison_report import write_comparison
        from mi_ray.analysis.report import check_unclaimed

        check_unclaimed(storage := open_storage(out))
    flat = flatten(settings or {}) | ({"encoder.layer": None} if by_depth else {})
    configs = [_configs(given, images, flat, by_depth) for images in sets]
    _check_encoders(given, sets, configs)

    def ranking(contests: list[Contest], rows: list[ComparedRow], column: str) -> list[ComparedRow]:
        return ranked(contests, _with_best_layers(rows, column) if by_depth else rows, column, by_depth)

    table: list[ComparedRow] = []
    main_tasks = []
    for images, row_of_configs in zip(sets, configs, strict=True):
        done = _evaluate_all(given, images, row_of_configs, runtime, by_depth)
        first = done[0][1]
        table += [] if first.result["tasks"] else _rows(images.name, None, done)
        for place, task in enumerate(first.result["tasks"]):
            column, rows = RANKED_BY[first.images.kind(task)], _rows(images.name, task, done)
            if any(row.get(column) is None for row in rows):  # a warning has said why
                table += rows
                continue
            scores = contest([one for _, one in done], task)
            table += ranking([scores], rows, column)
            main_tasks += [] if place else [(column, scores, rows)]
    if len(sets) > 1 and len(main_tasks) == len(sets) and len({column for column, _, _ in main_tasks}) == 1:
        (column, *_), contests, rankings = map(list, zip(*main_tasks, strict=True))
        table += ranking(contests, _mean_rows(rankings, column), column)
    frame = pd.DataFrame(table)
    if out is not None:
        frame.attrs["report"] = write_comparison(frame, storage).path
    return frame
