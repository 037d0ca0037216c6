"""Estimators, critics and domains on the staircase."""

import pandas as pd

from mi_ray.analysis.claims import open_settings_by
from mi_ray.analysis.figures import GREY, colour, panels, shared_legend
from mi_ray.analysis.page import Block, Page, PageSection, Plot, Table
from mi_ray.analysis.reports import _known_mi as known_mi
from mi_ray.analysis.reports._estimator_claims import EstimatorClaims
from mi_ray.analysis.reports._known_mi import DOMAINS, NAMES, where
from mi_ray.analysis.study import Study
from mi_ray.config.estimator_names import CRITIC_NAMES


def build(study: Study) -> Page:
    frame = known_mi.levels_of(study, ["critic.name"])
    errors = _errors(frame)
    curves = study.curve("staircase")
    staircases: list[Block] = [
        _staircase(str(domain), rows, curves) for domain, rows in frame.groupby("domain", sort=False)
    ]
    return Page(
        background=f"{known_mi.DATA} Here the true MI climbs a staircase, and one critic follows it.",
        answer=[*_best(frame), *_ceilings(frame), known_mi.divergence(frame)],
        findings=EstimatorClaims(study, frame).findings(),
        sections=[
            PageSection(
                "Errors", [Table(errors, f"Bits, averaged over levels and seeds. {known_mi.ERROR}", "errors")]
            ),
            PageSection("Staircases", staircases),
            known_mi.accuracy_section(frame, {"critic": "critic"}),
        ],
        summary=errors,
        notices=known_mi.notices(frame),
    )


def _errors(frame: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for (domain, name, _), rows in frame.groupby(["domain", "estimator", "variant"], sort=False):
        line = {"data": DOMAINS[str(domain)], "estimator": known_mi.label_of(rows, NAMES[str(name)])}
        for critic, cases in rows.groupby("critic", sort=False):
            heading = "error, no critic" if critic == "none" else f"error, {critic}"
            mark = " (diverged)" if cases["diverged"].any() else ""
            line[heading] = f"{cases['error_bits'].mean():.2f}{mark}"
        lines.append(line)
    return pd.DataFrame(lines).fillna("–")


def _best(frame: pd.DataFrame) -> list[str]:
    sentences = []
    for domain, rows in frame.groupby("domain", sort=False):
        cases = [
            case for _, case in rows.groupby(["estimator", "critic", "variant"]) if not case["diverged"].any()
        ]
        ranked = [_described(case) for case in sorted(cases, key=lambda case: case["error_bits"].mean())]
        if not ranked:
            sentences.append(f"On {DOMAINS[str(domain)]}, every setting diverged.")
            continue
        runners_up = f" Next: {'; '.join(ranked[1:3])}." if len(ranked) > 1 else ""
        sentences.append(
            f"On {DOMAINS[str(domain)]}, the lowest mean error is that of {ranked[0]}.{runners_up}"
        )
    return sentences


def _described(case: pd.DataFrame) -> str:
    name, critic = known_mi.label_of(case, NAMES[case["estimator"].iloc[0]]), case["critic"].iloc[0]
    critic = "" if critic == "none" else f" with the {critic} critic"
    return f"{name}{critic}, {case['error_bits'].mean():.2f} bits"


def _ceilings(frame: pd.DataFrame) -> list[str]:
    if "ceiling_bits" not in frame:
        return []
    capped = frame[frame["true_bits"] > frame["ceiling_bits"].astype(float)]
    return [
        f"{NAMES[str(name)]} cannot read more than {ceiling:.2f} bits here, whatever the truth. "
        f"At {rows['true_bits'].max():g} bits, its highest reading was "
        f"{where(rows, true_bits=rows['true_bits'].max())['mi_bits'].max():.2f}."
        for (name, ceiling), rows in capped.dropna(subset="mi_bits").groupby(["estimator", "ceiling_bits"])
    ]


def _staircase(domain: str, frame: pd.DataFrame, curves: pd.DataFrame) -> Plot:
    cases = list(frame.groupby(["estimator", "variant"], sort=False))
    figure, all_axes = panels(len(cases), size=(2.4, 2.0))
    top, measures = max(frame["true_bits"].max(), 1), ["mean_bits", "p05_bits", "p95_bits"]
    for axes, ((name, _), rows) in zip(all_axes, cases, strict=True):
        for critic, trials in rows.groupby("critic"):
            points = curves[curves["trial_id"].isin(trials["trial_id"])]
            line = points[measures].astype(float).groupby(points["level"]).median()
            shade = colour((*reversed(CRITIC_NAMES), "none").index(str(critic)))
            axes.plot(line.index, line["mean_bits"], color=shade, label=f"critic: {critic}", linewidth=1.2)
            axes.fill_between(
                line.index, line["p05_bits"], line["p95_bits"], color=shade, alpha=0.18, linewidth=0
            )
        truth = rows.groupby("level")["true_bits"].mean()
        axes.stairs(
            truth, range(len(truth) + 1), baseline=None, color=GREY, linestyle="--", label="stated MI"
        )
        axes.set_xticks([level + 0.5 for level in range(len(truth))], [f"{bits:g}" for bits in truth])
        axes.set(title=known_mi.label_of(rows, NAMES[str(name)]), ylim=(-0.1 * top, 1.4 * top))
    figure.supylabel("estimate (bits)", fontsize="medium")
    for axes in all_axes[-4:]:
        axes.set_xlabel("steps, by stated MI (bits)")
    shared_legend(figure, columns=6)
    caption = (
        f"Estimates on {DOMAINS[domain]}, in the order they were made. Bands hold 90% of single batches; "
        "lines and bands are medians over seeds. A line that is missing or breaks off has left the plot."
    )
    return Plot(f"staircase_{domain}", figure, caption)


open_settings = open_settings_by(build)
