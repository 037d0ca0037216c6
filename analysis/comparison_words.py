"""A comparison of encoders as people read it, in the terminal and on its page."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from mi_ray.analysis.measure_columns import axis_label, measured_columns

_NOT_REPEATED = ("balanced_accuracy", "mi_label_rise_bits")


@dataclass(frozen=True)
class EncoderRanking:
    """The rows of one set and task."""

    rows: pd.DataFrame

    @property
    def column(self) -> str | None:
        """The measure that ranks them, if one does."""
        return self.rows["ranked_by"].iloc[0] if "ranked_by" in self.rows else None

    @property
    def by_depth(self) -> bool:
        return "depth" in self.rows

    @property
    def scale(self) -> float:
        return axis_label(self.column or "")[1]

    @property
    def title(self) -> str:
        first = self.rows.iloc[0]
        images = f"{int(first['n_test']):,} test images"
        if "task" in self.rows:
            return f"{first['data']}, task {first['task']}: linear probe on {images}"
        return (
            f"Mean over the sets: linear probe on {images}"
            if self.column
            else f"{first['data']}: no labels, {images}"
        )

    @cached_property
    def shown(self) -> pd.DataFrame:
        rows, column = self.rows, self.column
        if self.by_depth:
            rows = pd.concat(own.sort_values("depth") for _, own in rows.groupby("network", sort=False))
        names = rows["network" if self.by_depth else "encoder"]
        if "trial" in rows:
            names = names + rows["trial"].fillna("").map(lambda label: f" ({label})" if label else "")
        shown = {"rank": rows["rank"].astype(int)} if column and not self.by_depth else {}
        shown |= {"encoder": names} | ({"layer": rows["layer"]} if self.by_depth else {})
        if column:
            is_best = rows["verdict"] == "best"
            low, high = (rows[f"difference_{end}"].map(self._difference) for end in ("low", "high"))
            if self.by_depth:
                shown["validation"] = rows[f"val_{column}"].map(self._value) + rows["best_layer"].map(
                    {True: " *", False: ""}
                )
            shown[column] = rows[column].map(self._value)
            shown["difference"] = rows["difference"].map(self._difference).mask(is_best, "")
            shown["interval"] = (low + " to " + high).mask(is_best | rows["difference_low"].isna(), "")
            shown["verdict"] = rows["verdict"]
        for name in measured_columns(rows):
            if name != column and name not in _NOT_REPEATED:
                shown[name] = rows[name].map(lambda value: "" if pd.isna(value) else f"{value:.3f}")
        return pd.DataFrame(shown)

    def _value(self, value: float) -> str:
        return f"{value:.1%}" if self.scale == 100 else f"{value:.3f}"

    def _difference(self, value: float) -> str:
        return f"{100 * value:+.1f}" if self.scale == 100 else f"{value:+.3f}"

    @property
    def sentences(self) -> list[str]:
        if self.column is None:
            return ["Nothing is ranked: no label-free measure is known to rank encoders reliably."]
        best, verdicts = self.rows.iloc[0], self.rows.groupby("verdict")["encoder"].agg(list)
        close = verdicts.get("cannot tell", [])
        if not self.by_depth:
            lead = (
                f"leads, but cannot be told apart from: {', '.join(close)}"
                if close
                else "is better than every other"
            )
            return [f"{best['encoder']} {lead}."]
        chosen = self.rows[self.rows["best_layer"].astype(bool)]
        sentences = [
            f"The best layer of {row['network']} on validation images (*) is {row['layer']}; on test images it has "
            f"{self._value(row[self.column])}."
            for _, row in chosen.iterrows()
        ]
        if close:
            sentences.append(
                f"{len(close)} of the {len(self.rows) - 1} other rows cannot be told apart from {best['encoder']}."
            )
        if better := verdicts.get("better"):
            sentences.append(f"Test images disagree with that choice, and favour: {', '.join(better)}.")
        return sentences


def rankings(table: pd.DataFrame) -> Iterator[EncoderRanking]:
    for _, rows in table.groupby(["data", table["task"].fillna("")], sort=False):
        yield EncoderRanking(rows.dropna(axis=1, how="all").infer_objects())


def assumptions(table: pd.DataFrame) -> list[str]:
    """What was decided about each checkpoint beyond its tensors' shapes."""
    infos: list[dict[str, Any]] = table["encoder_info"].dropna().tolist()
    lines = (
        f"{info['name']} was read with: {'; '.join(info['assumed'])}."
        for info in infos
        if info.get("assumed")
    )
    return list(dict.fromkeys(lines))


def footnote(table: pd.DataFrame) -> str:
    if "ranked_by" not in table:
        return "With labels for even a few of the images, the encoders can be ranked."
    unit = "Differences are in points of accuracy. " * (set(table["ranked_by"].dropna()) == {"accuracy"})
    choice = (
        "Each is set against the row that validation images chose."
        if "depth" in table
        else "So they allow for picking the best afterwards."
    )
    return (
        f"{unit}The intervals of a table hold together with 95% confidence. {choice} They cover the choice of test "
        "images, or of their groups, not the luck of a training run."
    )
