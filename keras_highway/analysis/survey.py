"""Makes one pass over a split, and keeps only what the report shows."""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

from keras_highway.analysis import mistakes
from keras_highway.data.dataset import Split
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.inference.trust.statistics import Doubt
from keras_highway.tasks import Task
from keras_highway.tasks.multilabel import THRESHOLD
from keras_highway.tasks.task import Metrics

COVERAGE = 0.9
SHOWN_CLASSES = 100
SHOWN_EXAMPLES = 8
SAMPLE_VALUES = 2**21
"""The sample holds about this many input values: 682 images of 32×32×3."""
SAMPLE_LIMITS = (64, 10_000)
BINS = 10


class Sample(NamedTuple):
    """A seeded random sample of the split."""

    positions: np.ndarray
    examples: np.ndarray
    predictions: np.ndarray
    targets: np.ndarray


@dataclasses.dataclass(frozen=True)
class Survey:
    """A model's results on a split."""

    predictor: Predictor
    split: Split
    outcomes: np.ndarray
    """The result of `Task.outcomes` for every example."""
    metrics: Metrics
    mistakes: list[mistakes.Mistake]
    """All of them, worst first."""
    trust: dict[str, np.ndarray]
    """The result of `_trust` for every example."""
    calibration: np.ndarray
    """For each bin of probability: the count, the sum of the probabilities, and the positives."""
    sample: Sample
    exemplars: dict[str, np.ndarray]
    """The first example of each class, or the first few examples if there are no classes."""

    @property
    def spec(self) -> ModelSpec:
        return self.predictor.spec

    @property
    def inputs(self) -> np.ndarray:
        """The sample, in the model's input layout."""
        return self.spec.in_layout(self.sample.examples)

    @property
    def has_images(self) -> bool:
        return self.sample.examples.ndim > 2


def has_classes(task: Task) -> bool:
    """Return whether the model chooses one class for each example."""
    return task.has_head and task.targets == "classes"


def survey(spec: ModelSpec, split: Split) -> Survey:
    task, doubt = spec.task, _doubt(spec)
    predictor = Predictor(spec, features=bool(doubt and doubt.reads_features))
    example_size = next(split.batches(1))[0].size
    wanted = min(len(split), int(np.clip(SAMPLE_VALUES // example_size, *SAMPLE_LIMITS)))
    drawn = np.sort(np.random.default_rng(0).choice(len(split), wanted, replace=False))

    wrong: list[mistakes.Mistake] = []
    firsts: dict[int, np.ndarray] = {}
    outcomes, sample, trust, calibration, start = [], [], [], np.zeros((3, BINS)), 0
    for x, targets in split.batches(predictor.batch_size):
        predictions, inputs = predictor.with_inputs(x)
        outcomes.append(task.outcomes(finite(predictions), targets))
        if task.has_head:
            wrong += mistakes.find(task, predictions, targets, start)
            further = doubt(np, inputs, predictions) if doubt else {}
            trust.append(_trust(task, further, predictions, targets))
        if task.activation:
            calibration += _calibration_bins(predictions, targets)
        if has_classes(task):
            for label, row in zip(*np.unique(targets, return_index=True), strict=True):
                if label not in firsts and len(firsts) < SHOWN_CLASSES:
                    firsts[int(label)] = x[row].copy()
        rows = drawn[slice(*np.searchsorted(drawn, [start, start + len(x)]))] - start
        sample.append((x[rows], predictions[rows], targets[rows]))
        start += len(x)

    kept = Sample(drawn, *map(np.concatenate, zip(*sample, strict=True)))
    exemplars = {task.names[label]: firsts[label] for label in sorted(firsts)} or {
        mistakes.name_of(split, position): example
        for position, example in zip(drawn[:SHOWN_EXAMPLES], kept.examples, strict=False)
    }
    every = np.concatenate(outcomes)
    metrics = task.compute_metrics(every)
    joined = {key: np.concatenate([x[key] for x in trust]) for key in (trust[0] if trust else ())}
    wrong.sort(reverse=True)
    return Survey(predictor, split, every, metrics, wrong, joined, calibration, kept, exemplars)


def _doubt(spec: ModelSpec) -> Doubt | None:
    """Ask for as much of novelty and coverage as the model has."""
    for asked in ((True, COVERAGE), (True, None), (False, COVERAGE)):
        with contextlib.suppress(UserError):
            return Doubt(spec, *asked)
    return None


def _trust(
    task: Task, further: dict[str, np.ndarray], predictions: np.ndarray, targets: np.ndarray
) -> dict[str, np.ndarray]:
    """Return how sure each prediction is, and how good. A regression's are its first target's."""
    found = {"novelty": further["novelty"]} if "novelty" in further else {}
    if "low" in further:
        low, high, y = further["low"][:, 0], further["high"][:, 0], targets[:, 0]
        found |= {"size": high - low, "covered": (low <= y) & (y <= high)}
        return found | {"sureness": low - high, "score": np.abs(predictions[:, 0] - y)}
    if not task.activation:
        return found
    present, sureness = targets > THRESHOLD, np.maximum(predictions, 1 - predictions).min(axis=1)
    if has_classes(task):
        present, sureness = targets[:, None] == np.arange(len(task.names)), predictions.max(axis=1)
    if (sets := further.get("label_set")) is not None:
        found |= {"size": sets.sum(axis=1), "covered": np.min(sets >= present, axis=1)}
    right = np.isnan(mistakes.errors(task, predictions, targets))
    return found | {"sureness": sureness, "score": right}


def _calibration_bins(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if targets.ndim == 2:
        predicted, observed = predictions.ravel(), targets.ravel()
    elif predictions.shape[1] == 2:
        predicted, observed = predictions[:, 1], targets == 1
    else:
        predicted, observed = predictions.max(axis=1), predictions.argmax(axis=1) == targets
    bins = np.minimum((predicted * BINS).astype("int64"), BINS - 1)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, predicted, observed)])
