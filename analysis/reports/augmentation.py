"""Is the best augmentation strength specific to the task? Lee (2023), Figs. 5.16 and 5.17."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.claims import open_settings_by
from mi_ray.analysis.encoder_claims import SATURATED, EncoderClaims
from mi_ray.analysis.encoder_sections import all_settings, control_line, curves, sample_pairs
from mi_ray.analysis.encoders import METHOD, Encoders, listed, title
from mi_ray.analysis.findings import UNTESTABLE, Finding, Interval, paired
from mi_ray.analysis.page import Block, Page, PageSection, Plot, Table
from mi_ray.analysis.study import Study

BACKGROUND = (
    "Accuracy often peaks at a middling strength of augmentation. InfoMin explains the peak as the point at which "
    "two views share just what the task needs. If so, colour jitter should give a peak for the colour task and "
    "not for digit or position, and cropping should not give one for colour. "
)
NO_ROOM = "Accuracy at one end is too near 100% for a peak to show."
WORDS = {
    "supported": "a peak in the middle",
    "contradicted": "no peak in the middle",
    "cannot tell": "no clear result",
    UNTESTABLE: "nothing testable",
}
# axis -> its name, the tasks that it has no bearing on, and the paper's figure
AUGMENTATIONS = {
    "augment.jitter": ("colour jitter", ["digit", "position"], "Fig. 5.16"),
    "augment.crop_scale": ("cropping", ["color"], "Fig. 5.17"),
}


def _inner_and_end(rows: pd.DataFrame, axis: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The best inner strength and the better end. Both are chosen on validation images."""
    chosen_on = rows.groupby(axis)["val_accuracy"].mean().sort_index()
    inner, end = chosen_on.iloc[1:-1].nlargest(1).index, chosen_on.iloc[[0, -1]].nlargest(1).index
    return rows[rows[axis].isin(inner)], rows[rows[axis].isin(end)]


def peak_height(rows: pd.DataFrame, axis: str) -> Interval:
    """The best inner strength minus the better end."""
    return paired(*_inner_and_end(rows, axis), "accuracy", 100)


def _peak(claims: EncoderClaims, rows: pd.DataFrame, axis: str, suffix: str) -> Finding:
    """On one task. A peak whose top a baseline reaches says only that the ends do harm."""
    (name, _, figure), (inner, end) = AUGMENTATIONS[axis], _inner_and_end(rows, axis)
    return claims.compared(
        "peak",
        f"The strength of {name} also gives a peak for {rows['task'].iloc[0]}, on which it has little bearing{suffix}",
        f"A peak for all four tasks ({figure})",
        "Accuracy at the best inner strength, minus that at the better end",
        inner,
        end,
        case=f"{rows['task'].iloc[0]}, {name}",
        untestable=NO_ROOM if end["accuracy"].mean() >= SATURATED else "",
    )


def _plot(encoders: Encoders, rows: pd.DataFrame, axis: str, suffix: str) -> Plot:
    tasks, columns = list(rows.groupby("task", sort=False))[:6], encoders.headline_measures
    figure, panels = figures.panels(len(columns) * len(tasks), columns=len(tasks), size=(2.35, 1.9))
    for index, panel in enumerate(panels):
        column, (task, of_task) = columns[index // len(tasks)], tasks[index % len(tasks)]
        figures.mean_line(panel, of_task, axis, column, color=figures.colour(0), label="SimCLR")
        control_line(panel, encoders, of_task, column)
        panel.set(title=task, xlabel=axis, ylabel="" if index % len(tasks) else title(column))
    figures.shared_legend(figure)
    stronger = " A smaller scale is a stronger crop." if axis == "augment.crop_scale" else ""
    return Plot(f"{axis}{suffix}", figure, f"Means{suffix}; bands span the seeds.{stronger}")


def build(study: Study) -> Page:
    encoders = Encoders(study)
    claims = EncoderClaims(encoders, "augmentation")
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    page.sections.append(sample_pairs(encoders))
    for suffix, trained in encoders.parts(["arm", *AUGMENTATIONS]):
        for _, rows in trained.groupby("arm", sort=False, dropna=False):
            for axis in (axis for axis in AUGMENTATIONS if rows[axis].nunique() > 1):
                name, unrelated, _ = AUGMENTATIONS[axis]
                peaks = {
                    task: _peak(claims, own, axis, suffix) for task, own in rows.groupby("task", sort=False)
                }
                parts = [
                    f"{words} for {listed(tasks)}"
                    for verdict, words in WORDS.items()
                    if (tasks := [str(task) for task in peaks if peaks[task].verdict == verdict])
                ]
                page.answer.append(f"As {name} gets stronger{suffix}, accuracy shows {'; '.join(parts)}.")
                page.findings += [peaks[task] for task in unrelated if task in peaks]
                table = pd.DataFrame(
                    {"task": task, "middle minus end": peak.measured}
                    | {"reading": WORDS[peak.verdict], "why": peak.remarks}
                    for task, peak in peaks.items()
                )
                caption = "The inner strength and the end are each chosen on validation images."
                blocks: list[Block] = [_plot(encoders, rows, axis, suffix), Table(table, caption)]
                page.sections.append(PageSection(f"{name.capitalize()}{suffix}", blocks))
    if any(finding.verdict == "supported" for finding in page.findings):
        page.answer.append("So a peak is not specific to the task that the augmentation bears on.")
    elif page.findings and all(finding.verdict == "contradicted" for finding in page.findings):
        page.answer.append("There is no peak for a task on which the augmentation has little bearing.")
    elif page.findings:
        page.answer.append("Whether a peak is specific to the task, this run cannot tell.")
    page.answer = page.answer or ["This run cannot tell: no strength of augmentation varies in it."]
    page.sections += [curves(encoders), all_settings(encoders)]
    return page


open_settings = open_settings_by(build)
