"""Parquet files with the images inside, as Hugging Face stores them. They are read a few rows at a time."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from mi_ray.config.data import DataConfig
from mi_ray.data.imageset import SPLIT_NAMES
from mi_ray.data.readers.assembly import Listing
from mi_ray.data.readers.decoding import Stream
from mi_ray.data.readers.label_columns import read_annotations, take_splits
from mi_ray.data.readers.labels import class_names
from mi_ray.data.readers.pixels import Picture
from mi_ray.errors import InputError
from mi_ray.tables.identifiers import name_words
from mi_ray.tables.stored import tidy_frame

_ROWS_AT_ONCE = 64


@contextmanager
def _opened(file: Path) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} is not a readable Parquet file ({error}). Save it again.") from None


def image_columns(file: Path) -> list[str]:
    """The columns that hold files' bytes, alone or as `{bytes, path}`; the one called image first."""

    def holds_bytes(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    with _opened(file) as opened:
        names = [column.name for column in opened.schema_arrow if holds_bytes(column.type)]
    return sorted(names, key=lambda name: name.lower() not in ("image", "img"))


def list_parquet(files: list[Path], where: Path, config: DataConfig) -> Listing:
    """Of several files, each belongs to the split in its name or its folder's: `test-00000.parquet`."""
    pictures, frames, given = image_columns(files[0]), [], list[str]()
    for file in files:
        with _opened(file) as opened:
            if pictures[0] not in (names := opened.schema_arrow.names):
                raise InputError(
                    f"{file} has no column {pictures[0]!r}, as {files[0].name} has. Move it away."
                )
            frames.append(opened.read([name for name in names if name not in pictures]).to_pandas())
            classes, count = _class_names(opened.schema_arrow), opened.metadata.num_rows
        words = name_words(os.path.relpath(file, where))
        given += [next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "train")] * count
    if not given:
        raise InputError(f"{where} has no rows. Give a file with one image a row.")
    given = given if len(set(given)) > 1 else ["train"] * len(given)
    frame = tidy_frame(pd.concat(frames, ignore_index=True), where, as_text=True)
    columns = {name: frame[name].tolist() for name in frame.columns}
    given = take_splits(columns, [f"row {row}" for row in range(len(given))], where) or given
    found = read_annotations(columns, given, config, where, classes=classes)
    notes = [f"The images are those of {pictures[0]!r}; {other!r} is not read." for other in pictures[1:]]

    def read() -> Iterator[Picture]:
        for file in files:
            with _opened(file) as opened:
                for batch in opened.iter_batches(_ROWS_AT_ONCE, columns=pictures[:1]):
                    yield from (_picture(cell, file) for cell in batch.column(0).to_pylist())

    stream = Stream(read, len(given), "row {}".format, str(where), are_files=True)
    return Listing(stream, found.tasks, given, where.name, notes + found.notes, found.groups)


def _picture(cell: dict | bytes | None, file: Path) -> Picture:
    if isinstance(cell, dict):
        return cell["bytes"] or os.path.join(file.parent, cell.get("path") or "")
    return cell or b""


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Hugging Face stores class numbers, and their names in the schema."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        inner = {name: each.get("feature", each) for name, each in features.items() if isinstance(each, dict)}
        return {name: class_names(each["names"]) for name, each in inner.items() if "names" in each}
    return {}
