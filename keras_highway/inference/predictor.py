"""Running a model on raw examples, in batches, on any backend."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_highway.data import shapes
from keras_highway.data.dataset import Split
from keras_highway.errors import UserError

_VALUES_IN_A_BATCH = 128 * 32 * 32 * 3


def probabilities(model: keras.Model, examples: Split | np.ndarray) -> np.ndarray:
    """Each example's probability of each class, as float32, in the examples' stored order.

    Images have channels last, whatever the model's layout. Logits are put through a softmax.
    """
    rows = [of_batch(model, inputs) for inputs in _batches(examples, batch_size(model))]
    return np.concatenate(rows) if rows else np.zeros((0, count_classes(model)), "float32")


def batch_size(model: keras.Model) -> int:
    values = math.prod(side or 64 for side in shapes.example_shape(model))
    return min(max(_VALUES_IN_A_BATCH // values, 16), 4096)


def count_classes(model: keras.Model) -> int:
    """The number of the model's classes, or an error if it is not a classifier."""
    shapes.example_shape(model)
    found = [tuple(output.shape) for output in model.outputs]
    if len(found) != 1 or len(found[0]) != 2 or found[0][1] < 2:
        raise UserError(
            f"{model.name} gives outputs of shape {', '.join(map(str, found))}; give a classifier "
            "with one score for each of two or more classes"
        )
    return found[0][1]


def of_batch(model: keras.Model, inputs: np.ndarray) -> np.ndarray:
    """The probabilities for one batch."""
    wanted = shapes.example_shape(model)
    if inputs.ndim == 3 and len(wanted) == 3:
        inputs = inputs[..., None]
    have = inputs.shape[1:]
    if len(have) != len(wanted) or any(
        w not in (None, h) for w, h in zip(wanted, have, strict=True)
    ):
        raise UserError(f"the model takes examples of shape {wanted}, not {have}")
    if shapes.takes_channels_first(model):
        inputs = inputs.transpose(0, 3, 1, 2)
    elif len(model.inputs[0].shape) == 3:
        inputs = inputs[..., 0]
    (scores,) = keras.tree.flatten(model.predict_on_batch(inputs.astype("float32", copy=False)))
    scores = np.asarray(scores, "float32")
    if scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=0.02):  # Loose, for bfloat16.
        return scores
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise UserError("the model gives NaN; if its training diverged, train it at a lower rate")
    return scores


def _batches(examples: Any, size: int) -> Iterator[np.ndarray]:
    if isinstance(examples, Split):
        return (inputs for inputs, _ in examples.batches(size))
    return (np.asarray(examples[start : start + size]) for start in range(0, len(examples), size))
