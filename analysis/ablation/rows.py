"""The rows of an effects table: which cells each one compares, and on which seeds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from statistics import mode

import numpy as np

from mi_ray.analysis.ablation.runs import NO_VALUE, Cell, RunTable
from mi_ray.analysis.stats.contrasts import Contrast
from mi_ray.errors import InputError, unknown
from mi_ray.tables.cells import is_missing

MOST_INTERACTIONS = 40  # each row widens every interval
UNPAIRED = "Unpaired: "
_BASELINE_NAMES = ("base", "baseline", "full", "full method", "full model", "control", "default", "reference")


@dataclass(frozen=True)
class EffectRow:
    """The mean over `blocks` of each one's cells, summed with `signs`. Within a block the other keys are held."""

    setting: str
    baseline: str
    blocks: tuple[tuple[Cell, ...], ...]
    signs: tuple[int, ...] = (1, -1)
    unmatched: int = 0  # combinations of the other keys at which only one side ran

    @property
    def is_interaction(self) -> bool:
        return len(self.signs) > 2

    @property
    def cells(self) -> list[Cell]:
        return [cell for block in self.blocks for cell in block]

    @property
    def weights(self) -> np.ndarray:
        return np.array(self.signs * len(self.blocks)) / max(len(self.blocks), 1)


def _number(text: str) -> float:
    """As a table's reader takes it: `10%` is 10. A flag is 0 or 1. NaN for other text."""
    try:
        return float({"false": "0", "true": "1"}.get(text.casefold(), text.rstrip("% ")))
    except ValueError:
        return math.nan


def _level_named(given: str, levels: Sequence[str]) -> str | None:
    """The one that is spelt so, or means the same: `1e-3` is 0.001, and a long fraction is its rounded name."""
    text, number = given.strip(), _number(given.strip())
    found = (
        [level for level in levels if level == given]
        or [level for level in levels if level.casefold() == text.casefold()]
        or [level for level in levels if _number(level) == number]
        or [level for level in levels if level == (NO_VALUE if is_missing(text) else f"{number:.6g}")]
    )
    return found[0] if len(found) == 1 else None


def _baselines(runs: RunTable, given: Sequence[str]) -> dict[str, str]:
    """Each compared key's: the one given, one called `base` or the like, or the first of the commonest."""
    counts = {key: Counter(cell[runs.keys.index(key)] for cell in runs.values) for key in runs.compared}
    chosen: dict[str, str] = {}
    for text in given:
        readings = [(key, text) for key in counts]
        readings += [(key, text[len(key) + 1 :]) for key in counts if text.startswith(f"{key}=")]
        found = [(key, level) for key, value in readings if (level := _level_named(value, list(counts[key])))]
        if not found:
            names = [
                level if len(counts) == 1 else f"{key}={level}" for key in counts for level in counts[key]
            ]
            raise unknown("baseline", text, names)
        if len(found) > 1:
            raise InputError(f"The baseline {text!r} fits several keys. Write it as {found[0][0]}={text}.")
        chosen |= dict(found)
    # A lone run may be a slip of the pen, and would leave every row with one pair.
    cells = [cell for cell, values in runs.values.items() if len(values) > 1] or list(runs.values)
    for key, levels in counts.items():
        named = [level for name in _BASELINE_NAMES for level in levels if level.casefold() == name]
        repeated = {cell[runs.keys.index(key)] for cell in cells}
        chosen = ({key: max(named, key=repeated.__contains__)} if named else {}) | chosen
    fitting = [cell for cell in cells if all(cell[runs.keys.index(key)] == chosen[key] for key in chosen)]
    for key in (key for key in counts if key not in chosen):
        chosen[key] = mode(cell[runs.keys.index(key)] for cell in fitting or cells)
        runs.notes.append(f"The baseline of {key} is {chosen[key]}; see --baseline.")
    return chosen


def _crossed(runs: RunTable, baselines: dict[str, str], keys: Sequence[str]) -> list[EffectRow]:
    """The effects of one key's values, or the interactions of two keys' values."""
    places = [runs.keys.index(key) for key in keys]
    groups: dict[Cell, list[tuple[Cell, ...]]] = {}
    cell_counts: Counter[Cell] = Counter()
    for cell in runs.values:
        levels = tuple(cell[place] for place in places)
        if all(level != baselines[key] for key, level in zip(keys, levels, strict=True)):
            choices = [
                (cell[place], baselines[key]) if place in places else (cell[place],)
                for place, key in enumerate(runs.keys)
            ]
            block = tuple(product(*choices))
            groups.setdefault(levels, []).extend([block] * all(each in runs.values for each in block))
            cell_counts[levels] += 1

    def name(levels: Sequence[str]) -> str:
        named = [
            f"{key}={level}" if len(runs.compared) > 1 and key != "arm" else level
            for key, level in zip(keys, levels, strict=True)
        ]
        return " × ".join(named)

    signs = (1, -1) if len(keys) == 1 else (1, -1, -1, 1)
    baseline = name([baselines[key] for key in keys])
    most = max(map(len, groups.values()), default=0)
    return [
        EffectRow(name(levels), baseline, tuple(blocks), signs, max(cell_counts[levels], most) - len(blocks))
        for levels, blocks in groups.items()
    ]


def _whole_settings(runs: RunTable, baselines: dict[str, str]) -> list[EffectRow]:
    """Off a grid no key can be told from the others, so each setting stands against one baseline."""
    arms: dict[str, list[Cell]] = {}
    for cell in runs.values:
        arms.setdefault(cell[0] if runs.keys[0] == "arm" else "", []).append(cell)
    names = {}
    for arm, cells in arms.items():
        varied = [place for place in range(len(runs.keys)) if len({cell[place] for cell in cells}) > 1]
        for cell in cells:
            names[cell] = " ".join([arm, *(f"{runs.keys[place]}={cell[place]}" for place in varied)]).strip()
    base = max(
        runs.values,
        key=lambda cell: [level == baselines[key] for key, level in zip(runs.keys, cell, strict=True)],
    )
    return [EffectRow(names[cell], names[base], ((cell, base),)) for cell in runs.values if cell != base]


def lay_out(runs: RunTable, given_baselines: Sequence[str], keys_were_named: bool) -> list[EffectRow]:
    baselines = _baselines(runs, given_baselines)
    rows = [row for key in runs.compared for row in _crossed(runs, baselines, [key])]
    if not rows:
        raise InputError(f"{runs.compared[0]} has only one value, so there is nothing to compare. See --by.")
    is_grid = len(runs.values) == math.prod(len(set(levels)) for levels in zip(*runs.values, strict=True))
    if not keys_were_named and (not all(row.blocks for row in rows) or ("arm" in runs.keys and not is_grid)):
        return _whole_settings(runs, baselines)
    if any(len(row.blocks) > 1 for row in rows):
        held = [key for key in runs.keys if runs.compared != [key]]
        runs.notes.append(
            f"Each effect is taken with the other keys held ({', '.join(held)}), and averaged over their values."
        )
    pairs = [row for keys in combinations(runs.compared, 2) for row in _crossed(runs, baselines, keys)]
    if len(pairs := [row for row in pairs if row.blocks]) > MOST_INTERACTIONS:
        runs.notes.append(f"The {len(pairs)} interactions are left out: they would widen every interval.")
        return rows
    return rows + pairs


def _seeds_of(runs: RunTable, cells: Sequence[Cell]) -> set[float]:
    """Those at which every one of the cells has a value."""
    having = [{seed for seed, value in runs.values[cell].items() if value == value} for cell in cells]
    return set.intersection(*having) if having else set()


def _matrix(runs: RunTable, row: EffectRow, seeds: set[float]) -> np.ndarray:
    """[seeds, cells]."""
    values = [[runs.values[cell][seed] for cell in row.cells] for seed in sorted(seeds)]
    return np.array(values).reshape(len(seeds), len(row.cells))


def planned_seeds(runs: RunTable, row: EffectRow) -> tuple[set[float], set[float]]:
    """The seeds that were planned for all of a row's cells, and those of them that have yet to end."""
    planned = set.intersection(*(set(runs.values[cell]) for cell in row.cells)) if row.blocks else set()
    return planned, planned & set().union(*(runs.pending.get(cell, ()) for cell in row.cells))


def in_sequence(runs: RunTable, row: EffectRow) -> tuple[np.ndarray, str]:
    """[seeds, cells] up to the first seed that has yet to end, so that no verdict depends on timing; a note."""
    planned, pending = planned_seeds(runs, row)
    ended = {seed for seed in planned if seed < min(pending, default=math.inf)}
    whole = ended & _seeds_of(runs, row.cells)
    return _matrix(runs, row, whole), _dropped(len(ended) - len(whole))


def _dropped(count: int) -> str:
    return f"Pairs dropped for a missing or failed run: {count}." if count else ""


def compared(runs: RunTable, row: EffectRow) -> tuple[Contrast, float, str]:
    """A row's contrast, its setting's mean, and a note. Which runs it uses never depends on their values."""
    counts = {cell: len(_seeds_of(runs, [cell])) for cell in row.cells}
    shared = {block: _seeds_of(runs, block) for block in row.blocks if all(map(counts.get, block))}
    if not shared:
        doubt = "" if row.blocks else "It never ran with the other keys as the baseline has them."
        return Contrast(0, math.nan, doubt=doubt or "There is no run to compare."), math.nan, ""
    seeds, most = set.intersection(*shared.values()), max(shared.values(), key=len)
    # A few poor blocks must not cost all others their seeds.
    if len(seeds) < max(2, len(most) / 2) <= len(most):
        seeds, shared = most, {block: own for block, own in shared.items() if own >= most}
    combinations_run = len(row.blocks) + row.unmatched
    lost = combinations_run - len(shared)
    note = f"{lost} of {combinations_run} combinations of the other keys lack runs, and are left out. "
    note *= bool(lost)
    row = replace(row, blocks=tuple(shared))
    fewest, step = min(counts[cell] for cell in row.cells), len(row.signs)
    if len(seeds) >= max(min(fewest, 2), fewest / 2):
        values = _matrix(runs, row, seeds)
        note += _dropped(len(set().union(*(runs.values[cell] for cell in row.cells)) - seeds))
        return Contrast.paired(values, row.weights), float(values[:, ::step].mean()), note.strip()
    samples = [np.array([*runs.values[cell].values()]) for cell in row.cells]
    failed = sum(np.isnan(each).sum() for each in samples)
    samples = [each[~np.isnan(each)] for each in samples]
    note += UNPAIRED + (
        "too few seeds are shared." if runs.has_seeds else "there is no seed column; see --seed."
    )
    note += f" Runs without a value: {failed}." * bool(failed)
    mean = float(np.mean([each.mean() for each in samples[::step]]))
    return Contrast.unpaired(samples, row.weights), mean, note
