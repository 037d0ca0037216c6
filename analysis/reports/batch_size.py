"""Does a small batch limit what is learned? Lee (2023), Fig. 5.9."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mi_ray.analysis import figures
from mi_ray.analysis.bits_held import READERS, has_readers
from mi_ray.analysis.claims import open_settings_by
from mi_ray.analysis.encoder_claims import BITS_HELD, EncoderClaims
from mi_ray.analysis.encoder_sections import all_settings, control_line, curves
from mi_ray.analysis.encoders import METHOD, Encoders, listed, title
from mi_ray.analysis.findings import Finding, judge
from mi_ray.analysis.metric_claim import NETWORK
from mi_ray.analysis.page import Block, Page, PageSection, Plot
from mi_ray.analysis.study import Study

BATCH = "train.batch_size"
BACKGROUND = (
    "With K pairs in a batch, the InfoNCE loss can never show more than log(2K−1) bits, and small batches are "
    "often thought to limit the encoder in the same way. Here encoders train with batches of different sizes, and "
    "are then all measured with one large batch. At equal epochs they see as many images, so a large batch gets "
    "fewer steps; at equal steps it sees more images. "
)
RULES = {
    "fixed": "is the same for every batch size",
    "sqrt": "grows as √K",
    "linear": "grows in proportion to K",
}


def _plot(encoders: Encoders, rows: pd.DataFrame, suffix: str) -> Plot:
    columns = ["accuracy", NETWORK, *(READERS if has_readers(rows) else ())]
    figure, panels = figures.panels(len(columns), 2, size=(4.2, 2.7))
    sizes, bits = np.sort(rows[BATCH].unique()), panels[1]
    for panel, column in zip(panels, columns, strict=True):
        figures.mean_line(panel, rows, BATCH, column, color=figures.colour(0), label="after training")
        control_line(panel, encoders, rows, column)
        figures.value_ticks(panel, list(sizes))
        panel.set(xlabel="training batch K (pairs)", ylabel=title(column))
    if "mi_train_bits" in rows:
        figures.mean_line(
            bits, rows, BATCH, "mi_train_bits", color=figures.colour(1), label="from the training loss"
        )
    bits.plot(sizes, np.log2(2 * sizes - 1), "--", color=figures.colour(2), label="log(2K−1)")
    truth = rows["label_entropy_bits"].mean()
    bits.axhline(truth, color="black", linewidth=0.8, label="true MI" if _is_cdp(rows) else "label entropy")
    bits.set(ylim=(0, truth + 1.2), ylabel="the paper's critic (bits)")
    figures.shared_legend(figure)
    rule = RULES[rows["train.lr_rule"].iloc[0]]
    caption = f"Means{suffix}; bands span the seeds. The learning rate {rule}. {' '.join(_steps(rows))}"
    return Plot(f"batch_size{suffix}", figure, caption.rstrip())


def _steps(rows: pd.DataFrame) -> list[str]:
    if "train_steps" not in rows:
        return []
    steps = rows.groupby(BATCH)["train_steps"].mean().iloc[[0, -1]]
    if steps.nunique() == 1:
        return [f"Each took {steps.iloc[0]:,.0f} steps."]
    return [f"Steps: {listed([f'{count:,.0f} at K={size}' for size, count in steps.items()])}."]


def _is_cdp(rows: pd.DataFrame) -> bool:
    return bool((rows["data.name"] == "cdp").all())


def _findings(
    claims: EncoderClaims, smallest: pd.DataFrame, largest: pd.DataFrame, suffix: str
) -> list[Finding]:
    small, large = smallest[BATCH].iloc[0], largest[BATCH].iloc[0]
    limit, doubt = (
        float(np.log2(2 * small - 1)),
        "Only one batch size has finished." if small == large else "",
    )
    line, no_room = limit + claims.rules["beyond_the_limit"].margin, ""
    if smallest["label_entropy_bits"].mean() <= line:
        no_room = "The labels hold no more than that limit."
    elif small < large and max(smallest[NETWORK].mean(), largest[NETWORK].mean()) <= line:
        no_room = f"K={large} does not pass that limit either, so the batch is not what holds it back."
    return [
        claims.compared(
            "beyond_the_limit",
            f"An encoder can hold more than its batch's limit of log(2K−1){suffix}",
            "About 6 bits at K=2, where the limit is 1.58 (Fig. 5.9)",
            f"Same-class MI by the paper's critic at K={small}, minus log(2K−1)",
            smallest,
            limit,
            NETWORK,
            untestable=no_room,
        ),
        claims.compared(
            "bits_unharmed",
            f"A small batch does not limit the information learned{suffix}",
            "About 6 bits at every K (Fig. 5.9)",
            f"Bits held of the label at K={small}, minus those at K={large}",
            smallest,
            largest,
            BITS_HELD,
            doubt=doubt,
        ),
        claims.compared(
            "accuracy_unharmed",
            f"A small batch does not limit accuracy{suffix}",
            "Over 96% at every K (Fig. 5.9)",
            f"Accuracy at K={small}, minus that at K={large}",
            smallest,
            largest,
            doubt=doubt,
        ),
    ]


def _answer(encoders: Encoders, rows: pd.DataFrame, beyond: Finding, suffix: str) -> str:
    words = {
        "supported": "goes beyond",
        "contradicted": "does not pass",
        "cannot tell": "may or may not pass",
    }
    means = rows.groupby(BATCH)[[NETWORK, "accuracy"]].mean()
    bits, (small, large) = means[NETWORK], means.index[[0, -1]]
    untestable = (
        f" As a claim about training, this is not testable here. {beyond.untestable}"
        if beyond.untestable
        else ""
    )
    return (
        f"An encoder trained with K={small}{suffix} {words[judge(beyond.interval, beyond.rule, beyond.margin)]} the "
        f"loss's limit: the paper's critic reads {bits[small]:.2f} bits, where log(2K−1) is "
        f"{np.log2(2 * small - 1):.2f}.{untestable} With K={large} it reads {bits[large]:.2f} bits, and the most is "
        f"{bits.max():.2f}, at K={bits.idxmax()}. Accuracy is {means['accuracy'][small]:.1%} at K={small} and "
        f"{means['accuracy'][large]:.1%} at K={large}.{encoders.baseline_text(rows)}"
    )


def build(study: Study) -> Page:
    encoders = Encoders(study)
    claims = EncoderClaims(encoders, "batch_size")
    page = Page(BACKGROUND + METHOD, [], summary=encoders.summary(), notices=encoders.notices())
    blocks: list[Block] = []
    for suffix, trained in encoders.parts([BATCH]):
        rows = encoders.main_task(trained).astype({NETWORK: float})
        small, large = rows[BATCH].min(), rows[BATCH].max()
        smallest, largest = rows[rows[BATCH] == small], rows[rows[BATCH] == large]
        findings = _findings(claims, smallest, largest, suffix)
        unpaired = f"The paper's critic has too few pairs to read{suffix}. Use more images."
        page.answer.append(
            _answer(encoders, rows, findings[0], suffix) if findings[0].interval.n else unpaired
        )
        case = suffix.strip(" ()")
        page.findings += [replace(each, case=case, notes=(*each.notes, *_steps(rows))) for each in findings]
        blocks.append(_plot(encoders, rows, suffix))
    page.sections = [PageSection("Batch size", blocks), curves(encoders), all_settings(encoders)]
    return page


open_settings = open_settings_by(build)
