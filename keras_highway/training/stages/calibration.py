"""A recipe's `calibrate`: temperature scaling of the head (Guo and others, 2017).

A classifier grows too sure of itself well before it stops learning. Judged at its best
temperature, it is stopped only for the latter (Berta and others, 2025).
"""

import contextlib
from collections.abc import Iterator

import numpy as np
from scipy import optimize

from keras_highway.data.dataset import Split
from keras_highway.graph import heads
from keras_highway.inference.predictor import Predictor
from keras_highway.tasks.scores import TINY

FACTORS = (0.1, 1.0)
"""The logits never grow: a few examples that are all right would ask for no end of that."""
MOST_EXAMPLES = 5_000


def calibrate(predictor: Predictor, split: Split | None) -> None:
    """Scale a classifier's `Dense` head to its least loss on `split`, if there are both."""
    spec = predictor.spec
    if split and spec.task.activation and (head := heads.dense_head(spec.model)):
        x, targets = next(iter(split.batches(MOST_EXAMPLES, seed=0)))
        factor = best_factor(predictor(x), targets)
        head.set_weights([weight * factor for weight in head.get_weights()])


@contextlib.contextmanager
def calibrated(predictor: Predictor, split: Split | None) -> Iterator[None]:
    """Calibrate the head, and restores it afterwards."""
    head = heads.dense_head(predictor.spec.model) if split else None
    weights = head.get_weights() if head else []
    calibrate(predictor, split)
    try:
        yield
    finally:
        if head:
            head.set_weights(weights)


def best_factor(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """Find the best factor for the logits. Targets are classes, or rows of flags."""
    if targets.ndim == 2:  # Each label is a choice between two classes.
        present = probabilities.ravel().clip(1e-7, 1 - 1e-7)
        probabilities, targets = np.column_stack([1 - present, present]), targets.ravel()
    logits = np.log(probabilities.astype("float64") + TINY)
    own, logits = logits[np.arange(len(logits)), targets.astype(int)], logits.T.copy()

    def loss(factor: float) -> float:
        return float(np.mean(np.log(np.exp(logits * factor).sum(axis=0)) - own * factor))

    found = optimize.minimize_scalar(loss, bounds=FACTORS, options={"xatol": 0.005})
    return float(found.x) if found.fun < loss(1.0) else 1.0
