"""Predictions for examples that the model did not learn from, for novelty and coverage."""

from typing import NamedTuple

import numpy as np

from keras_highway.graph import checksum
from keras_highway.training.engine.session import Session

MOST_REFERENCES = 2000
"""Novelty is a distance from at most this many training examples."""
_NONE = np.empty(0)


class OutOfFold(NamedTuple):
    """A cross-validation's predictions for training examples, each made without its target."""

    positions: np.ndarray
    """Ascending positions in the training split's stored order. A random sample will do."""
    predictions: np.ndarray = _NONE
    """As the finished model gives them: calibrated probabilities, or values in their own units."""
    folds: np.ndarray = _NONE
    """The number of each example's fold."""
    features: np.ndarray | None = None
    """The head's inputs, if the layers that compute them never trained on these examples."""


def record(session: Session, found: OutOfFold) -> None:
    """Keep `found` in the checkpoint, for as long as the model's weights stay as they are now."""
    arrays = [np.asarray(array) for array in found if array is not None]
    session.state.out_of_fold = [np.array(checksum.of_weights(session.model)), *arrays]


def recorded(session: Session) -> OutOfFold | None:
    """Return what `record` was given, unless the weights have changed since."""
    stored = session.state.out_of_fold
    current = stored and stored[0] == checksum.of_weights(session.model)
    return OutOfFold(*stored[1:]) if current else None


def sample(count: int, most: int) -> np.ndarray:
    """Draw at most `most` of `count` positions, ascending."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))
