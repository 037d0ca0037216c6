"""Must negatives come from the training data? Lee (2023), Table 5.6."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoder_sections import all_settings, curves
from mi_ray.analysis.encoders import METHOD, Encoders
from mi_ray.analysis.findings import ACCURACY_MARGIN, Finding, paired
from mi_ray.analysis.page import Page, PageSection, Plot, Table
from mi_ray.analysis.study import Study

BACKGROUND = (
    "Contrastive training pushes each image away from negatives. For the loss to bound an MI, they must come from "
    "the training data, as they do in the baseline. Here the positive pairs stay the same and the negatives come "
    "from another set: a related one (other classes of the same source), unrelated ones, or noise. "
)


def _is_related(rows: pd.DataFrame) -> pd.Series:
    """Drawn from the same source as the training data."""
    paths = [rows[f"{section}.path"].astype(object).fillna("") for section in ("data", "negatives")]
    return (rows["negatives.name"] == rows["data.name"]) & (paths[0] == paths[1])


def _plot(others: pd.DataFrame, baseline: pd.DataFrame, control_gain: float, suffix: str) -> Plot:
    gain = 100 * (others["accuracy"] - others["seed"].map(baseline.groupby("seed")["accuracy"].mean()))
    figure, (panel,) = figures.panels(1, size=(6.5, 0.9 + 0.3 * others["set"].nunique()))
    figures.dots(
        panel, {str(name): list(values.dropna()) for name, values in gain.groupby(others["set"], sort=False)}
    )
    panel.axvline(0, color="black", linewidth=0.8, label="baseline")
    if pd.notna(control_gain):
        panel.axvline(control_gain, color=figures.GREY, linestyle=":", label="untrained control")
    panel.set_xlabel("accuracy minus the baseline's (points)")
    figures.shared_legend(figure)
    return Plot(
        f"negatives{suffix}", figure, f"Each dot is one seed, against the baseline of that seed{suffix}."
    )


def _findings(others: pd.DataFrame, baseline: pd.DataFrame, suffix: str) -> list[Finding]:
    is_noise, is_related = others["negatives.name"] == "noise", _is_related(others)
    is_perfect = 100 * (1 - baseline["accuracy"].mean()) < ACCURACY_MARGIN
    claims = [
        ("Negatives from a related set raise accuracy", "+1.92 and +0.78 points", is_related, "above"),
        (
            "Negatives from unrelated images lower it",
            "−2.6 to −16.2 points",
            ~is_related & ~is_noise,
            "below",
        ),
        ("Noise as negatives lowers it", "−5.9 and −25.6 points", is_noise, "below"),
    ]
    return [
        Finding(
            claim + suffix,
            f"{published} (Table 5.6)",
            "Accuracy minus the baseline's",
            paired(others[chosen], baseline, "accuracy", 100),
            "above" if rule == "above" else "below",
            ACCURACY_MARGIN / 2,  # the paper's own smaller gain is 0.78
            "points",
            doubt="The baseline leaves no room for a gain." if rule == "above" and is_perfect else "",
        )
        for claim, published, chosen, rule in claims
        if chosen.any()
    ]


def _learned_best(encoders: Encoders, baseline: pd.DataFrame) -> str:
    """Negatives can only be judged on a task that the baseline learns. No other set has a say in this."""
    gains = {
        str(task): encoders.over_control(rows, "val_accuracy").mean
        for task, rows in baseline.groupby("task", sort=False)
    }
    return str(pd.Series(gains).fillna(0).idxmax())


def _set_names(others: pd.DataFrame) -> pd.Series:
    """Each set's file or source name; sets that share one are told apart by their fingerprints."""
    place = others["negatives.path"].astype(object).fillna(others["negatives.name"]).astype(str)
    names = place.str.rpartition("/")[2]
    names = names.where(~_is_related(others), "related " + names)
    is_shared = others.groupby(names)["negatives.fingerprint"].transform("nunique") > 1
    return names.where(~is_shared, names + " " + others["negatives.fingerprint"].str[:6])


def _gains(study: Study, others: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for name, group in others.groupby("set", sort=False):
        line = {
            "negatives": name,
            "images": study.manifest.data[group["negatives.fingerprint"].iloc[0]]["source"],
        }
        for task, rows in group.groupby("task", sort=False):
            line[str(task)] = paired(rows, baseline[baseline["task"] == task], "accuracy", 100).text()
        lines.append(line)
    return pd.DataFrame(lines)


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    for suffix, trained in encoders.parts([axis for axis in study.axes if axis.startswith("negatives")]):
        has_set = trained.reindex(columns=["negatives.name"])["negatives.name"].notna()
        if has_set.all() or not has_set.any():
            page.answer.append(f"This run cannot tell{suffix}: it needs negatives=none and another set.")
            continue
        baseline, others = trained[~has_set], trained[has_set].assign(set=_set_names)
        gains, task = _gains(study, others, baseline), _learned_best(encoders, baseline)
        baseline, others = baseline[baseline["task"] == task], others[others["task"] == task]
        trained_gain = encoders.over_control(baseline, "accuracy", 100)
        chosen = f" on {task}, the task that it learns best" if len(encoders.tasks) > 1 else ""
        page.answer.append(
            f"The baseline{suffix} reaches {baseline['accuracy'].mean():.1%}{chosen}; against the untrained "
            f"control that is {trained_gain.text('points')}. Other negatives change it by, in points: "
            + "; ".join(gains["negatives"] + " " + gains[task].fillna("not measured"))
            + "."
        )
        page.findings += encoders.doubted(baseline, _findings(others, baseline, suffix))
        table = Table(gains, "Accuracy minus the baseline's, in points, on each task.", f"gains{suffix}")
        plot = _plot(others, baseline, -trained_gain.mean, suffix)
        page.sections.append(PageSection(f"Gain over the baseline{suffix}", [plot, table]))
    page.sections += [curves(encoders), all_settings(encoders)]
    return page
