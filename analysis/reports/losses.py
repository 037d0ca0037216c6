"""Is the best metric also the best objective? Lee (2023), Table 5.5."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.claims import open_settings_by
from mi_ray.analysis.encoder_claims import EncoderClaims
from mi_ray.analysis.encoder_sections import all_settings, control_line, curves, sample_pairs
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.findings import Finding, paired
from mi_ray.analysis.page import Page, PageSection, Plot, Table
from mi_ray.analysis.stats.columns import flagged
from mi_ray.analysis.study import Study

BACKGROUND = (
    "If same-class MI is the best sign of accuracy, training on it directly (the class loss) might be the best "
    "objective. It is compared here with SimCLR, which uses no labels; with SupCon, which uses labels and "
    "augmentation; and with BYOL and VICReg, which use neither labels nor negatives. The published class loss sees "
    "no augmentation and all the others do, so it also runs with their views, and the claims are judged on that. "
)
UNSUPERVISED = ["SimCLR", "BYOL", "VICReg"]
AUGMENTED = "class, augmented"
# the one thing that changes -> from which method to which
STEPS = {
    "augmentation": ("class", AUGMENTED),
    "all same-class views as positives": (AUGMENTED, "SupCon"),
    "labels": ("SimCLR", "SupCon"),
}
TWO_CHANGES = (
    "Only the class loss saw no augmentation, so this changes two things. Run the sweep into a new folder, which "
    "adds train.augment_class=true."
)


def _method(rows: pd.DataFrame) -> pd.Series:
    pairing = rows["train.pairing"].replace({"simclr": "SimCLR", "supcon": "SupCon"})
    pairing = pairing.mask((pairing == "class") & flagged(rows, "train.augment_class"), AUGMENTED)
    loss = rows["train.loss"].replace({"byol": "BYOL", "vicreg": "VICReg"})
    return pairing.where(loss == "infonce", loss.where(pairing == "SimCLR", loss + " on " + pairing))


def _plot(encoders: Encoders, rows: pd.DataFrame, suffix: str) -> Plot:
    columns = [name for name in ("accuracy", "mi_class_bits", "mi_simclr_bits") if name in encoders.measures]
    figure, panels = figures.panels(len(columns), size=(3.0, 0.8 + 0.3 * rows["method"].nunique()))
    for panel, column in zip(panels, columns, strict=True):
        figures.dots(
            panel, {str(name): list(values) for name, values in rows.groupby("method", sort=False)[column]}
        )
        control_line(panel, encoders, rows, column, upright=True)
        panel.set_xlabel(title(column))
    figures.shared_legend(figure)
    return Plot(f"losses{suffix}", figure, f"Each dot is a seed, on the task {rows['task'].iloc[0]}{suffix}.")


def _steps(claims: EncoderClaims, rows: pd.DataFrame, suffix: str) -> list[Table]:
    methods = dict(list(rows.groupby("method")))
    steps = {change: pair for change, pair in STEPS.items() if set(pair) <= methods.keys()}
    lines = [
        {"adding": change, "to": before, "gives": after}
        | {
            "accuracy": paired(methods[after], methods[before], "accuracy", 100)
            .allowing_for(claims.looks, len(steps))
            .text("points")
        }
        for change, (before, after) in steps.items()
    ]
    caption = "One change at a time. The intervals hold together with 95%."
    return [Table(pd.DataFrame(lines), caption, f"single_changes{suffix}")] if lines else []


def _findings(claims: EncoderClaims, rows: pd.DataFrame, suffix: str) -> list[Finding]:
    is_fair, unsupervised = AUGMENTED in set(rows["method"]), rows[rows["method"].isin(UNSUPERVISED)]
    by_class, doubt = (
        rows[rows["method"] == (AUGMENTED if is_fair else "class")],
        "" if is_fair else TWO_CHANGES,
    )
    rival = unsupervised.groupby("method")["val_accuracy"].mean().idxmax() if len(unsupervised) else ""
    theirs = "the class loss's" + " with the same augmentation" * is_fair
    unlearned = f"No unsupervised encoder here beats the {claims.encoders.control_name(rows)} control."
    findings = [
        claims.compared(
            "unsupervised_matches",
            f"A well-made unsupervised loss can match the class loss{suffix}",
            "+1.0, −2.9 and +1.2 points for the best known; −0.1, −9.6 and −6.1 for SimCLR (Table 5.5)",
            f"Accuracy of the best unsupervised loss on validation images ({rival}), minus {theirs}",
            rows[rows["method"] == rival],
            by_class,
            doubt=doubt,
            untestable=unlearned if claims.encoders.doubt(unsupervised) else "",
        ),
        claims.compared(
            "supcon_beats_class",
            f"SupCon beats the class loss{suffix}",
            "Stated without figures (section 5.4)",
            f"SupCon's accuracy minus {theirs}",
            rows[rows["method"] == "SupCon"],
            by_class,
            doubt=doubt,
        ),
    ]
    return [finding for finding in findings if finding.interval.n]


def build(study: Study) -> Page:
    encoders = Encoders(study)
    claims = EncoderClaims(encoders, "losses")
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    page.sections.append(sample_pairs(encoders))
    for suffix, trained in encoders.parts(["train", "train.pairing", "train.loss", "train.augment_class"]):
        rows = encoders.main_task(trained).assign(method=_method)
        means = (
            rows.groupby("method")[["accuracy", "mi_class_bits"]]
            .mean()
            .sort_values("accuracy", ascending=False)
        )
        ranked = [
            f"{name} {row.accuracy:.1%} ({row.mi_class_bits:.2f} bits)" for name, row in means.iterrows()
        ]
        page.answer.append(
            f"By accuracy{suffix}, with same-class MI in brackets: {'; '.join(ranked)}.{encoders.baseline_text(rows)}"
        )
        page.findings += _findings(claims, rows, suffix)
        page.sections.append(
            PageSection(f"Each loss{suffix}", [_plot(encoders, rows, suffix), *_steps(claims, rows, suffix)])
        )
    page.sections += [curves(encoders), all_settings(encoders)]
    return page


open_settings = open_settings_by(build)
