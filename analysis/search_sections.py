"""How a search went, and its winner on the test images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoders import Encoders, listed, title
from mi_ray.analysis.page import PageSection, Plot, Table
from mi_ray.config.description import qualifier
from mi_ray.store.records import tied_on_validation, validation_value


def named(names: Sequence[str], most: int = 6) -> str:
    return listed([*names[:most], *[f"{len(names) - most} more"] * (len(names) > most)])


def _history(encoders: Encoders) -> pd.DataFrame:
    search, lines = encoders.study.manifest.search or {}, []
    for number, state in enumerate(encoders.study.states, start=1):
        record = state.record
        value = validation_value(record, search["metric"], search["task"]) if record else None
        scored = record.curves.get("quick_score", {}).get("epoch", []) if record else []
        epochs = (
            state.entry.config.get("train.epochs") if state.status == "done" else max(scored, default=None)
        )
        lines.append(
            {
                "trial": number,
                "status": state.status,
                **state.entry.axes,
                "epochs": epochs,
                "validation": value,
            }
        )
    return pd.DataFrame(lines).astype({"validation": float})


def _progress(encoders: Encoders, history: pd.DataFrame) -> Plot:
    search = encoders.study.manifest.search or {}
    figure, (found, rungs) = figures.panels(2, size=(4.0, 2.6))
    best = (np.fmax if search["maximise"] else np.fmin).accumulate(history["validation"].to_numpy())
    found.step(history["trial"], best, where="post", color="black", linewidth=1)
    found.plot(history["trial"], history["validation"], "o", color=figures.colour(0), label="finished")
    found.set(xlabel="trial", ylabel=f"validation {title(search['metric'])}")
    for state in encoders.study.states[:300]:
        if state.record and (scores := state.record.curves.get("quick_score")):
            stopped = state.status == "stopped"
            look: dict[str, Any] = {
                "color": figures.colour(stopped),
                "label": "stopped early" if stopped else "finished",
            }
            rungs.plot(scores["epoch"], scores["score"], marker="x" if stopped else "", linewidth=0.8, **look)
    rungs.set(xlabel="epoch", ylabel="quick score")
    for panel in (found, rungs):
        panel.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figures.shared_legend(figure)
    caption = (
        "Left: each finished trial, and the best so far. Right: the score on which weak trials were stopped "
        "(k-NN accuracy on validation images, or RankMe without labels)."
    )
    return Plot("search", figure, caption)


def search_result(encoders: Encoders) -> tuple[list[str], list[PageSection]]:
    study, search = encoders.study, encoders.study.manifest.search or {}
    metric, history = search["metric"], _history(encoders)
    sections = [
        PageSection("The search", [_progress(encoders, history), Table(history, "In order.", "search")])
    ]
    if not (tied := tied_on_validation(list(study.records.values()), search)):
        return [f"No finished trial has a validation value of {metric}, so there is no winner."], sections
    best = tied[0]
    if len(tied) > 1:
        names = encoders.rows.drop_duplicates("trial_id").set_index("trial_id")["name"]
        return [
            f"Of {len(history)} trials, {len(tied)} tie on validation images, at a {title(metric)} of "
            f"{validation_value(best, metric, search['task']):.3f}: {named([names[each.trial_id] for each in tied])}. "
            "The search cannot choose among them; best.yaml holds the earliest. More validation images, or a "
            "harder task, would tell them apart."
        ], sections
    rows = encoders.rows[encoders.rows["trial_id"] == best.trial_id]
    row = (rows[rows["task"] == search["task"]] if search["task"] else rows).iloc[0]
    column = f"custom_{metric}" if f"val_custom_{metric}" in row and f"val_{metric}" not in row else metric
    low, high = row.get(qualifier(metric, "low")), row.get(qualifier(metric, "high"))
    interval = f" (95% interval {low:.3f} to {high:.3f})" if low is not None else ""
    tested = f"val_{column}" in row
    answer = (
        f"Of {len(history)} trials, the winner is {row['name']} (trial {best.trial_id}), with a "
        f"{title(metric)} of {validation_value(best, metric, search['task']):.3f}"
        + (
            f" on validation images. On the test images, which played no part in the choice, "
            f"it is {row[column]:.3f}{interval}."
            if tested
            else "."
        )
        + " best.yaml runs it again; add --seeds to see how much of its lead is luck."
    )
    return [answer], sections
