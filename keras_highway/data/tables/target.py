"""The target column: from its cells to classes."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_highway._text import note
from keras_highway.data.tables import cells as table_cells
from keras_highway.data.tables.cells import NUMBER, BadCell, loose, quoted, setting
from keras_highway.data.tables.columns import Lookup, spelled_alike
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.source import Table
from keras_highway.errors import UserError

MAX_CLASSES = 10_000
_FEW_CLASSES = 20


class Labels:
    """Reads a target chunk by chunk, with the classes that are `known`, or finding them."""

    def __init__(
        self, name: str, options: TableOptions, declared: bool, known: Sequence[str] | None
    ) -> None:
        self.name = name
        self._options, self._declared, self._known = options, declared, known
        self._lookup = Lookup(known or ())
        markers = ("",) if declared else table_cells.MISSING
        self._missing = {*markers, *options.missing} - {*(known or ())}
        self._codes: dict[str, int] = {}

    def read(self, cells: pd.Series) -> np.ndarray:
        """Indices of the known classes, or provisional codes."""
        codes, words = table_cells.words(cells, self._missing)
        empty = np.array([word is None for word in words])[codes]
        if empty.any():
            position = int(empty.argmax())
            text = "" if pd.isna(cell := cells.iloc[position]) else table_cells.tidy(cell)
            problem = "the target is empty; give the row a label or remove it"
            if text and text not in self._options.missing:
                option = setting("categorical", self.name, self._options)
                problem += f", or use {option} if {text!r} is a class"
            raise BadCell(position, problem)

        indices = np.zeros(len(words), np.int32)
        for index, word in enumerate(words):
            if word is not None:
                indices[index] = self._code(word)
                if fault := self._problem(word, indices[index]):
                    raise BadCell(int((codes == index).argmax()), fault)
        return indices[codes]

    def _code(self, word: str) -> int:
        if word in self._lookup:
            return self._lookup.index(word)
        number = word.replace(table_cells.decimal_mark(self._options), ".")
        # Plain digits stay as they are, for a class may be called 007.
        if not self._declared and not word.isdecimal() and re.fullmatch(NUMBER, number):
            word = loose(number)
        if self._known is not None:
            return self._lookup.index(word)
        return self._codes.setdefault(word, len(self._codes))

    def _problem(self, word: str, code: int) -> str | None:
        if code < 0:
            known = ", ".join(quoted(name) for name in (self._known or ())[:10])
            return (
                f"training never saw the class {quoted(word)}; remove or correct its rows "
                f"(the classes include {known})"
            )
        if code >= MAX_CLASSES:
            return self._continuous(f"the target has over {MAX_CLASSES:,} different values")
        if "\n" in word and not self._declared:
            return f"the label {quoted(word)} runs over several lines; look for a stray quote"
        return None

    def _continuous(self, evidence: str) -> str:
        return (
            f"{evidence}, like a continuous quantity or an identifier, and these models predict "
            "classes; group the values into classes, or choose another --target"
        )

    def finish(self, codes: np.ndarray, table: Table) -> tuple[np.ndarray, tuple[str, ...]]:
        """The final labels and their class names, which are in numeric or alphabetical order."""
        words, counts = list(self._codes), np.bincount(codes)
        where = f"{table.title}, column {self.name!r}"
        if self._options.header is None and table.has_lines:
            self._check_first_row(words, counts, table)
        if len(words) < 2:
            raise UserError(
                f"{where}: every row has the class {quoted(words[0])}; training needs at least two"
            )
        numbers = [float(word) for word in words if re.fullmatch(NUMBER, word)]
        option = setting("categorical", self.name, self._options)
        single = [word for word, count in zip(words, counts, strict=True) if count == 1]
        many, sparse = len(words) > _FEW_CLASSES, len(words) > len(codes) / 2
        if not all(number.is_integer() for number in numbers):
            continuous = many or sparse
        else:  # Whole numbers such as prices have a long tail of values that turn up once.
            tail = len(numbers) == len(words) and len(single) >= len(words) / 10
            continuous = many and (sparse or tail)
        if continuous and not self._declared:
            evidence = f"the target has {len(words):,} different values in {len(codes):,} rows"
            raise UserError(
                f"{where}: {self._continuous(evidence)}, or use {option} if they are classes"
            )
        if not self._declared and (alike := spelled_alike(words)):
            raise UserError(
                f"{where}: it has both {quoted(alike[0])} and {quoted(alike[1])}; spell them "
                f"alike, or use {option} if they are two classes"
            )
        if single:
            note(f"{where}: classes with only one row: {', '.join(map(quoted, single[:10]))}")

        names = sorted(words, key=float) if len(numbers) == len(words) else sorted(words)
        places = {name: index for index, name in enumerate(names)}
        return np.array([places[word] for word in words], np.int32)[codes], tuple(names)

    def _check_first_row(self, words: list[str], counts: np.ndarray, table: Table) -> None:
        """The labels tell whether the guess about the header was wrong."""
        if table.has_header:
            doubt = self.name in words and self._options.target != self.name
        else:
            doubt = counts[0] == 1 and not re.fullmatch(NUMBER, words[0])
        if doubt:
            raise UserError(
                f"the first row of {table.title} may be names or data; use --set header=true or "
                "--set header=false"
            )
