"""Readers of one feature column each: they take it chunk by chunk, and then describe it."""

import collections
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_highway._text import note
from keras_highway.data.tables import cells as table_cells
from keras_highway.data.tables.cells import BadCell, loose, quoted, setting
from keras_highway.data.tables.options import TableOptions
from keras_highway.errors import UserError
from keras_highway.layers.table import Column

MAX_CATEGORIES = 1_000
MAX_DECLARED_CATEGORIES = 10_000
_MAX_WORD_LENGTH = 200
_ENOUGH_LEVELS = 32
"""A column with this many distinct values in float32 loses nothing that matters by rounding."""
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|unnamed: 0)|.*[a-z]I[dD]")


class Lookup:
    """Finds a word as it is spelled or else, if only one fits, as `table_cells.loose` has it."""

    def __init__(self, words: Sequence[str]) -> None:
        self._exact = {word: index for index, word in enumerate(words)}
        keys = [loose(word) for word in words]
        counts = collections.Counter(keys)
        self._loose = {key: index for index, key in enumerate(keys) if counts[key] == 1}

    def __contains__(self, word: str) -> bool:
        return word in self._exact

    def index(self, word: str) -> int:
        """-1 for an unknown word."""
        return self._exact[word] if word in self._exact else self._loose.get(loose(word), -1)


class StoredColumn:
    """A column that a model was trained on, read as the kind that it was then."""

    def __init__(self, column: Column, options: TableOptions) -> None:
        self.name, self.unknown = column.name, 0
        self._options = options
        self._lookup = None if column.categories is None else Lookup(column.categories)
        self._missing = {*table_cells.MISSING, *options.missing} - {*(column.categories or ())}

    def read(self, cells: pd.Series) -> np.ndarray:
        """Numbers or codes, with NaN for a missing cell of either kind."""
        if self._lookup is None:
            return table_cells.numbers(cells, self._options)
        codes, words = table_cells.words(cells, self._missing)
        known = [np.nan if word is None else self._lookup.index(word) + 1 for word in words]
        values = np.array(known)[codes]
        self.unknown += int((values == 0).sum())
        return values


class NewColumn:
    """A column of a training table. Its first cells say whether it holds numbers or words."""

    def __init__(self, name: str, options: TableOptions, categorical: bool, named: bool) -> None:
        self.name, self.unknown = name, 0
        self._options, self._declared, self._named = options, categorical, named
        self._missing = {*(("",) if categorical else table_cells.MISSING), *options.missing}
        self._ways = [setting(key, name, options) for key in ("categorical", "exclude")]
        self._numeric: bool | None = False if categorical else None
        self._codes: dict[str, int] = {}
        self._levels: np.ndarray | None = np.empty(0)
        self._unique: bool | None = None
        self._counting = False
        self._undecided = 0
        """Rows at the top with only gaps and words such as `None`, which are gaps among numbers."""

    def read(self, cells: pd.Series) -> np.ndarray:
        """Numbers or provisional codes, with NaN for a missing cell of either kind."""
        if self._numeric is None:
            if cells.dtype.kind in "mM":
                self._numeric = True  # Dates and durations are refused as numbers, with advice.
            elif isinstance(cells.dtype, pd.CategoricalDtype):
                self._numeric, self._declared = False, True
            elif cells.dtype.kind in "biuf":
                self._numeric = True if cells.notna().any() else None
            else:
                words = table_cells.words(cells, self._missing)[1]
                self._numeric = table_cells.mostly_numbers({word for word in words if word})
            if self._numeric is None:
                self._undecided += len(cells)
        return self._numbers(cells) if self._numeric else self._words(cells)

    def _numbers(self, cells: pd.Series) -> np.ndarray:
        values = table_cells.numbers(cells, self._options, self._ways)
        if self._unique is None:
            top = values[:10_000]
            whole = len(top) >= 3 and np.array_equal(top, top.round())
            self._unique = whole and len(pd.unique(top)) == len(top)
            self._counting = whole and len(top) >= 20 and bool((np.diff(top) == 1).all())
        if self._levels is not None:
            levels = np.union1d(self._levels, pd.unique(values))
            levels = levels[~np.isnan(levels)]
            enough = len(pd.unique(levels.astype(np.float32))) >= _ENOUGH_LEVELS
            self._levels = None if enough else levels[:: len(levels) // 4096 + 1]
        return values

    def _words(self, cells: pd.Series) -> np.ndarray:
        codes, words = table_cells.words(cells, self._missing)
        values = np.full(len(words), np.nan)
        limit = MAX_DECLARED_CATEGORIES if self._declared else MAX_CATEGORIES
        for index, word in enumerate(words):
            if word is not None:
                values[index] = self._codes.setdefault(word, len(self._codes))
                if len(self._codes) > limit:
                    problem = self._free_text(f"the column has over {limit:,} different values")
                    raise BadCell(int((codes == index).argmax()), problem)
                if not self._declared and (len(word) > _MAX_WORD_LENGTH or "\n" in word):
                    problem = self._free_text(f"{quoted(word)} is long or has a line break")
                    raise BadCell(int((codes == index).argmax()), problem)
        return values[codes]

    def _free_text(self, evidence: str) -> str:
        remedy = f"leave it out with {setting('exclude', self.name, self._options)}"
        if not self._declared:
            remedy += f", or keep it with {setting('categorical', self.name, self._options)}"
        return f"{evidence}, like an identifier or free text; {remedy}"

    def finish(self, values: np.ndarray, train: np.ndarray, title: str) -> Column:
        """Describes the column from its `train` rows, and makes the codes in `values` final."""
        where = f"{title}, column {self.name!r}"
        if not self._numeric and self._codes:
            return self._finish_words(values, train, where)
        values[: self._undecided] = np.nan
        self._check_identifier(where)
        self._check_resolution(where)
        seen = values[train]
        seen = seen[~np.isnan(seen)]
        if not len(seen):
            note(f"{where} has no values in the training rows, so the model ignores it")
            return Column(self.name, 0.0, 0.0)
        if seen.min() == seen.max():
            return Column(self.name, float(seen[0]), 0.0)
        return Column(self.name, float(seen.mean(dtype=float)), float(seen.std(dtype=float)))

    def _check_resolution(self, where: str) -> None:
        if self._levels is None or len(self._levels) < 2:
            return
        levels = self._levels
        # Differences such as that of 0.1 + 0.2 from 0.3 are noise of float64's own.
        distinct = 1 + np.count_nonzero(np.diff(levels) > 1e-15 * np.abs(levels[1:]))
        if 2 * len(np.unique(levels.astype(np.float32))) <= distinct:
            raise UserError(
                f"{where}: its values, from {levels[0]:.15g} to {levels[-1]:.15g}, differ only "
                "beyond the 7 digits of float32, the model's input; subtract a constant from them, "
                f"or use {setting('exclude', self.name, self._options)}"
            )

    def _check_identifier(self, where: str) -> None:
        """Row numbers give the labels away in a table that is sorted by class."""
        remedy = f"leave it out with {setting('exclude', self.name, self._options)}"
        if self._unique and (not self._named or _IDENTIFIER.fullmatch(self.name)):
            raise UserError(
                f"{where}: it has a different whole number in every row, like an identifier; "
                f"{remedy}, or rename it to keep it"
            )
        if self._counting:
            note(f"{where} counts the rows; if it is an identifier, {remedy}")

    def _finish_words(self, values: np.ndarray, train: np.ndarray, where: str) -> Column:
        words, present = list(self._codes), ~np.isnan(values)
        if not self._declared:
            self._check_words(words, int(present.sum()), where)
        codes = np.where(present, values, len(words)).astype(np.int32)
        used = np.bincount(codes[train], minlength=len(words) + 1)
        categories = sorted(word for word in words if used[self._codes[word]])
        lookup = Lookup(categories)
        values[:] = np.array([lookup.index(word) + 1 for word in words] + [0], np.float32)[codes]
        if alike := spelled_alike(categories):
            note(f"{where} has both {quoted(alike[0])} and {quoted(alike[1])}; they are kept apart")
        return Column(self.name, categories=tuple(categories))

    def _check_words(self, words: list[str], cells: int, where: str) -> None:
        # The first chunk may have held only a word, such as `unknown`.
        if table_cells.mostly_numbers(words):
            problem = table_cells.not_a_number(words[0], self._options, self._ways)
            raise UserError(f"{where}: {problem}")
        if len(words) == cells >= 10 or len(words) > max(20, cells / 2):
            evidence = f"it has {len(words):,} different values in {cells:,} rows"
            raise UserError(f"{where}: {self._free_text(evidence)}")


def spelled_alike(words: Sequence[str]) -> tuple[str, str] | None:
    """Two of the words that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for word in words:
        if (other := seen.setdefault(loose(word.rstrip(".")), word)) != word:
            return other, word
    return None
