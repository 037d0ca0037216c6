"""Which training method gives the best encoder? Ours beside the published CIFAR-10 accuracies."""

import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoder_sections import all_settings, control_line, curves, sample_pairs
from mi_ray.analysis.encoders import METHOD, Encoders, listed, title
from mi_ray.analysis.page import Page, PageSection, Plot, Table
from mi_ray.analysis.study import Study

BACKGROUND = (
    "SimCLR and MoCo push different images apart. BYOL, SimSiam and DINO predict one view from another. Barlow "
    "Twins and VICReg keep the outputs varied and uncorrelated. SupCon and the supervised method use labels. "
)
# solo-learn's README: ResNet-18, 1,000 epochs, an online linear probe. The supervised figure is SupContrast's.
PUBLISHED = {
    "simclr": "90.74",
    "moco": "92.94",
    "byol": "92.58",
    "simsiam": "90.51",
    "barlow_twins": "92.10",
    "vicreg": "92.07",
    "dino": "89.52",
    "supcon": "93.82",
    "supervised": "95.0 (ResNet-50)",
}
SOURCE = (
    "The published figures are solo-learn's, for ResNet-18 after 1,000 epochs on CIFAR-10, from one run each; the "
    "supervised one is SupContrast's. "
)
DEPARTURES = (
    "They predate the recipes that solo-learn lists today, which the `paper` preset follows, and come from a probe "
    "trained alongside on augmented views. Here the probe is fitted afterwards, some training images are kept for "
    "validation, crops are bilinear, views share BatchNorm's statistics, MoCo has one queue, SupCon averages its "
    "positives outside the logarithm as its authors do, and the supervised rate falls along a cosine."
)
NOT_COMPARABLE = (
    "This run is not the `paper` preset at its full size, so its numbers cannot be held against them."
)


def _is_as_published(study: Study, rows: pd.DataFrame) -> bool:
    full = rows["data.name"].eq("cifar10") & rows["encoder.name"].eq("resnet18") & rows["data.limit"].isna()
    return study.manifest.preset == "paper" and bool(full.all()) and rows["train.epochs"].min() >= 500


def _table(encoders: Encoders, rows: pd.DataFrame) -> pd.DataFrame:
    shown = pd.concat([rows, *encoders.baselines_of(rows).values()])
    table = encoders.summary(shown).drop(columns="task")
    groups = [group for _, group in shown.groupby(["setting", "task"], sort=False)]
    if "knn_accuracy" in encoders.measures and not any("k-NN" in name for name in table):
        table["k-NN accuracy (%)"] = [
            figures.mean_and_spread(each["knn_accuracy"], 1, 100) for each in groups
        ]
    names = [each["method.name"].iloc[0] if "method.name" in each else None for each in groups]
    return table.assign(**{"published on CIFAR-10 (%)": [PUBLISHED.get(str(name), "–") for name in names]})


def _plot(encoders: Encoders, rows: pd.DataFrame) -> Plot:
    usual = [name for name in ("accuracy", "knn_accuracy", "mi_label_bits") if name in encoders.measures]
    columns = usual or encoders.measures[:3]
    figure, panels = figures.panels(len(columns), size=(3.0, 0.8 + 0.3 * rows["name"].nunique()))
    for panel, column in zip(panels, columns, strict=True):
        figures.dots(
            panel, {str(name): list(each) for name, each in rows.groupby("name", sort=False)[column]}
        )
        control_line(panel, encoders, rows, column, upright=True)
        panel.set_xlabel(title(column, rows))
    figures.shared_legend(figure)
    return Plot("methods", figure, f"Each dot is a seed, on the task {rows['task'].iloc[0]}.")


def _behind(encoders: Encoders, rows: pd.DataFrame) -> list[str]:
    control = encoders.controls_of(rows)
    if "accuracy" not in encoders.measures or control.empty:
        return []
    means = rows.groupby("name", sort=False)["accuracy"].mean()
    if not (names := list(means.index[means <= control["accuracy"].mean()])):
        return []
    advice = (
        " The stand-in's labels include colour and position, which views teach an encoder to ignore. For "
        "photographs, add --set data.name=images --set data.path=FOLDER."
    )
    on_stand_in = rows["data.name"].eq("cdp").all()
    return [
        f"Not above the untrained encoder, so their order says little: {listed(names)}.{advice * bool(on_stand_in)}"
    ]


def build(study: Study) -> Page:
    encoders = Encoders(study)
    rows = encoders.main_task(encoders.trained)
    if rows.empty or not encoders.measures:
        return Page(BACKGROUND, ["No trained encoder has a measure to compare."])
    table, answer = _table(encoders, rows), []
    if "accuracy" in encoders.measures:
        means = rows.groupby("name")["accuracy"].mean().sort_values(ascending=False)
        ranked = ", ".join(f"{name} {value:.1%}" for name, value in means.items())
        answer.append(f"By mean probe accuracy: {ranked}.{encoders.baseline_text(rows)}")
    caption = SOURCE + (DEPARTURES if _is_as_published(study, rows) else NOT_COMPARABLE)
    each = PageSection("Each method", [Table(table, caption, "methods"), _plot(encoders, rows)])
    sections = [each, sample_pairs(encoders), curves(encoders), all_settings(encoders)]
    return Page(
        BACKGROUND + METHOD, answer, [], sections, table, [*encoders.notices(), *_behind(encoders, rows)]
    )
