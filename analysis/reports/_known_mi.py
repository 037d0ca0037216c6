"""What the reports on data of known MI have in common."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.figures import GREY, colour, mean_and_spread, mean_line, short
from mi_ray.analysis.findings import Finding, Interval, paired
from mi_ray.analysis.page import PageSection, Table
from mi_ray.analysis.reports._plateau import PUBLISHED_STEPS, RULE, limit_of_training, rises
from mi_ray.analysis.stats.columns import flagged
from mi_ray.analysis.study import Study
from mi_ray.config.estimator_names import CRITIC_NAMES, ESTIMATOR_NAMES, ESTIMATORS, RUNAWAY_BITS

NAMES = {name: estimator.title for name, estimator in ESTIMATORS.items()}
DOMAINS = {"gaussian": "Gaussians", "image": "images", "text": "text", "mixed": "images with text"}
DATA = (
    "Mutual information (MI) is how much one variable tells about another, in bits. An estimator can be "
    "checked only where the true MI is known: in correlated Gaussians, or in pairs of images or texts that "
    "show different items and share nothing but their classes. Most estimators train a network, the critic, "
    "to tell true pairs from shuffled ones. Each batch is fresh, and is scored before the critic learns from "
    "it."
)
ERROR = (
    "Error is the root mean square distance of one batch's estimate from the stated MI, over the last "
    f"quarter of a level's steps. It is capped at {RUNAWAY_BITS:g} bits, which is also what a diverged level "
    f"counts as. {RULE}"
)
_LIMITS = {"saturated": "read their estimator's ceiling", "diverged": "diverged"}
_NUMBERS = (
    "mi_bits",
    "rmse_bits",
    "mean_bits",
    "bias_bits",
    "variance_square_bits",
    "mse_square_bits",
    "true_low_bits",
    "class_error",
)


def levels_of(study: Study, shown: Sequence[str]) -> pd.DataFrame:
    """One row per trial and level. `variant` names the swept settings that the report has not `shown`."""
    frame = study.results.copy()
    for column in _NUMBERS:
        frame[column] = frame[column].astype(float) if column in frame else np.nan
    frame["diverged"] = frame["diverged"].astype(bool)
    frame["error_bits"] = frame["rmse_bits"].clip(upper=RUNAWAY_BITS).mask(frame["diverged"], RUNAWAY_BITS)
    frame["estimate_bits"] = frame["mi_bits"].mask(frame["diverged"])
    frame["saturated"] = flagged(frame, "saturated")
    frame["critic"] = frame["critic.name"]
    frame["domain"] = frame["data.domain"]
    frame["rise_bits"] = rises(frame, study.curve("staircase"))
    frame["bounded_bits"] = frame["mi_bits"].clip(-RUNAWAY_BITS, frame["true_bits"] + RUNAWAY_BITS)
    known = {"seed", "arm", "estimator", "data.domain", *shown}
    by_arm = frame["arm"].fillna("") if "arm" in frame else frame["domain"]
    axes = [key for key in study.axes if key in frame and key not in known]
    varied = [key for key in axes if frame[key].astype(str).groupby(by_arm).nunique().max() > 1]
    frame["variant"] = [
        ", ".join(f"{key}={short(row[key])}" for key in varied) for _, row in frame.iterrows()
    ]
    order = {"domain": list(DOMAINS), "estimator": ESTIMATOR_NAMES, "critic": (*CRITIC_NAMES, "none")}
    return frame.sort_values(
        list(order), key=lambda names: names.map(order[str(names.name)].index), kind="stable"
    )


def where(frame: pd.DataFrame, **wanted: object) -> pd.DataFrame:
    for column, value in wanted.items():
        frame = frame[frame[column].isin(value if isinstance(value, tuple | list) else [value])]
    return frame


def _finished_by_both(first: pd.DataFrame, second: pd.DataFrame, alike: Sequence[str]) -> list[pd.DataFrame]:
    keys = ["seed", "true_bits", "variant", *alike]
    common = first[keys].drop_duplicates().merge(second[keys].drop_duplicates())
    return [first.merge(common), second.merge(common)]


def more_error(first: pd.DataFrame, second: pd.DataFrame, alike: Sequence[str] = ()) -> Interval:
    """`first`'s error minus `second`'s, over the cases that both have finished."""
    first, second = _finished_by_both(first, second, alike)
    return paired(first, second, "error_bits")


def error_finding(
    claims: Claims,
    name: str,
    words: tuple[str, str, str],
    first: pd.DataFrame,
    second: pd.DataFrame,
    alike: Sequence[str] = (),
    untestable: str = "",
    *,
    case: str = "",
    column: str = "error_bits",
) -> Finding:
    """On `more_error`, without the cases in which both sides are held at one limit: there, nothing can differ.

    `words` are the claim, where it was published, and the quantity. `column` may take the error's place.
    """
    keys = ["true_bits", "variant", *alike]
    sides = _finished_by_both(first, second, alike)
    notes: tuple[str, ...] = ()
    for flag, what in _LIMITS.items():
        held = [side.groupby(keys)[flag].all().loc[lambda flags: flags].index for side in sides]
        cases = held[0].intersection(held[1])
        kept = [side[~side.set_index(keys).index.isin(cases)] for side in sides]
        if len(cases) and kept[0].empty:
            untestable = f"Both sides {what}."
        elif len(cases):
            sides, notes = kept, (*notes, f"{len(cases)} case(s) in which both sides {what} are left out.")
    if (diverged := pd.concat([side["diverged"] for side in sides])).any():
        notes += (f"{diverged.sum()} of its {len(diverged)} levels diverged.",)
        if column != "error_bits":  # to diverge is to err, but not to read high or low
            untestable = untestable or "A critic that diverges gives no estimate."
    interval, limited = paired(sides[0], sides[1], column), "" if untestable else limit_of_training(*sides)
    return claims.finding(
        name, *words, interval, "bits", untestable=untestable, notes=notes, case=case, limited=limited
    )


def notices(frame: pd.DataFrame) -> list[str]:
    found = []
    for domain, rows in frame[frame["true_low_bits"] < frame["true_bits"]].groupby("domain", sort=False):
        worst = rows.loc[(rows["true_bits"] - rows["true_low_bits"]).idxmax()]
        found.append(
            f"For {DOMAINS[str(domain)]}, the stated MI is an upper bound where the classes overlap, so part "
            "of a negative bias may be no error. At worst, a linear classifier misreads "
            f"{worst['class_error']:.1%} of held-out items, which places a stated {worst['true_bits']:g} "
            f"bits between about {worst['true_low_bits']:.2f} and {worst['true_bits']:g}."
        )
    if frame["true_low_bits"].isna().any():
        found.append("After an encoder, the stated MI is an upper bound: it may have dropped information.")
    steps = frame.loc[frame["critic"] != "none", "staircase.steps"].min()
    if steps < PUBLISHED_STEPS:
        found.append(
            f"Critics had {steps:,} steps at each level, against the paper's {PUBLISHED_STEPS:,}. "
            "A verdict whose critics had reached no plateau is marked as limited by training."
        )
    return found


def divergence(frame: pd.DataFrame) -> str:
    trials = frame.groupby("trial_id")["diverged"].any()
    if not trials.any():
        return "No trial diverged."
    cases = frame[frame["diverged"]].groupby("critic", sort=False)["estimator"].unique()
    listing = "; ".join(
        f"{', '.join(map(NAMES.__getitem__, names))} (critic: {c})" for c, names in cases.items()
    )
    return (
        f"{trials.sum()} of {len(trials)} trials diverged: {listing}. That is, an estimate was not finite, "
        f"or a level ended more than {RUNAWAY_BITS:g} bits above the truth or below zero."
    )


def label_of(rows: pd.DataFrame, name: str) -> str:
    return f"{name}, {variant}" if (variant := rows["variant"].iloc[0]) else name


def estimator_lines(axes: Axes, frame: pd.DataFrame, x: str) -> None:
    """The estimate against `x`, one line for each estimator, beside the truth."""
    for (name, variant), rows in frame.groupby(["estimator", "variant"], sort=False):
        style = ("-", "--", ":", "-.")[list(frame["variant"].unique()).index(variant) % 4]
        shade = colour(ESTIMATOR_NAMES.index(str(name)))
        mean_line(
            axes, rows, x, "estimate_bits", label=label_of(rows, NAMES[str(name)]), color=shade, ls=style
        )
    truth = frame.groupby(x)["true_bits"].mean()
    axes.plot(truth.index, truth, "--", color=GREY, label="stated MI")
    axes.set_ylim(bottom=min(0.0, axes.get_ylim()[0]))
    axes.set_ylabel("estimate (bits)")


def accuracy_section(frame: pd.DataFrame, settings: dict[str, str]) -> PageSection:
    """Bias, variance and MSE for each case. `settings` maps further columns to their headings."""
    keys = {"domain": "data", **settings, "variant": "other settings", "estimator": "estimator"}
    keys = {key: heading for key, heading in keys.items() if (frame[key] != "").any()}
    lines = []
    for case, rows in frame.groupby([*keys, "true_bits"], sort=False, dropna=False):
        steady = rows[~rows["diverged"]]
        lines.append(
            dict(zip([*keys.values(), "stated MI (bits)"], case, strict=True))
            | {
                "estimator": NAMES[rows["estimator"].iloc[0]],
                "stated MI is": "exact" if (rows["truth"] == "exact").all() else "an upper bound",
                "kind": {"lower_bound": "lower bound", "plug_in": "plug-in"}[rows["kind"].iloc[0]],
                "estimate (bits)": mean_and_spread(steady["mi_bits"]),
                "bias (bits)": round(steady["bias_bits"].mean(), 3),
                "variance (bits²)": round(steady["variance_square_bits"].mean(), 3),
                "MSE (bits²)": round(steady["mse_square_bits"].mean(), 3),
                "diverged": f"{len(rows) - len(steady)} of {len(rows)}",
            }
        )
    caption = (
        "Means over the seeds that did not diverge. The estimate (± its deviation over seeds) is of a "
        "level's last quarter. Bias, variance and mean squared error take all its steps, as the authors' "
        "logs do."
    )
    return PageSection("Bias, variance and MSE", [Table(pd.DataFrame(lines), caption, "accuracy")])
