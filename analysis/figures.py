"""One look for every figure. Figures are made without pyplot, so a notebook's state is untouched."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from mi_ray.analysis.fonts import fit_fonts
from mi_ray.text import for_terminal, text_width

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999933", "#882255"]
_UNLABELLED = re.compile(r"|_nolegend_|_(child|container)\d+")
_LEGEND_LINE_INCHES = 0.17
GREY = "#666666"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # a $ in a user's name is a dollar
    "text.usetex": False,
}


def figure_files(figure: Figure) -> dict[str, bytes]:
    """By suffix: PNG, then PDF."""
    files = {}
    fit_fonts(figure)
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        content = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")  # see `fonts`
            figure.savefig(content, format=suffix, dpi=200, metadata=metadata)
        figure.set_layout_engine("none")  # laid out once, for both files
        files[suffix] = content.getvalue()
    return files


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def short(text: object, width: int = 28) -> str:
    """A label that fits beside an axis. The end of a long name says more than its start."""
    shown = f"{text:g}" if isinstance(text, float) else for_terminal(text)
    return shown if len(shown) <= width else "…" + shown[1 - width :]


def panels(count: int, columns: int = 4, size: tuple[float, float] = (2.7, 2.4)) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, each of `size` inches."""
    columns = max(1, min(columns, count))
    rows = max(1, -(-count // columns))
    figure = Figure(figsize=(max(size[0] * columns, 4.5), size[1] * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def shared_legend(figure: Figure, columns: int = 5) -> None:
    """One legend below the panels, with each label once."""
    # Matplotlib's own search passes over every label that starts with an underscore, as a user's name may.
    entries: dict[str, Any] = {
        label: artist
        for axes in figure.axes
        for artist in (*axes.get_children(), *axes.containers)
        if isinstance(artist, Line2D | Patch | Collection | Container)
        and not _UNLABELLED.fullmatch(label := str(artist.get_label() or ""))
    }
    if entries:
        fitting = int(figure.get_figwidth() // (0.6 + 0.065 * max(map(text_width, entries))))
        columns = max(1, min(columns, fitting))
        legend = figure.legend(
            entries.values(), ["-"] * len(entries), loc="outside lower center", ncols=columns
        )
        further_lines = (len(entries) - 1) // columns  # or they would take their room from the panels
        figure.set_figheight(figure.get_figheight() + _LEGEND_LINE_INCHES * further_lines)
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set_text(label)


def mean_line(axes: Axes, frame: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """The mean of `y` at each `x`, with a band from the lowest to the highest value."""
    spread = frame[y].astype(float).groupby(frame[x]).agg(["mean", "min", "max"]).dropna()
    style.setdefault("marker", "o" if len(spread) <= 12 else "")
    (line,) = axes.plot(spread.index, spread["mean"], **style)
    axes.fill_between(
        spread.index, spread["min"], spread["max"], color=line.get_color(), alpha=0.18, linewidth=0
    )


def value_ticks(axes: Axes, values: Sequence[float]) -> None:
    """Ticks at the swept values, on a log scale if they span more than a factor of 15."""
    ticks = sorted(set(values))
    if ticks and ticks[0] > 0 and ticks[-1] / ticks[0] > 15:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        if len(ticks) > 9:
            axes.xaxis.set_major_formatter("{x:g}")
    if len(ticks) <= 9:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def dots(axes: Axes, groups: dict[str, Sequence[float]], shade: str = COLOURS[0]) -> None:
    """One row per named group: a dot for each value, and a bar at the mean."""
    for row, values in enumerate(groups.values()):
        axes.plot(values, [row] * len(values), "o", color=shade, alpha=0.55, rasterized=len(values) > 500)
        if len(values):
            axes.plot([np.mean(values)], [row], "|", color="black", markersize=12)
    axes.set_yticks(range(len(groups)), [short(name) for name in groups])
    axes.locator_params(axis="x", nbins=5)
    axes.set_ylim(len(groups) - 0.5, -0.5)


def heat_map(axes: Axes, shades: pd.DataFrame, labels: pd.DataFrame) -> None:
    """Cells shaded by `shades`, from 0 to 1, and written with `labels`."""
    axes.imshow(shades.to_numpy(float), cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
    for (row, column), shade in np.ndenumerate(shades.to_numpy(float)):
        ink = "white" if shade > 0.6 else "black"
        axes.text(column, row, str(labels.iat[row, column]), ha="center", va="center", color=ink, fontsize=8)
    axes.set_xticks(range(shades.shape[1]), [short(name, 14) for name in shades.columns])
    axes.set_yticks(range(shades.shape[0]), [short(name) for name in shades.index])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def mean_and_spread(values: pd.Series, digits: int = 2, scale: float = 1.0) -> str:
    """`mean ± standard deviation`, or the one value there is."""
    numbers = values.dropna().astype(float) * scale
    if numbers.empty:
        return "–"
    mean = f"{numbers.mean():.{digits}f}"
    return f"{mean} ± {numbers.std():.{digits}f}" if len(numbers) > 1 else mean
