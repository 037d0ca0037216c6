"""`mi-ray measure`: every measure that needs no images, of features in a file."""

import re
from typing import Annotated, Any

import typer

from mi_ray.cli.columns import take_column
from mi_ray.cli.evaluate import Device, Settings, print_measures
from mi_ray.cli.output import print_json, print_text

_EITHER = "FILE_OR_COLUMN"


def measure(
    features: Annotated[
        str, typer.Option(metavar="FILE", help="An array or table, one item a row; FILE:KEY picks one.")
    ],
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar=_EITHER, help="Classes, a measurement or yes/no columns. Repeat it for more tasks."
        ),
    ] = None,
    groups: Annotated[
        str | None, typer.Option(metavar=_EITHER, help="Each row's patient, slide or video.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar=_EITHER, help="train, val or test for each row; or yes/no, as is_test."),
    ] = None,
    assignments: Settings = None,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure embeddings that you already have: accuracy, k-NN, MI in bits, geometry."""
    from mi_ray.cli.settings import parse_set
    from mi_ray.config.measuring import measuring_config
    from mi_ray.tables.arrays import read_array

    settings = parse_set(assignments)
    measuring_config(settings, bool(labels))  # refuses before torch is imported
    values: Any = read_array(features)
    given = {}
    for flag, spec in [
        ("--groups", groups),
        ("--split", split),
        *(("--labels", one) for one in labels or ()),
    ]:
        if spec is not None and spec not in given:
            values, given[spec] = take_column(values, features, spec, flag)

    import numpy as np
    import pandas as pd

    from mi_ray.metrics import embeddings

    tasks = {spec: given[spec] for spec in labels or ()}
    splits = given.get(split or "")
    if isinstance(splits, np.ndarray) and splits.ndim == 1:  # a key such as is_test says what True means
        splits = pd.Series(splits, name=re.split(r"[:/\\]", str(split))[-1].removesuffix(".npy"))
    result = embeddings.measure(
        values,
        tasks if len(tasks) > 1 else next(iter(tasks.values()), None),
        groups=given.get(groups or ""),
        split=splits,
        settings=settings,
        device=device,
    )
    if as_json:
        return print_json(result)
    print_text(f"Features: {'; '.join([result['data']['source'], *result['data']['notes']])}")
    print_measures(result, "rows")
