"""From a path or DataFrames to a `Table`. pandas and PyArrow decode every format."""

import functools
import io
import itertools
import os
import re
import urllib.parse
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from keras_highway._text import note
from keras_highway.data.tables import formats
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.table import Table, chunk_rows, unnamed
from keras_highway.data.tables.text import TextFile
from keras_highway.data.tables.words import tidy
from keras_highway.errors import UserError, unknown
from keras_highway.layers.table import Column

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[pd.DataFrame]


def open_table(source: TableSource, options: TableOptions, columns: Sequence[Column] = ()) -> Table:
    """`columns` are those that a trained model expects."""
    if options.decimal and options.decimal == options.thousands:
        raise UserError(f"decimal and thousands are both {options.decimal!r}; change one of them")
    if not isinstance(source, str | os.PathLike):
        frames = [source] if isinstance(source, pd.DataFrame) else source
        return _from_frames(frames, "the table", options)
    path = Path(source)
    if files := formats.parquet_files(path):
        return _from_frames(_parquet(path, files), str(path), options)
    if not path.is_file():
        raise UserError(f"{os.fspath(source)!r} is not a file; give a CSV, Excel or Parquet table")
    sheet = _sheet(path, options.sheet) if formats.suffix(path) in formats.WORKBOOKS else None
    return TextFile(path, options, columns, sheet).table


def _from_frames(frames: Iterable[pd.DataFrame], title: str, options: TableOptions) -> Table:
    """DataFrames with the same columns, in any order. Their indices are not columns."""
    rest = iter(frames)
    first = next(rest, None)
    if not isinstance(first, pd.DataFrame):
        raise UserError(f"{title} has no rows; give a DataFrame, or DataFrames, with some")
    columns, size = first.columns, chunk_rows(first.shape[1])

    def chunks(_: Collection[int]) -> Iterator[pd.DataFrame]:
        for frame in itertools.chain([first], rest):
            if odd := set(frame.columns) ^ set(columns):
                raise UserError(
                    f"only some parts of {title} have the column {min(map(str, odd))!r}; "
                    "give them all the same columns"
                )
            frame = frame if frame.columns.equals(columns) else frame[columns]
            yield from (frame.iloc[start : start + size] for start in range(0, len(frame), size))

    names = [tidy(name) or unnamed(i) for i, name in enumerate(columns)]
    return Table(title, names, options, chunks, options.decimal_mark)


def _parquet(root: Path, files: Sequence[Path]) -> Iterator[pd.DataFrame]:
    if {"train", "test"} <= {word for file in files for word in re.split("[-_.]", file.name)}:
        raise UserError(f"{root} holds two splits; give one as --data and one as --test-data")
    for path in files:
        folders = (name.partition("=") for name in path.relative_to(root).parts[:-1])
        keys = {k: urllib.parse.unquote(v.replace(formats.NO_KEY, "")) for k, _, v in folders}
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
                for batch in file.iter_batches(chunk_rows(file.metadata.num_columns)):
                    yield batch.to_pandas().assign(**keys)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"cannot read {path} as Parquet ({cause}); save it again") from error


def _sheet(path: Path, name: str | None) -> str:
    """By default the first that has several columns. As CSV, it is read like any other file."""
    try:
        with pd.ExcelFile(io.BytesIO(path.read_bytes())) as book:
            sheets = book.sheet_names
            if name not in (None, *sheets):
                raise unknown("sheet", name, sheets)
            read = functools.partial(
                pd.read_excel, book, header=None, dtype=object, na_filter=False
            )
            names = (
                [name] if name else [s for s in sheets if read(s, nrows=50).shape[1] > 1] or sheets
            )
            cells = read(names[0])
    except UserError:
        raise
    except Exception as error:  # Each engine has its own errors, and may not be installed.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"cannot read {path} ({cause}); save it as .xlsx or CSV") from error
    if name is None and len(sheets) > 1:
        note(f"{path}: reading the sheet {names[0]!r}; --set sheet=NAME takes another")
    return cells.to_csv(header=False, index=False) or "\n"
