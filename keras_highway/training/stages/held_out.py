"""Predictions for examples that the model did not learn from, for novelty and coverage."""

from typing import Any, NamedTuple

import numpy as np

from keras_highway.data.dataset import Dataset, Indexed, Split
from keras_highway.data.weighted import Weighted
from keras_highway.graph import checksum
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.inference.trust.novelty import LEAST_EXAMPLES
from keras_highway.inference.trust.statistics import Evidence, Statistics, reads_features
from keras_highway.training.engine.session import Session
from keras_highway.training.stages import building

MOST_REFERENCES = 2000
"""Novelty is a distance from at most this many training examples."""
MOST_HELD_OUT = 5000
_MOST_CELLS, _LEAST_ROWS = 2**17, 300
"""Fewer rows of a wide table are used, down to the second."""
_PICTURES_PER_STEP, _LEAST_PICTURES = 0.04, 64
"""Pictures are predicted as references in this ratio to those trained on, which costs about 1%."""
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


class Examiner(Predictor):
    """Predicts for a finished run, so that its metrics, statistics and model card share one pass.

    Attributes:
        scored: The outcomes of each kind of held-out examples, once they have been scored.
    """

    def __init__(self, session: Session, data: Dataset) -> None:
        spec = building.labelled(session, data)
        super().__init__(spec, features=reads_features(spec))
        self.session, self.data, self.scored = session, data, dict[str, np.ndarray]()
        self._recorded = found = recorded(session) or OutOfFold(_NONE)
        if len(found.predictions):
            targets = _unweighted(data.train).ordered_targets()[found.positions]
            self.scored["cross-validation"] = data.task.outcomes(found.predictions, targets)
        self._validation: Evidence | None = None
        rows = max(_MOST_CELLS // data.shape[0], _LEAST_ROWS)
        self._most = MOST_HELD_OUT if self._features else min(rows, MOST_HELD_OUT)

    def outcomes(self, split: Split, *sharing: Any) -> np.ndarray:
        if split is self.data.validation and self._features and len(split) <= self._most:
            self._validation = found = self._evidence(split)
            outcomes = self.spec.task.outcomes(found.predictions, found.targets)
        else:
            outcomes = super().outcomes(split, *sharing)
        held = "agreement" if self.data.agreement else "validation"
        self.scored["test" if split is self.data.test else held] = outcomes
        return outcomes

    def statistics(self) -> Statistics | None:
        """Fit them to the out-of-fold predictions if there are any, and else to validation data."""
        data, found = self.data, self._recorded
        if len(data.train) < LEAST_EXAMPLES:
            return None
        labelled = not (data.agreement or building.drops_head(self.session.recipe))
        if len(found.predictions):
            folds = self._completed(found, self._most)
            return Statistics.fit(self.spec, folds, folds, labelled)

        count, held = min(self._most, MOST_REFERENCES), self._validation
        if data.validation and not held:
            rows = sample(len(data.validation), self._most)
            held = self._evidence(_unweighted(data.validation).subset(rows))
        if not len(found.positions):
            epochs = sum(row["stage"] == "fit" for row in self.session.state.history)
            affordable = max(round(_PICTURES_PER_STEP * epochs * len(data.train)), _LEAST_PICTURES)
            count = min(count, affordable) if self._features else count
            found = OutOfFold(sample(len(data.train), count))
        return Statistics.fit(self.spec, self._completed(found, count), held, labelled)

    def _completed(self, found: OutOfFold, most: int) -> Evidence:
        """Complete a sample of `found` with its targets and, unless it has them, its features."""
        some = sample(len(found.positions), most)
        split = _unweighted(self.data.train).subset(found.positions[some])
        if self._features and self.spec.with_features and found.features is not None:
            inputs, targets = found.features[some].astype("float32"), split.ordered_targets()
        elif self._features:
            inputs, targets, *_ = self._evidence(split)
        else:
            inputs, targets = next(iter(split.batches(len(split))))
        known = (x[some] if len(x) else x for x in (found.predictions, found.folds))
        return Evidence(inputs.astype("float32"), targets, *known)

    def _evidence(self, split: Split) -> Evidence:
        # A larger batch than the validation split's would be compiled anew.
        size = min(self.batch_size, max(len(self.data.validation or split), 8))
        batches = ((*self.with_inputs(x), y) for x, y in split.batches(size))
        predictions, inputs, targets = map(np.concatenate, zip(*batches, strict=True))
        return Evidence(inputs, targets, finite(predictions), _NONE)


def _unweighted(split: Split) -> Split:
    """Undo `Weighted`, whose repeats would count as further examples."""
    return Indexed(split.inputs, split.labels, split.rows) if isinstance(split, Weighted) else split
