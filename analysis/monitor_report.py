"""Draws the folder of a `Monitor` as curves."""

from pathlib import PurePath

import matplotlib
import pandas as pd
from matplotlib.axes import Axes

from mi_ray.analysis import figures
from mi_ray.analysis.measure_columns import axis_label, measured_columns
from mi_ray.analysis.page import Block, Page, PageSection, Plot, Table
from mi_ray.analysis.report import Report, check_unclaimed, write_page
from mi_ray.config.description import qualifier
from mi_ray.config.measures import built_in_measures
from mi_ray.errors import InputError
from mi_ray.store.monitor_log import MonitorLog
from mi_ray.store.storage import Storage


def draw_measure(axes: Axes, x: pd.Series, rows: pd.DataFrame, column: str, colour: str, label: str) -> None:
    """A line, and a band for its 95% interval."""
    words, scale = axis_label(column)
    axes.plot(
        x, scale * rows[column].astype(float), color=colour, marker="o" if len(x) <= 30 else "", label=label
    )
    low, high = (rows.get(qualifier(column, end)) for end in ("low", "high"))
    if low is not None and high is not None:
        axes.fill_between(
            x, scale * low.astype(float), scale * high.astype(float), color=colour, alpha=0.15, linewidth=0
        )
    axes.set_ylabel(figures.short(words, 34))


def _curves(task: str, rows: pd.DataFrame, columns: list[str]) -> Plot:
    figure, panels = figures.panels(len(columns), 3)
    for axes, column in zip(panels, columns, strict=True):
        draw_measure(axes, rows["step"], rows, column, figures.colour(0), "test images")
        if (twin := rows.get(f"val_{column}")) is not None:
            axes.plot(
                rows["step"],
                axis_label(column)[1] * twin,
                "--",
                color=figures.colour(1),
                label="validation images",
            )
        axes.set_xlabel("step")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    figures.shared_legend(figure)
    return Plot(
        "measures_by_step" + f"_{task}" * bool(task),
        figure,
        "A band, where a measure has one, is its 95% interval.",
    )


def _sentence(rows: pd.DataFrame, column: str) -> str:
    (words, scale), known = axis_label(column), rows.dropna(subset=column).set_index("step")
    values, steps = (scale * known[column]).map("{:.3g}".format), known.index
    text = (
        f"From step {steps[0]:g} to {steps[-1]:g}, {words} went from {values.iloc[0]} to {values.iloc[-1]}."
    )
    measure, twin = built_in_measures().get(column), known.get(f"val_{column}")
    if measure and measure.sign and twin is not None and twin.notna().any():
        best = (measure.sign * twin)[::-1].idxmax()
        text += f" On validation images the best step is {best:g}; on test images it has {values.loc[best]}."
    return text


def write_monitor_report(log: MonitorLog, out: Storage) -> Report:
    if out.location != log.storage.location:
        check_unclaimed(out)
    about, steps = log.about(), log.steps()
    table = pd.DataFrame([{"step": each["step"], **row} for each in steps for row in each["rows"]])
    if table.empty:
        raise InputError(
            f"{log.storage.location} has no measured step yet. Call the monitor on a model first."
        )
    since: dict[str, float] = {}
    for each in steps:
        since = dict.fromkeys(each["warnings"], each["step"]) | since
    notices = [*about["notes"], *(f"First at step {step:g}: {warning}" for warning, step in since.items())]
    page = Page(f"One model, measured as it trained, on {about['source']}.", [], notices=notices)
    with matplotlib.rc_context(figures.STYLE):
        for place, (task, rows) in enumerate(table.groupby(table["task"].fillna(""), sort=False)):
            if not (columns := measured_columns(rows.drop(columns="step"))):
                continue
            shown = rows[["step", *columns]]
            blocks: list[Block] = [_curves(str(task) * bool(place), rows, columns), Table(shown)]
            page.sections.append(PageSection(f"Task {task}" if task else "Without labels", blocks))
            page.answer.append(f"{task}: " * (table["task"].nunique() > 1) + _sentence(rows, columns[0]))
            page.summary = shown.tail(20) if page.summary is None else page.summary
        return write_page(
            out, PurePath(log.storage.location).name, "What did the model learn as it trained?", page, table
        )
