"""Does an encoder keep only what its pairs share? Lee (2023), Figs. 5.14 and 5.15."""

from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from mi_ray.analysis import figures
from mi_ray.analysis.bits_held import BEST, LINEAR, READERS, RISING_MARK, has_readers, reading, rising_mark
from mi_ray.analysis.claims import open_settings_by
from mi_ray.analysis.encoder_claims import BITS_HELD, EncoderClaims, saturated_tasks, without
from mi_ray.analysis.encoder_sections import curves, sample_pairs
from mi_ray.analysis.encoders import METHOD, Encoders, listed
from mi_ray.analysis.findings import Finding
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
    LINEAR: "Bits of the label, linear reader",
    BEST: "Bits of the label, best reader",
}


def _cells(rows: pd.DataFrame, summarise: object) -> pd.DataFrame:
    cells = rows.groupby(["pairing", "task"], sort=False).apply(summarise).unstack()
    return cells.reindex(index=rows["pairing"].unique(), columns=rows["task"].unique())


def _heat_map(panel: Axes, rows: pd.DataFrame, column: str) -> None:
    digits, scale = (1, 100) if column == "accuracy" else (2, 1)
    ceiling = "mi_label_ceiling_bits" if column in READERS else "mi_class_ceiling_bits"
    most = 1 if column == "accuracy" else _cells(rows, lambda cell: cell[ceiling].mean())

    def label(cell: pd.DataFrame) -> str:
        return figures.mean_and_spread(cell[column], digits, scale) + rising_mark(cell) * (column == BEST)

    shades = _cells(rows, lambda cell: cell[column].mean()) / most
    figures.heat_map(panel, shades, _cells(rows, label).fillna("–"))


def _heat_maps(rows: pd.DataFrame, columns: list[str], suffix: str) -> Plot:
    figure, panels = figures.panels(len(columns), 2, size=(4.7, 0.7 + 0.36 * rows["pairing"].nunique()))
    for index, (panel, column) in enumerate(zip(panels, columns, strict=True)):
        _heat_map(panel, rows, column)
        panel.set(
            title=CAPTIONS[column], xlabel="measured task", ylabel="" if index % 2 else "training pairs"
        )
    caption = f"Mean ± standard deviation over seeds{suffix}. Shade is the share of the most that a cell could read."
    rising = f" {RISING_MARK}: in some seed, the bound was still rising with the number of labelled images."
    return Plot(f"pairing_by_task{suffix}", figure, caption + rising * bool(rising_mark(rows)))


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


def _changes(encoders: Encoders, unshared: pd.DataFrame, margin: float) -> pd.DataFrame:
    """What training did to each attribute that the pairs did not share. Saturated ones are left out."""
    rows = without(unshared, saturated_tasks(unshared, encoders.controls_of(unshared)))
    cells, lines = rows.groupby(["paired_on", "task"], sort=False), []
    for (paired_on, task), cell in cells:
        best, linear = (
            encoders.over_control(cell, name).allowing_for(encoders.study.looks, len(cells))
            for name in READERS
        )
        rising = rising_mark(pd.concat([cell, encoders.controls_of(cell)]))
        lines.append(
            {"pairs share": paired_on, "task": task, "best reader": best.text() + rising}
            | {"linear reader": linear.text(), "reading": reading(best, linear, margin)}
        )
    return pd.DataFrame(lines)


def _findings(
    claims: EncoderClaims, rows: pd.DataFrame, unshared: pd.DataFrame, suffix: str
) -> list[Finding]:
    single = rows[rows["task"] != "all"]
    own, everything = single[single["own"]], single[single["paired_on"] == "all"]
    position = unshared[unshared["task"] == "position"]
    weakest = position.groupby("paired_on")["val_accuracy"].mean().nsmallest(1).index
    return [
        claims.compared(
            "keeps_unshared",
            f"An encoder keeps information that its pairs do not share{suffix}",
            "80.6% on colour after pairing on digit (Fig. 5.14)",
            "Bits held of the attributes that the pairs did not share",
            unshared,
            0.0,
            BITS_HELD,
        ),
        claims.compared(
            "position_always",
            f"Position is learned whatever the pairing{suffix}",
            "Always learned (section 5.3.3)",
            "Accuracy on position under the worst other pairing on validation images, minus that under its own",
            position[position["paired_on"].isin(weakest)],
            own[own["task"] == "position"],
        ),
        claims.compared(
            "sharing_is_harmless",
            f"Sharing more than a task needs does no harm{suffix}",
            "99.2% on digit after pairing on all three, more than on digit alone (Fig. 5.14)",
            "Accuracy on each attribute when pairs share all three, minus when they share only that one",
            everything[everything["task"].isin(own["task"])],
            own,
        ),
    ]


def _held(rows: pd.DataFrame, unshared: pd.DataFrame, kept: Finding, suffix: str) -> str:
    seen = replace(kept, untestable="").verdict
    opening = {"supported": "No", "contradicted": "Yes", "cannot tell": "This run cannot tell"}
    why = f" As a claim about training, this is not testable here. {kept.untestable}" * bool(kept.untestable)
    why += f" {kept.doubt}" * bool(kept.doubt)
    column, reader = (BEST, "the best reader") if has_readers(rows) else ("mi_class_bits", "same-class MI")
    own = rows[rows["own"] & (rows["task"] != "all")]
    cells = unshared.groupby(["paired_on", "task"], sort=False)[column].mean().sort_values()
    return (
        f"{opening[seen]}{suffix}. By {reader}, an encoder trained on one attribute holds "
        f"{own[column].mean():.2f} bits of that attribute, out of {unshared['label_entropy_bits'].mean():.2f}. Of "
        f"the others it holds from {cells.iloc[0]:.2f} bits of {cells.index[0][1]} after pairing on "
        f"{cells.index[0][0]} to {cells.iloc[-1]:.2f} bits of {cells.index[-1][1]} after pairing on "
        f"{cells.index[-1][0]}.{why}"
    )


def _trained_away(encoders: Encoders, unshared: pd.DataFrame, changes: pd.DataFrame, margin: float) -> str:
    """InfoMin's own prediction, which a baseline cannot pass: that training drops what is not shared."""
    rows = unshared[unshared["task"].isin(changes["task"])]
    best, linear = (encoders.over_control(rows, name) for name in READERS)
    starts = [f"{name} {own[BEST].mean():.2f}" for name, own in encoders.baselines_of(rows).items()]
    cells = changes["task"] + " after pairing on " + changes["pairs share"]
    decided = [
        f" Of {listed(list(names))}: {words}."
        for words, names in cells.groupby(changes["reading"], sort=False)
        if words != "cannot tell"
    ]
    return (
        f"Does training drop what the pairs do not share? Of {listed(list(rows['task'].unique()))}, trained encoders "
        f"then hold {rows[BEST].mean():.2f} bits on average, and the baselines: {listed(starts)}. Against the "
        f"{encoders.control_name(rows)} encoder that is {best.text('bits')}, and {linear.text('bits')} for a "
        f"linear reader: {reading(best, linear, margin)}." + "".join(decided)
    )


def build(study: Study) -> Page:
    encoders = Encoders(study)
    claims = EncoderClaims(encoders, "infomin")
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    columns = [name for name in CAPTIONS if name in encoders.rows]
    blocks: list[Block] = []
    for suffix, trained in encoders.parts(["train.pairing"]):
        pairing = trained["train.pairing"]
        paired_on = pairing.str.partition(":")[2].where(pairing != "class", encoders.tasks[0])
        trained = trained.assign(pairing=pairing, paired_on=paired_on, own=paired_on == trained["task"])
        baselines = [
            rows.assign(pairing=name, own=False) for name, rows in encoders.baselines_of(trained).items()
        ]
        rows = pd.concat([trained, *baselines], ignore_index=True)
        blocks += [_heat_maps(rows, columns, suffix)] if columns else []
        unshared = trained[
            ~trained["own"] & ~trained["paired_on"].isin(["all", ""]) & (trained["task"] != "all")
        ]
        if len(unshared) and {"accuracy", "mi_class_bits"} <= set(columns):
            findings = _findings(claims, trained, unshared, suffix)
            page.findings += [finding for finding in findings if finding.interval.n]
            page.answer.append(_held(trained, unshared, findings[0], suffix))
            can_compare = has_readers(rows) and encoders.over_control(unshared, BEST).n
            if can_compare and len(changes := _changes(encoders, unshared, findings[0].margin)):
                page.answer.append(_trained_away(encoders, unshared, changes, findings[0].margin))
                caption = (
                    f"Bits held of an attribute that the pairs did not share, minus the control's{suffix}. "
                    "Each reader's intervals hold together with 95%. Saturated tasks are left out."
                )
                blocks.append(Table(changes, caption, f"unshared{suffix}"))
        blocks.append(_intervals(rows, suffix))
    page.answer = page.answer or [
        "This run cannot tell: that takes an encoder trained on one task and measured on another, and the "
        f"finished trials have the task{'s' * (len(encoders.tasks) > 1)} {listed(encoders.tasks)} and no such pair."
    ]
    page.sections = [sample_pairs(encoders), PageSection("What each encoder holds", blocks), curves(encoders)]
    return page


open_settings = open_settings_by(build)
