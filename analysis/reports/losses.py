"""Is the best metric also the best objective? Lee (2023), Table 5.5."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoder_sections import all_settings, control_line, curves, sample_pairs
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.findings import ACCURACY_MARGIN, Finding, paired
from mi_ray.analysis.page import Page, PageSection, Plot
from mi_ray.analysis.study import Study

BACKGROUND = (
    "If same-class MI is the best sign of accuracy, training on it directly (the class loss) might be the best "
    "objective. It is compared here with SimCLR, which uses no labels; with SupCon, which uses labels and "
    "augmentation; and with BYOL and VICReg, which use neither labels nor negatives. "
)
UNSUPERVISED = ["SimCLR", "BYOL", "VICReg"]


def _method(rows: pd.DataFrame) -> pd.Series:
    pairing = rows["train.pairing"].replace({"simclr": "SimCLR", "supcon": "SupCon"})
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


def _findings(encoders: Encoders, rows: pd.DataFrame, suffix: str) -> list[Finding]:
    by_class, unsupervised = rows[rows["method"] == "class"], rows[rows["method"].isin(UNSUPERVISED)]
    rival = unsupervised.groupby("method")["val_accuracy"].mean().idxmax() if len(unsupervised) else ""
    findings = [
        Finding(
            f"A well-made unsupervised loss can match the class loss{suffix}",
            "+1.0, −2.9 and +1.2 points for the best known; −0.1, −9.6 and −6.1 for SimCLR (Table 5.5)",
            f"Accuracy of the best unsupervised loss on validation images ({rival}), minus the class loss's",
            paired(rows[rows["method"] == rival], by_class, "accuracy", 100),
            "not below",
            ACCURACY_MARGIN,
            "points",
            doubt="No unsupervised encoder here beats the untrained control."
            if encoders.doubt(unsupervised)
            else "",
        ),
        Finding(
            f"SupCon beats the class loss{suffix}",
            "Stated without figures (section 5.4)",
            "SupCon's accuracy minus the class loss's",
            paired(rows[rows["method"] == "SupCon"], by_class, "accuracy", 100),
            "above",
            ACCURACY_MARGIN,
            "points",
        ),
    ]
    return [finding for finding in findings if finding.interval.n]


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    page.sections.append(sample_pairs(encoders))
    for suffix, trained in encoders.parts(["train", "train.pairing", "train.loss"]):
        rows = encoders.main_task(trained).assign(method=_method)
        means = (
            rows.groupby("method")[["accuracy", "mi_class_bits"]]
            .mean()
            .sort_values("accuracy", ascending=False)
        )
        ranked = [
            f"{name} {row.accuracy:.1%} ({row.mi_class_bits:.2f} bits)" for name, row in means.iterrows()
        ]
        control = encoders.controls_of(rows)
        untrained = (
            f" The untrained control reaches {control['accuracy'].mean():.1%}." if len(control) else ""
        )
        page.answer.append(
            f"By accuracy{suffix}, with same-class MI in brackets: {', '.join(ranked)}.{untrained}"
        )
        page.findings += encoders.doubted(rows, _findings(encoders, rows, suffix))
        page.sections.append(PageSection(f"Each loss{suffix}", [_plot(encoders, rows, suffix)]))
    page.sections += [curves(encoders), all_settings(encoders)]
    return page
