"""Tables as data: CSV and its relatives, Parquet and DataFrames become raw float32 rows."""

import codecs
import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from keras_highway._text import note
from keras_highway.data import splitting
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.tables import layout as table_layout
from keras_highway.data.tables import rows as table_rows
from keras_highway.data.tables import source as table_source
from keras_highway.data.tables import text as table_text
from keras_highway.data.tables.columns import NewColumn, StoredColumn
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.source import Table
from keras_highway.data.tables.target import Labels
from keras_highway.errors import UserError
from keras_highway.layers.table import Column
from keras_highway.tasks import Classification

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Iterable[pd.DataFrame]

MOST_VALIDATION_ROWS = 100_000
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat")
_PARQUET = (".parquet", ".pq")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def is_table(path: object) -> bool:
    """Whether this is a DataFrame, or a path whose name is that of a table."""
    if isinstance(path, str | os.PathLike):
        return _suffix(Path(path)) in (*_TEXT, *_PARQUET, *_SPREADSHEETS)
    return isinstance(path, pd.DataFrame)


def load_table(
    path: TableSource,
    test_path: TableSource | None,
    options: TableOptions,
    columns: Sequence[Column] | None = None,
) -> Dataset:
    """A table to train on. Its columns are described from the training rows, unless given."""
    if isinstance(test_path, str | os.PathLike):
        _existing(test_path)  # Before a long read, not after it.
    table = _open(path, options, columns or ())
    if columns:
        layout = table_layout.for_model(table, options, [c.name for c in columns], labelled=True)
        rows, codes, target = _read_stored(table, layout, options, columns, None)
    else:
        layout = table_layout.for_training(table, options)
        features = [
            NewColumn(
                table.names[i],
                options,
                categorical=i in layout.categorical,
                named=not table.has_header or table.names[i] != table_source.unnamed(i),
            )
            for i in layout.features
        ]
        target = _labels(table, layout, options, None)
        rows, codes = table_rows.read(table, layout, features, target, layout.categorical)
    assert target is not None
    labels, class_names = target.finish(codes, table)

    seed = options.split_seed
    train, held = splitting.carve(labels, options.validation, seed, MOST_VALIDATION_ROWS)
    train = splitting.subset(labels, train, options.limit, seed)
    if not columns:
        columns = [f.finish(rows[:, i], train, table.title) for i, f in enumerate(features)]
        note(_summary(table, len(rows), columns))
    if 2 * (len(train) + len(held)) < len(rows):  # Give back what `limit` left out.
        kept = np.concatenate([train, held])
        rows, labels = rows[kept], labels[kept]
        train, held = np.split(np.arange(len(kept)), [len(train)])

    test = None if test_path is None else table_for(test_path, options, columns, class_names)
    digest = hashlib.sha256(
        ascii((class_names, [(c.name, c.categories) for c in columns])).encode()
    )
    for array in (rows, labels, train, held, *((test.inputs, test.labels) if test else ())):
        digest.update(f"{array.shape}".encode())
        digest.update(array.data)
    return Dataset(
        Indexed(rows, labels, train),
        Indexed(rows, labels, held) if len(held) else None,
        test,
        Classification(class_names),
        (len(columns),),
        digest.hexdigest()[:32],
        tuple(columns),
    )


def table_for(
    path: TableSource, options: TableOptions, columns: Sequence[Column], class_names: Sequence[str]
) -> Indexed:
    """All of a labelled table, in the terms of a trained model."""
    table = _open(path, options, columns)
    layout = table_layout.for_model(table, options, [c.name for c in columns], labelled=True)
    rows, labels, _ = _read_stored(table, layout, options, columns, class_names)
    return Indexed(rows, labels, np.arange(len(rows)))


def read_rows(path: TableSource, options: TableOptions, columns: Sequence[Column]) -> np.ndarray:
    """A trained model's raw input for each row that is not empty. No target is needed."""
    table = _open(path, options, columns)
    layout = table_layout.for_model(table, options, [c.name for c in columns], labelled=False)
    return _read_stored(table, layout, options, columns, None)[0]


def _summary(table: Table, rows: int, columns: Sequence[Column]) -> str:
    """Names every column that was taken as words, so that a wrong guess is seen."""
    words = [f"{c.name!r} ({len(c.categories):,})" for c in columns if c.categories is not None]
    text = f"{table.title}: {rows:,} rows; columns of numbers: {len(columns) - len(words):,}"
    return f"{text}; of categories: {', '.join(words)}" if words else text


def _read_stored(
    table: Table,
    layout: table_layout.Layout,
    options: TableOptions,
    columns: Sequence[Column],
    class_names: Sequence[str] | None,
) -> tuple[np.ndarray, np.ndarray, Labels | None]:
    features = [StoredColumn(column, options) for column in columns]
    words = [i for i, c in zip(layout.features, columns, strict=True) if c.categories is not None]
    target = _labels(table, layout, options, class_names)
    rows, labels = table_rows.read(table, layout, features, target, words)
    for index, column in enumerate(columns):
        if column.categories is not None:  # Now that it has been counted, a gap becomes unknown.
            np.nan_to_num(rows[:, index], copy=False)
    return rows, labels, target


def _labels(
    table: Table, layout: table_layout.Layout, options: TableOptions, known: Sequence[str] | None
) -> Labels | None:
    if layout.target is None:
        return None
    return Labels(table.names[layout.target], options, layout.target in layout.categorical, known)


def _open(source: TableSource, options: TableOptions, columns: Sequence[Column]) -> Table:
    if options.decimal and options.decimal == options.thousands:
        raise UserError(f"decimal and thousands are both {options.decimal!r}; change one of them")
    if isinstance(source, pd.DataFrame):
        return table_source.from_frames([source])
    if not isinstance(source, str | os.PathLike):
        return table_source.from_frames(source)
    path = _existing(source)
    if _suffix(path) in _SPREADSHEETS:
        raise UserError(f"{path} is a spreadsheet; save its sheet as CSV")
    if _suffix(path) in _PARQUET:
        return table_source.from_parquet(path)
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise UserError(
            f"unknown encoding {options.encoding!r}; give one such as cp1252, utf-16 or shift_jis"
        ) from None
    return table_text.from_text(path, options, [column.name for column in columns])


def _existing(source: str | os.PathLike[str]) -> Path:
    if not (path := Path(source)).is_file():
        raise UserError(f"{os.fspath(source)!r} is not a file; give a CSV, TSV or Parquet table")
    return path


def _suffix(path: Path) -> str:
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in _COMPRESSED else name.suffix
