"""Does an encoder keep only what its pairs share? Lee (2023), Figs. 5.14 and 5.15."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoder_sections import curves, sample_pairs
from mi_ray.analysis.encoders import METHOD, Encoders, listed
from mi_ray.analysis.findings import ACCURACY_MARGIN, BITS_MARGIN, Finding, Interval, by_seed, paired
from mi_ray.analysis.page import Block, Page, PageSection, Plot, Table
from mi_ray.analysis.study import Study

BACKGROUND = (
    "A contrastive encoder learns by pulling the two images of a positive pair together. The InfoMin principle "
    "says that pairs should share what a task needs and nothing more, and that the encoder then drops the rest. "
    "In the CDP images a digit has a colour, an identity and a position, each worth exactly 2 bits (all three: "
    "6), so what a pair shares can be chosen. The pairing class:color, for one, matches colour and nothing else. "
)
CAPTIONS = {
    "accuracy": "Linear-probe accuracy (%)",
    "mi_class_bits": "Held-out same-class MI (bits)",
}


def _cells(rows: pd.DataFrame, column: str, summarise: object) -> pd.DataFrame:
    cells = rows.groupby(["pairing", "task"], sort=False)[column].agg(summarise).unstack()
    return cells.reindex(index=rows["pairing"].unique(), columns=rows["task"].unique())


def _heat_maps(rows: pd.DataFrame, columns: list[str], suffix: str) -> Plot:
    figure, panels = figures.panels(len(columns), size=(4.7, 0.7 + 0.42 * rows["pairing"].nunique()))
    for panel, column in zip(panels, columns, strict=True):
        digits, scale = (1, 100) if column == "accuracy" else (2, 1)
        most = 1 if column == "accuracy" else _cells(rows, "mi_class_ceiling_bits", "mean")
        labels = _cells(rows, column, lambda values, d=digits, s=scale: figures.mean_and_spread(values, d, s))
        figures.heat_map(panel, _cells(rows, column, "mean") / most, labels.fillna("–"))
        panel.set(
            title=CAPTIONS[column],
            xlabel="measured task",
            ylabel="training pairs" if panel is panels[0] else "",
        )
    caption = f"Mean ± standard deviation over seeds{suffix}. Shade is the share of the most that a cell could read."
    return Plot(f"pairing_by_task{suffix}", figure, caption)


def _intervals(rows: pd.DataFrame, suffix: str) -> Table:
    def span(group: pd.DataFrame, name: str) -> str:
        if f"{name}_bits" not in group or group[f"{name}_bits"].isna().all():
            return "–"
        mean = {end: group[f"{name}{end}_bits"].mean() for end in ("", "_low", "_high", "_ceiling")}
        mark = " (at the ceiling)" if group[f"{name}_saturated"].eq(True).all() else ""
        return f"{mean['']:.2f} [{mean['_low']:.2f}, {mean['_high']:.2f}] of {mean['_ceiling']:.2f}{mark}"

    lines = []
    for pairing, group in rows.groupby("pairing", sort=False):
        own = group[group["own"]] if group["own"].any() else group[group["task"] == group["task"].iloc[0]]
        trained = group.reindex(columns=["mi_train_bits", "mi_train_limit_bits"]).astype(float).mean()
        lines.append(
            {
                "training pairs": pairing,
                "task": own["task"].iloc[0],
                "same-class MI": span(own, "mi_class"),
                "SimCLR MI": span(group, "mi_simclr"),
                "training MI": "–" if trained.isna().any() else "{:.2f} of {:.2f}".format(*trained),
            }
        )
    caption = (
        f"Bits, each beside its ceiling{suffix}. Brackets are one trial's 95% interval over test images, averaged "
        "over seeds. SimCLR MI is between two augmented views of one image. Training MI is what the encoder's "
        "own loss implies, and cannot exceed log(2K−1) for a batch of K pairs."
    )
    return Table(pd.DataFrame(lines), caption, f"information{suffix}")


def _findings(rows: pd.DataFrame, unshared: pd.DataFrame, suffix: str) -> list[Finding]:
    single = rows[rows["task"] != "all"]
    own, everything = single[single["own"]], single[single["paired_on"] == "all"]
    position = unshared[unshared["task"] == "position"]
    weakest = position.sort_values("accuracy").drop_duplicates("seed")
    return [
        Finding(
            f"An encoder keeps information that its pairs do not share{suffix}",
            "80.6% on colour after pairing on digit (Fig. 5.14)",
            "Same-class MI of the attributes that the pairs did not share",
            by_seed(unshared, unshared["mi_class_bits"]),
            "above",
            BITS_MARGIN,
            "bits",
        ),
        Finding(
            f"Position is learned whatever the pairing{suffix}",
            "Always learned (section 5.3.3)",
            "Accuracy on position under the worst other pairing, minus that under its own",
            paired(weakest, own[own["task"] == "position"], "accuracy", 100),
            "not below",
            ACCURACY_MARGIN,
            "points",
        ),
        Finding(
            f"Sharing more than a task needs does no harm{suffix}",
            "99.2% on digit after pairing on all three, more than on digit alone (Fig. 5.14)",
            "Accuracy on each attribute when pairs share all three, minus when they share only that one",
            paired(everything[everything["task"].isin(own["task"])], own, "accuracy", 100),
            "not below",
            ACCURACY_MARGIN,
            "points",
        ),
    ]


def _answer(
    encoders: Encoders, rows: pd.DataFrame, unshared: pd.DataFrame, kept: Finding, suffix: str
) -> str:
    opening = {"supported": "No", "contradicted": "Yes", "cannot tell": "This run cannot tell"}[kept.verdict]
    own = rows[rows["own"] & (rows["task"] != "all")]
    cells = unshared.groupby(["paired_on", "task"], sort=False)["mi_class_bits"].mean().sort_values()
    text = (
        f"{opening}{suffix}. An encoder trained on one attribute holds {own['mi_class_bits'].mean():.2f} bits of "
        f"that attribute, and on average {kept.interval.mean:.2f} bits of each other one, out of "
        f"{unshared['label_entropy_bits'].mean():.2f}. That ranges from {cells.iloc[0]:.2f} bits of "
        f"{cells.index[0][1]} after pairing on {cells.index[0][0]} to {cells.iloc[-1]:.2f} bits of "
        f"{cells.index[-1][1]} after pairing on {cells.index[-1][0]}."
    )
    change: Interval = encoders.over_control(unshared, "mi_class_bits")
    if change.n:
        trend = "discards some of it" if change.high < 0 else "adds to it" if change.low > 0 else ""
        start = encoders.controls_of(unshared)["mi_class_bits"].mean()
        text += f" An untrained encoder already holds {start:.2f} bits of each. Training changes that by "
        text += change.text("bits") + (f": it {trend}." if trend else ".")
    return text


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    columns = [name for name in CAPTIONS if name in encoders.measures]
    blocks: list[Block] = []
    for suffix, trained in encoders.parts(["train.pairing"]):
        pairing = trained["train.pairing"]
        paired_on = pairing.str.partition(":")[2].where(pairing != "class", encoders.tasks[0])
        trained = trained.assign(pairing=pairing, paired_on=paired_on, own=paired_on == trained["task"])
        rows = pd.concat([trained, encoders.controls_of(trained).assign(pairing="untrained", own=False)])
        blocks += [_heat_maps(rows, columns, suffix)] if columns else []
        blocks.append(_intervals(rows, suffix))
        unshared = trained[
            ~trained["own"] & ~trained["paired_on"].isin(["all", ""]) & (trained["task"] != "all")
        ]
        if len(unshared) and len(columns) == len(CAPTIONS):
            findings = encoders.doubted(trained, _findings(trained, unshared, suffix))
            page.findings += [finding for finding in findings if finding.interval.n]
            page.answer.append(_answer(encoders, trained, unshared, findings[0], suffix))
    page.answer = page.answer or [
        "This run cannot tell: that takes an encoder trained on one task and measured on another, and the "
        f"finished trials have the task{'s' * (len(encoders.tasks) > 1)} {listed(encoders.tasks)} and no such pair."
    ]
    page.sections = [sample_pairs(encoders), PageSection("What each encoder holds", blocks), curves(encoders)]
    return page
