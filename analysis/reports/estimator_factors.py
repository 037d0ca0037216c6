"""How the error depends on critic depth, number of sources, dimension and nuisance."""

from dataclasses import dataclass, replace

import pandas as pd

from mi_ray.analysis.claims import Claims, open_settings_by
from mi_ray.analysis.figures import panels, shared_legend, value_ticks
from mi_ray.analysis.findings import Finding, Rule
from mi_ray.analysis.page import Page, PageSection, Plot
from mi_ray.analysis.reports import _known_mi as known_mi
from mi_ray.analysis.reports._known_mi import DOMAINS
from mi_ray.analysis.study import Study


@dataclass(frozen=True)
class Factor:
    name: str
    column: str
    label: str
    claim: str
    published: str
    rule: Rule | None = None  # for the error at the highest value minus the lowest. Unset: the sweep's
    needs: float = 0  # the claim is about values above this


FACTORS = {
    "critic.depth": Factor(
        "depth",
        "critic.depth",
        "critic depth",
        "A deeper critic is no more accurate",
        "correlations of −0.007, 0.059 and −0.001 (Lee 2023, section 4.3.2)",
    ),
    "data.sources": Factor(
        "sources",
        "data.sources",
        "number of sources",
        "Estimation fails when the sources are many",
        "above 4 for Gaussians, 25 for images and 36 for text (section 4.3.4)",
        needs=36,
    ),
    "data.side": Factor(
        "dimension",
        "dimension",
        "dimension (pixels)",
        "Dimension does not affect accuracy",
        "from 10² to 100² (section 4.3.5)",
    ),
    "data.nuisance": Factor(
        "nuisance",
        "data.nuisance",
        "nuisance strength η",
        "Estimation fails under strong nuisance",
        "when η is above 0.4 (section 4.3.6)",
        needs=0.4,
    ),
}
BACKGROUND = (
    " Here the true MI stays still while one factor changes: the critic's hidden layers; the number of "
    "independent sources that the MI is spread over; the size of the images; or the strength of a background "
    f"that x and y do not share. {known_mi.ERROR}"
)


def build(study: Study) -> Page:
    frame = known_mi.levels_of(study, list(FACTORS))
    frame["arm"] = frame["arm"].fillna("") if "arm" in frame else ""
    page = Page(known_mi.DATA + BACKGROUND, [], notices=known_mi.notices(frame))
    claims, lines = Claims(study, "estimator_factors"), []
    for key, factor in FACTORS.items():
        varied = frame[frame.groupby(["arm", "domain"])[key].transform("nunique") > 1]
        for domain, rows in varied.groupby("domain", sort=False):
            on, ends = DOMAINS[str(domain)], (rows[factor.column].min(), rows[factor.column].max())
            lowest, highest = (rows[rows[factor.column] == end] for end in ends)
            page.findings.append(_finding(claims, factor, on, lowest, highest))
            errors = [f"{end['error_bits'].mean():.2f}" for end in (lowest, highest)]
            page.answer.append(
                f"On {on}, as the {factor.label} goes from {ends[0]:g} to {ends[1]:g}, the mean error goes "
                f"from {errors[0]} to {errors[1]} bits."
            )
            values = {"factor": factor.label, "data": on, "values": f"{ends[0]:g} → {ends[1]:g}"}
            lines.append(values | {"error (bits)": " → ".join(errors)})
        if len(varied):
            page.sections.append(PageSection(factor.name.capitalize(), [_plot(factor, varied)]))
    if not lines:
        page.answer.append("No factor has two values among the finished trials, so none can be compared.")
    page.answer.append(known_mi.divergence(frame))
    page.summary = pd.DataFrame(lines) if lines else None
    headings = {factor.column: factor.name for factor in FACTORS.values()}
    page.sections.append(known_mi.accuracy_section(frame, headings))
    return page


def _finding(claims: Claims, factor: Factor, on: str, lowest: pd.DataFrame, highest: pd.DataFrame) -> Finding:
    low, high = lowest[factor.column].iloc[0], highest[factor.column].iloc[0]
    quantity = f"error at {high:g} − at {low:g} ({factor.name}); all estimators"
    words = f"{factor.claim}, on {on}.", factor.published, quantity
    too_low = f"The claim is about values above {factor.needs:g}." if high <= factor.needs else ""
    finding = known_mi.error_finding(
        claims, factor.name, words, highest, lowest, ["estimator"], too_low, case=on
    )
    return replace(finding, rule=factor.rule or finding.rule)


def _plot(factor: Factor, frame: pd.DataFrame) -> Plot:
    cases = list(frame.groupby(["domain", "true_bits"], sort=False))
    figure, all_axes = panels(len(cases), size=(3.2, 2.6))
    for axes, ((domain, bits), rows) in zip(all_axes, cases, strict=True):
        known_mi.estimator_lines(axes, rows, factor.column)
        value_ticks(axes, list(rows[factor.column]))
        axes.set(title=f"{DOMAINS[str(domain)]}, {bits:g} bit{'s' * (bits != 1)}", xlabel=factor.label)
    shared_legend(figure)
    caption = f"The estimate against the {factor.label}. Bands span the seeds; diverged trials are left out."
    return Plot(factor.name, figure, caption)


open_settings = open_settings_by(build)
