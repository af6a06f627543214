"""Delimited text, which pandas decodes. Ours is to say where the table starts, or to ask."""

import contextlib
import csv
import gzip
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_highway._text import note
from keras_highway.data.tables import cells as table_cells
from keras_highway.data.tables.cells import MISSING, NUMBER, loose, quoted, tidy
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.source import Table, chunk_rows, unnamed
from keras_highway.errors import UserError

_DELIMITERS = "\t;|,"
"""Commas come last, since they also turn up inside the names and numbers of the other kinds."""
_TOP_LINES = 100
_TOP_ROWS = 200
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def from_text(path: Path, options: TableOptions, features: Sequence[str]) -> Table:
    """Opens a CSV file or the like. `features` are the names that a trained model expects."""
    file = _TextFile(path, options, features)
    return Table(str(path), file.names, file.chunks, file.has_header, True, file.advice)


class _TextFile:
    def __init__(self, path: Path, options: TableOptions, features: Sequence[str]) -> None:
        self.path, self.options = path, options
        self.lines: list[str] = []
        with self._explaining():
            self.skip = self._lines_above(features)
            lines = self._lines(self.skip, _TOP_LINES)
            self.lines = [tidy(line) for line in lines]
            self.first = next((i for i, x in enumerate(self.lines) if x.strip(_DELIMITERS)), -1)
            if self.first < 0:
                raise pd.errors.EmptyDataError
            if lines[self.first].count("\0") > 1 and not options.encoding:
                raise self._other_encoding("utf-16-be" if lines[0][:1] == "\0" else "utf-16-le")
            self.start = self.skip + self.first
            self.delimiter = self._delimiter(lines[self.first :])
            row = self._read(self.start, None, sep=self.delimiter, nrows=1).iloc[0]
            # One more column takes the empty cell after a delimiter at the end of a line.
            self.width = len(row) + 1
            top = self._read(self.start, self.width, sep=self.delimiter, nrows=_TOP_ROWS)

        names = [tidy(cell) for cell in top.iloc[0].fillna("")]
        self.has_header = self._is_header(names, features)
        self.top = top.iloc[int(self.has_header) :]
        filled = [not _blank(self.top[i]).all() for i in range(len(row))]
        if self.has_header:
            mostly_unnamed = 2 * sum(map(bool, names)) <= sum(filled) > 2
            if mostly_unnamed and options.header is None:
                remedy = self.advice(options.target or "") or "if it is a title, remove it"
                raise UserError(
                    f"line {self.start + 1} of {path} names few of the columns; {remedy}, "
                    "and if it is the header, use --set header=true"
                )
            self.names = [names[i] or unnamed(i) * filled[i] for i in range(len(row))]
        else:
            trailing = len(self.top) > 1 and not filled[-1]
            self.names = [unnamed(i) for i in range(len(row) - trailing)]
        while not self.names[-1]:
            self.names.pop()

    def _read(self, skip: int, width: int | None, **arguments: Any) -> Any:
        return pd.read_csv(
            self.path,
            header=None,
            names=range(width) if width else None,
            index_col=False,
            skiprows=skip,
            encoding=self.options.encoding,
            skipinitialspace=True,
            skip_blank_lines=False,  # They count in line numbers.
            keep_default_na=False,
            low_memory=False,
            **{"dtype": "str", "na_values": [""], **arguments},
        )

    def _lines(self, skip: int, count: int) -> list[str]:
        lines = self._read(skip, 1, sep="\x1e", quoting=csv.QUOTE_NONE, nrows=count)
        return lines[0].fillna("").tolist()

    def _lines_above(self, features: Sequence[str]) -> int:
        """A model keeps the `skip_rows` of training, but it must not skip a later file's header."""
        wanted = {loose(cell) for name in features for cell in _rough_cells(name)}
        if wanted and self.options.skip_rows and self.options.header is not False:
            for skip, line in enumerate(self._lines(0, self.options.skip_rows)):
                if wanted <= {*map(loose, _rough_cells(tidy(line)))}:
                    return skip
        return self.options.skip_rows

    def _delimiter(self, lines: list[str]) -> str:
        """Of those in the first line, the one that most other lines have as often."""
        if given := self.options.delimiter:
            return {"tab": "\t", "space": r"\s+"}.get(given, given)
        bare = re.sub('"[^"]*"', "", "\n".join(lines)).split("\n")
        counts = {d: [line.count(d) for line in bare] for d in _DELIMITERS if d in bare[0]}
        return max(counts, key=lambda d: counts[d].count(counts[d][0]), default=",")

    def _is_header(self, row: list[str], features: Sequence[str]) -> bool:
        if self.options.header is not None:
            return self.options.header
        cells = [cell for cell in row if cell]
        numbers = [cell for cell in cells if re.fullmatch(NUMBER, re.sub(r"[\s.,'−]", "", cell))]
        wanted = [name for name in (self.options.target, *features) if name]
        if {loose(name) for name in wanted if not re.fullmatch(NUMBER, name)} & {*map(loose, row)}:
            return True
        if features and set(features) <= set(row):
            return True
        if len(cells) > 2 and all(cell.isdecimal() for cell in cells):
            steps = {int(b) - int(a) for a, b in itertools.pairwise(cells)}
            if steps == {1}:
                raise UserError(
                    f"line {self.start + 1} of {self.path} counts {', '.join(cells[:3])}, so it "
                    "may be names or data; use --set header=true or --set header=false"
                )
        never_named = features and all(re.fullmatch(r"column_\d+", name) for name in features)
        return not numbers and not never_named

    def chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        # pandas reads numbers several times as fast as text. Where it meets a cell that is no
        # number it gives that chunk of the column as text, and `table_cells` has the last word.
        mark = table_cells.decimal_mark(self.options)
        top = self.top if mark == "." else self.top.replace(",", ".", regex=True)
        named = [i for i, name in enumerate(self.names) if name]
        numeric = {i for i in named if i not in as_text and table_cells.all_numbers(top[i])}
        spare = [i for i in range(self.width) if i not in named]
        self._check_points(numeric)
        skip, empty = self.start + self.has_header, 0
        with (
            self._explaining(),
            self._read(
                skip,
                self.width,
                sep=self.delimiter,
                decimal=mark,
                dtype={i: "str" for i in range(self.width) if i not in numeric},
                na_values={i: MISSING if i in numeric else [""] for i in range(self.width)},
                chunksize=chunk_rows(self.width),
            ) as reader,
        ):
            for chunk in reader:
                chunk.index += skip + 1
                for position in spare:
                    if not (blank := _blank(chunk[position])).all():
                        raise self._too_long(chunk.index[blank.argmin()])
                filled = _without_empty_rows(chunk)
                empty += len(chunk) - len(filled)
                yield filled
        if empty:
            note(f"{self.path}: passed over {empty:,} empty row{'s' * (empty > 1)}")

    def _check_points(self, numeric: Collection[int]) -> None:
        """Many spreadsheets write fifteen hundred as 1.500, above all those that use semicolons."""
        if self.options.decimal or self.options.thousands:
            return
        for position in sorted(numeric):
            cells = self.top[position].dropna().str.strip()
            cells = cells[~cells.isin(MISSING)]
            points = cells[cells.str.contains(".", regex=False)]
            grouped = cells.str.fullmatch(r"0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?").all()
            if self.delimiter == ";":
                doubt = len(points) < len(cells) or len(cells) >= 10
            else:  # A program that pads 1.5 to 1.500 would pad 12 as well.
                doubt = points.str.endswith("0").any() and len(points) < (cells != "0").sum()
            if len(points) and grouped and doubt:
                raise UserError(
                    f"{self.path}, line {self.start + points.index[0] + 1}, column "
                    f"{self.names[position]!r}: {quoted(points.iloc[0])} can be read two ways; use "
                    f"--set thousands=. if it means {points.iloc[0].replace('.', '')}, "
                    "or else --set decimal=."
                )

    def advice(self, name: str) -> str:
        """Words for a message, where the top of the file suggests why `name` was not found."""
        rows = [_rough_cells(line) for line in self.lines]
        named = name and not re.fullmatch(NUMBER, name)
        holders = [i for i, row in enumerate(rows) if named and name in row]
        usual = np.median([len(row) for row in rows if row] or [0])
        wide = [i for i, row in enumerate(rows) if len(row) > usual / 2]
        header = (holders or wide or [0])[0]
        if header > self.first:
            skip = self.skip + header
            return f"if the table starts on line {skip + 1}, use --set skip_rows={skip}"
        if self.width == 2:
            return "it has one column; say what parts its cells, as in --set delimiter=space"
        return ""

    def _too_long(self, line: int) -> UserError:
        remedy = self.advice(self.options.target or "") or (
            "put quotes round cells that hold the delimiter, give every column a name, "
            "or use --set delimiter=CHARACTER"
        )
        return UserError(
            f"line {line} of {self.path} has more cells than line {self.start + 1}; {remedy}"
        )

    def _other_encoding(self, likely: str) -> UserError:
        return UserError(
            f"{self.path} is not {self.options.encoding or 'UTF-8'} text; save it as UTF-8, "
            f"or name its encoding, as in --set encoding={likely}"
        )

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except pd.errors.EmptyDataError:
            raise UserError(f"{self.path} has no rows; save the table again") from None
        except UnicodeError as error:
            start = getattr(error, "object", b"")[:2]
            likely = "utf-16" if start in (b"\xff\xfe", b"\xfe\xff") else "cp1252"
            raise self._other_encoding(likely) from None
        except (ValueError, *_DAMAGE) as error:
            if self.lines and (long := re.search(r"Expected \d+ fields in line (\d+)", str(error))):
                raise self._too_long(int(long[1])) from None
            if quote := re.search(r"EOF inside string starting at row (\d+)", str(error)):
                raise UserError(
                    f"a quote on line {int(quote[1]) + 1} of {self.path} is never closed; mend it"
                ) from None
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"cannot read {self.path} ({cause}); save it again") from error


def _rough_cells(line: str) -> list[str]:
    """Those that are not empty. Good enough to word a message, and not used to read."""
    cells = re.split("[\t;|]" if re.search("[\t;|]", line) else ",", line)
    return [text for cell in cells if (text := cell.strip(' "'))]


def _blank(cells: pd.Series) -> np.ndarray:
    blank = cells.isna()
    return (blank | cells.str.isspace() if cells.dtype == "str" else blank).to_numpy()


def _without_empty_rows(chunk: pd.DataFrame) -> pd.DataFrame:
    empty = np.arange(len(chunk))
    for position in chunk:
        empty = empty[_blank(chunk[position].iloc[empty])]
        if not len(empty):
            return chunk
    return chunk.drop(chunk.index[empty])
