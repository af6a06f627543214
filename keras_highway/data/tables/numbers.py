"""Cells as numbers, with either decimal mark. A cell that can be read two ways is refused."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from keras_highway.data.tables.table import TEXT, Table, is_text, spread
from keras_highway.data.tables.words import NO_NUMBER, NUMBER, markers

PADDED = re.compile(r"0[0-9]{2,}")
"""Such as a postcode, whose zeros are part of it."""
_AMOUNT = re.compile(r"^[-+−]|[-+−]?\d(?:[\d.,' ]*\d)?")
_UNIT = re.compile(r"[A-Z]{0,2}[$€£¥₹]|%|(?:°|[^\W\d])[^\s\d()]*")
_OTHER = {".": ",", ",": "."}
_SEPARATORS = " '\u2019\u00a0\u202f"


def _pattern(mark: str, thousands: str = "") -> str:
    # Groups are checked, so that 1,5 is not read as 15. Indian groups have two digits.
    gap = f"[{re.escape(_OTHER[mark] + _SEPARATORS + thousands)}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{2,3}})*{gap}[0-9]{{3}})"
    return f"[-+]?(?:(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"


_WRITTEN = {mark: re.compile(_pattern(mark)) for mark in _OTHER}


def decimal_mark(columns: Iterable[Collection[str]]) -> str | None:
    """The mark without which one of these columns of texts would not be numbers."""
    fits = [[m for m in _OTHER if all(map(_WRITTEN[m].fullmatch, texts))] for texts in columns]
    return next((mark for mark in _OTHER if [mark] in fits), None)


def plain(texts: Collection[str], mark: str | None) -> bool:
    """Whether a column that starts with these texts loses nothing if pandas makes numbers of it."""
    if all(map(str.isdecimal, texts)):  # Codes have one length, and their zeros may come later.
        lengths = set(map(len, texts))
        return (len(lengths) > 1 or lengths in ({1}, {2})) and not any(map(PADDED.fullmatch, texts))
    numbers = (NUMBER.fullmatch(text.replace(mark or ".", ".")) for text in texts)
    return all(numbers) and (mark == "." or "." not in "".join(texts))


def shared_unit(texts: Iterable[str]) -> str:
    """What stands beside every number, such as `$` or `kg`, or else nothing."""
    bare = {*NO_NUMBER, "0"}
    units = {_AMOUNT.sub("", text).strip() for text in texts if text.lower() not in bare}
    return unit if len(units) == 1 and _UNIT.fullmatch(unit := units.pop()) else ""


def read(table: Table, cells: pd.Series, unit: str = "", ways: Sequence[str] = ()) -> np.ndarray:
    """As float32, with NaN for a missing cell. `ways` are flags that would avoid reading them."""
    values = _parsed(table, cells, unit, ways) if is_text(cells) else cells.to_numpy()
    if missing := table.options.missing:
        values = np.where(np.isin(values, markers(missing, table.decimal)), np.nan, values)
    problem = "is infinite, or too large for float32; correct the cell or empty it"
    table.check(cells, np.isinf(values), lambda _: problem)
    return values


def readings(table: Table, cells: pd.Series, unit: str = "") -> pd.DataFrame:
    """Each distinct `text`, and its value under each decimal mark: the likeliest comes first."""
    options = table.options
    text = pd.Series(cells.cat.categories, dtype=TEXT).str.lower().str.replace("−", "-")
    text = text.mask(text.isin([*NO_NUMBER, *map(str.lower, options.missing)]), "")
    if text.isin(["", "true", "false", "0", "1"]).all():
        text = text.replace({"true": "1", "false": "0"})
    if unit := re.escape(unit.lower()):
        text = text.str.replace(f"^([-+]?){unit} *| *{unit}$", r"\1", regex=True)
    found = {}
    for mark in options.decimal_mark or (",." if table.decimal == "," else ".,"):
        fits = text.where(text.str.fullmatch(_pattern(mark, options.thousands or "")))
        digits = fits.str.replace(f"[^-+0-9a-z{mark}]", "", regex=True).str.replace(mark, ".")
        found[mark] = digits.to_numpy(object, na_value="nan").astype(float)
    marks = sorted(found, key=lambda mark: np.isnan(found[mark]).sum())
    return pd.DataFrame(found)[marks].set_index(text)


def _parsed(table: Table, cells: pd.Series, unit: str, ways: Sequence[str]) -> np.ndarray:
    found, options = readings(table, cells, unit), table.options
    mark, present = found.columns[0], np.asarray(found.index != "", bool)
    values, other = found.to_numpy()[:, [0, -1]].T

    def not_a_number(cell: str) -> str:
        if options.decimal_mark and _WRITTEN[_OTHER[mark]].fullmatch(cell):
            return f"has another decimal mark; use --set decimal={_OTHER[mark]} for it"
        problem, flags = "is not a plain number", ways
        if not any(map(str.isdigit, cell)):
            problem, flags = "is text among numbers", [options.flag("missing", cell[:40]), *ways]
        return f"{problem}; correct it" + (f", or use {' or '.join(flags)}" if flags else "")

    def two_ways(cell: str) -> str:
        sign = "," if "," in cell else "."
        return (
            f"can be read two ways; use --set thousands={sign} if it means "
            f"{cell.replace(sign, '')}, or else --set decimal={sign}"
        )

    table.check(cells, spread(cells, np.isnan(values) & present, False), not_a_number)
    settled = mark == table.decimal if table.decimal else np.isnan(other[present]).any()
    if not settled and (table.decimal or _in_doubt(found.index[present], table.delimiter)):
        table.check(cells, spread(cells, np.abs(values - other) > 0, False), two_ways)
    with np.errstate(over="ignore"):
        return spread(cells, values).astype(np.float32)


def _in_doubt(texts: pd.Index, delimiter: str | None) -> bool:
    """Many spreadsheets write fifteen hundred as 1.500, above all those that use semicolons."""
    if texts.str.contains(",").any():
        return True
    if not delimiter or not texts.str.fullmatch(r"0|-?[1-9][0-9]{0,2}(\.[0-9]{3})?").all():
        return False
    points = texts[texts.str.contains(".", regex=False)]
    if delimiter == ";":
        return len(points) < len(texts) or len(texts) >= 10
    # A program that pads 1.5 to 1.500 would pad 12 as well.
    return points.str.endswith("0").any() and len(points) < len(texts[texts != "0"])
