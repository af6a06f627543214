"""What a table's cells mean: numbers, words or nothing. Whatever is in doubt is refused."""

import contextlib
import dataclasses
import decimal
import itertools
import json
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_highway.data.tables.options import TableOptions

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "?")
_NO_NUMBER = (*(text.lower() for text in MISSING), "none", ".")
"""In any letter case. Among words, `None` and `Na` are words."""

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b.*|\d{1,2}:\d\d\b.*")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_DRESSED_NUMBER = re.compile(  # Such as $1,200, (3.5), 12 % or 5 m/s2, but not 2nd, B2 or 10-19.
    r"(?:[^\w<>#]*|[A-Z]{3} -?|[A-Z]{1,2}\$ ?-?|\D{1,12}(?=\d+[.,]\d+\W*$))"
    r"\d[\d\s.,'\u2019]*(?:[eEdD][-+]?\d+)?"
    r"(?!(?:st|nd|rd|th)\b)(?:\D{0,12}|[^\d-]{1,8}[23])"
)


class BadCell(Exception):
    """What is wrong with the cell at `position` in a chunk of a column."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


def tidy(text: object) -> str:
    """Without surrounding spaces or padding, and with each accent stored one way."""
    return unicodedata.normalize("NFC", str(text)).replace("\0", "").replace("\ufeff", "").strip()


def loose(text: str) -> str:
    """A key that is the same for `Red` and `red`, and for `7`, `007` and `7.0`."""
    if re.fullmatch(NUMBER, text) and abs(float(text)) < 1e28:
        return plain(text)
    return unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold()


def plain(number: str) -> str:
    """The shortest spelling of a number: `1` for `1.000000e+00`."""
    value = float(number)
    return (
        str(int(decimal.Decimal(number))) if value and value.is_integer() else f"{value + 0:.15g}"
    )


def quoted(text: object) -> str:
    """For a message, which is one short line."""
    return repr(str(text)) if len(str(text)) <= 40 else f"{str(text)[:40]!r}..."


def words(cells: pd.Series, missing: Collection[str]) -> tuple[np.ndarray, list[str | None]]:
    """Each cell's index into the list of distinct words, in which None stands for missing."""
    if cells.dtype == object:
        cells = cells.astype("str")
    codes, values = pd.factorize(cells)
    if cells.dtype.kind == "f":  # A column of whole numbers becomes this once it has a gap.
        texts = [str(number).removesuffix(".0") for number in values.to_numpy()]
    else:
        texts = [tidy(text) for text in values.astype(str).tolist()]
    texts = [text.lower() if text.lower() in ("true", "false") else text for text in texts]
    return codes, [None if text in missing else text for text in texts] + [None]


def mostly_numbers(texts: Iterable[str]) -> bool | None:
    """Whether half of these distinct texts look like numbers or dates. None if all are missing."""
    values = [text for text in texts if text.lower() not in _NO_NUMBER]
    if not values:
        return None
    if set(values) <= {"true", "false"}:
        return True
    count = sum(bool(_DRESSED_NUMBER.fullmatch(text) or _DATE.fullmatch(text)) for text in values)
    return 2 * count >= len(values)


def numbers(cells: pd.Series, options: TableOptions, ways: Sequence[str] = ()) -> np.ndarray:
    """The cells as float64, with NaN where one is missing. `ways` are as in `not_a_number`."""
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        values = _parsed(cells.astype("str"), options, ways)
    spellings = [text.replace(decimal_mark(options), ".") for text in options.missing]
    if markers := [float(text) for text in spellings if re.fullmatch(NUMBER, text)]:
        stored = np.float32 if cells.dtype == np.float32 else np.float64  # -9.9 differs in each.
        values = np.where(np.isin(values, np.array(markers, stored)), np.nan, values)
    beyond = np.abs(values) > np.finfo(np.float32).max
    if beyond.any():
        position = int(beyond.argmax())
        value = values[position]
        what = "infinite" if np.isinf(value) else f"{value:g}, too large for float32"
        raise BadCell(position, f"the value is {what}; correct the cell or empty it")
    return values


def decimal_mark(options: TableOptions) -> str:
    return options.decimal or ("," if options.thousands == "." else ".")


def _parsed(cells: pd.Series, options: TableOptions, ways: Sequence[str]) -> np.ndarray:
    text = cells.str.strip().str.lower().str.replace("−", "-", regex=False)
    text = text.mask(text.isin([*_NO_NUMBER, *(marker.lower() for marker in options.missing)]))
    if (text.isna() | text.isin(["true", "false", "0", "1"])).all():
        text = text.replace({"true": "1", "false": "0"})

    mark = decimal_mark(options)
    separator = options.thousands or ""
    if separator.isspace():
        text, separator = text.str.replace("[\u00a0\u202f]", " ", regex=True), " "
    pattern = _pattern(separator, mark)
    wrong = (text.notna() & ~text.str.fullmatch(pattern)).to_numpy()
    if wrong.any():
        position = int(wrong.argmax())
        raise BadCell(position, not_a_number(tidy(cells.iloc[position]), options, ways))
    if separator:
        text = text.str.replace(separator, "", regex=False)
    digits = pa.array(text.str.replace(mark, ".", regex=False))
    return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _pattern(separator: str, mark: str) -> str:
    point, whole = re.escape(mark), "[0-9]+"
    if separator:
        # Groups are checked, so that 1,5 is not read as 15. Indian groups have two digits.
        gap = re.escape(separator)
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}})"
    return f"[-+]?(?:(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?|inf|infinity)"


def all_numbers(cells: pd.Series) -> bool:
    """Whether these text cells are numbers as a program writes them, or missing, but not all so."""
    with contextlib.suppress(pa.ArrowInvalid):
        values = pa.array(cells.mask(cells.isin(MISSING))).cast(pa.float64())
        return values.null_count < len(values)
    return False


def not_a_number(text: str, options: TableOptions, ways: Sequence[str]) -> str:
    """Why `text` cannot be read as a number, and what settles it or, like `ways`, avoids it."""
    if _DATE.fullmatch(text):
        problem = "is a date or a time; turn it into numbers"
    elif readings := list(_readings(re.sub(r"\s", " ", text).replace("−", "-"), options)):
        return f"{quoted(text)} cannot be read as it stands; use {', or '.join(readings)}"
    elif any(character.isdigit() for character in text):
        problem = "is not a plain number; correct it"
    else:
        problem = "is text among numbers; correct it"
        ways = [setting("missing", text[:40], options), *ways]
    return f"{quoted(text)} {problem}" + (f", or use {' or '.join(ways)}" if ways else "")


def _readings(text: str, options: TableOptions) -> Iterator[str]:
    """Each pair of `thousands` and `decimal` that makes a number of `text`, and that number."""
    for separator, mark in itertools.product(["", ",", ".", " ", "'", "\u2019"], ".,"):
        given = (options.thousands or "", decimal_mark(options))
        flags = [f'--set thousands="{separator}"'] if separator not in ("", given[0]) else []
        implied = decimal_mark(dataclasses.replace(options, thousands=separator or given[0]))
        flags += [f"--set decimal={mark}"] if mark != implied else []
        telling = separator in text and (mark in text or mark == implied)
        if (
            flags
            and telling
            and separator != mark
            and re.fullmatch(_pattern(separator, mark), text)
        ):
            value = text.replace(separator, "").replace(mark, ".")
            yield f"{' '.join(flags)} if it means {value}"


def setting(key: str, value: str, options: TableOptions) -> str:
    """The `--set` that adds `value` to a list option, ready to paste into a shell."""
    values = [*getattr(options, key), value]
    if len(values) == 1 and re.fullmatch(r"(?!true$|false$|inf$|nan$)[^\W\d]\w*", value):
        return f"--set {key}={value}"
    return f"--set {shlex.quote(f'{key}={json.dumps(values, ensure_ascii=False)}')}"
