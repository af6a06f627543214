"""One pass over a table, which leaves its raw rows in a single float32 array."""

import collections
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from keras_highway._text import note
from keras_highway.data.tables.cells import BadCell, tidy
from keras_highway.data.tables.columns import NewColumn, StoredColumn
from keras_highway.data.tables.layout import Layout
from keras_highway.data.tables.source import Table
from keras_highway.data.tables.target import Labels
from keras_highway.errors import UserError

_PROGRESS_ROWS = 1_000_000


def read(
    table: Table,
    layout: Layout,
    features: Sequence[NewColumn | StoredColumn],
    target: Labels | None,
    words: Collection[int],
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and their labels. `words` are the positions of the columns known to hold words."""
    # A bytearray grows in place, where joining the chunks would need the memory twice.
    rows, labels, count = bytearray(), bytearray(), 0
    missing: collections.Counter[str] = collections.Counter()
    # The spelling of the target, or else of one number, tells a row of `NA` from an empty one.
    numbers = [position for position in layout.features if position not in words]
    spelled = numbers[:1] if layout.target is None else [layout.target]
    for chunk in table.chunks({*words, *spelled}):
        block = np.empty((len(features), len(chunk)), np.float32)
        try:
            for index, position in enumerate(layout.features):
                block[index] = features[index].read(chunk.iloc[:, position])
            if target and layout.target is not None:
                position = layout.target
                labels += target.read(chunk.iloc[:, position]).data
        except BadCell as bad:
            raise _located(bad, table, chunk, count, position) from None
        except UnicodeDecodeError:
            raise UserError(
                f"{table.title}, column {table.names[position]!r} holds bytes that are not text; "
                "leave it out with --set exclude=NAME"
            ) from None
        for feature, gaps in zip(features, np.isnan(block).sum(axis=1), strict=True):
            missing[feature.name] += int(gaps)
        rows += block.T.tobytes()
        count += len(chunk)
        if count // _PROGRESS_ROWS > (count - len(chunk)) // _PROGRESS_ROWS:
            note(f"{table.title}: read {count:,} rows")
    if not count:
        raise UserError(f"{table.title} has no rows below its header; save the table again")

    _report(table, missing, "missing", "imputed from the training rows")
    unknown = collections.Counter({feature.name: feature.unknown for feature in features})
    _report(table, unknown, "unseen", "taken as the unknown category")
    return np.frombuffer(rows, np.float32).reshape(count, -1), np.frombuffer(labels, np.int32)


def _located(
    bad: BadCell, table: Table, chunk: pd.DataFrame, before: int, position: int
) -> UserError:
    row, name = before + bad.position + 1, table.names[position]
    line = f" (line {chunk.index[bad.position]})" if table.has_lines else ""
    problem = str(bad)
    if tidy(chunk.iloc[bad.position, position]) == name:
        problem = "the header is repeated here; remove this row"
    elif row == 1 and table.has_lines and not table.has_header:
        problem += "; if this row holds names, use --set header=true"
    elif row == 1 and table.has_lines and not any(map(_is_numeric, chunk.iloc[0].dropna())):
        problem += (
            "; if this row holds units, remove it, and if it holds the names, "
            f"use --set skip_rows={chunk.index[0] - 1}"
        )
    return UserError(f"{table.title}, row {row}{line}, column {name!r}: {problem}")


def _is_numeric(cell: object) -> bool:
    return str(cell).lstrip("-+.")[:1].isdigit()


def _report(table: Table, counts: collections.Counter[str], kind: str, fate: str) -> None:
    if counts := +counts:
        parts = [f"{count:,} in {name!r}" for name, count in counts.most_common(5)]
        parts += [f"the rest in {len(counts) - 5} more"] if len(counts) > 5 else []
        total = f"{counts.total():,} {kind} value{'s' * (counts.total() != 1)}"
        note(f"{table.title}: {total} {fate} ({', '.join(parts)})")
