"""Reads the tables and result folders given to `mi-ray correlate`, and ranks the metrics of each."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mi_ray.analysis.stats import columns
from mi_ray.analysis.stats.precisions import mixed_precisions
from mi_ray.analysis.stats.ranking import Ranking, rank_metrics
from mi_ray.analysis.stats.summary import summarize
from mi_ray.analysis.stats.variation import explained_variation
from mi_ray.analysis.study import Study, with_its_folder
from mi_ray.errors import InputError
from mi_ray.store.folder import MANIFEST, ResultFolder
from mi_ray.tables.table import column_key, find_column, read_table

logger = logging.getLogger("mi_ray")

MAX_METRICS = 2000


@dataclass(frozen=True)
class RankedTable:
    """The ranking of one table, or of one task in it. `table` is None for the summary of several."""

    table: str | None
    task: str | None
    ranking: Ranking
    variation: pd.DataFrame | None = None

    @property
    def title(self) -> str:
        return (self.table or "All tables") + (f", task {self.task}" if self.task else "")


def table_file(source: str) -> Path:
    return Path(source, "results.csv") if Path(source).is_dir() else Path(source)


def read_results(source: str, labels: Sequence[str] = ()) -> pd.DataFrame:
    """A table, or a result folder's stored trials, which may be newer than its results.csv."""
    if "://" in source or Path(source, MANIFEST).expanduser().is_file():
        return Study.read(ResultFolder(source)).table
    file = table_file(source)
    if Path(source).is_dir() and not file.is_file():
        raise InputError(f"{source} holds no results.csv. Give a sweep's result folder, or a table's file.")
    return with_its_folder(read_table(file, labels=labels), file)


def analyse(
    sources: Sequence[str],
    target: str,
    *,
    metrics: Sequence[str] = (),
    axes: Sequence[str] = (),
    cluster: str | None = None,
    by: str | None = None,
    minimize: bool = False,
) -> list[RankedTable]:
    """A section for each table and task, and a last one that sums up several tables."""
    files = list(map(table_file, sources))
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("The same table is given twice, and would count twice. Give each once.")
    labels = [name for name in (by, cluster) if name]
    sections, frames = [], [read_results(source, labels) for source in sources]
    for warning in columns.mixed_versions(frames) + mixed_precisions(frames):
        logger.warning(warning)
    for source, frame in zip(sources, frames, strict=True):
        try:
            found = find_column(frame, target)
            _check(frame, source, [found, *axes, *labels])
            for task, rows in _tasks(frame, by):
                ranking = rank_metrics(
                    rows, found, metrics or None, cluster, by=by, minimize=minimize, besides=axes
                )
                if ranking.table.empty:
                    raise InputError(f"There is no numeric column to correlate with {found!r}. Add one.")
                swept = axes or (columns.swept_columns(rows) if columns.is_results(frame) else [])
                variation = explained_variation(rows, found, [name for name in swept if name != found])
                sections.append(RankedTable(source, task, ranking, variation))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    if not minimize and columns.sounds_lower_is_better(target):
        logger.warning(f"Rank and regret take a higher {target} as better. If lower is, add --minimize.")
    if len(sources) > 1:
        rankings = {name: [part.ranking for part in sections if part.table == name] for name in sources}
        sections.append(RankedTable(None, None, summarize(rankings)))
    return sections


def _check(frame: pd.DataFrame, source: str, used: list[str]) -> None:
    if frame.shape[1] > MAX_METRICS:
        raise InputError(f"It has {frame.shape[1]} columns; the limit is {MAX_METRICS}. Keep fewer.")
    if frame.empty:
        raise InputError("It has column names but no rows. It needs one row a model or trial.")
    if columns.is_results(frame):
        if columns.trained_trials(frame).empty:
            raise InputError("No trained trial has finished. See `mi-ray status`, and run the sweep again.")
        return
    numeric = set(columns.numeric_columns(frame))
    for name in frame.columns.drop([find_column(frame, name) for name in used]):
        if name not in numeric and (cell := columns.stray_text(frame[name])):
            logger.warning(f"{source}: {name!r} was left out, because {cell!r} is not a plain number.")
        elif column_key(name) == "task" and frame[name].nunique() > 1:
            logger.warning(f"{source}: its tasks are pooled. Add --by {name} to correlate within each.")
        elif column_key(name) == "seed" and 1 < frame[name].nunique() < len(frame) and len(used) == 1:
            logger.warning(f"{source}: seeds of one setting are not independent. Consider --cluster COLUMN.")


def _tasks(frame: pd.DataFrame, by: str | None) -> list[tuple[str | None, pd.DataFrame]]:
    if not columns.is_results(frame) or "task" not in frame or (by and find_column(frame, by) == "task"):
        return [(None, frame)]
    tasks = columns.trained_trials(frame)["task"].dropna().unique()
    return [(str(task), frame[frame["task"] == task]) for task in tasks] or [(None, frame)]
