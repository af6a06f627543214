"""Which columns a model relies on, by permutation."""

from typing import NamedTuple

import numpy as np

from keras_highway._text import figure, metric_title, score
from keras_highway.analysis import markup
from keras_highway.analysis.markup import Html, tag
from keras_highway.analysis.survey import Survey
from keras_highway.inference.predictor import Predictor

MOST_COLUMNS = 500
REPEATS = 3
_PREDICTIONS = 300_000
"""About as many rows are predicted in all."""


class Importance(NamedTuple):
    column: str
    loss: float
    """How much the loss rises."""
    score: float | None
    """The task's first metric, with the column shuffled."""


def permuted(
    predictor: Predictor, rows: np.ndarray, targets: np.ndarray, groups: dict[str, list[int]]
) -> tuple[float | None, list[Importance]]:
    """The task's first metric, and what shuffling each group of features does, worst first."""
    task, random = predictor.spec.task, np.random.default_rng(0)

    def figures(x: np.ndarray, y: np.ndarray) -> tuple[float, float | None]:
        found = task.figures(task.outcomes(predictor(x), y))
        return found["loss"], found[task.metrics[0]]

    loss, usual = figures(rows, targets)
    orders = np.concatenate([random.permutation(len(rows)) for _ in range(REPEATS)])
    repeated, targets = np.concatenate([rows] * REPEATS), np.concatenate([targets] * REPEATS)
    found = []
    for name, features in groups.items():
        kept = repeated[:, features]
        repeated[:, features] = rows[:, features][orders]
        shuffled_loss, shuffled = figures(repeated, targets)
        found.append(Importance(name, shuffled_loss - loss, shuffled))
        repeated[:, features] = kept
    return usual, sorted(found, key=lambda importance: -importance.loss)


def section(found: Survey, predictor: Predictor) -> Html | None:
    """None for images, and for a model without a loss."""
    spec, sample = found.spec, found.sample
    if found.of_images or "loss" not in found.figures:
        return None
    width = sample.examples.shape[1]
    groups: dict[str, list[int]] = {}  # The parts of a date are shuffled as one.
    for index in range(width):
        groups.setdefault(spec.columns[index].source if spec.columns else str(index), []).append(
            index
        )
    if len(groups) > MOST_COLUMNS:
        return tag("p", f"This is measured for up to {MOST_COLUMNS} columns, not {len(groups):,}.")

    rows = np.random.default_rng(0).permutation(len(sample.examples))
    rows = rows[: _PREDICTIONS // REPEATS // len(groups)]
    usual, importances = permuted(predictor, sample.examples[rows], sample.targets[rows], groups)
    metric, most = spec.task.metrics[0], max(importances[0].loss, 1e-30)
    caption = (
        f"Each column in turn is shuffled among {len(rows):,} rows, {REPEATS} times. The more the "
        "loss rises, the more the model relies on the column. Columns that tell the same can stand "
        "in for one another, and then each looks less important. With nothing shuffled, "
        f"{metric_title(metric)} is {score(metric, usual)}."
    )
    cells = (
        (i.column, markup.bar(figure(i.loss), max(i.loss, 0) / most), score(metric, i.score))
        for i in importances
    )
    head = ("Column", "Rise in loss", f"Shuffled {metric_title(metric)}")
    return markup.join([tag("p", caption), markup.table(head, cells)])
