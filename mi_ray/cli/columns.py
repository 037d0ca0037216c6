"""Options that take a FILE_OR_COLUMN."""

from typing import Any

from mi_ray.errors import InputError


def take_column(features: Any, source: str, spec: str, flag: str) -> tuple[Any, Any]:
    """The features, and the file or column that `spec` names. A column is taken out of the features' table."""
    import pandas as pd

    from mi_ray.tables.arrays import read_array
    from mi_ray.tables.table import column_key, find_column, split_spec

    is_table = isinstance(features, pd.DataFrame)
    if not (is_table and column_key(spec) in map(column_key, features.columns)):
        try:
            file, key = split_spec(spec)
        except InputError as error:
            if not is_table or "." in spec or "/" in spec:
                raise
            try:
                find_column(features, spec)
            except InputError as column_error:
                raise InputError(
                    f"{flag} {spec} is neither a file nor a column of {source}. {column_error}"
                ) from error
        source_file, source_key = split_spec(source)
        if not (
            is_table and key and not source_key and file.samefile(source_file) and file.suffix != ".xlsx"
        ):
            return features, read_array(spec)
        spec = key
    column = find_column(features, spec)
    if features.shape[1] == 1:
        raise InputError(f"{source} has no column besides {column!r}. Give a file with the features.")
    return features.drop(columns=column), features[[column]]
