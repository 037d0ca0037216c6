"""Does a small batch limit what is learned? Lee (2023), Fig. 5.9."""

import numpy as np
import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.encoder_sections import all_settings, control_line, curves
from mi_ray.analysis.encoders import METHOD, Encoders, title
from mi_ray.analysis.findings import ACCURACY_MARGIN, BITS_MARGIN, Finding, by_seed, paired
from mi_ray.analysis.page import Block, Page, PageSection, Plot
from mi_ray.analysis.study import Study

BATCH = "train.batch_size"
BACKGROUND = (
    "With K pairs in a batch, the InfoNCE loss can never show more than log(2K−1) bits, and small batches are "
    "often thought to limit the encoder in the same way. Here encoders see the same number of images in batches "
    "of different sizes, and are then all measured with one large batch. "
)
RULES = {
    "fixed": "is the same for every batch size",
    "sqrt": "grows as √K",
    "linear": "grows in proportion to K",
}


def _plot(encoders: Encoders, rows: pd.DataFrame, suffix: str) -> Plot:
    figure, (accuracy, bits) = figures.panels(2, size=(4.2, 3.0))
    sizes = np.sort(rows[BATCH].unique())
    figures.mean_line(accuracy, rows, BATCH, "accuracy", color=figures.colour(0))
    figures.mean_line(bits, rows, BATCH, "mi_class_bits", color=figures.colour(0), label="after training")
    if "mi_train_bits" in rows:
        figures.mean_line(
            bits, rows, BATCH, "mi_train_bits", color=figures.colour(1), label="from the training loss"
        )
    bits.plot(sizes, np.log2(2 * sizes - 1), "--", color=figures.colour(2), label="log(2K−1)")
    truth = rows["label_entropy_bits"].mean()
    bits.axhline(truth, color="black", linewidth=0.8, label="true MI" if _is_cdp(rows) else "label entropy")
    for panel, column in ((accuracy, "accuracy"), (bits, "mi_class_bits")):
        control_line(panel, encoders, rows, column)
        figures.value_ticks(panel, list(sizes))
        panel.set(xlabel="training batch K (pairs)", ylabel=title(column))
    bits.set(ylim=(0, truth + 1.2), ylabel="MI (bits)")
    figures.shared_legend(figure)
    rule = RULES[rows["train.lr_rule"].iloc[0]]
    return Plot(
        f"batch_size{suffix}", figure, f"Means{suffix}; bands span the seeds. The learning rate {rule}."
    )


def _is_cdp(rows: pd.DataFrame) -> bool:
    return bool((rows["data.name"] == "cdp").all())


def _findings(smallest: pd.DataFrame, largest: pd.DataFrame, suffix: str) -> list[Finding]:
    small, large = smallest[BATCH].iloc[0], largest[BATCH].iloc[0]
    has_room = smallest["label_entropy_bits"].mean() > np.log2(2 * small - 1) + BITS_MARGIN
    return [
        Finding(
            f"An encoder can hold more than its batch's limit of log(2K−1){suffix}",
            "About 6 bits at K=2, where the limit is 1.58 (Fig. 5.9)",
            f"Same-class MI at K={small}, minus log(2K−1)",
            by_seed(smallest, smallest["mi_class_bits"] - np.log2(2 * small - 1)),
            "above",
            BITS_MARGIN,
            "bits",
            doubt="" if has_room else "The labels hold no more than that limit.",
        ),
        Finding(
            f"A small batch does not limit the information learned{suffix}",
            "About 6 bits at every K (Fig. 5.9)",
            f"Same-class MI at K={small}, minus that at K={large}",
            paired(smallest, largest, "mi_class_bits"),
            "not below",
            BITS_MARGIN,
            "bits",
            doubt="Only one batch size has finished." if small == large else "",
        ),
        Finding(
            f"A small batch does not limit accuracy{suffix}",
            "Over 96% at every K (Fig. 5.9)",
            f"Accuracy at K={small}, minus that at K={large}",
            paired(smallest, largest, "accuracy", 100),
            "not below",
            ACCURACY_MARGIN,
            "points",
            doubt="Only one batch size has finished." if small == large else "",
        ),
    ]


def build(study: Study) -> Page:
    encoders = Encoders(study)
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    blocks: list[Block] = []
    for suffix, trained in encoders.parts([BATCH]):
        rows = encoders.main_task(trained)
        small, large = rows[BATCH].min(), rows[BATCH].max()
        smallest, largest = rows[rows[BATCH] == small], rows[rows[BATCH] == large]
        findings = encoders.doubted(rows, _findings(smallest, largest, suffix))
        beyond = {
            "supported": "goes beyond",
            "contradicted": "does not pass",
            "cannot tell": "may or may not pass",
        }
        means = rows.groupby(BATCH)["mi_class_bits"].mean()
        page.answer.append(
            f"An encoder trained with K={small}{suffix} {beyond[findings[0].verdict]} the loss's limit: it holds "
            f"{means[small]:.2f} bits, where log(2K−1) is {np.log2(2 * small - 1):.2f}. Against the untrained "
            f"control that is {encoders.over_control(smallest, 'mi_class_bits').text('bits')}. With K={large} it "
            f"holds {means[large]:.2f} bits, and the most is {means.max():.2f}, at K={means.idxmax()}. Accuracy is "
            f"{smallest['accuracy'].mean():.1%} at K={small} and {largest['accuracy'].mean():.1%} at K={large}."
        )
        page.findings += findings
        blocks.append(_plot(encoders, rows, suffix))
    page.sections = [PageSection("Batch size", blocks), curves(encoders), all_settings(encoders)]
    return page
