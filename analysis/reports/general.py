"""The report of any sweep: the best setting, the effect of each axis, the metrics and the curves."""

import pandas as pd

from mi_ray.analysis import encoder_sections, metric_sections, search_sections
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.findings import paired
from mi_ray.analysis.page import Page
from mi_ray.analysis.stats.columns import traits_of
from mi_ray.analysis.study import Study


def _best_setting(encoders: Encoders, rows: pd.DataFrame) -> list[str]:
    column = encoders.headline_measures[0]
    scale, unit = (100, "points") if column == "accuracy" else (1, "")
    # Chosen on validation images where that is possible, so that the test figure is not flattered.
    chooser = f"val_{column}" if f"val_{column}" in rows else column
    lower_is_better = traits_of(column, rows).direction == -1
    order = (
        rows.groupby("setting")[chooser]
        .mean()
        .dropna()
        .sort_values(ascending=lower_is_better, kind="stable")
        .index
    )
    if order.empty:
        return []
    best = rows[rows["setting"] == order[0]]
    value = f"{100 * best[column].mean():.1f}%" if column == "accuracy" else f"{best[column].mean():.3g}"
    on_task = f" on the task {best['task'].iloc[0]}" if len(encoders.tasks) > 1 else ""
    if len(order) == 1:
        text = [f"The {title(column)}{on_task} is {value}."]
    else:
        how = (
            "On validation images, the best setting"
            if chooser != column
            else f"The first setting by {title(column)}"
        )
        second = rows[rows["setting"] == order[1]]
        lead = paired(best, second, column, scale)
        clear = "a clear difference" if lead.low * lead.high > 0 else "so this run cannot tell the two apart"
        against = f"{lead.text(unit)}, {clear}"
        if "train.epochs" in rows and rows["train.epochs"].eq(0).all():
            # Every seed measures the same frozen encoders, so their spread says nothing.
            against = (
                f"{lead.mean:+.2f} {unit}".rstrip()
                + "; `mi-ray compare` tells whether that is more than luck"
            )
        text = [
            f"{how} is {best['name'].iloc[0]}. Its {title(column)}{on_task} is {value} on test images.",
            f"Against the next, {second['name'].iloc[0]}, that is {against}.",
        ]
    if (gain := encoders.over_control(best, column, scale)).n:
        text.append(f"Against the untrained control it is {gain.text(unit)}.")
    return [" ".join(text)]


def build(study: Study) -> Page:
    encoders = Encoders(study)
    rows = encoders.main_task(encoders.trained if len(encoders.trained) else encoders.rows)
    answer, sections = search_sections.search_result(encoders) if study.manifest.search else ([], [])
    if not answer and encoders.measures:
        answer = _best_setting(encoders, rows)
    sections += [encoder_sections.sample_pairs(encoders), encoder_sections.axis_effects(encoders)]
    sections += [metric_sections.metric_ranking(encoders), encoder_sections.curves(encoders)]
    description = study.manifest.question.partition("\n")[2].strip()
    return Page(
        background=f"{description} {METHOD if 'accuracy' in encoders.measures else ''}".strip(),
        answer=answer or ["The trials returned no measure to compare."],
        sections=[*sections, encoder_sections.all_settings(encoders)],
        summary=encoders.summary(encoders.main_task(encoders.rows), most=20),
        notices=encoders.notices(),
    )
