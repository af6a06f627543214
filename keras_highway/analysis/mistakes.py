"""Measures, names and lists wrong predictions, for each kind of target."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_highway._text import csv_line, figure
from keras_highway.data.dataset import Indexed, Split
from keras_highway.tasks import Regression, Task
from keras_highway.tasks.multilabel import THRESHOLD

_TINY = np.finfo(np.float32).tiny


class Mistake(NamedTuple):
    """An example with a wrong prediction. Mistakes sort by their error."""

    error: float
    position: int
    target: Any
    predicted: Any
    """Names or a number. Several are joined by semicolons."""
    detail: Any
    """The predicted class's probability, that of the label furthest off, or the error."""

    def texts(self, task: Task) -> list[str]:
        """Format the last three fields for display."""
        cells = [x if isinstance(x, str) else figure(float(x)) for x in self[2:]]
        return [x or "(none)" for x in cells[:2]] + [
            f"{self.detail:.1%}" if task.activation else cells[2]
        ]


def errors(task: Task, predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the size of each example's error, or NaN where the prediction is right."""
    if task.targets == "classes":
        of_label = np.maximum(predictions[np.arange(len(targets)), targets], _TINY)
        sizes = np.log(predictions.max(axis=1), dtype="float64") - np.log(of_label, dtype="float64")
        return np.where(predictions.argmax(axis=1) == targets, np.nan, sizes)
    if isinstance(task, Regression):
        losses = np.square((predictions - targets) / np.array(task.deviation)).mean(axis=1)
        return np.where(losses > 0, losses, np.nan)
    present = targets > THRESHOLD
    wrong = (predictions > THRESHOLD) != present
    losses = -np.log(np.maximum(np.where(present, predictions, 1 - predictions), _TINY))
    return np.where(wrong.any(axis=1), (wrong * losses).sum(axis=1), np.nan)


def find(task: Task, predictions: np.ndarray, targets: np.ndarray, start: int = 0) -> list[Mistake]:
    """List the mistakes among examples whose positions count from `start`."""
    sizes = errors(task, predictions, targets)
    return [
        Mistake(sizes[i], start + i, *_described(task, predictions[i], targets[i]))
        for i in np.flatnonzero(~np.isnan(sizes)).tolist()
    ]


def _described(task: Task, prediction: np.ndarray, target: np.ndarray) -> Iterable[Any]:
    if task.targets == "classes":
        return task.names[int(target)], task.names[int(prediction.argmax())], prediction.max()
    if task.targets == "flags":
        present = (np.flatnonzero(row > THRESHOLD).tolist() for row in (target, prediction))
        labels = ("; ".join(task.names[i] for i in row) for row in present)
        return *labels, prediction[np.abs(prediction - target).argmax()]
    rows = (target, prediction, prediction - target)
    return (row[0] if len(row) == 1 else "; ".join(f"{x:.7g}" for x in row) for row in rows)


def key_of(split: Split, position: int) -> str | int:
    """Identify an example as `predict` does: by its file, its row from 1, or its index from 0."""
    if not isinstance(split, Indexed):
        return position
    row = int(split.rows[position])
    if split.files:  # A name may hold bytes that are not UTF-8.
        return os.fsencode(split.files[row]).decode(errors="backslashreplace")
    return row if split.numbers is None else int(split.numbers[row])


def name_of(split: Split, position: int) -> str:
    """Name an example briefly, for the report."""
    if isinstance(key := key_of(split, position), int):
        return f"{'index' if getattr(split, 'numbers', None) is None else 'row'} {key:,}"
    path = Path(key)
    return f"{path.name} in {path.parent.name}" if path.parent.name else path.name


def examples_of(split: Split, mistakes: Sequence[Mistake]) -> np.ndarray:
    """Read the inputs of some mistakes, in their order."""
    positions, order = np.unique([mistake.position for mistake in mistakes], return_inverse=True)
    return next(split.subset(positions).batches(len(positions)))[0][order]


def as_csv(task: Task, split: Split, mistakes: Sequence[Mistake], predicted: str) -> str:
    """Tabulate mistakes. `predicted` heads the column of predictions."""
    target, detail = ("label", "probability") if task.activation else ("target", "error")
    rows = ((key_of(split, mistake.position), *mistake[2:]) for mistake in mistakes)
    return "".join(map(csv_line, [("input", target, predicted, detail), *rows]))
