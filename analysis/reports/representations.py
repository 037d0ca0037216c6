"""MI through invertible networks, through a trained encoder, and layer by layer."""

import pandas as pd

from mi_ray.analysis.claims import Claims, open_settings_by
from mi_ray.analysis.figures import panels, shared_legend, short
from mi_ray.analysis.findings import Finding
from mi_ray.analysis.page import Page, PageSection, Plot
from mi_ray.analysis.reports import _known_mi as known_mi
from mi_ray.analysis.reports._known_mi import DOMAINS, error_finding, where
from mi_ray.analysis.study import Study

RAW, LAST = "raw", "encoder"
FLOWS = {"maf": "MAF", "realnvp": "RealNVP", "irevnet": "i-RevNet"}
BACKGROUND = (
    " Here x and y first pass through a network. An invertible one (MAF, RealNVP, i-RevNet; random weights) "
    "cannot change the MI. An encoder, trained to name each tile's class, can only lose some, so an estimate "
    "that rises from layer to layer shows information becoming easier to read, not more of it. "
    f"{known_mi.ERROR}"
)


def build(study: Study) -> Page:
    frame = known_mi.levels_of(study, ["through", "encoder.layer"])
    named = frame["through"].fillna("none").map({"none": RAW, **FLOWS, "encoder": LAST})
    layers = frame["encoder.layer"] if "encoder.layer" in frame else pd.Series(None, frame.index)
    frame["input"] = named.mask((named == LAST) & layers.notna() & (layers != "none"), layers)
    before = named.map({name: place - 4 for place, name in enumerate([RAW, *FLOWS.values()])})
    frame["place"] = before.fillna(frame.get("layer_position", 0))
    frame = frame.sort_values("place", kind="stable")

    page = Page(known_mi.DATA + BACKGROUND, [], notices=known_mi.notices(frame))
    claims, lines = Claims(study, "representations"), []
    for (domain, nuisance), rows in frame.groupby(["domain", "data.nuisance"], sort=False):
        on = DOMAINS[str(domain)] + (f" with backgrounds (η = {nuisance:g})" if nuisance else "")
        errors = rows.groupby("input", sort=False)["error_bits"].mean()
        listing = "; ".join(f"{name} {error:.2f}" for name, error in errors.items())
        page.answer.append(f"On {on}, the mean error in bits is: {listing}.{_accuracy(rows)}")
        page.findings += _findings(claims, rows, on, has_nuisance=bool(nuisance))
        plot = _plot(rows, on, f"{domain}_nuisance_{nuisance:g}" if nuisance else str(domain))
        page.sections.append(PageSection(on[0].upper() + on[1:], [plot]))
        lines += [
            {"data": on, "input": name, "error (bits)": f"{error:.2f}"} for name, error in errors.items()
        ]
    page.answer.append(known_mi.divergence(frame))
    page.summary = pd.DataFrame(lines)
    page.sections.append(known_mi.accuracy_section(frame, {"data.nuisance": "nuisance", "input": "input"}))
    return page


def _accuracy(rows: pd.DataFrame) -> str:
    if "source_accuracy" not in rows or rows["source_accuracy"].isna().all():
        return ""
    return f" The encoder names {rows['source_accuracy'].astype(float).mean():.1%} of fresh tiles rightly."


def _findings(claims: Claims, rows: pd.DataFrame, on: str, has_nuisance: bool) -> list[Finding]:
    findings = []

    def add(name: str, claim: str, figure: str, worse: str, better: str, case: str = "") -> None:
        words = (
            f"{claim}, on {on}.",
            f"Lee (2023), figure {figure}",
            f"error for {worse} − for {better}; all estimators",
        )
        sides = where(rows, input=worse), where(rows, input=better)
        findings.append(error_finding(claims, name, words, *sides, ["estimator"], case=case))

    for flow in FLOWS.values():
        add(
            "through_a_flow",
            f"The estimate holds through a random {flow}",
            "4.10",
            flow,
            RAW,
            f"{flow}, {on}",
        )
    if has_nuisance:
        add("encoder_helps", "A trained encoder makes the estimate more accurate", "4.11", RAW, LAST)
    else:
        add("through_an_encoder", "The estimate holds through a trained encoder", "4.10", LAST, RAW)
    if len(inner := rows[~rows["input"].isin([RAW, LAST, *FLOWS.values()])]):
        add(
            "top_layers",
            "Top layers give a tighter estimate than low ones",
            "4.12",
            inner["input"].iloc[0],
            LAST,
        )
    return [finding for finding in findings if finding.interval.n]


def _plot(rows: pd.DataFrame, on: str, name: str) -> Plot:
    inputs, levels = list(rows["input"].unique()), list(rows.groupby("true_bits"))
    rows_by_level = [(bits, level.assign(x=level["input"].map(inputs.index))) for bits, level in levels]
    figure, all_axes = panels(len(levels), columns=3, size=(max(3.2, 0.22 * len(inputs)), 2.8))
    for axes, (bits, level) in zip(all_axes, rows_by_level, strict=True):
        known_mi.estimator_lines(axes, level, "x")
        axes.set_xticks(range(len(inputs)), map(short, inputs), rotation=90 if len(inputs) > 5 else 0)
        axes.set_title(f"{on}: {bits:g} bits")
    shared_legend(figure)
    caption = (
        f"The estimate for each input to the critic; '{LAST}' is its last layer. "
        "Bands span the seeds; diverged trials are left out."
    )
    return Plot(f"through_{name}", figure, caption)


open_settings = open_settings_by(build)
