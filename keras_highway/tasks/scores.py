"""The figures that classification and multi-label share."""

from collections.abc import Iterable

import numpy as np

TINY = 1e-30
"""Keeps the logarithm of a probability finite, and leaves its gradient alone above a loss of 60."""


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    """Of those that are defined."""
    defined = [value for value in values if value is not None]
    return ratio(sum(defined), len(defined))


def roc_auc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive example outscores a negative one. A tie counts as half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return ratio(int(ranks.sum()), 2 * len(negatives) * len(positives))


def retrieval(actual: int, called: int, right: int) -> dict[str, float | None]:
    """One class's figures, from how many examples have it, were given it, and both."""
    return {
        "examples": int(actual),
        "precision": ratio(right, called),
        "recall": ratio(right, actual),
        "f1": ratio(2 * right, actual + called),
    }
