"""The metrics that classification and multi-label share. An undefined metric is None."""

from collections.abc import Iterable, Mapping

import numpy as np

TINY = 1e-30
"""Keeps the logarithm of a probability finite. It has no effect on a loss below 60."""


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    """Average the values that are not None."""
    defined = [value for value in values if value is not None]
    return ratio(sum(defined), len(defined))


def macro(rows: Mapping[str, Mapping[str, float | None]], *keys: str) -> dict[str, float | None]:
    """Average each of the metrics `keys` over the classes or targets in `rows`."""
    return {key: mean(row[key] for row in rows.values()) for key in keys}


def roc_auc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    """Return the area under the ROC curve, which needs both positive and negative examples."""
    if positive.all() or not positive.any():
        return None
    # Count the pairs that are in order, and half of the ties. Every epoch asks for this, and
    # scikit-learn's checks of its arguments take longer than a small table's steps.
    others = np.sort(scores[~positive])
    below = sum(np.searchsorted(others, scores[positive], side).sum() for side in ("left", "right"))
    return float(below / 2 / len(others) / positive.sum())


def retrieval(actual: int, predicted: int, correct: int) -> dict[str, float | None]:
    """Compute one class's metrics from its actual, predicted and correctly predicted counts."""
    return {
        "examples": int(actual),
        "precision": ratio(correct, predicted),
        "recall": ratio(correct, actual),
        "f1": ratio(2 * correct, actual + predicted),
    }
