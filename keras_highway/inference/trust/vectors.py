"""Turns inputs into vectors whose distances mean something.

A picture is judged by the features that its head reads. A row is judged by its own cells, because
a network clips and bins them, and so cannot tell a large number from an absurd one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from keras_highway.layers._common import Tensor
from keras_highway.layers.table import Column

MOST_WORDS = 32
"""A column's rarer words count as one."""
_LEVELS = special.ndtr(np.linspace(-4, 4, 21))
_MISSING = np.float32(-3e38)
_REACH, _RISE = 10, 40
"""Past a column's range, its score rises by `_RISE` over `_REACH` times the length of its tail."""


class Ramps(NamedTuple):
    """Lines that rise from 0 to 1 between each knot and the next. Every runtime has their parts."""

    knots: np.ndarray

    def __call__(self, xp: Any, x: Tensor) -> Tensor:
        widths = np.diff(self.knots)
        beyond = xp.maximum(xp.expand_dims(x, -1) - self.knots[..., :-1], 0.0)
        return xp.minimum(beyond, widths) / np.where(widths > 0, widths, 1)


class Profile(NamedTuple):
    """The distribution of each column of a table."""

    knots: np.ndarray
    scores: np.ndarray
    """The normal score at each knot. It is 0 for words, and for dates, which always move on."""
    places: np.ndarray
    codes: np.ndarray
    """Each flag says that the column at its place has its code: a word, or a missing value."""
    surprises: np.ndarray
    """What each flag adds to -2 log(likelihood), and then its value with no flag."""

    @classmethod
    def fit(cls, rows: np.ndarray, columns: Sequence[Column] | None) -> Self:
        knots, scores = np.zeros((2, rows.shape[1], len(_LEVELS) + 2), "float32")
        places, codes, surprises, base = [], [], [], 0.0
        for place, cells in enumerate(np.sort(rows.T)):
            column = columns[place] if columns else Column("")
            present = cells[~np.isnan(cells)].clip(-1e30, 1e30).astype("float64")
            own, counts = np.array([_MISSING]), np.array([len(cells) - len(present)])
            if column.categories is not None:
                counts = np.bincount(present.astype(int), minlength=1)
                own = np.r_[0, 1 + np.argsort(-counts[1:], kind="stable")[:MOST_WORDS]]
                counts = counts[own]
            elif len(present) and not column.date:
                knots[place], scores[place] = _normal_scores(present)
            counts = np.append(counts, len(cells) - counts.sum())
            *flagged, other = -2 * np.log((counts + 0.5) / (len(cells) + 1))
            places += [place] * len(own)
            codes += list(own)
            surprises += [surprise - other for surprise in flagged]
            base += other
        floats = (np.array(x, "float32") for x in (codes, [*surprises, base]))
        return cls(knots, scores, np.array(places, "int32"), *floats)

    def __call__(self, xp: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's normal score, which is 0 if it is missing, and the flags."""
        gaps = xp.isnan(rows)
        rows = xp.where(gaps, _MISSING, rows)
        rises = xp.sum(Ramps(self.knots)(xp, rows) * np.diff(self.scores), axis=-1)
        flags = xp.equal(xp.take(rows, self.places, axis=1), self.codes)
        zero, one = np.float32(0), np.float32(1)
        return xp.where(gaps, zero, rises + self.scores[:, 0]), xp.where(flags, one, zero)


def without_lone_words(rows: np.ndarray, columns: Sequence[Column] | None) -> np.ndarray:
    """Code each word that occurs once as unknown, which is how its row would look if it were new.

    Otherwise no training row has an unknown word, though many new rows do in a column of towns.
    """
    rows = rows.copy()
    for cells, column in zip(rows.T, columns or (), strict=False):
        if column.categories is not None:
            codes, counts = np.unique(cells, return_counts=True)
            cells[np.isin(cells, codes[counts == 1])] = 0
    return rows


def _normal_scores(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(ordered)
    knots = ordered[(_LEVELS * count).astype(int)]
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
    scores = special.ndtri(ranks / (2 * count))
    least = max((knots[-1] - knots[0]) / 50, abs(knots[0]) * 1e-6, 1e-20)
    below = _REACH * max(ordered[count // 10] - knots[0], least)
    above = _REACH * max(knots[-1] - ordered[-1 - count // 10], least)
    return (
        np.concatenate([[knots[0] - below], knots, [knots[-1] + above]]),
        np.concatenate([[scores[0] - _RISE], scores, [scores[-1] + _RISE]]),
    )


class Vectors(NamedTuple):
    """A batch of inputs as vectors. Only rows have flags, and a surprise at them."""

    values: Tensor
    flags: Tensor = None
    surprise: Tensor = 0.0

    @classmethod
    def of(cls, xp: Any, profile: Profile | None, inputs: Tensor) -> Self:
        """Convert rows by their `profile`, or with none, scale features to length 1."""
        if profile is None:
            return cls(inputs / xp.sqrt(xp.sum(inputs * inputs, axis=1, keepdims=True) + 1e-12))
        values, flags = profile(xp, inputs)
        surprise = xp.sum(flags * profile.surprises[:-1], axis=1) + profile.surprises[-1]
        return cls(values, flags, surprise)
