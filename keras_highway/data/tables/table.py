"""A table that has been opened, and its columns as numbers or as codes of distinct texts."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_highway._text import note
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.words import MISSING, quoted, tidy
from keras_highway.errors import UserError

CHUNK_CELLS = 2_000_000
TEXT = "string[pyarrow]"


class Problem(UserError):
    """What is wrong with one column. `Table.refuse` names those of all columns at once."""


@dataclasses.dataclass
class Table:
    title: str
    names: list[str]
    """Empty for a column that has neither a name nor values."""
    options: TableOptions
    chunks: Callable[[Collection[int]], Iterator[pd.DataFrame]]
    """Given the positions of the columns whose spelling matters, yields the rows, once."""
    decimal: str | None = None
    """The decimal mark, if an option or the file's own numbers settle it."""
    delimiter: str | None = None
    """Of a text file."""
    has_header: bool = True
    advice: str = ""
    """Why a column may not have been found."""
    short_lines: list[int] = dataclasses.field(default_factory=list)
    sample: dict[str, pd.Series] = dataclasses.field(default_factory=dict)
    """The first chunk of each column that has been read, in its own type."""

    def read(self, positions: Sequence[int], as_text: Collection[int]) -> pd.DataFrame:
        """The columns at `positions`, each as float32 or, like all of `as_text`, as a Categorical.

        The index holds a text file's line numbers, or else counts the rows from 1.
        """
        parts: dict[int, list[pa.Array]] = {position: [] for position in positions}
        lines, count, mark = [], 0, self.decimal or "."
        for chunk in self.chunks(as_text):
            for i, (_, cells) in enumerate(chunk.items()):
                if i in parts:
                    self.sample.setdefault(self.names[i], cells)
                    plain = cells.dtype.kind in "biufm" and i not in as_text
                    parts[i].append(_floats(cells) if plain else _spelled(cells, mark))
            lines.append(chunk.index)
            if (count := count + len(chunk)) % 1_000_000 < len(chunk):
                note(f"{self.title}: read {count:,} rows")
        if not count:
            raise UserError(f"{self.title} has no rows below its header; save the table again")
        self.lines = lines[0].append(lines[1:]) if self.delimiter else pd.RangeIndex(1, count + 1)
        columns = {i: _joined(parts.pop(i), mark) for i in list(parts)}
        frame = pd.DataFrame(dict(enumerate(map(columns.get, positions))), self.lines, copy=False)
        frame.columns = [self.names[i] for i in positions]
        return frame

    def words(
        self,
        cells: pd.Series,
        gaps: Collection[str] = MISSING,
        known: Collection[str] = (),
        rename: Callable[[str], str] = str,
    ) -> pd.Series:
        """Text `cells` as words. The `gaps` and the user's own are missing, unless `known`."""
        gaps, texts = {*gaps, *self.options.missing} - {*known}, cells.cat.categories.tolist()
        texts = [text.lower() if text.lower() in ("true", "false") else text for text in texts]
        words = np.array([None if text in gaps else rename(text) for text in texts], object)
        codes, distinct = pd.factorize(words)
        found = pd.Categorical.from_codes(spread(cells, codes, -1), distinct)
        return pd.Series(found, cells.index, name=cells.name)

    def check(self, cells: pd.Series, wrong: Any, explain: Callable[[str], str]) -> None:
        """Raises a `Problem` for the first row that is `wrong`, with what `explain` makes of it."""
        if not np.any(wrong):
            return
        line, cell = cells.index[np.argmax(wrong)], str(cells.iloc[np.argmax(wrong)])
        row, text = self.lines.get_loc(line) + 1, f"{quoted(cell)} {explain(cell)}"
        if line in self.short_lines:
            text = "the row has too few cells, so its values may have shifted; complete it"
        elif cell == cells.name:
            text = "the header is repeated here; remove this row"
        elif self.delimiter and row == 1 == np.sum(wrong) < len(cells):
            text += "; if this row holds " + (
                "units, remove it" if self.has_header else "names, use --set header=true"
            )
        place = f"row {row} (line {line})" if self.delimiter else f"row {row}"
        raise Problem(f"{place}, column {cells.name!r}: {text}")

    def refuse(self, problems: Sequence[Problem]) -> None:
        if len(problems) == 1:
            raise UserError(f"{self.title}, {problems[0]}")
        if problems:
            listed = " ".join(f"({i}) {text}." for i, text in enumerate(problems[:50], start=1))
            raise UserError(f"{self.title} has {len(problems):,} problems: {listed}")


def is_text(cells: pd.Series) -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def spread(cells: pd.Series, values: Any, empty: Any = np.nan) -> np.ndarray:
    """A value for each row, from one for each distinct text."""
    return np.append(values, np.array([empty]))[cells.cat.codes]


def chunk_rows(width: int) -> int:
    return max(CHUNK_CELLS // max(width, 1), 1)


def unnamed(position: int) -> str:
    return f"column_{position}"


def _floats(cells: pd.Series) -> pa.Array:
    """In Arrow's memory, which goes back to the system once the chunks are joined."""
    numbers = cells.dt.total_seconds() if cells.dtype.kind == "m" else cells
    return pa.array(numbers.array.to_numpy(float, na_value=np.nan), pa.float32())


def _spelled(cells: pd.Series, mark: str) -> pa.Array:
    if pd.api.types.infer_dtype(cells) == "bytes":
        cells = cells.str.decode("utf-8", "backslashreplace")
    codes, values = pd.factorize(cells.astype(TEXT) if cells.dtype == object else cells)
    texts: list[str | None]
    if cells.dtype.kind == "f":  # A column of whole numbers becomes this once it has a gap.
        texts = [str(x).removesuffix(".0").replace(".", mark) for x in np.asarray(values)]
    else:
        texts = [tidy(text) or None for text in values.astype(str).tolist()]
    return pa.array(texts, pa.string()).take(pa.array(codes, mask=codes < 0)).dictionary_encode()


def _joined(parts: list[pa.Array], mark: str) -> Any:
    if len({part.type for part in parts}) > 1:
        parts = [_spelled(p.to_pandas(), mark) if p.type == pa.float32() else p for p in parts]
    if parts[0].type != pa.float32():
        return pa.chunked_array(parts).to_pandas().array
    joined = np.concatenate([parts.pop(0).to_numpy() for _ in range(len(parts))])
    if joined.nbytes > CHUNK_CELLS:
        pa.default_memory_pool().release_unused()
    return joined
