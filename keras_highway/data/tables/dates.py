"""Cells as dates and times of day, on the clock that they were written by. pandas parses them."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_highway.data.tables.table import TEXT, Table, spread
from keras_highway.data.tables.words import NO_NUMBER

_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_DAY = r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(\d\d){1,2}"
IN_DIGITS = re.compile(rf"(?:{_DAY})([T, ].*)?|{_CLOCK}\b.*")
IN_WORDS = re.compile(rf"(\w+\W+){{0,2}}{_MONTH}\W+(\w+\W+)?\d\d.*|\d{{4}}-\d\d")
_ZONE = r"(:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|[A-Z]{1,2}[SDE]T)?(?:[-+][\d:]{2,5})?$"

PARTS: dict[str, Callable[[pd.DatetimeIndex], Any]] = {
    "time": lambda times: (times - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1),
    "month": lambda times: times.month,
    "day": lambda times: times.day,
    "weekday": lambda times: times.day_of_week,
    "hour": lambda times: times.hour + times.minute / 60 + times.second / 3600,
}


def parsed(texts: Sequence[str], day_first: bool = False) -> pd.DatetimeIndex:
    """To the second, and NaT for what is no date. A time alone falls on 1970-01-01."""
    text = pd.Series(texts, dtype=TEXT).str.replace(_ZONE, r"\1", regex=True)
    text = text.str.replace(f"^({_CLOCK})", r"1970-01-01 \1", regex=True)
    text = text.where(text.str.contains(r"\d\W.*\w|\w\W+\d|^\d{8}$"))
    times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("s")
    rest = pd.to_datetime(
        text[times.isna()], format="mixed", dayfirst=day_first, errors="coerce", utc=True
    )
    return pd.DatetimeIndex(times.fillna(rest.dt.as_unit("s"))).tz_localize(None)


def read(
    table: Table, cells: pd.Series, trained: bool | None = None, ways: Sequence[str] = ()
) -> tuple[pd.DatetimeIndex, bool | None]:
    """The time of each distinct text, and whether days come first, as they did if `trained`."""
    options, text = table.options, pd.Series(cells.cat.categories, dtype=TEXT)
    text = text.mask(text.str.lower().isin([*NO_NUMBER, "nat", *map(str.lower, options.missing)]))
    pairs = text.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]\d").fillna("nan").to_numpy(object)
    (first, second), day_first = pairs.astype(float).T, options.day_first
    if day_first is None:
        days = int((first > 12).sum()), int((second > 12).sum())
        day_first = days[0] > days[1] if any(days) else trained
    if day_first is None:
        problem = (
            "can be read two ways, as no day is over 12; use --set day_first=true if the day comes "
            "before the month, or else --set day_first=false"
        )
        table.check(cells, spread(cells, np.abs(first - second) > 0, False), lambda _: problem)
    times = parsed(text, bool(day_first))
    wrong = (times.isna() & text.notna()) | ((second if day_first else first) > 12)

    def not_a_date(cell: str) -> str:
        remedy = " or ".join([options.flag("missing", cell[:40]), *ways])
        return f"is not a date like the others; correct it, or use {remedy}"

    table.check(cells, spread(cells, wrong, False), not_a_date)
    return times, day_first
