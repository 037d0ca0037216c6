"""A report's findings, each under the rule and margin that its sweep declared."""

import logging
from collections.abc import Callable
from typing import Any

import pandas as pd

from mi_ray.analysis.findings import Finding, Interval
from mi_ray.analysis.page import Page, Table
from mi_ray.analysis.study import Study
from mi_ray.config.claims import ClaimRule
from mi_ray.plugins import resolve


class Claims:
    def __init__(self, study: Study | None, report: str) -> None:
        self.looks = study.looks if study else None
        # A folder keeps the rules that it ran under. One that has none gets those of the built-in sweep.
        stored = study.manifest.claims if study and study.manifest.report == report else {}
        declared = resolve(f"mi_ray.sweeps.{report}:sweep").claims | stored
        self.rules = {name: ClaimRule(**keys) for name, keys in declared.items()}

    def finding(
        self, name: str, claim: str, published: str, quantity: str, interval: Interval, unit: str, **more: Any
    ) -> Finding:
        """`name` is the claim's key in the sweep's `claims`. `more` are further fields of the `Finding`."""
        rule, margin = self.rules[name].rule, self.rules[name].margin
        if more.get("linear"):
            more["linear"] = more["linear"].allowing_for(self.looks)
        interval = interval.allowing_for(self.looks)
        more |= {"looks": self.looks, "name": name}
        return Finding(claim, published, quantity, interval, rule, margin, unit, **more)


def open_settings_by(build: Callable[[Study], Page]) -> Callable[[Study], set[str]]:
    """A report's `open_settings`, which tells `decide` the settings that its undecided claims read."""

    def open_settings(study: Study) -> set[str]:
        try:
            findings = build(study).findings if len(study.results) else []
        except Exception as error:  # a changed space may defeat the analysis; the run must still end whole
            logging.getLogger("mi_ray").warning(f"No seed is added: the claims cannot be judged ({error!r}).")
            return set()
        return {name for finding in findings for each in finding.open_intervals for name in each.settings}

    return open_settings


def findings_table(findings: list[Finding]) -> Table:
    """The findings as numbers, for `tables/claims.csv`."""
    lines = [
        {"claim": each.claim, "published": each.published, "quantity": each.quantity, "unit": each.unit}
        | {"rule": each.rule, "margin": each.margin, "n": each.interval.n}
        | {
            f"{prefix}{name}": getattr(interval, end)
            for prefix, interval in zip(("", "linear_"), each.intervals, strict=False)
            for name, end in (("difference", "mean"), ("low", "low"), ("high", "high"))
        }
        | {"verdict": each.verdict, "seeds_needed": each.seeds_needed, "remarks": each.remarks}
        | {"limited_by_training": bool(each.limited), "name": each.name, "case": each.case}
        for each in findings
    ]
    return Table(pd.DataFrame(lines).astype({"seeds_needed": "Int64"}), name="claims")
