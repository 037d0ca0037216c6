"""The general report's sections, which every encoder sweep also gets."""

import io
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import imread

from mi_ray.analysis import figures
from mi_ray.analysis.encoders import Encoders, title
from mi_ray.analysis.page import Block, PageSection, Plot, Table
from mi_ray.analysis.stats.variation import explained_variation
from mi_ray.config.encoder import PIXELS

MOST_CURVES = 9  # settings in one panel: one colour each
MOST_PANELS = 8
MOST_TERMS = 24


def sample_pairs(encoders: Encoders) -> PageSection:
    """One strip for each different way of making pairs."""
    study, strips = encoders.study, {}
    deciding = [
        name
        for name in encoders.trained
        if name.startswith(("augment.", "views.", "data.fingerprint", "train.pairing"))
    ]
    for trial in (
        encoders.trained.drop_duplicates(deciding or ["setting"]).head(MOST_PANELS).to_dict("records")
    ):
        name = study.records[trial["trial_id"]].artifacts.get("sample_pairs", "")
        if name.startswith("samples/") and ".." not in name and (content := study.folder.storage.read(name)):
            varied = [
                key for key in deciding if encoders.trained[key].nunique() > 1 and key != "data.fingerprint"
            ]
            label = ", ".join(f"{key.rpartition('.')[2]} {figures.short(trial[key])}" for key in varied)
            if "method.name" in encoders.trained and encoders.trained["method.name"].nunique() > 1:
                label = figures.short(trial["name"])
            strips[label or str(trial.get("train.pairing", ""))] = imread(io.BytesIO(content))
    if not strips:
        return PageSection("", [])
    figure, axes = figures.panels(
        len(strips), size=(2.5, 0.3 + 2 * max(len(s) / s.shape[1] for s in strips.values()))
    )
    for panel, (label, strip) in zip(axes, strips.items(), strict=True):
        panel.imshow(strip, interpolation="nearest")
        panel.set_title(figures.short(label, 44), fontsize=8)
        panel.set_axis_off()
    caption = "Each column holds images that training pulls together: a positive pair, or a method's views."
    return PageSection("What the encoders were shown", [Plot("sample_pairs", figure, caption)])


def baseline_look(name: str) -> dict[str, Any]:
    return {"color": figures.GREY, "linestyle": "-." if name == PIXELS else ":"}


def control_line(
    axes: Axes, encoders: Encoders, trained: pd.DataFrame, column: str, upright: bool = False
) -> None:
    draw = axes.axvline if upright else axes.axhline
    for name, rows in encoders.baselines_of(trained).items():
        if column in rows and rows[column].notna().any():
            draw(rows[column].mean(), **baseline_look(name), label=f"{name} baseline")


def _effect(axes: Axes, encoders: Encoders, rows: pd.DataFrame, axis: str, column: str) -> None:
    rows = rows.dropna(subset=[axis, column])
    numbers = pd.to_numeric(rows[axis], errors="coerce")
    if is_numeric := numbers.notna().all():
        axes.plot(numbers, rows[column], "o", color=figures.colour(0), alpha=0.45, rasterized=len(rows) > 500)
        if numbers.nunique() < len(rows) and numbers.nunique() <= 30:
            axes.plot(rows[column].groupby(numbers).mean(), color="black", linewidth=1)
        figures.value_ticks(axes, list(numbers))
        axes.set(xlabel=axis, ylabel=title(column, rows))
    else:
        groups = list(rows.groupby(axis, sort=False)[column])[:25]
        figures.dots(axes, {str(name): list(values) for name, values in groups})
        axes.set(xlabel=title(column, rows), title=axis)
    control_line(axes, encoders, rows, column, upright=not is_numeric)


def axis_effects(encoders: Encoders) -> PageSection:
    rows, columns = encoders.main_task(encoders.trained), encoders.headline_measures
    axes = [axis for axis in encoders.axes if rows[axis].nunique() > 1][:MOST_PANELS]
    if not (axes and columns):
        return PageSection("", [])
    figure, panels = figures.panels(
        len(axes) * len(columns), len(columns) * (1 + (len(axes) > 2)), (3.4, 2.4)
    )
    for panel, (axis, column) in zip(panels, ((a, c) for a in axes for c in columns), strict=True):
        _effect(panel, encoders, rows, axis, column)
    figures.shared_legend(figure)
    caption = f"Each dot is a trial, on the task {rows['task'].iloc[0]}; black marks the mean over all else."
    blocks: list[Block] = [Plot("axis_effects", figure, caption)]
    shares = [
        explained_variation(of_task, columns[0], axes).assign(task=task)
        for task, of_task in encoders.trained.groupby("task", sort=False)
    ]
    if shares := [share for share in shares if len(share)]:
        table = pd.concat(shares)
        table = table.assign(share=table["share"].map("{:.0%}".format))[["task", "source", "share", "p"]]
        table = table.drop(columns="p") if encoders.study.looks else table  # it does not allow for the looks
        caption = (
            f"The share of the variation in {title(columns[0])} that each setting explains, beyond noise."
        )
        blocks.append(Table(table, caption, "explained_variation"))
    return PageSection("The effect of each setting", blocks)


def _draw_curves(axes: Axes, encoders: Encoders, curve: pd.DataFrame, x: str, y: str) -> None:
    settings = encoders.rows.drop_duplicates("setting").set_index("setting")
    names, baselines = settings["name"], settings["baseline"].dropna()
    for index, setting in enumerate(names.index[:MOST_CURVES]):
        if len(of_setting := curve[curve["setting"] == setting]):
            look = (
                baseline_look(baselines[setting])
                if setting in baselines
                else {"color": figures.colour(index)}
            )
            figures.mean_line(
                axes, of_setting, x, y, label=figures.short(names[setting], 70), marker="", **look
            )
    axes.set_xlabel(x)


def _terms(encoders: Encoders) -> list[Block]:
    """Each method's loss and terms, in panels of its own: two methods' numbers have nothing in common."""
    records, curve = encoders.study.records, encoders.study.curve("train", most=200)
    wanted: dict[tuple[str, str], list[str]] = {}
    for trial_id in curve["trial_id"].unique() if len(curve) else []:
        record = records[trial_id]
        method = str(record.config.get("method.name") or "encoder")
        for term in list(record.curves["train"])[1:]:
            wanted.setdefault((method, term), []).append(trial_id)
    if len(wanted) < 2:
        return []
    shown = list(wanted.items())[:MOST_TERMS]
    figure, panels = figures.panels(len(shown), columns=4, size=(2.4, 1.9))
    for panel, ((method, term), trials) in zip(panels, shown, strict=True):
        _draw_curves(panel, encoders, curve[curve["trial_id"].isin(trials)], "step", term)
        panel.set_title(f"{figures.short(method.rpartition(':')[2], 16)}: {figures.short(term, 20)}")
    figures.shared_legend(figure)
    more = f" TensorBoard has all {len(wanted)}." * (len(wanted) > MOST_TERMS)
    return [
        Plot("terms", figure, f"The loss and the terms that each method returns; bands span the seeds.{more}")
    ]


def curves(encoders: Encoders) -> PageSection:
    study, blocks = encoders.study, _terms(encoders)
    wanted = {} if blocks else {"train": ("loss", "encoder training", "loss")}
    wanted |= {
        f"critic:{task}": ("validation_bits", f"critic: {task}", "bits") for task in encoders.tasks[:6]
    }
    wanted["critic_simclr"] = ("validation_bits", "critic: SimCLR pairs", "bits")
    found = {name: curve for name in wanted if len(curve := study.curve(name, most=200))}
    shown = (
        f" The first {MOST_CURVES} settings are shown."
        if encoders.rows["setting"].nunique() > MOST_CURVES
        else ""
    )
    if found:
        figure, panels = figures.panels(len(found), columns=3, size=(3.0, 2.2))
        for panel, (name, curve) in zip(panels, found.items(), strict=True):
            column, heading, unit = wanted[name]
            _draw_curves(panel, encoders, curve, "step", column)
            panel.set(title=heading, ylabel=unit)
            if name != "train":
                panel.set_ylim(bottom=max(panel.get_ylim()[0], -0.3))
        figures.shared_legend(figure)
        opening = "The encoder's loss, and each" if "train" in found else "Each"
        caption = (
            f"{opening} critic's estimate on validation images; bands span the seeds. A "
            "critic that is still rising at its last step reads low: raise critic.steps. A task's panel shows "
            f"the paper's critic, mi_class_network_bits; mi_class_bits need not come from it.{shown}"
        )
        blocks.append(Plot("curves", figure, caption))
    if len(history := study.curve("measures", most=200)):
        history = history[history["task"].astype(object).fillna("unlabelled") == encoders.tasks[0]]
        columns = [name for name in encoders.measures if name in history and history[name].notna().any()][:12]
        figure, panels = figures.panels(len(columns), size=(2.4, 1.9))
        for panel, column in zip(panels, columns, strict=True):
            _draw_curves(panel, encoders, history, "epoch", column)
            panel.set_title(title(column, encoders.rows))
        figures.shared_legend(figure)
        caption = f"The measures during training, on the task {encoders.tasks[0]}.{shown}"
        blocks.append(Plot("measures_by_epoch", figure, caption))
    return PageSection("Training and critic curves", blocks)


def all_settings(encoders: Encoders) -> PageSection:
    caption = "Mean ± standard deviation over seeds. results.csv has each trial's intervals and ceilings."
    return PageSection("Every setting", [Table(encoders.summary(), caption, "summary")])
