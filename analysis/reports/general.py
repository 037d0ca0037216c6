"""The report of any sweep: the best setting, the effect of each axis, the metrics and the curves."""

import math

import numpy as np
import pandas as pd

from mi_ray.analysis import encoder_sections, metric_sections, search_sections
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.findings import Interval
from mi_ray.analysis.page import Page
from mi_ray.analysis.search_sections import named
from mi_ray.analysis.stats.columns import traits_of
from mi_ray.analysis.stats.contrasts import OPEN, effect
from mi_ray.analysis.study import Study


def _best_setting(encoders: Encoders, rows: pd.DataFrame) -> list[str]:
    column = encoders.headline_measures[0]
    scale, unit = (100, "points") if column == "accuracy" else (1, "")
    # Chosen on validation images where that is possible, so that the test figure is not flattered.
    chooser = f"val_{column}" if f"val_{column}" in rows else column
    lower_is_better = traits_of(column, rows).direction == -1
    means = rows.groupby("setting", sort=False)[chooser].mean().dropna()
    means = means.sort_values(ascending=lower_is_better, kind="stable")
    if means.empty:
        return []
    best = rows[rows["setting"] == means.index[0]]
    value = f"{100 * best[column].mean():.1f}%" if column == "accuracy" else f"{best[column].mean():.3g}"
    on_task = f" on the task {best['task'].iloc[0]}" if len(encoders.tasks) > 1 else ""
    tied = rows[rows["setting"].isin(means.index[np.isclose(means, means.iloc[0], rtol=1e-9, atol=0)])]
    if tied["setting"].nunique() > 1:
        where = "On validation images" if chooser != column else f"By {title(column)}"
        return [f"{where}, no setting is the best: it is a tie between {named(tied['name'].unique())}."]
    if len(means) == 1:
        text = [f"The {title(column)}{on_task} is {value}."]
    else:
        how = (
            "On validation images, the best setting"
            if chooser != column
            else f"The first setting by {title(column)}"
        )
        second = rows[rows["setting"] == means.index[1]]
        by_seed = [side[column].astype(float).groupby(side["seed"]).mean() * scale for side in (best, second)]
        # These two were picked from all the pairs of settings, so the interval must hold for every pair.
        lead = effect(*by_seed, rows=math.comb(len(means), 2))
        clear = "so this run cannot tell the two apart" if lead.verdict == OPEN else "a clear difference"
        against = f"{Interval(lead.difference, lead.low, lead.high, lead.n).text(unit)}, {clear}"
        if (lead.n > 1 and lead.doubt) or ("train.epochs" in rows and rows["train.epochs"].eq(0).all()):
            # Every seed measures the same frozen encoders, so their spread says nothing.
            against = (
                f"{lead.difference:+.2f} {unit}".rstrip()
                + "; `mi-ray compare` tells whether that is more than luck"
            )
        text = [f"{how} is {best['name'].iloc[0]}. Its {title(column)}{on_task} is {value} on test images."]
        if not encoders.study.is_ablation:  # its effects judge such pairs, and two verdicts could disagree
            text.append(f"Against the next, {second['name'].iloc[0]}, that is {against}.")
    if (gain := encoders.over_control(best, column, scale)).n:
        text.append(f"Against the {encoders.control_name(best)} control it is {gain.text(unit)}.")
    return [" ".join(text)]


def _spent(study: Study) -> str:
    trials = [entry for entry in study.manifest.trials if entry.arm or not entry.control]
    most = len({entry.setting for entry in trials}) * (study.manifest.decide or {})["max_seeds"]
    used = len({entry.id for entry in trials})
    return f"Seeds were added only to the rows still open: {used} trials, of at most {most}."


def build(study: Study) -> Page:
    encoders = Encoders(study)
    rows = encoders.main_task(encoders.trained if len(encoders.trained) else encoders.rows)
    answer, sections = search_sections.search_result(encoders) if study.manifest.search else ([], [])
    if study.manifest.decide:  # its settings have unequal seeds, and only the effects allow for its looks
        answer = [_spent(study)]
    elif not answer and encoders.measures:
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
