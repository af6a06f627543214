"""Delimited text, which pandas decodes. Ours is to say where the table starts, or to ask."""

import contextlib
import csv
import io
import itertools
import lzma
import re
import statistics
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.common import get_handle

from keras_highway._text import note, warn
from keras_highway.data.labels import listed
from keras_highway.data.tables import numbers
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.table import TEXT, Table, chunk_rows, unnamed
from keras_highway.data.tables.words import MISSING, NO_NUMBER, NUMBER, loose, tidy
from keras_highway.errors import UserError
from keras_highway.layers.table import Column

_DELIMITERS = "\t;|, "
"""Commas come late, since they also turn up inside the names and numbers of the other kinds."""
_BLANK = _DELIMITERS + "\0\xa0\ufeff"
_TOP_ROWS = 200
_DAMAGE = (ValueError, LookupError, OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.error)


class TextFile:
    """Opens a CSV file or the like, or the `content` that stands for it, as `table`."""

    def __init__(
        self, path: Path, options: TableOptions, columns: Sequence[Column], content: str | None
    ) -> None:
        self.path, self.options, self.content = path, options, content
        features = list(dict.fromkeys(column.source for column in columns))
        self.delimiter, self.start, rows = self._top(features)
        first, self.width = [tidy(cell) for cell in rows[0]], len(rows[0])
        has_header = self._is_header(first, features)
        top = rows[has_header:]
        down = itertools.islice(itertools.zip_longest(first, *top, fillvalue=""), self.width)
        cells = [{cell.strip().lower() for cell in column[1:]} for column in down]
        filled = [any(texts) for texts in cells]
        if has_header:
            names = [name or (unnamed(i) if filled[i] else "") for i, name in enumerate(first)]
        else:
            names = [unnamed(i) for i in range(self.width - (len(top) > 1 and not filled[-1]))]
        while not names[-1]:
            names.pop()

        advice = "it has one column; give its --set delimiter=CHARACTER" if self.width == 1 else ""
        if skip := _wide_rows(rows)[0]:
            skip += self.start
            advice = f"if the table starts on line {skip + 1}, use --set skip_rows={skip}"
        if has_header and options.header is None and 2 * sum(map(bool, first)) <= sum(filled) > 2:
            raise UserError(
                f"line {self.start + 1} of {path} names few of the columns; "
                f"{advice or 'if it is a title, remove it'}, and if it is the header, "
                "use --set header=true"
            )

        self.samples = [texts - NO_NUMBER for texts in cells[: len(names)]]
        pairs = zip(names, self.samples, strict=True)  # A class may be called 1,10.
        evidence = (texts for name, texts in pairs if name not in options.targets)
        decimal = options.decimal_mark or numbers.decimal_mark(evidence)
        if not decimal and self.delimiter != "," and any(c.decimal_comma for c in columns):
            decimal = ","
        self.table = Table(
            str(path), names, options, self._chunks, decimal, self.delimiter, has_header, advice
        )
        if len(rows) > 1 and "".join(rows[1][self.width :]).strip():  # pandas would only warn.
            raise self._too_long(self.start + 2)

    def _top(self, features: Sequence[str]) -> tuple[str, int, list[list[str]]]:
        """The delimiter, the number of rows above the table, and its first rows."""
        options, readings = self.options, []
        with self._opened() as file:
            lines = list(itertools.islice(file, options.skip_rows + _TOP_ROWS // 10))
            if sum(map(len, lines)) < 100_000:  # Of a wide table, these are cells enough.
                lines += itertools.islice(file, _TOP_ROWS)
        if lines and lines[0].count("\0") > 1 and not options.encoding:
            raise self._other_encoding("utf-16-be" if lines[0][0] == "\0" else "utf-16-le")
        skip = options.skip_rows or int(bool(lines and re.match(r'"?sep=.\W*$', lines[0])))
        names = () if options.header is False else features or options.targets
        wanted = {name.casefold() for name in names if not NUMBER.fullmatch(name)}
        given = {"tab": "\t", "space": " "}.get(options.delimiter or "", options.delimiter)
        spaced = 2 * sum(bool(re.search("[\t;|,]", line)) for line in lines) <= len(lines)
        usual = _DELIMITERS if spaced and len(features) != 1 else _DELIMITERS.strip(" ")
        for delimiter in "," if self.content else given or usual:
            rows = list(_records(lines, delimiter))
            filled = [i for i, row in enumerate(rows) if "".join(row).strip(_BLANK)]
            # A model keeps the `skip_rows` of training, which must not skip a later file's header.
            headers = [
                i
                for i in _wide_rows(rows)
                if (features or i >= skip)
                and 2 * len(wanted & {cell.strip().casefold() for cell in rows[i]}) > len(wanted)
            ]
            for start in (headers or [i for i in filled if i >= skip])[:1]:
                widths = [len(row) for row in rows[start:]]
                parted = widths[0] > 1 or len(features) == 1
                fit = widths.count(widths[0]) if parted else sum(widths)
                score = parted, delimiter != " ", bool(headers), widths[0] > 1, fit
                readings.append((score, delimiter, start, rows[start:]))
        if not readings:
            raise UserError(f"{self.path} has no rows; save the table again")
        return max(readings, key=lambda reading: reading[0])[1:]

    def _is_header(self, row: list[str], features: Sequence[str]) -> bool:
        if self.options.header is not None:
            return self.options.header
        wanted = {loose(n) for n in (*self.options.targets, *features) if not NUMBER.fullmatch(n)}
        if wanted & {*map(loose, row)} or (features and set(features) <= set(row)):
            return True
        cells = [cell for cell in row if cell]
        counting = len(cells) > 2 and all(cell.isdecimal() for cell in cells)
        if counting and all(int(b) - int(a) == 1 for a, b in itertools.pairwise(cells)):
            raise UserError(
                f"line {self.start + 1} of {self.path} counts {', '.join(cells[:3])}, so it "
                "may be names or data; use --set header=true or --set header=false"
            )
        if features and all(re.fullmatch(r"column_\d+", name) for name in features):
            return False
        return not any(NUMBER.fullmatch(re.sub(r"[\s.,'−]", "", cell)) for cell in cells)

    def _chunks(self, as_text: Collection[int]) -> Iterator[pd.DataFrame]:
        # pandas reads numbers several times as fast as text. Where it meets a cell that is no
        # number it gives that chunk of the column as text, and `numbers` has the last word.
        table, empty = self.table, 0
        plain = {i for i, texts in enumerate(self.samples) if numbers.plain(texts, table.decimal)}
        plain, above = plain - {*as_text}, self.start + table.has_header
        every = range(self.width + 1)  # One more takes what follows a delimiter at a line's end.
        spare = [i for i in every if i >= len(table.names) or not table.names[i]]
        with self._opened(above) as file, self._opened(above) as again:
            records = enumerate(_records(again, self.delimiter), start=above + 1)
            for chunk in pd.read_csv(
                file,
                sep=r"\s+" if self.delimiter == " " else self.delimiter,
                # While the mark is in doubt, a number that has one must arrive as text.
                decimal=table.decimal or ("." if self.delimiter == "," else "\x01"),
                names=every,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,  # They count in line numbers.
                dtype={i: TEXT for i in every if i not in plain},
                keep_default_na=False,
                na_values={i: [*MISSING, "None"] if i in plain else [""] for i in every},
                low_memory=False,
                chunksize=chunk_rows(self.width),
            ):
                chunk.index += above + 1
                for filled in (chunk[i].dropna().astype(TEXT).str.strip() != "" for i in spare):
                    if filled.any():
                        raise self._too_long(filled.idxmax())
                # To pandas, an empty row and a short one are both rows whose last cell is missing.
                blank = []
                for line in chunk.index[chunk[len(table.names) - 1].isna()]:
                    row = next((row for number, row in records if number == line), [])
                    if not "".join(row).strip():
                        blank.append(line)
                    elif len(row) < len(table.names):
                        table.short_lines.append(line)
                empty += len(blank)
                yield chunk.drop(blank) if blank else chunk
        if empty:
            note(f"{self.path}: passed over {empty:,} empty row{'s' if empty > 1 else ''}")
        if table.short_lines:
            lines = listed([*map(str, table.short_lines)]).replace("'", "")
            warn(f"{self.path} has too few cells on line {lines}; the last ones count as missing")

    @contextlib.contextmanager
    def _opened(self, skip: int = 0) -> Iterator[Any]:
        """The decoded file below its first `skip` rows. What goes wrong in it is explained."""
        source = io.StringIO(self.content) if self.content else self.path
        encoding = self.options.encoding or "utf-8-sig"
        try:
            with get_handle(source, "r", encoding=encoding, compression="infer") as handles:
                if skip:
                    list(itertools.islice(_records(handles.handle, self.delimiter), skip))
                yield handles.handle
        except UserError:
            raise
        except UnicodeError as error:
            marked = getattr(error, "object", b"")[:2] in (b"\xff\xfe", b"\xfe\xff")
            raise self._other_encoding("utf-16" if marked else "cp1252") from None
        except _DAMAGE as error:
            cause = str(error).strip().partition("\n")[0]
            if cause.startswith("unknown encoding"):
                raise UserError(f"{cause}; give one such as cp1252, utf-16 or shift_jis") from None
            if long := re.search(r"Expected \d+ fields in line (\d+)", cause):
                raise self._too_long(skip + int(long[1])) from None
            if quote := re.search(r"EOF inside string starting at row (\d+)", cause):
                cause = f"the quote on line {skip + int(quote[1]) + 1} is never closed"
            raise UserError(f"cannot read {self.path} ({cause}); save it again") from error

    def _too_long(self, line: int) -> UserError:
        remedy = self.table.advice or (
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


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    lines = (" ".join(line.split()) for line in lines) if delimiter == " " else lines
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _wide_rows(rows: Sequence[Sequence[str]]) -> list[int]:
    """Those that have over half as many cells as is usual, which a title has not."""
    counts = [sum(map(bool, row)) for row in rows]
    usual = statistics.median([count for count in counts if count] or [0])
    return [i for i, count in enumerate(counts) if count > usual / 2]
