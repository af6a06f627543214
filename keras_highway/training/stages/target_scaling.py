"""A regression's head predicts in the targets' units, and learns in their standard deviations."""

import contextlib
from collections.abc import Iterator

import keras
import numpy as np

from keras_highway.data.dataset import Split
from keras_highway.graph import heads, topology
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor
from keras_highway.inference.table_network import TableNetwork
from keras_highway.tasks import Regression, Task

_EXAMPLES = 256


def start_in_range(model: keras.Model, task: Task, split: Split) -> None:
    """Give a head the targets' mean and spread, unless it predicts better as it is."""
    if head := _linear_head(model, task):
        x, y = next(iter(split.batches(_EXAMPLES, seed=0)))
        mean, deviation = _statistics(task)
        outputs = (TableNetwork.of(model) or Predictor(ModelSpec(model), raw=True))(x)
        errors = (
            np.square((a - y) / deviation).mean() for a in (outputs, outputs * deviation + mean)
        )
        if next(errors) > next(errors):
            _rescale(head, deviation, mean)


@contextlib.contextmanager
def standardised(model: keras.Model, task: Task) -> Iterator[keras.Model]:
    """Yield the same function, with the targets' scale moved from the head to a later layer."""
    if (head := _linear_head(model, task)) is None:
        yield model
        return
    mean, deviation = _statistics(task)
    scale = keras.layers.Rescaling(deviation.tolist(), mean.tolist(), dtype="float32")
    _rescale(head, 1 / deviation, -mean / deviation)
    try:
        yield topology.ending_in(model, scale(model.outputs[0]))
    finally:
        _rescale(head, deviation, mean)


def _linear_head(model: keras.Model, task: Task) -> keras.layers.Dense | None:
    if not isinstance(task, Regression) or heads.ending(model.outputs[0]).kind != "linear":
        return None
    head = heads.dense_head(model)
    return head if head and len(head.weights) == 2 and head.trainable else None


def _statistics(task: Task) -> tuple[np.ndarray, np.ndarray]:
    assert isinstance(task, Regression)
    return np.array(task.mean), np.array(task.deviation)


def _rescale(head: keras.layers.Dense, scale: np.ndarray, offset: np.ndarray) -> None:
    kernel, bias = head.get_weights()
    head.set_weights([kernel * scale, bias * scale + offset])
