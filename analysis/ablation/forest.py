"""The forest plot: each row's difference and interval, beside 0 and the margin."""

import numpy as np
from matplotlib.figure import Figure

from mi_ray.analysis import figures
from mi_ray.analysis.ablation.wording import EffectsWording
from mi_ray.text import text_width

MOST_ROWS = 60
# A marker each, so that the verdicts survive a print in grey.
_LOOKS = {
    "better": (figures.COLOURS[2], "D"),
    "worse": (figures.COLOURS[1], "s"),
    "same": (figures.COLOURS[0], "o"),
    "cannot tell": (figures.GREY, "o"),
}


def forest_plot(words: EffectsWording) -> Figure:
    table = words.table
    rows, effects = table.rows[:MOST_ROWS], table.effects[:MOST_ROWS]
    names = [figures.short(words.setting(row.setting), 48) for row in rows]
    size = 4.6 + 0.065 * max(map(text_width, names)), 0.9 + 0.27 * len(rows)
    figure = Figure(figsize=size, layout="constrained")
    axes, margin = figure.add_subplot(), table.rule.margin * words.scale
    points = words.scale * np.array([(each.difference, each.low, each.high) for each in effects])

    # One very wide interval must not shrink all the others to dots: it ends in an arrow.
    centres = np.array([-margin, margin, *points[np.isfinite(points[:, 0]), 0]])
    reaches = (points[:, 2] - points[:, 0])[np.isfinite(points[:, 2])]
    room = max(np.ptp(centres), 3 * np.median(reaches) if len(reaches) else 0)
    left = max(np.nanmin([*centres, *points[:, 1]]), centres.min() - room)
    right = min(np.nanmax([*centres, *points[:, 2]]), centres.max() + room)
    pad = 0.04 * (right - left) or 1

    if margin:
        axes.axvspan(-margin, margin, color=figures.COLOURS[0], alpha=0.1, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    for place, (found, (middle, low, high)) in enumerate(zip(effects, points, strict=True)):
        colour, marker = _LOOKS[found.verdict]
        axes.plot(np.clip([low, high], left, right), [place, place], color=colour, linewidth=1.6)
        for end, arrow in [(left, "<")] * bool(low < left) + [(right, ">")] * bool(high > right):
            axes.plot(end, place, arrow, color=colour)
        fill = "white" if found.verdict == "cannot tell" else colour
        axes.plot(middle, place, marker, color=colour, markerfacecolor=fill, markersize=5)
        verdict = f"{found.verdict} (n = {found.n})"
        axes.text(1.02, place, verdict, transform=axes.get_yaxis_transform(), va="center", color=colour)
    axes.set_yticks(range(len(rows)), names)
    axes.set(
        xlim=(left - pad, right + pad),
        ylim=(len(rows) - 0.4, -0.6),
        xlabel=figures.short(words.axis_label, 70),
    )
    if len(table.rows) > MOST_ROWS:
        axes.set_title(f"The first {MOST_ROWS} of {len(table.rows):,} rows")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure
