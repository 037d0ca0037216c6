"""Which metric predicts the accuracy of frozen encoders? Lee (2023), Tables 5.1 and 5.2, and Fig. 4.13."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.claims import Claims
from mi_ray.analysis.encoder_sections import curves
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.frozen_claims import encoder_points, explained_finding, frozen_findings
from mi_ray.analysis.metric_claim import NETWORK, PEARSON, shared_probe
from mi_ray.analysis.metric_sections import rank, ranking_blocks, scatter
from mi_ray.analysis.page import Block, Page, PageSection, Plot, Table
from mi_ray.analysis.study import Study

BACKGROUND = (
    "Published encoders are frozen and measured on one set of images, with no training. Each metric is then "
    "asked to rank them as accuracy does. Seeds change only the measures' own random choices, not the encoders. "
)
PUBLISHED = ("τ = 0.62 to 0.88 on ResNets and ViTs (Tables A.4 to A.7)", "First in all four tables")
PUBLISHED_PEARSON = ("r = 0.94 to 0.98 on ResNets and ViTs (Table 5.3)", "First in all four tables")
TRANSFORMERS = "vit|deit|swin|pit_|cait|dino|beit|eva"
FIXED_ENCODERS = (
    "No seed changes a published encoder, so the verdicts' intervals come from two other samples: the encoders, "
    "left out in turn, and the test images, by drawing each measure again within its own interval."
)


def _line_plot(rows: pd.DataFrame, explained: float, suffix: str) -> Plot:
    """Fig. 4.13."""
    figure, (panel,) = figures.panels(1, size=(4.8, 3.0))
    for shade, (family, own) in enumerate(rows.groupby("family")):
        points = encoder_points(own)
        panel.plot(
            100 * points["accuracy"], points[NETWORK], "o", color=figures.colour(shade), label=f"{family}s"
        )
    points = encoder_points(rows).dropna(subset=["accuracy", NETWORK])
    line = np.polynomial.Polynomial.fit(100 * points["accuracy"], points[NETWORK], 1)
    panel.plot(*line.linspace(2), color="black", linewidth=1, label=f"R² = {abs(explained):.3f}")
    panel.axhline(
        rows["label_entropy_bits"].mean(), color=figures.GREY, linestyle="--", label="label entropy"
    )
    panel.set(xlabel="probe accuracy (%)", ylabel="the paper's critic (bits)")
    figures.shared_legend(figure)
    caption = (
        f"A dot is an encoder{suffix}. The true MI is at most the labels' entropy, and equals it at 100%."
    )
    return Plot(f"bits_against_accuracy{suffix}", figure, caption)


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    groups = []
    for suffix, trained in encoders.parts(["encoder", "encoder.name", "encoder.weights"]):
        rows = encoders.main_task(trained)
        built = [
            str(study.records[key].info.get("encoder", {}).get("architecture")) for key in rows["trial_id"]
        ]
        is_transformer = pd.Series(built, index=rows.index).str.contains(TRANSFORMERS, case=False)
        rows = rows.assign(family=is_transformer.map({True: "ViT", False: "CNN"}))
        groups.append(rows)
        claims = Claims(study, "pretrained")
        findings = [
            *frozen_findings(rows, PUBLISHED, claims),
            *frozen_findings(rows, PUBLISHED_PEARSON, claims, PEARSON),
            explained := explained_finding(rows, claims),
        ]
        page.findings += [
            replace(each, claim=each.claim + suffix) for each in encoders.doubted(rows, findings)
        ]
        means = rows.groupby(["name", "family"], sort=False)[encoders.measures].mean().reset_index()
        means = means.sort_values("accuracy", ascending=False).rename(columns=title)
        blocks: list[Block] = [Table(means, "Means over seeds.", f"encoders{suffix}")]
        blocks += [_line_plot(rows, explained.interval.mean, suffix)] if explained.interval.n else []
        blocks.append(scatter(encoders, rows, "name", f"metrics{suffix}"))
        families = [(f"{family}s{suffix}", group) for family, group in rows.groupby("family")]
        best = means.iloc[0]
        page.answer.append(
            f"The most accurate encoder{suffix} is {best['name']}, at {best[title('accuracy')]:.1%}."
            + encoders.baseline_text(rows)
        )
        for label, group in [(f"all encoders{suffix}", rows)] + (families if len(families) > 1 else []):
            if ranking := rank(encoders, group):
                blocks += [f"Among {label}:", *ranking_blocks(ranking, label)]
                page.answer.append(f"Among {label}: {ranking.verdict.text}")
        page.sections.append(PageSection(f"Metrics against accuracy{suffix}", blocks))
    if not groups or max(rows["setting"].nunique() for rows in groups) < 3:
        page.answer.append("A ranking of the metrics needs at least three encoders with trained weights.")
    page.answer += [*shared_probe(encoders.trained), FIXED_ENCODERS] if groups else []
    page.sections.append(curves(encoders))
    return page
