"""What a report is made of. All text is plain, and is escaped when the page is written."""

from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from mi_ray.analysis.findings import Finding


@dataclass
class Plot:
    name: str  # of its files in figures/
    figure: Figure
    caption: str


@dataclass
class Table:
    frame: pd.DataFrame  # its index is not shown
    caption: str = ""
    name: str = ""  # if given, it is also saved as tables/NAME.csv
    files: dict[str, bytes] = field(default_factory=dict)  # suffix -> what is saved in place of that


@dataclass
class Notice:
    """A warning, set apart from the text around it."""

    text: str


Block = str | Plot | Table | Notice


@dataclass
class PageSection:
    title: str
    blocks: list[Block]


@dataclass
class Page:
    """What `build(study)` of a module in `reports/` returns. The frame adds failures and what ran."""

    background: str  # for a reader who has not read the paper
    answer: list[str]  # paragraphs, derived from this run
    findings: list[Finding] = field(default_factory=list)
    sections: list[PageSection] = field(default_factory=list)
    summary: pd.DataFrame | None = None  # the short table printed in the terminal
    notices: list[str] = field(default_factory=list)  # shown at the top
