"""Runs a model on raw examples, both in training and after it."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_highway.data.dataset import EVERYTHING, NOTHING, Batch, Split
from keras_highway.errors import UserError
from keras_highway.graph import topology
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference import backends, hardware
from keras_highway.tasks.task import Metrics

_OPEN_SIDE = 32
"""The side that is assumed for an image of open size, in choosing the batch size."""


class Predictor:
    """Computes a model's predictions for its task or, if `raw`, its unprocessed outputs.

    Short batches are padded, so that the model is compiled only once for each input shape.

    Args:
        features: Whether `with_inputs` returns the head's inputs, in place of the model's. For a
            model with no `Dense` head those are its predictions.
    """

    def __init__(self, spec: ModelSpec, raw: bool = False, features: bool = False) -> None:
        self.spec, self._features = spec, features
        if not raw:
            _ = spec.shape, spec.task, spec.activation  # These raise here, and not while tracing.
        self._finish = (lambda outputs: outputs) if raw else spec.predictions
        self._model, self._outputs = spec.model, slice(None)
        if features and spec.with_features:
            self._model, self._outputs = spec.with_features, slice(len(spec.task.names))
            self._finish = lambda both: keras.ops.concatenate(
                [spec.predictions(both[:, : spec.units]), both[:, spec.units :]], axis=1
            )
        self._compiled: dict[tuple[object, ...], tuple[int, backends.Compiled]] = {}
        sizes = (tensor.shape[1:] for tensor in topology.tensors(spec.model))
        widest = max(math.prod(side or _OPEN_SIDE for side in size) for size in sizes)
        values = 2**26 if hardware.gpu() else 2**22
        self.batch_size = min(max(values // widest, 8), 4096)

    def __call__(self, examples: np.ndarray) -> np.ndarray:
        """Predict one or more examples. Images have channels last, whatever the model's layout."""
        return self.with_inputs(examples)[0] if self._features else self._run(examples)

    def with_inputs(self, examples: np.ndarray) -> Batch:
        """Return the predictions, and what novelty is judged by: the examples or their features."""
        found = self._run(examples)
        inputs = found[:, self._outputs.stop :] if self._features else examples.astype("float32")
        return found[:, self._outputs], inputs

    def _run(self, examples: np.ndarray) -> np.ndarray:
        x = self.spec.in_layout(examples)
        x = x if x.dtype == np.uint8 else x.astype("float32", copy=False)
        key, wanted = (x.shape[1:], x.dtype), min(len(x), self.batch_size)
        if key not in self._compiled or self._compiled[key][0] < wanted:
            self._compiled[key] = wanted, backends.compiled(self._model, self._finish)
        size, forward = self._compiled[key]
        batches = (x[start : start + size] for start in range(0, len(x), size))
        found = [
            forward(b if len(b) == size else np.resize(b, (size, *b.shape[1:]))) for b in batches
        ]
        return np.concatenate(found)[: len(x)]

    def over(self, split: Split) -> Iterator[Batch]:
        """Yield the predictions and the targets of `split`, batch by batch."""
        return ((self(x), y) for x, y in split.batches(self.batch_size))

    def compute_metrics(self, split: Split, *sharing: Any) -> Metrics:
        """Compute the task's metrics. The arguments are those of `outcomes`."""
        return self.spec.task.compute_metrics(self.outcomes(split, *sharing))

    def outcomes(
        self,
        split: Split,
        worker: int = 0,
        workers: int = 1,
        total: Callable[[np.ndarray], np.ndarray] = lambda array: array,
    ) -> np.ndarray:
        """Compute `Task.outcomes`. `workers` share the batches, and `total` sums over them."""
        task, rows = self.spec.task, []
        for x, y in split.shares(
            self.batch_size,
            None,
            lambda number: EVERYTHING if number % workers == worker else NOTHING,
        ):
            if len(x):
                rows.append(task.outcomes(self(x), y))
            else:
                rows.append(0 * task.outcomes(np.zeros((len(y), len(task.names))), y))
        if not rows:
            raise UserError("there are no examples to evaluate; give some")
        return finite(total(np.concatenate(rows)))


class NotFinite(UserError):
    """A model gives NaN or infinity."""


def finite(predictions: np.ndarray) -> np.ndarray:
    """Return `predictions`, or raise if any is NaN or infinite."""
    if not np.isfinite(predictions).all():
        raise NotFinite("the model gives NaN; if its training diverged, train it at a lower rate")
    return predictions


def outputs(model: keras.Model, split: Split) -> Iterator[Batch]:
    """Yield the raw outputs of any part of a model for `split`, with the targets."""
    return Predictor(ModelSpec(model), raw=True).over(split)
