"""From one matrix of features, with its labels and groups, to the splits that measures use."""

import numpy as np
import torch

from mi_ray.config.measures import CriticConfig, MeasureConfig
from mi_ray.data.splits import complete_splits, cut_groups, thinned_rows
from mi_ray.errors import InputError
from mi_ray.metrics.features import Features

MOST_HELD_OUT = 50_000  # in a split of our own making: enough for ±0.4 points of accuracy


def features_of_arrays(
    matrix: np.ndarray,
    labels: dict[str, np.ndarray],
    config: MeasureConfig,
    critic: CriticConfig,
    seed: int,
    *,
    groups: np.ndarray | None = None,
    given: np.ndarray | None = None,
    device: torch.device | None = None,
) -> tuple[Features, list[str]]:
    """The features, and notes on their splits. `given` is the user's own split of each row."""
    tasks = list(labels.values())
    splits, how = complete_splits(
        np.full(len(matrix), "train") if given is None else given, tasks, seed, groups
    )
    notes, warnings = [how], cut_groups(groups, splits) if groups is not None else []
    for name, rows in splits.items():
        if not len(rows):
            mend = "Add rows or groups" if given is None else "Mark some rows as train, and some as test"
            raise InputError(f"No row is left for the {name} split. {mend}.")
        most = config.train_images if name == "train" else MOST_HELD_OUT if given is None else len(rows)
        splits[name] = rows[thinned_rows(len(rows), most, *(task[rows] for task in tasks[:1]))]
        if len(rows) > most:
            notes.append(f"{most:,} of the {len(rows):,} {name} rows are used")
    features = Features(
        {name: torch.from_numpy(matrix[rows]).to(device) for name, rows in splits.items()},
        {task: {name: values[rows] for name, rows in splits.items()} for task, values in labels.items()},
        config=config,
        critic=critic,
        seed=seed,
        warnings=warnings,
        groups=None if groups is None else {name: groups[rows] for name, rows in splits.items()},
        may_cross_fit=given is None,
    )
    return features, notes
