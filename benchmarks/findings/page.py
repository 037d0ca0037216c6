"""Makes docs/findings.md from the stored summaries."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from benchmarks.findings.claims import CHAPTER_5, PAPERS, PublishedClaim
from benchmarks.findings.runs import RUNS
from benchmarks.findings.summaries import Summary

PAGE = Path(__file__).parents[2] / "docs/findings.md"
OPENING = """\
# Findings

Each published claim beside what mi-ray measures in small CPU runs. A verdict speaks for its own setting, not the
paper's. Ours is the difference that tests the claim, with its 95% interval; [the rules](methods.md#verdicts) need all
of that beyond a margin, mostly 1 point or 0.1 bit. Each run links to its command, commit, machine and remarks.
An open row with no count of seeds lies on its margin, or compares pretrained networks and needs more of those.

```sh
python -m benchmarks.findings list                             # each run's data and cost
python -m benchmarks.findings run losses-cifar --cifar10 DIR   # resumes; rewrites this page
```
"""
DATA = """
## Data

All but MNIST were class-balanced subsets, so full sets will give other figures.

| Option | Used | Made and labelled by | Source |
| --- | --- | --- | --- |
| `--mnist` | All | LeCun, Cortes and Burges | torchvision |
| `--cifar10` | 18,000 images | Krizhevsky, Nair and Hinton (2009) | torchvision |
| `--pacs-art` | 602 images a domain | Li, Yang, Song and Hospedales (2017) | \
GitHub: `MachineLearning2020/Homework3-PACS` |
| `--imdb` | 3,000 BERT embeddings | Lee and Rhee (2024), of reviews from Maas et al. (2011), labelled by their \
writers' ratings | GitHub: `kyungeun-lee/mibenchmark` |
| `--histology` | 1,504 grey tiles | Kather et al. (2016) | doi:10.5281/zenodo.53169 |
| `--plant-village` | 1,500 images | Hughes and Salathé (2015) | arXiv:1511.08060 |
"""


def _interval(finding: dict[str, Any], reader: str, unit: str) -> str:
    numbers = [finding.get(f"{reader}{key}") for key in ("difference", "low", "high")]
    digits = 1 if finding["unit"] == "points" and (numbers[2] or 0) - (numbers[1] or 0) > 2 else 2
    mean, low, high = (None if each is None else f"{each:+.{digits}f}".replace("-", "−") for each in numbers)
    return f"{mean}{unit}" + (f" [{low}, {high}]" if low else "")


def _figure(finding: dict[str, Any], with_case: bool, with_unit: bool) -> str:
    if finding.get("difference") is None:
        return "not measured"
    case = f"{finding['case']}: " if with_case and finding["case"] else ""
    unit = f" {finding['unit']}" if with_unit and finding["unit"] else ""
    has_linear = finding.get("linear_difference") is not None  # the verdict then rests on both readers
    linear = f", linear {_interval(finding, 'linear_', '')}" if has_linear else ""
    diverged = " (some diverged)" * ("levels diverged" in finding.get("remarks", ""))
    return case + _interval(finding, "", unit) + linear + diverged


def _verdict(finding: dict[str, Any]) -> str:
    needs = f" (needs {finding['seeds_needed']:,} seeds)" if finding.get("seeds_needed") else ""
    return finding["verdict"] + needs + ", limited by training" * bool(finding.get("limited_by_training"))


def _lines(claim: PublishedClaim, summaries: dict[str, Summary]) -> Iterator[list[str]]:
    """The paper's figure, ours, the verdict and the run. A run's findings share a line if they share a verdict."""
    for name in (name for name, run in RUNS.items() if run.covers(claim.report, claim.name)):
        stored = summaries[name]["findings"] if name in summaries else []
        own = [each for each in stored if each["name"] == claim.name and claim.case in ("", each["case"])]
        for verdict, group in groupby(sorted(own, key=_verdict), _verdict):
            findings = list(group)
            paper = claim.paper or findings[0]["published"].partition(";")[0].replace(" points", "")
            ours = "; ".join(_figure(each, not claim.case, claim in CHAPTER_5) for each in findings)
            yield [paper, ours, verdict, f"[`{name}`](../benchmarks/findings/summaries/{name}.json)"]
        if not own:
            yield [claim.paper, "", "not measured", f"`{name}`"]


def _table(claims: list[PublishedClaim], summaries: dict[str, Summary]) -> str:
    rows = [["Claim", "Paper", "Ours", "Verdict", "Run"], ["---"] * 5]
    for claim in claims:
        for index, (paper, *rest) in enumerate(_lines(claim, summaries)):
            rows.append(["" if index else claim.text, "" if index and claim.paper else paper, *rest])
    return "".join("|" + "".join(f" {cell} |" if cell else "|" for cell in row) + "\n" for row in rows)


def page(summaries: dict[str, Summary]) -> str:
    tables = [
        f"\n## {title}\n\n{words}\n\n{_table(claims, summaries)}" for title, (words, claims) in PAPERS.items()
    ]
    return "".join([OPENING, *tables, DATA])
