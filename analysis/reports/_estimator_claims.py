"""The claims of Lee (2023), sections 4.3.1 and 4.3.3, on critics, estimators and kinds of data."""

from collections.abc import Iterable, Iterator

import pandas as pd

from mi_ray.analysis.claims import Claims
from mi_ray.analysis.findings import Finding
from mi_ray.analysis.reports._known_mi import DOMAINS, NAMES, error_finding, where
from mi_ray.analysis.study import Study

CLASSIC_BOUNDS = ("dv", "nwj", "infonce", "js", "mine")
SMILES = ("smile-1", "smile-5", "smile-inf")
LARGE_BITS = 8
# claim -> the critic that the joint one is said to beat
RIVAL_CRITICS = {
    "joint_critic": "separable",
    "joint_beats_bilinear": "bilinear",
    "joint_beats_inner": "inner",
}


class EstimatorClaims(Claims):
    def __init__(self, study: Study, frame: pd.DataFrame) -> None:
        super().__init__(study, "estimators")
        self.frame, self.joint = frame, where(frame, critic="joint")
        self.large = self.joint[self.joint["true_bits"] >= LARGE_BITS]

    def findings(self) -> list[Finding]:
        """Those that the finished trials speak to."""
        found: list[Finding] = []
        for domain in self.frame["domain"].unique():
            found += [*self._on_critics(domain), *self._on_estimators(domain), *self._on_data(domain)]
        return [finding for finding in found if finding.interval.n]

    def _difference(
        self,
        name: str,
        claim: str,
        section: str,
        quantity: str,
        sides: Iterable[pd.DataFrame],
        case: str = "",
        column: str = "error_bits",
    ) -> Finding:
        first, second = sides
        alike = ["estimator"] if set(first["estimator"]) & set(second["estimator"]) else []
        words = claim, f"Lee (2023), section {section}", quantity
        return error_finding(self, name, words, first, second, alike, case=case, column=column)

    def _on_critics(self, domain: str) -> Iterator[Finding]:
        on, section = DOMAINS[domain], "4.3.1, figure 4.4" if domain == "mixed" else "4.3.1"

        def against_joint(
            name: str,
            claim: str,
            critic: str,
            estimators: str | tuple[str, ...],
            case: str = on,
            of: str = "error",
        ) -> Finding:
            sides = (
                where(self.frame, domain=domain, estimator=estimators, critic=c) for c in (critic, "joint")
            )
            quantity = f"{of} with the {critic} critic − with the joint one"
            column = "error_bits" if of == "error" else "bounded_bits"
            return self._difference(name, claim, section, quantity, sides, case, column)

        for name, critic in RIVAL_CRITICS.items():
            claim = f"For NWJ and JS, the joint critic beats the {critic} one on {on}."
            yield against_joint(name, claim, critic, ("nwj", "js"))
        for critic in ("separable", "bilinear"):
            claim = f"InfoNCE is robust to a {critic} critic in place of the joint one, on {on}."
            yield against_joint("infonce_is_robust", claim, critic, "infonce", f"{critic}, {on}")
            if domain == "gaussian":
                claim = f"For MINE, the joint critic beats the {critic} one on {on}."
                yield against_joint("mine_needs_joint", claim, critic, "mine", critic)
        name, reads = ("is_low", "reads") if domain == "gaussian" else ("holds", "does not read")
        claim = f"With a bilinear critic, SMILE {reads} low on {on}."
        yield against_joint(f"bilinear_smile_{name}", claim, "bilinear", SMILES, of="estimate")

    def _on_estimators(self, domain: str) -> Iterator[Finding]:
        others = where(self.joint, domain=domain, estimator=CLASSIC_BOUNDS)
        if domain in ("gaussian", "text") and len(others):
            rival = others.groupby("estimator")["error_bits"].mean().idxmin()
            yield self._difference(
                "smile_is_best",
                f"SMILE beats the other estimators on {DOMAINS[domain]}.",
                "4.3.3",
                f"error of the best earlier bound ({NAMES[str(rival)]}) − of SMILE-5; joint critic",
                (where(self.joint, domain=domain, estimator=name) for name in (rival, "smile-5")),
                DOMAINS[domain],
            )
        if domain == "image":
            yield self._difference(
                "nwj_beats_smile",
                "On images with large MI, NWJ and MINE beat SMILE.",
                "4.3.3",
                f"error of SMILE-5 − of NWJ and MINE; joint critic, {LARGE_BITS} bits or more",
                (where(self.large, domain=domain, estimator=names) for names in ("smile-5", ["nwj", "mine"])),
            )

    def _on_data(self, domain: str) -> Iterator[Finding]:
        on = DOMAINS[domain]
        if domain in ("image", "text"):
            yield self._difference(
                "easier_than_gaussians",
                f"Estimates are more accurate on {on} than on Gaussians.",
                "4.3.1, figure 4.3",
                f"error on Gaussians − on {on}; joint critic, all estimators",
                (where(self.joint, domain=name) for name in ("gaussian", domain)),
                on,
            )
            yield self._difference(
                "dv_explodes",
                f"DV's error at large MI explodes on Gaussians, but not on {on}.",
                "4.3.1",
                f"DV's error on Gaussians − on {on}; joint critic, {LARGE_BITS} bits or more",
                (where(self.large, estimator="dv", domain=name) for name in ("gaussian", domain)),
                on,
            )
        if domain == "mixed":
            yield self._difference(
                "mixed_like_text",
                "Between an image and a text, estimates are as accurate as between two texts.",
                "4.3.1, figure 4.4",
                f"error on {on} − on text; joint critic, all estimators",
                (where(self.joint, domain=name) for name in (domain, "text")),
            )
