"""A short cut past the reader for a few rows in memory, whose cells need no interpreting."""

from collections.abc import Sequence

import numpy as np

from keras_highway.layers.table import LIMIT, Column

MOST_ROWS = 4
"""With more, the reader looks at a column as a whole for signs of another unit."""


class PlainRows:
    """Encodes numbers within the training range, and words that training has seen as spelled."""

    def __init__(self, columns: Sequence[Column], names: Sequence[str]) -> None:
        places = {name: place for place, name in enumerate(names)}
        self.applies = all(c.name in places and not (c.date or c.unit) for c in columns)
        self.places = [places.get(column.name, 0) for column in columns]
        self.codes = [
            None if c.categories is None else {w: i + 1 for i, w in enumerate(c.categories)}
            for c in columns
        ]
        self.low, self.high = np.array([_range(column) for column in columns]).T

    def __call__(self, cells: np.ndarray) -> np.ndarray | None:
        """Return a model's raw rows, or None if `read_inputs` must look at these cells."""
        if not (self.applies and 0 < len(cells) <= MOST_ROWS and cells.dtype.kind in "Ofi"):
            return None
        found: list[float] = []
        for row in cells[:, self.places].tolist():
            for cell, codes in zip(row, self.codes, strict=True):
                if codes is None and type(cell) in (float, int, bool) and not abs(cell) > 1e38:
                    found.append(cell)
                elif codes and type(cell) in (str, int) and str(cell) in codes:
                    found.append(codes[str(cell)])
                elif codes and type(cell) is float and cell != cell:
                    found.append(0)
                else:
                    return None
        rows = np.array(found, "float32").reshape(len(cells), -1)
        return None if ((rows < self.low) | (rows > self.high)).any() else rows


def _range(column: Column) -> tuple[float, float]:
    """Return limits between which no value gets a warning."""
    if column.categories is not None or not column.deviation:
        return -np.inf, np.inf
    reach = LIMIT * column.deviation
    low, high = column.mean - reach, column.mean + reach
    if column.low is None or column.high is None:
        return low, high
    return max(low, column.low), min(high, column.high)
