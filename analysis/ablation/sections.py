"""What a sweep's report says of its effects, and of how each setting was tuned."""

from dataclasses import dataclass

import pandas as pd

from mi_ray.analysis.ablation.files import table_files
from mi_ray.analysis.ablation.forest import MOST_ROWS, forest_plot
from mi_ray.analysis.ablation.table import effects_table
from mi_ray.analysis.ablation.wording import EffectsWording
from mi_ray.analysis.page import Block, Notice, PageSection, Plot, Table
from mi_ray.analysis.study import Study, tidy_table
from mi_ray.errors import InputError

MOST_SETTINGS = 1000


@dataclass
class EffectsLead:
    blocks: list[Block]  # the table and the forest plot
    sentences: list[str]
    warnings: list[str]
    summary: pd.DataFrame
    has_intervals: bool


def effects_lead(study: Study) -> EffectsLead | None:
    """None for a search, a single setting, or a random sample of too many."""
    if study.manifest.search or study.results.empty:
        return None
    if len({entry.setting for entry in study.manifest.trials}) > MOST_SETTINGS and not study.is_ablation:
        return None
    try:
        table = effects_table(study.table)
    except InputError:
        return None
    if len(table.rows) > MOST_ROWS and not study.is_ablation:
        return None
    words = EffectsWording(table)
    shown, shading = words.readable(), f" The band is the margin, {words.margin}." * bool(table.rule.margin)
    blocks: list[Block] = [
        Table(shown, " ".join([words.caption(), *table.notes]), "effects", table_files(words)),
        Plot("effects", forest_plot(words), f"Each row's difference and its interval.{shading}"),
        *map(Notice, table.warnings),
    ]
    has_intervals = any(not found.doubt for found in table.effects)
    return EffectsLead(blocks, words.sentences()[:MOST_ROWS], table.warnings, shown, has_intervals)


def tuning_section(study: Study) -> PageSection:
    if not (tuning := study.manifest.tuning) or not tuning["choices"]:
        return PageSection("", [])
    metric = tuning["metric"]
    choices = pd.DataFrame(
        {"setting": choice["setting"], **choice["chosen"], f"validation {metric}": choice["value"]}
        | {"trials": choice["trials"], "remark": choice["remark"]}
        for choice in tuning["choices"]
    )
    trials = tidy_table(study.folder.states(study.manifest.tuning_trials))
    keys = dict.fromkeys(key for entry in study.manifest.tuning_trials for key in entry.axes)
    wanted = [
        "trial_id",
        "status",
        "task",
        "arm",
        "seed",
        *keys,
        f"val_{metric}" if f"val_{metric}" in trials else metric,
        *["error"] * bool(trials["error"].notna().any()),
    ]
    caption = "What each setting ran with: its best on validation images, at seeds that no comparison uses."
    return PageSection(
        "Tuning",
        [
            Table(choices, caption, "tuned"),
            Table(
                trials[[name for name in wanted if name in trials]], "Every tuning trial.", "tuning_trials"
            ),
        ],
    )
