"""From cells to a model's raw rows. Training and prediction share this."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_highway._text import note, warn
from keras_highway.data.labels import listed
from keras_highway.data.tables import dates, numbers
from keras_highway.data.tables.table import Problem, Table, chunk_rows, spread
from keras_highway.data.tables.words import Lookup
from keras_highway.layers.table import LIMIT, Column


def encode(
    table: Table, cells: dict[str, pd.Series], columns: Sequence[Column], problems: list[Problem]
) -> np.ndarray:
    """The rows, from the `cells` of each source, which it uses up. `problems` are named too."""
    encoded = []
    missing, unseen = collections.Counter[str](), collections.Counter[str]()
    for name, group in itertools.groupby(columns, lambda column: column.source):
        features = list(group)
        try:
            for values in _values(table, cells.pop(name), features):
                missing[name] = int(np.isnan(values).sum())
                if features[0].categories is not None:
                    unseen[name], values = int((values == 0).sum()), np.nan_to_num(values)
                encoded.append(values.astype(np.float32))
        except Problem as problem:
            problems.append(problem)
    table.refuse(problems)
    _report(table, +missing, "missing", "imputed from the training rows")
    _report(table, +unseen, "unseen", "taken as the unknown category")
    return _as_rows(encoded)


def warn_of_range(table: Table, rows: np.ndarray, columns: Sequence[Column]) -> None:
    """Names the columns that seem to have another scale than in training."""
    mean = np.array([column.mean for column in columns])
    deviation = np.array([np.inf if c.categories else c.deviation or np.inf for c in columns])
    distance = np.abs(rows[:: rows.size // 5_000_000 + 1] - mean) / deviation
    # By Chebyshev's inequality, at most 1% of the training rows were beyond the limit.
    far = ((distance > LIMIT).mean(axis=0) > 0.02) | (distance > 10 * LIMIT).any(axis=0)
    if names := list(dict.fromkeys(c.source for c in itertools.compress(columns, far))):
        warn(
            f"{table.title} has values far outside those of training in {listed(names)}, so its "
            "predictions may be wrong; check the units"
        )


def _values(table: Table, cells: pd.Series, features: Sequence[Column]) -> list[np.ndarray]:
    column = features[0]
    if column.date:
        times = dates.read(table, cells, column.day_first)[0]
        return [spread(cells, dates.PARTS[c.part or ""](times)) for c in features]
    if column.categories is None:
        return [numbers.read(table, cells, column.unit)]
    words, lookup = table.words(cells, known=column.categories), Lookup(column.categories)
    return [spread(words, [lookup.index(word) + 1 for word in words.cat.categories])]


def _as_rows(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Shrinks the columns as it copies them, so that a large table is never held twice."""
    rows, step = np.empty((len(columns[0]), len(columns)), np.float32), chunk_rows(len(columns))
    for start in reversed(range(0, len(rows), step)):
        rows[start : start + step] = np.column_stack([column[start:] for column in columns])
        for column in columns:
            column.resize(start, refcheck=False)
    return rows


def _report(table: Table, counts: collections.Counter[str], kind: str, fate: str) -> None:
    if total := counts.total():
        parts = [f"{count:,} in {name!r}" for name, count in counts.most_common(5)]
        parts += [f"the rest in {len(counts) - 5} more"] if len(counts) > 5 else []
        values = "value" if total == 1 else "values"
        note(f"{table.title}: {total:,} {kind} {values} {fate} ({', '.join(parts)})")
