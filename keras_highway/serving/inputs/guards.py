"""Checks that a SavedModel makes of each request, because a server makes none."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_highway.layers._common import Tensor


def shaped(inputs: Sequence[Tensor], specs: Sequence[tf.TensorSpec]) -> list[Tensor]:
    """Fail the request if inputs differ from `specs` or in length, which would be broadcast."""
    pairs = zip(inputs, specs, strict=True)
    first, *others = (tf.ensure_shape(x, spec.shape, f"shape_of_{spec.name}") for x, spec in pairs)
    if others:
        counts = tf.stack([tf.shape(x)[0] for x in (first, *others)])
        message = "every input must hold as many examples as the others, not"
        first = require(tf.reduce_all(counts == counts[0]), [message, counts], first)
    return [first, *others]


def columns(inputs: Sequence[Tensor], specs: Sequence[tf.TensorSpec]) -> list[Tensor]:
    """Check the shapes of a table's text columns. Stacking the columns then checks the rest."""
    pairs = zip(inputs, specs, strict=True)
    return [shaped([x], [spec])[0] if x.dtype == tf.string else x for x, spec in pairs]


def never_empty(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Call `function`, and pad an empty batch with one example, which a convolution needs.

    Padding and slicing by zero are free at run time, which a branch is not.
    """
    count = tf.shape(inputs[0])[0]
    missing = tf.maximum(1 - count, 0)

    def filled(x: Tensor) -> Tensor:
        after_the_batch = np.outer(np.arange(len(x.shape)) == 0, (0, 1)).astype("int32")
        return tf.ensure_shape(tf.pad(x, missing * after_the_batch), x.shape)

    return tf.nest.map_structure(lambda y: y[:count], function(*map(filled, inputs)))


def if_finite(x: Tensor, outputs: Tensor) -> Tensor:
    """Fail the request if `x` holds NaN or infinity, which a ReLU or a pool would hide."""
    # Summing is several times as fast as checking each number. It runs beside the check of the
    # shape, so it must work on any rank, or its own error could come first.
    total = tf.reduce_sum(tf.reshape(x, [-1]))
    with tf.control_dependencies([tf.debugging.check_numerics(total, "the input is not finite")]):
        return tf.nest.map_structure(tf.identity, outputs)


def require(condition: Tensor, message: list[Any], value: Tensor) -> Tensor:
    """Return `value` if `condition` holds, and otherwise fail the request with `message`."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=message)]):
        return tf.identity(value)
