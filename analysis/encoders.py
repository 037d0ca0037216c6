"""What the reports on encoder sweeps share: trained trials beside their controls, and names for both."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from mi_ray.analysis.bits_held import BEST, RISING_MARK, is_rising, rising_mark
from mi_ray.analysis.figures import mean_and_spread, short
from mi_ray.analysis.findings import Finding, Interval, by_seed
from mi_ray.analysis.stats.columns import measure_columns, measure_of, traits_of
from mi_ray.analysis.study import Study
from mi_ray.config.claims import ACCURACY_MARGIN
from mi_ray.config.encoder import PIXELS
from mi_ray.config.measures import built_in_measures

TITLES = {each.columns[0]: each.label for each in built_in_measures().values() if each.title}
METHOD = (
    "After training, each encoder is frozen and measured on images that it has never seen. Accuracy is that "
    "of a linear classifier on its features. Same-class mutual information (MI) is how many bits the "
    "features of one image tell about those of another image of the same class: a lower bound, which "
    "reaches the entropy of the labels when the classes separate. The bits that an encoder holds of a label "
    "are a lower bound too, taken once with a linear reader and once with the best of several readers."
)
MOST_PARTS = 8


def title(column: str, rows: pd.DataFrame | None = None) -> str:
    """With `rows`, a custom metric has the title that it declared."""
    custom = measure_of(column, rows) if rows is not None and column not in built_in_measures() else None
    return custom.label if custom and custom.title else TITLES.get(column, column)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


class Encoders:
    def __init__(self, study: Study) -> None:
        self.study = study
        rows = study.results.copy()
        rows["task"] = rows["task"].astype(object).fillna("unlabelled") if "task" in rows else "unlabelled"
        self.axes = [axis for axis in ["arm", *study.axes] if rows.loc[~rows["control"], axis].nunique() > 1]
        self.axes = self.axes or [axis for axis in study.axes if rows[axis].nunique() > 1]
        names = {
            entry.id: entry.label.rpartition(" seed=")[0] or "trained" for entry in study.manifest.trials
        }
        for axis in (
            study.axes if len(study.axes) == 1 and rows[study.axes[0]].dtype.kind not in "iuf" else []
        ):
            names = {
                key: name.removeprefix(f"{axis}=").removeprefix(f"{axis}.") for key, name in names.items()
            }
        rows["name"] = rows["trial_id"].map(names)
        rows["baseline"] = rows["trial_id"].map({entry.id: entry.baseline for entry in study.manifest.trials})
        self.rows, self.controls = rows, rows[rows["control"]]
        self.trained = rows[~rows["control"]]
        self.tasks = list(rows["task"].unique())

    @cached_property
    def measures(self) -> list[str]:
        not_measures = {*self.study.axes, "arm", "balanced_accuracy"}
        return [n for n in measure_columns(self.rows) if n not in not_measures and self.rows[n].notna().any()]

    @property
    def headline_measures(self) -> list[str]:
        usual: list[str] = [name for name in ("accuracy", "mi_class_bits") if name in self.measures]
        return usual or self.measures[:2]

    def controls_of(self, trained: pd.DataFrame) -> pd.DataFrame:
        wanted = self.controls["trial_id"].isin(trained["control_id"]) & self.controls["task"].isin(
            trained["task"]
        )
        return self.controls[wanted]

    def control_name(self, trained: pd.DataFrame) -> str:
        """`untrained`, or `pretrained` where training started from loaded weights."""
        return " or ".join(self.controls_of(trained)["baseline"].unique()) or "untrained"

    def baselines_of(self, trained: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """By name: these trials' own controls, and the pixels of their images."""
        pixels = self.controls[self.controls["baseline"] == PIXELS]
        for key in {"task", "data.fingerprint"} & set(pixels):
            pixels = pixels[pixels[key].isin(trained[key])]
        both = pd.concat([self.controls_of(trained), pixels]).drop_duplicates(["trial_id", "task"])
        return {str(name): rows for name, rows in both.groupby("baseline", sort=False)}

    def baseline_text(self, trained: pd.DataFrame) -> str:
        """A sentence with each baseline's accuracy, for rows of one task."""
        each = [f"{name} {rows['accuracy'].mean():.1%}" for name, rows in self.baselines_of(trained).items()]
        return f" The baselines: {listed(each)}." if each else ""

    def over_control(self, trained: pd.DataFrame, column: str, scale: float = 1.0) -> Interval:
        """Each trial minus its own control, averaged within each seed."""
        if column not in trained:
            return Interval.of([])
        control = self.controls.drop_duplicates(["trial_id", "task"]).set_index(["trial_id", "task"])[column]
        matched = control.reindex(
            pd.MultiIndex.from_frame(trained[["control_id", "task"]].astype(object).fillna(""))
        )
        gain = by_seed(trained, (trained[column] - matched.to_numpy()) * scale)
        return gain.allowing_for(self.study.looks)

    def parts(self, own_axes: Sequence[str] = ()) -> Iterator[tuple[str, pd.DataFrame]]:
        """The trained trials, apart for each value of the axes that the report is not about."""
        others = [axis for axis in self.axes if axis not in own_axes]
        if not others:
            yield from [("", self.trained)] if len(self.trained) else []
            return
        for values, part in list(self.trained.groupby(others, sort=False, dropna=False))[:MOST_PARTS]:
            yield f" ({', '.join(short(value, 40) for value in values if pd.notna(value))})", part

    @staticmethod
    def main_task(rows: pd.DataFrame) -> pd.DataFrame:
        """Each trial's first row."""
        return rows.drop_duplicates(["trial_id", "arm"])

    def doubt(self, trained: pd.DataFrame) -> str:
        """Why these trials answer nothing, if no setting is ahead of its control on any task."""
        if "accuracy" not in trained or self.controls_of(trained).empty:
            return ""
        control = self.controls.drop_duplicates(["trial_id", "task"])[["trial_id", "task", "accuracy"]]
        both = trained.merge(control, left_on=["control_id", "task"], right_on=["trial_id", "task"])
        gains = (both["accuracy_x"] - both["accuracy_y"]).groupby([both["setting"], both["task"]]).mean()
        if gains.max() * 100 > ACCURACY_MARGIN:
            return ""
        return f"No encoder here is better than the {self.control_name(trained)} control."

    def doubted(self, trained: pd.DataFrame, findings: list[Finding]) -> list[Finding]:
        doubt = self.doubt(trained)
        return [replace(finding, untestable=finding.untestable or doubt) for finding in findings]

    def notices(self) -> list[str]:
        doubt = self.doubt(self.trained)
        found = [f"{doubt} So this sweep answers nothing. Train for longer."] if doubt else []
        if rising := is_rising(self.rows).sum():
            found.append(
                f"In {rising} of {len(self.rows)} rows ({RISING_MARK}), the bits held were still rising with the "
                "number of labelled images: those bounds are loose."
            )
        if "collapsed" in self.rows and len(
            names := self.rows.loc[self.rows["collapsed"].eq(True), "name"].unique()
        ):
            found.append(
                f"Collapsed encoders: {'; '.join(names[:6])}{' and more' if len(names) > 6 else ''}."
            )
        return found

    def summary(self, rows: pd.DataFrame | None = None, most: int = 200) -> pd.DataFrame:
        """One line per setting and task, as mean ± deviation over seeds; the best `most` if there are more."""
        rows = self.rows if rows is None else rows
        columns: list[str] = [
            name for name in ("accuracy", BEST, "mi_class_bits", "mi_simclr_bits") if name in self.measures
        ]
        columns = columns if len(columns) > 1 else self.measures[:4]
        if columns and rows["setting"].nunique() > most:
            rows = rows[rows["setting"].isin(rows.groupby("setting")[columns[0]].mean().nlargest(most).index)]
        lines = []
        for (_, task), group in rows.groupby(["setting", "task"], sort=False):
            line = {"setting": group["name"].iloc[0], "task": task, "seeds": group["trial_id"].nunique()}
            for name in columns:
                in_percent = traits_of(name, rows).is_accuracy
                shown = mean_and_spread(group[name], *((1, 100) if in_percent else (2, 1)))
                line[title(name, rows) + " (%)" * in_percent] = shown + rising_mark(group) * (name == BEST)
            lines.append(line)
        return pd.DataFrame(lines)
