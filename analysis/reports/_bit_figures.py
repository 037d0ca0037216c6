"""The figures of the bit channel's report: Schoots & Cope's Figs. 9 to 14, and the theory."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mi_ray.analysis.figures import GREY, colour, mean_line, panels, shared_legend, short, value_ticks
from mi_ray.bits.theory import win_probability

MASKS = {"bottom": "lowest entropy", "top": "highest entropy", "random": "random"}
MARKERS = "osD^vP*X"


def set_titles(rows: pd.DataFrame) -> dict[str, str]:
    """The evaluated sets, the training set first."""
    sets = rows.drop_duplicates("dataset").sort_values("in_distribution", ascending=False, kind="stable")
    return {
        name: short(name, 20) + (" (familiar)" if familiar else "")
        for name, familiar in zip(sets["dataset"], sets["in_distribution"], strict=True)
    }


def _masking_panel(axes: Axes, rows: pd.DataFrame) -> None:
    for index, (strategy, label) in enumerate(MASKS.items()):
        line = rows[rows["strategy"].isin(["none", strategy])]
        mean_line(axes, line, "mask_fraction", "accuracy", color=colour(index), label=f"{label} masked")
    chance = (1 / rows["k"].astype(float)).mean()
    axes.axhline(chance, color=GREY, linestyle=":", linewidth=1, label="guessing (mean of 1/k)")
    axes.set(xlim=(-0.03, 1.03), ylim=(0, 1.03), xticks=[0, 0.25, 0.5, 0.75, 1])


def masking_curves(rows: pd.DataFrame, by: str | None = None) -> Figure:
    """A column for each set, and a row for each value of `by`."""
    titles, groups = set_titles(rows), list(rows.groupby(by)) if by else [(None, rows)]
    figure, grid = panels(len(groups) * len(titles), len(titles), size=(2.4, 2.0 if by else 2.4))
    for row, (value, group) in enumerate(groups):
        for column, (name, title) in enumerate(titles.items()):
            axes = grid[row * len(titles) + column]
            _masking_panel(axes, group[group["dataset"] == name])
            if row == 0:
                axes.set_title(title)
            if row == len(groups) - 1:
                axes.set_xlabel("share of bits masked")
            if column == 0:
                axes.set_ylabel(
                    {"k": f"k = {value}\n", "code_length": f"{value} bits\n"}.get(by or "", "") + "accuracy"
                )
    shared_legend(figure)
    return figure


def entropy_percentiles(entropies: pd.DataFrame) -> Figure:
    """From a row for each trial and bit."""
    figure, (axes,) = panels(1, size=(5.2, 3.0))
    rank = entropies.groupby("trial_id")["entropy_bits"].rank(method="first")
    ranked = entropies.assign(percentile=100 * (rank - 0.5) / entropies["code_length"])
    for index, (length, group) in enumerate(ranked.groupby("code_length")):
        mean_line(
            axes, group, "percentile", "entropy_bits", color=colour(index), marker="", label=f"{length} bits"
        )
    axes.set(
        xlabel="percentile of the code's bits", ylabel="entropy (bits)", xlim=(0, 100), ylim=(-0.03, 1.03)
    )
    shared_legend(figure, 7)
    return figure


def training_against_test(familiar: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1, size=(4.5, 2.6))
    mean_line(axes, familiar, "k", "train_accuracy", color=colour(0), label="training images")
    mean_line(axes, familiar, "k", "accuracy", color=colour(1), label="test images")
    value_ticks(axes, list(familiar["k"]))
    axes.set(xlabel="candidates, k", ylabel="accuracy")
    shared_legend(figure)
    return figure


def learning_curves(losses: pd.DataFrame) -> Figure:
    groups, lengths = list(losses.groupby("k")), sorted(set(losses["code_length"]))
    figure, grid = panels(len(groups))
    for axes, (k, group) in zip(grid, groups, strict=True):
        for length, line in group.groupby("code_length"):
            shade = colour(lengths.index(length))
            mean_line(axes, line, "step", "loss_nats", color=shade, marker="", label=f"{length} bits")
        axes.axhline(np.log(k), color=GREY, linestyle=":", linewidth=1, label="guessing")
        axes.set(title=f"k = {k}", xlabel="step", ylabel="loss (nats)", ylim=(0, None))
    shared_legend(figure, 8)
    return figure


def change_against_distance(quarter: pd.DataFrame) -> Figure:
    """A panel for each k; a point for each shifted set and mask."""
    groups, titles = list(quarter.groupby("k")), set_titles(quarter)
    figure, grid = panels(len(groups), size=(3.0, 2.8))
    for axes, (k, group) in zip(grid, groups, strict=True):
        for (name, strategy), cell in group.groupby(["dataset", "strategy"]):
            points = 100 * cell[["distance", "accuracy_change"]].astype(float)
            (x, y), (across, up) = points.mean(), points.std().fillna(0)
            marker, shade = (
                MARKERS[list(titles).index(name) % len(MARKERS)],
                colour(list(MASKS).index(strategy)),
            )
            axes.errorbar(x, y, up, across, marker=marker, markersize=6, color=shade, elinewidth=0.7)
        axes.axhline(0, color=GREY, linewidth=0.7)
        axes.set(
            title=f"k = {k}",
            xlabel="accuracy lost to the shift (points)",
            ylabel="change from masking (points)",
        )
        if axes is not grid[0]:
            axes.sharey(grid[0])
            axes.autoscale()
    for index, label in enumerate(MASKS.values()):
        grid[0].plot([], [], color=colour(index), label=f"{label} masked")
    for index, title in enumerate(titles.values()):
        grid[0].plot([], [], MARKERS[index % len(MARKERS)], color=GREY, label=f" {title}")
    shared_legend(figure, 3)
    return figure


def theory(ks: list[int], bits: int = 3) -> Figure:
    figure, (axes,) = panels(1, size=(4.5, 2.6))
    frequencies = np.linspace(0, 1, 41)
    for index, k in enumerate(ks):
        wins = [win_probability([frequency] * bits, k) for frequency in frequencies]
        axes.plot(frequencies, wins, color=colour(index), label=f"k = {k}")
    axes.axvline(0.5, color=GREY, linestyle=":", linewidth=1)
    axes.set(
        xlabel=f"how often each of {bits} independent bits is 1", ylabel="best possible accuracy", ylim=(0, 1)
    )
    shared_legend(figure)
    return figure
