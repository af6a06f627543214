"""Reads a table as raw float32 rows and their targets."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_highway._text import note, warn
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.table_options import TableOptions
from keras_highway.data.tables import dividing, encoding, kinds, layout, numbers, targets, totals
from keras_highway.data.tables.opening import TableSource, open_table
from keras_highway.data.tables.table import Table, is_text
from keras_highway.errors import UserError
from keras_highway.layers.table import Column
from keras_highway.tasks import Regression, Task

_MOST_LISTED = 200


def load_table(
    path: TableSource,
    held_out: Mapping[str, TableSource],
    options: TableOptions,
    columns: Sequence[Column] | None = None,
    task: Task | None = None,
) -> Dataset:
    """Load a table to train on. Its columns and task are found from its cells, unless given.

    `held_out` may have the user's own "validation" and "test" tables.
    """
    table, columns = open_table(path, options, columns or ()), columns or ()
    features = layout.for_model(table, columns) if columns else {}
    target_columns = layout.targets(table, features.values())
    keys = () if columns else ("numeric", "dates", "categorical")
    declared = {i: k for k in keys for i in layout.required(table, getattr(options, k), f"for {k}")}
    features = features or layout.for_training(table, target_columns)
    if columns:  # A trained model's group or time need not be in later data.
        named = {"group": options.group, "time": options.time}
        absent: dict[str, Any] = {
            key: None for key, name in named.items() if name and layout.find(table, name) is None
        }
        table.options = dataclasses.replace(table.options, **absent)
    others = dividing.other_columns(table, [*features.values(), *target_columns])
    words = {i for i, key in declared.items() if key == "categorical"}
    cells, target_cells = _read(
        table, others | features, target_columns, columns, words, options.task
    )
    train, identifiers = np.arange(len(target_cells)), dict[str, str]()
    with table.collecting():  # The features' problems go into the same message.
        task, labels, lines = _targets(table, target_cells, cells, task)
        train, held, clusters, identifiers = dividing.divide(table, cells, labels)
    cells = {name: cells[name] for name in features}
    if not columns and (judged := [n for n in features if n in identifiers and n != options.group]):
        warn(
            f"{', '.join(map(repr, judged))} is left out, as an identifier that gives the target "
            "away; if that is wrong, `split_by='position'` keeps every such column"
        )
    given = {name: declared.get(i, "") for name, i in features.items()}
    columns = columns or _described(table, cells, train, given, identifiers)
    rows = encoding.encode(table, cells, columns)
    totals.refuse(table, lines, rows, columns, labels)
    about: dict[str, Any] = {"clusters": clusters, "numbers": table.lines.get_indexer(lines) + 1}
    if 2 * (len(train) + len(held)) < len(rows):  # Give back what `limit` left out.
        kept = np.concatenate([train, held])
        rows, labels, about = rows[kept], labels[kept], {k: v[kept] for k, v in about.items()}
        train, held = np.split(np.arange(len(kept)), [len(train)])

    assert task is not None
    own = {name: table_for(source, options, columns, task) for name, source in held_out.items()}
    digest = hashlib.sha256(ascii((task.names, [(c.name, c.categories) for c in columns])).encode())
    arrays = (array for split in own.values() for array in (split.inputs, split.labels))
    for array in (rows, labels, train, held, *arrays):
        digest.update(f"{array.shape}".encode())
        digest.update(array.data)
    validation = Indexed(rows, labels, held, **about) or own.get("validation")
    splits = Indexed(rows, labels, train, **about), validation, own.get("test")
    return Dataset(*splits, task, (len(columns),), digest.hexdigest()[:32], tuple(columns))


def table_for(
    path: TableSource, options: TableOptions, columns: Sequence[Column], task: Task
) -> Indexed:
    """Read all of a labelled table, in the terms of a trained model."""
    table = open_table(path, options, columns)
    features = layout.for_model(table, columns)
    target_columns = layout.targets(table, features.values())
    cells, target_cells = _read(table, features, target_columns, columns, task=task.name)
    with table.collecting():
        _, labels, lines = _targets(table, target_cells, cells, task)
    rows = encoding.encode(table, cells, columns)
    totals.refuse(table, lines, rows, columns, labels)
    _warn_of_range(table, rows, columns)
    return Indexed(rows, labels, np.arange(len(rows)), numbers=table.lines.get_indexer(lines) + 1)


def read_inputs(
    path: TableSource, options: TableOptions, columns: Sequence[Column], keep: Sequence[str] = ()
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Read a model's raw input from each row that is not empty, and the columns to `keep`."""
    table = open_table(path, options, columns)
    features, kept = layout.for_model(table, columns), layout.required(table, keep, "to keep")
    cells, copied = _read(table, features, kept, columns)
    table.refuse_short(table.lines)
    rows = encoding.encode(table, cells, columns)
    if table.kind != "frame":
        totals.refuse(table, table.lines, rows, columns, np.zeros(len(rows)))
    _warn_of_range(table, rows, columns)
    copied = copied.astype("string").fillna("")
    if isinstance(path, pd.DataFrame):  # Its cells keep their types.
        copied = path.iloc[:, kept]
    return rows, {table.names[i]: copied.iloc[:, n].to_numpy() for n, i in enumerate(kept)}


def _read(
    table: Table,
    features: Mapping[str, int],
    others: Sequence[int],
    columns: Sequence[Column],
    words: Collection[int] = (),
    task: str | None = None,
) -> tuple[dict[str, pd.Series], pd.DataFrame]:
    """Read the features, and `others`, which keep their spelling unless they are regressed on."""
    as_text = {*words, *(features[c.source] for c in columns if c.categories is not None)}
    as_text |= set() if task == Regression.name else {*others}
    frame = table.read([*features.values(), *others], as_text)
    cells = {name: column for name, (_, column) in zip(features, frame.items(), strict=False)}
    if table.kind != "text" and not table.decimal:  # Numbers may be stored as text.
        texts = (x for name, x in cells.items() if is_text(x) and name not in table.typed)
        table.decimal = numbers.decimal_mark(x.cat.categories[:200] for x in texts)
    return cells, frame.iloc[:, len(features) :].copy()


def _targets(
    table: Table, target_cells: pd.DataFrame, features: dict[str, pd.Series], known: Task | None
) -> tuple[Task, np.ndarray, pd.Index]:
    """Return the task, the targets and their lines. Drop the rows without any from `features`."""
    if table.kind != "frame" and len(features) > 1 and is_text(first := target_cells.iloc[:, 0]):
        # Unique text that is alone in its row is a note, such as a footer, and no target.
        alone = functools.reduce(np.logical_and, (x.isna().to_numpy() for x in features.values()))
        if alone.any():
            notes = ~first.duplicated(keep=False) & first.str.contains(r"[^\d.,-]", na=False)
            target_cells.isetitem(0, first.mask(notes & alone).cat.remove_unused_categories())
    task, labels, present = targets.read(table, target_cells, known)
    table.refuse_short(lines := target_cells.index[present])
    for name in features if len(labels) < len(present) else ():
        cells = features[name][present]
        features[name] = cells.cat.remove_unused_categories() if is_text(cells) else cells
    return task, labels, lines


def _described(
    table: Table,
    features: Mapping[str, pd.Series],
    train: np.ndarray,
    declared: Mapping[str, str],
    identifiers: Mapping[str, str],
) -> list[Column]:
    """Describe the features, and list each with its kind so that a wrong guess is seen."""
    columns, left_out = [], []
    for name, cells in features.items():
        try:
            if name in identifiers:
                raise kinds.LeftOut(identifiers[name])
            with table.collecting():
                columns += kinds.describe(table, cells, train, declared[name])
        except kinds.LeftOut as reason:
            left_out.append(f"\n    {name!r}: {reason}")
    table.refuse()
    if not columns:
        remedy = f"left out: {'; '.join(map(str.strip, left_out))}" if left_out else table.advice
        raise UserError(f"{table.title} has no column to learn from; {remedy or 'add one'}")
    plain = [c for c in columns if c.categories is None and not c.date]
    units = {"": "", "%": " (12% is 0.12)" * table.fractions}
    found = {
        "numbers": [f"{c.name!r}{units.get(c.unit, f' (in {c.unit})')}" for c in plain],
        "categories": [f"{c.name!r} ({len(c.categories):,})" for c in columns if c.categories],
        "from dates": [repr(c.name) for c in columns if c.date],
    }
    text = f"{table.title}: {len(table.lines):,} rows"
    for kind, names in found.items():
        more = f" and {len(names) - _MOST_LISTED:,} more" if names[_MOST_LISTED:] else ""
        text += f"\n  {kind}: {', '.join(names[:_MOST_LISTED])}{more}" if names else ""
    note(f"{text}\n  left out:{''.join(left_out)}" if left_out else text)
    width = len(table.names) if left_out and not table.has_header else None
    return [dataclasses.replace(c, table_width=width, fractions=table.fractions) for c in columns]


def _warn_of_range(table: Table, rows: np.ndarray, columns: Sequence[Column]) -> None:
    if warning := encoding.range_warning(rows, columns):
        warn(f"{table.title} has {warning}")
