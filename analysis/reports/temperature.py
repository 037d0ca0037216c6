"""Which metric predicts accuracy as the temperature changes? Lee (2023), Tables 5.3, 5.4 and A.1 to A.3."""

import pandas as pd

from mi_ray.analysis.claims import Claims, open_settings_by
from mi_ray.analysis.encoder_sections import all_settings, axis_effects, curves
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.metric_claim import PEARSON, bounds_finding, metric_findings, shared_probe
from mi_ray.analysis.metric_sections import rank, ranking_blocks, scatter
from mi_ray.analysis.page import Block, Page, PageSection, Table
from mi_ray.analysis.stats.ranking import Ranking
from mi_ray.analysis.study import Study

BACKGROUND = (
    "Many numbers have been offered as signs of a good representation. Here encoders differ in temperature, "
    "architecture and loss, and each metric is asked to rank them as accuracy does. The supervised (class) and "
    "unsupervised (SimCLR) encoders are ranked apart, since pooling them makes any metric that tells the two "
    "kinds apart look predictive. "
)
PUBLISHED = (
    "τ = 0.661 over seven experiments (Table 5.3); 0.573 from its own tables",
    "0.661 against 0.252 for CKA",
)
PUBLISHED_PEARSON = (
    "r = 0.899 over seven experiments (Table 5.3); 0.761 from its own tables",
    "0.899 against 0.447 for CKA",
)
BOUNDS = {"arora": "Arora", "nozawa_sato": "Nozawa & Sato", "ash": "Ash", "bao": "Bao"}


def _bounds(rows: pd.DataFrame) -> list[Block]:
    columns = {f"bound_{key}_nats": name for key, name in BOUNDS.items()}
    shown = {"accuracy": "accuracy", "train_loss": "contrastive loss", **columns}
    means = rows.reindex(columns=list(shown)).astype(float).groupby(rows["name"], sort=False).mean()
    caption = (
        "Four published upper bounds on the supervised loss, in nats (means over seeds). Each is a rising function "
        "of the contrastive loss alone, so they all rank encoders as that loss does. They assume temperature 1; a "
        "negative value, which is impossible, shows that failing. A dash: the batch cannot cover every class."
    )
    table = means.rename(columns=shown).rename_axis("setting").reset_index()
    return (
        [Table(table, caption, "supervised_loss_bounds")]
        if means[list(columns)].notna().any(axis=None)
        else []
    )


def _leaders(ranking: Ranking) -> str:
    table = ranking.table[~ranking.table["is_accuracy"].astype(bool)].dropna(subset="kendall")
    if table.empty:
        return "no correlation is defined"
    shown = table[(table.index == table.index[0]) | (table["metric"] == "mi_class_bits")]
    first, *others = (f"{title(row.metric)} (τ = {row.kendall:.2f})" for row in shown.itertuples())
    return f"{first} ranks first over {table['n'].iloc[0]} settings" + "".join(
        f", ahead of {x}" for x in others
    )


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    groups, pooled = [], []
    for suffix, trained in encoders.parts(["train.temperature", "encoder.name", "train.pairing"]):
        rows = encoders.main_task(trained)
        blocks: list[Block] = [scatter(encoders, rows, "train.pairing", f"metrics{suffix}")]
        losses = [
            (f"{loss} encoders{suffix}", group) for loss, group in rows.groupby("train.pairing", sort=False)
        ]
        groups += [group for _, group in losses]
        pooled.append(rows)
        for label, group in losses + [(f"all encoders pooled{suffix}", rows)] * (len(losses) > 1):
            if ranking := rank(encoders, group):
                blocks += [f"Among {label}:", *ranking_blocks(ranking, label)]
                if encoders.doubt(group):
                    control = encoders.control_name(group)
                    page.notices.append(f"None of the {label} is more accurate than the {control} control.")
                lead = "is clear" if ranking.verdict.distinguishable else "is within chance"
                page.answer.append(
                    f"Among {label}, {_leaders(ranking)}. Its lead over the next metric {lead}."
                )
        page.sections += [PageSection(f"Metrics against accuracy{suffix}", blocks)]
        page.sections += [PageSection(f"Bounds on the supervised loss{suffix}", _bounds(rows))]
    page.answer += shared_probe(encoders.trained) if page.answer else []
    page.answer = page.answer or [
        "This run cannot tell: a ranking needs at least three settings of one loss."
    ]
    claims = Claims(study, "temperature")
    findings = [
        *metric_findings(groups, PUBLISHED, "within each loss", claims),
        *metric_findings(groups, PUBLISHED_PEARSON, "within each loss", claims, PEARSON),
        *(each for each in [bounds_finding(pooled, claims)] if each.interval.n),
    ]
    page.findings = encoders.doubted(encoders.trained, findings)
    page.sections += [axis_effects(encoders), curves(encoders), all_settings(encoders)]
    return page


open_settings = open_settings_by(build)
