"""Must negatives come from the training data? Lee (2023), Table 5.6."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.claims import open_settings_by
from mi_ray.analysis.encoder_claims import EncoderClaims, saturated_tasks, without
from mi_ray.analysis.encoder_sections import all_settings, baseline_look, curves
from mi_ray.analysis.encoders import METHOD, Encoders
from mi_ray.analysis.findings import Finding, paired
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


def _plot(
    others: pd.DataFrame, baseline: pd.DataFrame, untrained: dict[str, pd.DataFrame], suffix: str
) -> Plot:
    gain = 100 * (others["accuracy"] - others["seed"].map(baseline.groupby("seed")["accuracy"].mean()))
    figure, (panel,) = figures.panels(1, size=(6.5, 0.9 + 0.3 * others["set"].nunique()))
    figures.dots(
        panel, {str(name): list(values.dropna()) for name, values in gain.groupby(others["set"], sort=False)}
    )
    panel.axvline(0, color="black", linewidth=0.8, label="negatives from the batch")
    for name, rows in untrained.items():
        behind = 100 * (rows["accuracy"].mean() - baseline["accuracy"].mean())
        panel.axvline(behind, **baseline_look(name), label=name)
    panel.set_xlabel("accuracy minus the baseline's (points)")
    figures.shared_legend(figure)
    return Plot(
        f"negatives{suffix}", figure, f"Each dot is one seed, against the baseline of that seed{suffix}."
    )


def _findings(
    claims: EncoderClaims, others: pd.DataFrame, baseline: pd.DataFrame, suffix: str
) -> list[Finding]:
    is_noise, is_related = others["negatives.name"] == "noise", _is_related(others)
    declared = {
        "related_help": ("Negatives from a related set raise accuracy", "+1.92 and +0.78 points", is_related),
        "unrelated_harm": (
            "Negatives from unrelated images lower it",
            "−2.6 to −16.2 points",
            ~is_related & ~is_noise,
        ),
        "noise_harms": ("Noise as negatives lowers it", "−5.9 and −25.6 points", is_noise),
    }
    quantity = f"Accuracy on {baseline['task'].iloc[0]}, minus the baseline's"
    return [
        claims.compared(name, claim + suffix, f"{published} (Table 5.6)", quantity, others[chosen], baseline)
        for name, (claim, published, chosen) in declared.items()
        if chosen.any()
    ]


def _learned_best(encoders: Encoders, baseline: pd.DataFrame) -> str:
    """Negatives can only be judged on a task that the baseline learns, but not fully. No other set has a say."""
    with_room = without(baseline, saturated_tasks(baseline, baseline))
    gains = {
        str(task): encoders.over_control(rows, "val_accuracy").mean
        for task, rows in (with_room if len(with_room) else baseline).groupby("task", sort=False)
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
    lines, cells = [], others.groupby(["set", "task"]).ngroups
    for name, group in others.groupby("set", sort=False):
        line = {
            "negatives": name,
            "images": study.manifest.data[group["negatives.fingerprint"].iloc[0]]["source"],
        }
        for task, rows in group.groupby("task", sort=False):
            gain = paired(rows, baseline[baseline["task"] == task], "accuracy", 100)
            line[str(task)] = gain.allowing_for(study.looks, cells).text()
        lines.append(line)
    return pd.DataFrame(lines)


def build(study: Study) -> Page:
    encoders = Encoders(study)
    claims = EncoderClaims(encoders, "negatives")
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
        chosen = (
            f" on {task}, the task that it learns best short of saturation" if len(encoders.tasks) > 1 else ""
        )
        page.answer.append(
            f"The baseline{suffix} reaches {baseline['accuracy'].mean():.1%}{chosen}; against the "
            f"{encoders.control_name(baseline)} control that is {trained_gain.text('points')}. Other negatives "
            "change the mean by, in points: "
            + "; ".join(
                f"{name} {100 * (rows['accuracy'].mean() - baseline['accuracy'].mean()):+.1f}"
                for name, rows in others.groupby("set", sort=False)
            )
            + "."
        )
        page.findings += encoders.doubted(baseline, _findings(claims, others, baseline, suffix))
        caption = (
            "Accuracy minus the baseline's, in points, on each task. The intervals hold together with 95%."
        )
        table = Table(gains, caption, f"gains{suffix}")
        plot = _plot(others, baseline, encoders.baselines_of(baseline), suffix)
        page.sections.append(PageSection(f"Gain over the baseline{suffix}", [plot, table]))
    page.sections += [curves(encoders), all_settings(encoders)]
    return page


open_settings = open_settings_by(build)
