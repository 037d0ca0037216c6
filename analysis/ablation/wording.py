"""An effects table for people: rounded cells, a caption, and one plain sentence for each row."""

import math
import re

import numpy as np
import pandas as pd

from mi_ray.analysis.ablation.rows import UNPAIRED, EffectRow
from mi_ray.analysis.ablation.table import EffectsTable
from mi_ray.analysis.stats.contrasts import MOST_SEEDS, OPEN, Effect
from mi_ray.config.description import SHARE

ALIGNMENT = "lrrrclr"
_BARE = re.compile(r"[-+.\de]*\d|true|false|none", re.IGNORECASE)


class EffectsWording:
    def __init__(self, table: EffectsTable) -> None:
        self.table, self.scale = table, 100 if table.in_percent else 1
        measure, metric = table.measure, table.runs.metric
        self.name = measure.title if measure and measure.title and metric == measure.columns[0] else metric
        if measure and measure.unit == SHARE:  # a user's `accuracy` need not be a probe's
            self.name = metric.replace("_", " ").replace("knn", "k-NN")
        self.unit = (
            "points" if table.in_percent else measure.unit if measure and measure.unit != SHARE else ""
        )
        # Two digits of a typical interval's reach.
        sizes = [each.high - each.difference for each in table.effects if each.high > each.difference]
        sizes = sizes or [abs(each.difference) for each in table.effects if abs(each.difference) > 0] or [1]
        self.decimals = max(0, 1 - math.floor(math.log10(float(np.median(sizes)) * self.scale)))
        bases = dict.fromkeys(row.baseline for row in table.rows if not row.is_interaction)
        self.baselines = [self.setting(name) for name in bases]

    def setting(self, name: str) -> str:
        """A bare number says nothing without its key."""
        key, *others = self.table.runs.compared
        return f"{key}={name}" if not others and key != "arm" and _BARE.fullmatch(name) else name

    def number(self, value: float, sign: str = "+") -> str:
        return "–" if math.isnan(value) else f"{value * self.scale:{sign}z.{self.decimals}f}"

    def amount(self, value: float, sign: str = "+") -> str:
        return f"{self.number(value, sign)} {self.unit}".rstrip()

    @property
    def margin(self) -> str:
        size = self.table.rule.margin * self.scale
        return f"±{size:g} {'point' if size == 1 and self.unit == 'points' else self.unit}".rstrip()

    @property
    def axis_label(self) -> str:
        against = self.baselines[0] if len(self.baselines) == 1 else "the baseline"
        return f"{self.name}, minus that of {against}" + f" ({self.unit})" * bool(self.unit)

    def caption(self) -> str:
        table, rule = self.table, self.table.rule
        task = f" on the task {table.runs.task}" if table.runs.task else ""
        unpaired = [UNPAIRED in remark for remark in table.remarks]
        paired = "unpaired" if all(unpaired) else "paired by seed"
        paired += " where seeds are shared" * (any(unpaired) and not all(unpaired))
        text = f"The difference in {self.name}{task} from {' and '.join(self.baselines)}, {paired}; "
        text += f"{'lower' if rule.lower_is_better else 'higher'} is better. "
        text += (
            f"The 95% holds for the {rule.rows} intervals together"
            if rule.rows > 1
            else "The interval is 95%"
        )
        if rule.looks:
            text += f", and for a look after each seed from {rule.looks.first} to {rule.looks.last}"
        text += "." + f" “Same” is within {self.margin}." * bool(rule.margin)
        counts = {found.n for found in table.effects} | {len(self._baseline_values())} - {0}
        return text + " Each row has its own seeds." * (len(counts) > 1)

    def _baseline_values(self) -> list[float]:
        """At all of its seeds. None unless the rows share one baseline cell."""
        cells = {block[-1] for row in self.table.rows for block in row.blocks}
        return self.table.runs.numbers(cells) if len(cells) == 1 else []

    def readable(self) -> pd.DataFrame:
        table, lines = self.table, []
        if values := self._baseline_values():
            shown = self.number(float(np.mean(values)), "")
            lines.append([self.baselines[0], str(len(values)), shown, "", "", "baseline", ""])
        for row, found, mean in zip(table.rows, table.effects, table.means, strict=True):
            ends = "–" if math.isnan(found.low) else f"[{self.number(found.low)}, {self.number(found.high)}]"
            needed = "" if found.verdict != OPEN else str(found.seeds_needed or "–")
            shown = "" if row.is_interaction else self.number(mean, "")
            lines.append(
                [
                    self.setting(row.setting),
                    str(found.n),
                    shown,
                    self.number(found.difference),
                    ends,
                    found.verdict,
                    needed,
                ]
            )
        heading = self.name + (" (%)" if table.in_percent else f" ({self.unit})" * bool(self.unit))
        header = ["setting", "seeds", heading, "difference", "95% interval", "verdict", "seeds needed"]
        frame = pd.DataFrame(lines, columns=header)
        return frame if any(line[-1] for line in lines) else frame.iloc[:, :-1]

    def sentences(self) -> list[str]:
        return [self._sentence(*pair) for pair in zip(self.table.rows, self.table.effects, strict=True)]

    def _sentence(self, row: EffectRow, found: Effect) -> str:
        subject, other = f"“{self.setting(row.setting)}”", f"“{self.setting(row.baseline)}”"
        if row.is_interaction:
            subject, other = f"The pair {subject}", "the sum of its two separate effects"
        if found.n == 0:
            return f"{subject} cannot be compared with {other}. {found.doubt}"
        ends = "" if math.isnan(found.low) else f"{self.number(found.low)} to {self.number(found.high)}; "
        evidence = (
            f"{self.amount(found.difference)} in {self.name} ({ends}{found.n} seed{'s' * (found.n != 1)})"
        )
        if found.verdict == "same":
            return f"{subject} is the same as {other}, to within {self.margin}: {evidence}."
        if found.verdict != OPEN:
            return f"{subject} is {found.verdict} than {other}: {evidence}."
        if found.seeds_needed:
            outlook = f"Roughly {found.seeds_needed:,} seeds in all should decide it."
        else:
            outlook = f"Not even {MOST_SEEDS:,} seeds would decide it; give a margin."
        return f"{subject} cannot be told from {other}: {evidence}. {found.doubt or outlook}"
