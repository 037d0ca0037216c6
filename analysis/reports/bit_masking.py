"""The report on the bit channel: does masking the lowest-entropy bits help on unfamiliar images?"""

import pandas as pd

from mi_ray.analysis.bits_held import READERS, has_readers, reading, rising_note
from mi_ray.analysis.claims import Claims, open_settings_by
from mi_ray.analysis.encoder_claims import SATURATED
from mi_ray.analysis.findings import UNTESTABLE, Finding, by_seed, paired
from mi_ray.analysis.page import Block, Notice, Page, PageSection, Plot, Table
from mi_ray.analysis.reports import _bit_figures as figures
from mi_ray.analysis.reports import _bit_tables as tables
from mi_ray.analysis.reports._bit_published import published_text
from mi_ray.analysis.study import Study
from mi_ray.config.bit_trial import QUARTER

SHORTEST_STUDIED = 64  # the paper found the bits of shorter codes too alike in entropy to compare masks
BACKGROUND = (
    "An encoder describes an image in a short code of bits. A distinguisher reads the code and must pick "
    "that image out of k candidates; accuracy is the share of games it wins, and guessing wins 1/k. A bit's "
    "entropy is 1 if it is on for half of the familiar images, and 0 if it never changes. Schoots & Cope "
    "(2023) report that on unfamiliar (shifted) images it helps to mask the bits of lowest entropy. "
    "A masked bit is replaced by a fixed value, and nothing is trained again."
)
RULES = {
    "paper": "the paper's rule, an 80% drop in loss",
    "code": "the rule of the authors' code, a loss 20% below that of random guesses",
    "none": "no rule",
}
# the other mask -> the claim, and which quarter that mask takes
LEADS = {
    "top": ("beats masking the highest-entropy bits", "the highest"),
    "random": ("beats masking random bits", "a random"),
    "none": ("beats masking none", "no"),
}
BANDS = "Lines are means; bands span the trials."


def build(study: Study) -> Page:
    results = study.results.astype({"in_distribution": bool, "converged": bool, "k": int, "code_length": int})
    keys = ["code_length", "k", *(axis for axis in study.axes if axis not in ("code_length", "k", "seed"))]
    trials = _familiar(results)
    converged = results[results["converged"]]
    doubt = "" if len(converged) else "No trial converged."
    kept = results if doubt else converged
    long_enough = kept[kept["code_length"] >= SHORTEST_STUDIED]
    studied = long_enough if len(long_enough) else kept
    leads = _leads(studied)
    claims = Claims(study, "bit_masking")
    findings = _findings(claims, leads, _familiar(kept), doubt)

    notices = []
    if doubt:
        notices.append("No trial converged, so all are shown and no verdict is given. Raise train.epochs.")
    if leads.empty:
        notices.append("No shifted images were evaluated. Add some with --set shifted.NAME=PATH.")
    if keys[2:]:
        notices.append(
            f"Verdicts and figures average over {', '.join(keys[2:])}; some tables set them apart."
        )
    scope = _scope(trials, kept, studied)
    sections = [
        _masking_section(claims, studied, kept, leads, keys),
        _class_section(claims, studied),
        _game_section(kept, keys),
        _entropy_section(_curve(study, "entropy", _familiar(kept)), kept),
        _convergence_section(trials, _curve(study, "loss", trials), keys),
    ]
    summary = tables.by_set(_at_quarter(studied), "accuracy", 3)
    answer = [*_answer(leads, findings), scope]
    summary = summary.rename(columns={"bits masked": "accuracy, 25% of bits masked"})
    return Page(BACKGROUND, answer, findings, [part for part in sections if part.blocks], summary, notices)


def _familiar(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each trial."""
    return rows[rows["in_distribution"] & (rows["strategy"] == "none")]


def _at_quarter(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["mask_fraction"].isin([0, QUARTER])]


def _curve(study: Study, name: str, trials: pd.DataFrame) -> pd.DataFrame:
    curve = study.curve(name).drop(columns=["code_length", "k"], errors="ignore")
    return curve.merge(trials[["trial_id", "code_length", "k"]], on="trial_id")


def _leads(rows: pd.DataFrame) -> pd.DataFrame:
    """For each trial and shifted set: the points by which masking the lowest quarter beats the others."""
    shifted = _at_quarter(rows[~rows["in_distribution"]]).set_index(["trial_id", "dataset"])
    bottom = shifted[shifted["strategy"] == "bottom"]
    leads = {
        f"over_{other}": 100 * (bottom["accuracy"] - shifted.loc[shifted["strategy"] == other, "accuracy"])
        for other in ("top", "random", "none")
    }
    return bottom.copy().assign(**leads).reset_index()  # the copy joins its many columns into blocks


def _lead(claims: Claims, leads: pd.DataFrame, other: str, doubt: str) -> Finding:
    """A set on which the other mask already wins every game leaves no room for a lead."""
    claim, mask = LEADS[other]
    theirs = (leads["accuracy"] - leads[f"over_{other}"] / 100).groupby(leads["dataset"]).mean()
    full = list(theirs.index[theirs >= SATURATED])
    saturated = f"Accuracy is {SATURATED:.0%} or more on {', '.join(full)}." if full else ""
    kept = leads[~leads["dataset"].isin(full)]
    rows = kept if len(kept) else leads
    return claims.finding(
        f"beats_{other}",
        f"On shifted images, masking the lowest-entropy bits {claim}.",
        published_text(other, leads["k"]),
        f"shifted accuracy with the lowest quarter masked, minus that with {mask} quarter masked",
        by_seed(rows, rows[f"over_{other}"]),
        "points",
        doubt=doubt,
        untestable="" if len(kept) else saturated,
        notes=(f"{saturated} That is left out.",) if full and len(kept) else (),
    )


def _findings(claims: Claims, leads: pd.DataFrame, familiar: pd.DataFrame, doubt: str) -> list[Finding]:
    is_saturated = familiar[["accuracy", "train_accuracy"]].astype(float).mean().min() >= SATURATED
    overfitting = claims.finding(
        "no_overfitting",
        "The game does not overfit.",
        "test accuracy is slightly the higher (Fig. 10)",
        "test minus training accuracy",
        paired(familiar, familiar.assign(accuracy=familiar["train_accuracy"]), "accuracy", 100),
        "points",
        doubt=doubt,
        untestable=f"Both are {SATURATED:.0%} or more, so the game is saturated." if is_saturated else "",
    )
    return [*(_lead(claims, leads, other, doubt) for other in LEADS), overfitting]


def _answer(leads: pd.DataFrame, findings: list[Finding]) -> list[str]:
    if leads.empty:
        return []
    words = {
        "supported": "Yes",
        "contradicted": "No",
        "cannot tell": "This run cannot tell",
        UNTESTABLE: "That is not testable here",
    }
    cells = leads.groupby(["dataset", "k"])[["over_top", "over_random", "over_none"]].mean()
    opening = "On shifted images, does masking the lowest-entropy quarter of the bits"
    others = ("masking the highest-entropy quarter", "masking a random quarter", "no mask")
    return [
        f"{opening if index == 0 else 'Does it'} "
        f"beat {other} by more than {finding.margin:g} point? {words[finding.verdict]}: {finding.measured}. "
        f"It is ahead in {(cells.iloc[:, index] > 0).sum()} of {len(cells)} pairs of a shifted set and a k."
        for index, (other, finding) in enumerate(zip(others, findings, strict=False))
    ]


def _scope(trials: pd.DataFrame, kept: pd.DataFrame, studied: pd.DataFrame) -> str:
    rules = "; ".join(RULES[rule] for rule in sorted(set(trials["convergence"])))
    used = studied["trial_id"].nunique()
    text = (
        f"{trials['converged'].sum()} of {len(trials)} trials converged ({rules}), "
        f"and {len(trials) - kept['trial_id'].nunique()} are excluded."
    )
    if short := kept["trial_id"].nunique() - used:
        text += (
            f" As in the paper, masks are compared on codes of {SHORTEST_STUDIED} bits or more: "
            f"{used} trials, without {short} of shorter codes."
        )
    return text


def _masking_section(
    claims: Claims, studied: pd.DataFrame, kept: pd.DataFrame, leads: pd.DataFrame, keys: list[str]
) -> PageSection:
    quarter = studied[studied["mask_fraction"] == QUARTER]
    blocks: list[Block] = [
        "Every mask plays the same games. With all bits masked, the distinguisher can only guess.",
        Plot("masking", figures.masking_curves(studied), f"Accuracy as bits are masked (Fig. 11). {BANDS}"),
    ]
    if studied["k"].nunique() > 1:
        blocks.append(
            Plot("masking_by_k", figures.masking_curves(studied, "k"), "The same for each k (Fig. 12).")
        )
    if kept["code_length"].nunique() > 1:
        figure = figures.masking_curves(kept, "code_length")
        blocks.append(Plot("masking_by_code_length", figure, "The same for every code length (Fig. 13)."))
    for k, rows in quarter.groupby("k"):
        caption = (
            f"k = {k}: change in accuracy from masking a quarter of the bits, in points, ± its standard "
            "deviation over trials (Tables 3 to 6). Positive is a gain."
        )
        blocks.append(Table(tables.by_set(rows, "accuracy_change", 1, 100), caption, f"change_k{k}"))
    if len(leads):
        caption = "The two verdicts for each shifted set, in points. The intervals hold together with 95%."
        contrasts = tables.contrasts(leads, ["dataset", "k", *keys[2:]], claims)
        blocks.append(Table(contrasts, caption, "contrasts"))
        caption = (
            "Change from masking a quarter, against distance out of distribution: unmasked accuracy on "
            "familiar images minus that on the shifted set (Fig. 14). Distance comes from separate games, "
            "so the axes do not share one draw's luck. Bars are standard deviations over trials."
        )
        figure = figures.change_against_distance(quarter[~quarter["in_distribution"]])
        blocks.append(Plot("change_against_distance", figure, caption))
    return PageSection("Masking", blocks)


def _class_gap(claims: Claims, name: str, rows: pd.DataFrame) -> str:
    bottom, top = (rows[rows["strategy"] == strategy] for strategy in ("bottom", "top"))
    gaps = [paired(bottom, top, column) for column in (READERS if has_readers(rows) else ["mi_class_bits"])]
    more = {"linear": gaps[1]} if has_readers(rows) else {"doubt": "One reader alone gives no verdict."}
    gap = claims.finding(
        "classes_in_top_bits", "", "", "", gaps[0], "bits", notes=tuple(rising_note(rows)), **more
    )
    words = reading(gap.interval, gap.linear, gap.margin) if gap.linear else "not told by two readers"
    return (
        f"{name}: without the lowest quarter minus without the highest is {gap.measured}: {words}. That the "
        f"high-entropy bits hold over {gap.margin:g} bits more: {gap.verdict}. {gap.remarks}"
    ).rstrip()


def _class_section(claims: Claims, studied: pd.DataFrame) -> PageSection:
    title = "Where the class information sits"
    rows = studied.dropna(subset="mi_class_bits") if "mi_class_bits" in studied else studied.iloc[:0]
    if rows.empty:
        return PageSection(title, [])
    blocks: list[Block] = [
        "Same-class MI (Lee, 2023) is the information that the codes of two images of one class share, here "
        "a lower bound on held-out images. If class information sits in the high-entropy bits, masking them "
        "costs more of it than masking the low-entropy bits does. That is judged on the bits of the label, which the "
        "best and the linear reader must agree on.",
        Table(
            tables.by_set(rows, "mi_class_bits", 2),
            "Same-class MI in bits of what a 25% mask leaves, ± its standard deviation over trials.",
            "class_mi",
        ),
    ]
    blocks += [_class_gap(claims, str(name), own) for name, own in rows.groupby("dataset", sort=False)]
    if saturated := int(rows["mi_class_saturated"].astype(bool).sum()):
        blocks.append(
            Notice(f"{saturated} of {len(rows)} estimates sit at their ceiling, which hides differences.")
        )
    return PageSection(title, blocks)


def _game_section(kept: pd.DataFrame, keys: list[str]) -> PageSection:
    familiar, unmasked = _familiar(kept), kept[kept["strategy"] == "none"]
    blocks: list[Block] = [
        "The ceiling is what a perfect distinguisher would win of the same games: it can only guess among "
        "candidates that share a codeword. Any shortfall from it is the distinguisher's.",
        Table(tables.accuracy(familiar, keys), "Unmasked accuracy on familiar images (Table 1).", "accuracy"),
        Table(tables.under_shift(unmasked), "Unmasked accuracy on each set, over all code lengths.", "sets"),
        Plot(
            "training_against_test",
            figures.training_against_test(familiar),
            f"Accuracy on training and test images, both without augmentation or noise (Fig. 10). {BANDS}",
        ),
    ]
    return PageSection("The game without masks", blocks)


def _entropy_section(entropies: pd.DataFrame, kept: pd.DataFrame) -> PageSection:
    shares = (entropies["entropy_bits"] < 0.8).groupby(entropies["code_length"]).mean()
    listing = ", ".join(f"{share:.0%} at {length} bits" for length, share in shares.items())
    caption = f"Each code's bits, sorted by entropy on validation images (Fig. 9). {BANDS}"
    theory = (
        "In theory, bits are best spent at a frequency of one half, where entropy is highest (appendix A)."
    )
    blocks: list[Block] = [
        f"The share of bits with an entropy under 0.8 is {listing}. The paper saw few in short codes.",
        Plot("entropy_percentiles", figures.entropy_percentiles(entropies), caption),
        Plot("win_probability", figures.theory(sorted(set(kept["k"]))), theory),
    ]
    return PageSection("Entropy of the bits", blocks)


def _convergence_section(trials: pd.DataFrame, losses: pd.DataFrame, keys: list[str]) -> PageSection:
    blocks: list[Block] = [Plot("training_loss", figures.learning_curves(losses), f"Training loss. {BANDS}")]
    if len(failed := trials[~trials["converged"]]):
        caption = "Trials that did not converge. They stay in results.csv; `convergence` sets the rule."
        blocks.append(Table(tables.unconverged(failed, keys), caption, "not_converged"))
    return PageSection("Convergence", blocks)


open_settings = open_settings_by(build)
