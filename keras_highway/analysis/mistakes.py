"""How wrong an answer is, and how to say so, for each kind of target."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np

from keras_highway._text import figure
from keras_highway.tasks import Task
from keras_highway.tasks.multilabel import THRESHOLD

_TINY = np.finfo(np.float32).tiny


class Judge(NamedTuple):
    sizes: Callable[[Task, np.ndarray, np.ndarray], np.ndarray]
    """From answers and targets, each example's error. It is NaN where there is none."""
    words: Callable[[Sequence[str], np.ndarray, np.ndarray], tuple[str, str, str]]
    """From the names and one example's answer and target: the truth, the answer, and a figure."""
    headings: tuple[str, str, str]
    order: str


def _class_sizes(task: Task, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    due = np.maximum(answers[np.arange(len(labels)), labels], _TINY)
    margins = np.log(answers.max(axis=1), dtype="float64") - np.log(due, dtype="float64")
    return np.where(answers.argmax(axis=1) == labels, np.nan, margins)


def _class_words(
    names: Sequence[str], answer: np.ndarray, label: np.ndarray
) -> tuple[str, str, str]:
    return names[int(label)], names[int(answer.argmax())], f"{answer.max():.1%}"


def _flag_sizes(task: Task, answers: np.ndarray, flags: np.ndarray) -> np.ndarray:
    wrong = (answers > THRESHOLD) != (flags > THRESHOLD)
    surprise = -np.log(np.maximum(np.where(flags > THRESHOLD, answers, 1 - answers), _TINY))
    return np.where(wrong.any(axis=1), (wrong * surprise).sum(axis=1), np.nan)


def _flag_words(
    names: Sequence[str], answer: np.ndarray, flags: np.ndarray
) -> tuple[str, str, str]:
    def listed(row: np.ndarray) -> str:
        return ", ".join(names[int(i)] for i in np.flatnonzero(row > THRESHOLD)) or "(none)"

    worst = int(np.abs(answer - flags).argmax())
    return listed(flags), listed(answer), f"{names[worst]} {answer[worst]:.1%}"


def _number_sizes(task: Task, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    errors = keras.ops.convert_to_numpy(task.loss(answers, targets, None))
    return np.where(errors > 0, errors, np.nan)


def _number_words(
    names: Sequence[str], answer: np.ndarray, target: np.ndarray
) -> tuple[str, str, str]:
    rows = (target, answer, answer - target)
    truth, said, error = ("; ".join(map(figure, row.tolist())) for row in rows)
    return truth, said, error


_JUDGES = {
    "classes": Judge(
        _class_sizes,
        _class_words,
        ("Label", "Predicted", "Probability"),
        "in which the prediction most outweighed the label",
    ),
    "flags": Judge(
        _flag_sizes,
        _flag_words,
        ("Labels", "Predicted", "Furthest off"),
        "in which the model was surest of wrong labels",
    ),
    "numbers": Judge(
        _number_sizes, _number_words, ("Target", "Predicted", "Error"), "that are largest"
    ),
}


def judge(task: Task) -> Judge | None:
    """None for a task whose answers are not right or wrong."""
    return _JUDGES[task.targets] if task.has_head else None
