"""Must negatives come from the training data? Lee (2023), Table 5.6."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoder_sections import all_settings, curves
from mi_ray.analysis.encoders import METHOD, Encoders
from mi_ray.analysis.findings import ACCURACY_MARGIN, Finding, paired
from mi_ray.analysis.page import Page, Plot, Section, Table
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


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    for suffix, trained in encoders.parts([axis for axis in study.axes if axis.startswith("negatives")]):
        has_set = trained.reindex(columns=["negatives.name"])["negatives.name"].notna()
        if has_set.all() or not has_set.any():
            page.answer.append(
                f"This run cannot tell{suffix}: it needs the baseline (negatives=none) and a set."
            )
            continue
        task = _learned_best(encoders, trained[~has_set])
        rows = trained[trained["task"] == task]
        baseline, others = rows[~has_set[rows.index]], rows[has_set[rows.index]]
        if len(encoders.tasks) > 1:
            page.answer.append(
                f"The comparison{suffix} is on {task}, where the baseline gains most over the control."
            )
        place = (
            others["negatives.path"]
            .astype(object)
            .fillna(others["negatives.name"])
            .astype(str)
            .str.rpartition("/")[2]
        )
        others = others.assign(set=place.where(~_is_related(others), "related: " + place))
        gains = {
            name: paired(group, baseline, "accuracy", 100)
            for name, group in others.groupby("set", sort=False)
        }
        trained_gain = encoders.over_control(baseline, "accuracy", 100)
        page.answer.append(
            f"The baseline{suffix} reaches {baseline['accuracy'].mean():.1%}, which against the untrained control "
            f"is {trained_gain.text('points')}. Other negatives change the baseline's accuracy as follows. "
            + " ".join(f"{name}: {gain.text('points')}." for name, gain in gains.items())
        )
        page.findings += encoders.doubted(rows, _findings(others, baseline, suffix))
        sources = (
            others.groupby("set")["negatives.fingerprint"]
            .first()
            .map(lambda key: study.manifest.data[key]["source"])
        )
        table = pd.DataFrame(
            {"negatives": n, "images": sources[n], "gain": g.text("points")} for n, g in gains.items()
        )
        plot = _plot(others, baseline, -trained_gain.mean, suffix)
        page.sections.append(
            Section(f"Gain over the baseline{suffix}", [plot, Table(table, name=f"gains{suffix}")])
        )
    page.sections += [curves(encoders), all_settings(encoders)]
    return page
