"""One pass over labelled examples that keeps only what a report shows, however many there are."""

import dataclasses
import heapq
from collections import Counter
from typing import NamedTuple

import numpy as np

from keras_highway.data.dataset import Split
from keras_highway.inference.predictor import Predictor, finite

MISTAKES = 24
PICTURED_CLASSES = 100
SAMPLE_NUMBERS = 2**21
"""The sample holds about this many input numbers: 682 images of 32×32×3."""
SAMPLE_LIMITS = (64, 10_000)


class Mistake(NamedTuple):
    """A misclassified example. The worse of two is the larger."""

    margin: float
    """The log of how many times likelier the model found its answer than the label."""
    position: int
    label: int
    predicted: int
    confidence: float
    example: np.ndarray


@dataclasses.dataclass(frozen=True)
class Survey:
    """What a model made of a split."""

    confusion: Counter[tuple[int, int]]
    """Examples by (label, prediction)."""
    mistakes: list[Mistake]
    """The worst, worst first."""
    inputs: np.ndarray
    """A seeded random sample, as the model takes it, for the statistics of layers."""
    exemplars: dict[int, np.ndarray]
    """The first example of each class, in order of label."""

    @property
    def of_images(self) -> bool:
        return self.inputs.ndim > 2

    @property
    def examples(self) -> int:
        return self.confusion.total()

    @property
    def correct(self) -> int:
        return sum(n for (label, predicted), n in self.confusion.items() if label == predicted)


def survey(predictor: Predictor, split: Split) -> Survey:
    numbers = next(split.batches(1))[0].size
    wanted = min(len(split), int(np.clip(SAMPLE_NUMBERS // numbers, *SAMPLE_LIMITS)))
    drawn = np.sort(np.random.default_rng(0).choice(len(split), wanted, replace=False))

    confusion: Counter[tuple[int, int]] = Counter()
    mistakes: list[Mistake] = []
    exemplars: dict[int, np.ndarray] = {}
    sample, start = [], 0
    for x, labels in split.batches(predictor.batch_size):
        scores = finite(predictor(x))
        predicted = scores.argmax(axis=1)
        confusion.update(zip(labels.tolist(), predicted.tolist(), strict=True))
        mistakes = heapq.nlargest(MISTAKES, [*mistakes, *_worst(x, labels, scores, start)])
        for label, row in zip(*np.unique(labels, return_index=True), strict=True):
            if label not in exemplars and len(exemplars) < PICTURED_CLASSES:
                exemplars[int(label)] = x[row].copy()
        sample.append(x[drawn[slice(*np.searchsorted(drawn, [start, start + len(x)]))] - start])
        start += len(x)
    inputs = predictor.spec.in_layout(np.concatenate(sample))
    return Survey(confusion, mistakes, inputs, dict(sorted(exemplars.items())))


def _worst(x: np.ndarray, labels: np.ndarray, scores: np.ndarray, start: int) -> list[Mistake]:
    predicted, top = scores.argmax(axis=1), scores.max(axis=1)
    due = np.maximum(scores[np.arange(len(x)), labels], np.finfo(np.float32).tiny)
    margins = np.log(top, dtype=np.float64) - np.log(due, dtype=np.float64)
    wrong = np.flatnonzero(predicted != labels)
    # Copies, since a view would keep its whole batch alive.
    return [
        Mistake(margins[i], start + i, int(labels[i]), int(predicted[i]), top[i], x[i].copy())
        for i in wrong[np.argsort(margins[wrong])[-MISTAKES:]].tolist()
    ]
