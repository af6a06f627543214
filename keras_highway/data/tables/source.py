"""A table as named columns that arrive in chunks, and those tables whose cells have types."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from keras_highway.data.tables.cells import tidy
from keras_highway.errors import UserError

CHUNK_CELLS = 2_000_000


@dataclasses.dataclass(frozen=True)
class Table:
    """A table that has been opened, to be read once."""

    title: str
    """What messages call it."""
    names: list[str]
    """Empty for a column that has neither a name nor values."""
    chunks: Callable[[Collection[int]], Iterator[pd.DataFrame]]
    """Given the positions of the columns whose spelling matters, yields the rows."""
    has_header: bool = True
    has_lines: bool = False
    """Whether the index of a chunk holds its rows' line numbers."""
    advice: Callable[[str], str] = lambda name: ""
    """Given the name of a column that was not found, what may have gone wrong."""


def chunk_rows(width: int) -> int:
    return max(CHUNK_CELLS // max(width, 1), 1)


def unnamed(position: int) -> str:
    return f"column_{position}"


def from_frames(frames: Iterable[pd.DataFrame], title: str = "the table") -> Table:
    """DataFrames with the same columns, in any order. Their indices are not columns."""
    rest = iter(frames)
    first = next(rest, None)
    if not isinstance(first, pd.DataFrame):
        raise UserError(f"{title} has no rows; give a DataFrame, or DataFrames, with some")
    columns, size = first.columns, chunk_rows(first.shape[1])

    def chunks(_: Collection[int]) -> Iterator[pd.DataFrame]:
        for frame in itertools.chain([first], rest):
            if not frame.columns.equals(columns):
                if odd := set(frame.columns) ^ set(columns):
                    raise UserError(
                        f"only some parts of {title} have the column {min(map(str, odd))!r}; "
                        "give them all the same columns"
                    )
                frame = frame[columns]
            for start in range(0, len(frame), size):
                yield frame.iloc[start : start + size]

    return Table(title, [tidy(name) or unnamed(i) for i, name in enumerate(columns)], chunks)


def from_parquet(path: Path) -> Table:
    def frames() -> Iterator[pd.DataFrame]:
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
                for batch in file.iter_batches(chunk_rows(file.metadata.num_columns)):
                    yield batch.to_pandas()
        except (pa.ArrowException, OSError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"cannot read {path} as Parquet ({cause}); save it again") from error

    return from_frames(frames(), str(path))
