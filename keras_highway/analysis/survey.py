"""One pass over labelled examples that keeps only what a report shows."""

import dataclasses
import heapq
from typing import NamedTuple

import numpy as np

from keras_highway.analysis.mistakes import judge
from keras_highway.data.dataset import Split
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.tasks import Task
from keras_highway.tasks.task import Figures
from keras_highway.zoo.spec import ModelSpec

MISTAKES = 24
PICTURED_CLASSES = 100
PICTURED_EXAMPLES = 8
SAMPLE_NUMBERS = 2**21
"""The sample holds about this many input numbers: 682 images of 32×32×3."""
SAMPLE_LIMITS = (64, 10_000)
BINS = 10


class Mistake(NamedTuple):
    """An example that got a wrong answer. The worse of two is the larger."""

    size: float
    position: int
    example: np.ndarray
    answer: np.ndarray
    target: np.ndarray


class Sample(NamedTuple):
    """A seeded random choice of examples."""

    positions: np.ndarray
    examples: np.ndarray
    answers: np.ndarray
    targets: np.ndarray


@dataclasses.dataclass(frozen=True)
class Survey:
    """What a model made of a split."""

    spec: ModelSpec
    split: Split
    outcomes: np.ndarray
    """Of every example, as the task has them."""
    figures: Figures
    wrong: int
    mistakes: list[Mistake]
    """The worst, worst first."""
    calibration: np.ndarray
    """For each tenth of probability: how many were in it, their sum, and how many came true."""
    sample: Sample
    exemplars: dict[str, np.ndarray]
    """The first example of each class; or, for a task without classes, the first few."""

    @property
    def inputs(self) -> np.ndarray:
        """The sample as the model takes it."""
        return self.spec.in_layout(self.sample.examples)

    @property
    def of_images(self) -> bool:
        return self.sample.examples.ndim > 2


def has_classes(task: Task) -> bool:
    """Whether the model chooses one class for each example."""
    return task.has_head and task.targets == "classes"


def survey(predictor: Predictor, split: Split) -> Survey:
    task, judged = predictor.spec.task, judge(predictor.spec.task)
    numbers = next(split.batches(1))[0].size
    wanted = min(len(split), int(np.clip(SAMPLE_NUMBERS // numbers, *SAMPLE_LIMITS)))
    drawn = np.sort(np.random.default_rng(0).choice(len(split), wanted, replace=False))

    mistakes: list[Mistake] = []
    firsts: dict[int, np.ndarray] = {}
    outcomes, sample, calibration, wrong, start = [], [], np.zeros((3, BINS)), 0, 0
    for x, targets in split.batches(predictor.batch_size):
        answers = finite(predictor(x))
        outcomes.append(task.outcomes(answers, targets))
        if judged:
            sizes = judged.sizes(task, answers, targets)
            rows = np.flatnonzero(~np.isnan(sizes))
            wrong += len(rows)
            # Copies, since a view would keep its whole batch alive.
            worst = [
                Mistake(sizes[i], start + i, x[i].copy(), answers[i].copy(), targets[i].copy())
                for i in rows[np.argsort(sizes[rows])[-MISTAKES:]].tolist()
            ]
            mistakes = heapq.nlargest(MISTAKES, [*mistakes, *worst])
        if task.activation:
            calibration += _binned(answers, targets)
        if has_classes(task):
            for label, row in zip(*np.unique(targets, return_index=True), strict=True):
                if label not in firsts and len(firsts) < PICTURED_CLASSES:
                    firsts[int(label)] = x[row].copy()
        rows = drawn[slice(*np.searchsorted(drawn, [start, start + len(x)]))] - start
        sample.append((x[rows], answers[rows], targets[rows]))
        start += len(x)

    kept = Sample(drawn, *map(np.concatenate, zip(*sample, strict=True)))
    exemplars = {task.names[label]: firsts[label] for label in sorted(firsts)} or {
        split.name_of(position): example
        for position, example in zip(drawn[:PICTURED_EXAMPLES], kept.examples, strict=False)
    }
    every = np.concatenate(outcomes)
    figures = task.figures(every)
    return Survey(
        predictor.spec, split, every, figures, wrong, mistakes, calibration, kept, exemplars
    )


def _binned(answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if targets.ndim == 2:
        claimed, true = answers.ravel(), targets.ravel()
    elif answers.shape[1] == 2:
        claimed, true = answers[:, 1], targets == 1
    else:
        claimed, true = answers.max(axis=1), answers.argmax(axis=1) == targets
    bins = np.minimum((claimed * BINS).astype("int64"), BINS - 1)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, claimed, true)])
