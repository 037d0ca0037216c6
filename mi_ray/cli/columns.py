"""Options that take a FILE_OR_COLUMN."""

import re
from collections import Counter
from typing import Any

from mi_ray.errors import InputError


def take_column(features: Any, source: str, spec: str, flag: str) -> tuple[Any, Any]:
    """The features, and what `spec` names: columns, which are taken out of their table; a file; or, beside
    features from `FILE:KEY`, another key of that file."""
    import pandas as pd

    from mi_ray.tables.arrays import ARRAY_SUFFIXES, read_array
    from mi_ray.tables.table import WORKBOOKS, find_column, split_spec

    is_table = isinstance(features, pd.DataFrame)
    if not (columns := _columns_named(features, spec) if is_table else []):
        source_file, source_key = split_spec(source)
        is_workbook = source_file.suffix.lower() in WORKBOOKS
        try:
            file, key = split_spec(spec)
        except InputError as error:
            if "." in spec or "/" in spec or not (is_table or source_key):
                raise
            try:
                if source_key and not is_workbook:
                    return features, read_array(f"{source_file}:{spec}")
                for name in spec.split(","):
                    find_column(features, name)
            except InputError as column_error:
                raise InputError(
                    f"{flag} {spec} is neither a file nor a column of {source}. {column_error}"
                ) from error
        if not (is_table and key and not source_key and not is_workbook and file.samefile(source_file)):
            are_tables = is_table and file.suffix.lower() not in ARRAY_SUFFIXES
            return features, _from_other_table(features, source, spec) if are_tables else read_array(spec)
        columns = _columns_named(features, key) or [find_column(features, key)]
    if features.shape[1] == len(columns):
        raise InputError(f"{source} has no column besides {columns[0]!r}. Give a file with the features.")
    return features.drop(columns=columns), features[columns]


def take_columns(
    sides: dict[str, Any], specs: dict[str, str | None], sources: dict[str, str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """`take_column` for several flags, which may name the same column. `sides` are the inputs by their flag.

    A column is looked for in each table in turn, and leaves every one that holds it.
    """
    import pandas as pd

    taken, gone = {}, {flag: set[str]() for flag in sides}
    tables = {flag: side for flag, side in sides.items() if isinstance(side, pd.DataFrame)}
    for flag, spec in specs.items():
        if spec is None:
            continue
        home = next(
            (name for name, table in tables.items() if _columns_named(table, spec)), next(iter(sides))
        )
        rest, taken[flag] = take_column(sides[home], sources[home], spec, flag)
        if home in tables:
            gone[home] |= set(tables[home].columns) - set(rest.columns)
        for header, cells in taken[flag].items() if isinstance(taken[flag], pd.DataFrame) else ():
            for name, table in tables.items():
                copies = [one for one in _columns_named(table, str(header)) if table[one].equals(cells)]
                gone[name] |= set(copies if table.shape[1] > 1 else ())
    for name, table in tables.items():
        if len(gone[name]) == table.shape[1]:
            raise InputError(
                f"{sources[name]} has no column besides those named. Give a file with the features."
            )
    return sides | {name: table.drop(columns=list(gone[name])) for name, table in tables.items()}, taken


def _columns_named(table: Any, spec: str) -> list[str]:
    """One column; several, with commas between; or those that a Parquet column of lists was spread over."""
    from mi_ray.tables.table import column_key, find_column

    keys = set(map(column_key, table.columns))
    for names in ([spec], spec.split(",")):
        if keys.issuperset(map(column_key, names)):
            return [find_column(table, name) for name in names]
    return [name for name in table.columns if re.fullmatch(rf"{re.escape(spec)}_\d+", name)]


def _from_other_table(features: Any, source: str, spec: str) -> Any:
    """Rows are matched by their place, so ids that the two tables share must come in one order."""
    from mi_ray.tables.arrays import read_array
    from mi_ray.tables.identifiers import is_identifier
    from mi_ray.tables.table import WORKBOOKS, column_key, find_column, split_spec

    file, key = split_spec(spec)
    wanted = None if file.suffix.lower() in WORKBOOKS else key
    other: Any = read_array(file if wanted else spec)
    own = {column_key(name): cells for name, cells in features.select_dtypes(exclude="floating").items()}
    for name, cells in other.items():
        if (ids := own.get(column_key(name))) is not None and is_identifier(name, ids):
            first, second = ids.astype(str).tolist(), cells.astype(str).tolist()
            if first != second and Counter(first) == Counter(second):
                raise InputError(
                    f"{source} and {file} list {name!r} in different orders, and rows are matched by their "
                    "place. Sort both by that column."
                )
    return other[_columns_named(other, wanted) or [find_column(other, wanted)]] if wanted else other
