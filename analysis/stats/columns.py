"""What the columns of a table mean: which are measures, which way is better, which need labels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mi_ray.analysis.stats.bookkeeping import is_counter_name
from mi_ray.config.description import SHARE, Measure, is_qualifier, qualifier
from mi_ray.config.measures import MEASURES, OF_TRAINING, built_in_measures
from mi_ray.errors import InputError
from mi_ray.tables.cells import is_bracketed, is_missing, is_number, is_numeric, readings, twin_labels
from mi_ray.tables.identifiers import name_words
from mi_ray.tables.table import column_key

_BOOKKEEPING = {"trial_id", "status", "task", "setting", "arm", "control", "control_id", "seed"}
_COMPANIONS = {"seconds", "train_loss", "epochs_trained", "error"}
_COMPANION_PREFIXES = ("val_", "n_", "bound_")
_COMPANION_SUFFIXES = ("_entropy_bits", "_seconds")
_FALLING = {"loss", "error", "err", "mse", "rmse", "mae", "perplexity", "ppl", "regret", "fid", "wer", "ece"}
_DOTTED_KEY = re.compile(r"[\w/-]+\.")  # and not recall@0.5
_DECORATED_NUMBER = re.compile(r"\W{0,3}\d[\d.,]*\D{0,6}")  # 25.6M, 94.4*, (0.9)


@dataclass(frozen=True)
class Traits:
    """`direction` is +1 if higher is better and -1 if lower is. None means that it is not known."""

    direction: int | None = None
    needs_labels: bool | None = None
    is_accuracy: bool = False


def _bare(column: str) -> str:
    """As a paper's table would name it: `Bao` for `bound_bao_nats`."""
    return column_key(column).removesuffix("_bits").removesuffix("_nats").removeprefix("bound_")


def measure_of(column: str, frame: pd.DataFrame | None = None) -> Measure | None:
    """A column's description. A table read from a result folder carries those of its custom metrics."""
    if frame is not None and (custom := frame.attrs.get("measures", {}).get(column)):
        return Measure("", (column,), **custom)
    return {_bare(name): measure for name, measure in built_in_measures().items()}.get(_bare(column))


def sounds_lower_is_better(column: str) -> bool:
    """Enough for a warning, never for a verdict."""
    return not _FALLING.isdisjoint(name_words(column))


def traits_of(metric: str, frame: pd.DataFrame) -> Traits:
    if (measure := measure_of(metric, frame)) is None:
        return Traits()
    needs_labels: bool | None = measure.needs_labels
    if measure in OF_TRAINING.values():  # then it depends on how the pairs were made
        pairings = frame["train.pairing"].dropna() if "train.pairing" in frame else []
        needs_labels = any(pairing != "simclr" for pairing in pairings) if len(pairings) else None
    return Traits(measure.sign, needs_labels, measure.unit == SHARE and measure.needs_labels)


def mixed_versions(frames: list[pd.DataFrame]) -> list[str]:
    """A warning for each corrected measure of which these tables hold more than one version."""
    warnings = []
    for name, measure in MEASURES.items():
        held = [
            frame.dropna(subset=column)
            for column in measure.columns[:1]
            for frame in frames
            if column in frame
        ]
        versions = {
            one for rows in held for one in rows.reindex(columns=[f"{name}_version"]).fillna(1).iloc[:, 0]
        }
        if len(versions) > 1:
            warnings.append(
                f"These rows mix versions of {measure.columns[0]}, which do not compare. Run the older sweep again: "
                "it measures its stored encoders, and trains nothing."
            )
    return warnings


def is_results(frame: pd.DataFrame) -> bool:
    """Whether this is a sweep's results.csv, rather than a table of the user's own."""
    return {"trial_id", "status"} <= set(frame.columns)


def trained_trials(frame: pd.DataFrame) -> pd.DataFrame:
    """The finished trials of a results table, without the untrained controls."""
    return frame[frame["status"].isin(["done"]) & ~flagged(frame, "control")]


def flagged(frame: pd.DataFrame, column: str) -> pd.Series:
    if column not in frame:
        return pd.Series(False, index=frame.index)
    return frame[column].astype(str).str.lower().isin(["true", "1", "1.0"])


def numeric_columns(frame: pd.DataFrame) -> list[str]:
    return [
        name
        for name in frame.columns
        if frame[name].infer_objects().dtype.kind in "iuf" or _numbers_kept_as_text(frame[name]) is not None
    ]


def _numbers_kept_as_text(column: pd.Series) -> np.ndarray | None:
    """The reader keeps a column with both 0.5 and 0.50 as text, in case they are labels."""
    cells = column.dropna()
    if cells.dtype.kind != "O" or not is_numeric(cell if isinstance(cell, str) else "text" for cell in cells):
        return None
    texts = column.fillna("").tolist()
    values = np.array([text or "nan" for text in readings(texts)], float)
    return values if twin_labels(texts, values) else None


def measure_columns(frame: pd.DataFrame) -> list[str]:
    """The measures of a results table: not its config keys, nor a measure's intervals and ceilings."""
    details = {name for measure in (MEASURES | OF_TRAINING).values() for name in measure.details}
    others = _BOOKKEEPING | _COMPANIONS | details | set(_config_columns(frame))
    custom = frame.attrs.get("measures", {})

    def is_measure(name: str) -> bool:
        if name in custom:  # whatever it is called, unless it is another's interval
            return not any(name == qualifier(other, end) for other in custom for end in ("low", "high"))
        is_companion = name.startswith(_COMPANION_PREFIXES) or name.endswith(_COMPANION_SUFFIXES)
        return not (name in others or is_companion or is_qualifier(name) or is_counter_name(name))

    return list(filter(is_measure, numeric_columns(frame)))


def swept_columns(frame: pd.DataFrame) -> list[str]:
    """The config keys of a results table that take more than one value."""
    keys = [name for name in _config_columns(frame) if not name.endswith(".fingerprint")]
    return [name for name in keys if frame[name].nunique(dropna=False) > 1]


def _config_columns(frame: pd.DataFrame) -> list[str]:
    """Dotted keys, and top-level ones such as `negatives`, which stand before the data's fingerprint."""
    names = list(frame.columns)
    leading = set(names[: names.index("data.fingerprint")] if "data.fingerprint" in names else [])
    others = _BOOKKEEPING | {
        each for name in frame.attrs.get("measures", {}) for each in (name, f"val_{name}")
    }
    return [name for name in names if (_DOTTED_KEY.match(name) or name in leading) and name not in others]


def stray_text(column: pd.Series) -> str | None:
    """A cell that keeps a column of mostly numbers from being numeric."""
    cells = [cell for cell in column if isinstance(cell, str) and not is_missing(cell)]
    text = [cell for cell in cells if not is_number(cell)]
    text = text or list(filter(is_bracketed, cells))  # where brackets are no minus signs
    is_mostly_numbers = sum(not _DECORATED_NUMBER.fullmatch(cell) for cell in text) <= len(cells) / 2
    return text[0] if text and is_mostly_numbers else None


def numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    """A column as floats, with NaN for gaps and for infinities."""
    if (kept := _numbers_kept_as_text(frame[name])) is not None:
        return kept
    try:
        values = pd.to_numeric(frame[name]).to_numpy(dtype=float, na_value=np.nan)
    except (ValueError, TypeError):
        cell = stray_text(frame[name]) or frame[name].dropna().iloc[0]
        raise InputError(
            f"Column {name!r} must hold numbers, but holds {cell!r}. Mend or empty that cell."
        ) from None
    return np.where(np.isfinite(values), values, np.nan)


def filled_down(frame: pd.DataFrame, names: Iterable[str]) -> tuple[pd.DataFrame, list[str]]:
    """Saved as CSV, a merged cell leaves its name on its first row alone. Also returns a warning for each column."""
    warnings = []
    for name in names:
        given = frame[name].dropna()
        is_merged = 1 < len(given) <= 0.7 * len(frame) and given.is_unique and pd.notna(frame[name].iloc[0])
        if is_merged and not is_results(frame):
            frame = frame.copy()
            frame[name] = frame[name].ffill()
            warnings.append(
                f"{name!r} gives each value once, as merged cells do, so an empty cell was read as the one above "
                "it. If that is wrong, fill the column in."
            )
    return frame, warnings
