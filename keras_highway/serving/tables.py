"""Between a table's raw rows, where words are codes, and one input for each column."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from keras_highway.layers._common import Tensor
from keras_highway.layers.table import Column


def join(columns: Sequence[Column], values: Sequence[Tensor]) -> Tensor:
    """Raw rows, from a batch of each column. A word that training never saw has the code 0."""
    pairs = zip(columns, values, strict=True)
    return tf.stack([x if c.categories is None else _codes(x, c.categories) for c, x in pairs], 1)


def _codes(words: Tensor, categories: Sequence[str]) -> Tensor:
    # A lookup table would need initialising, and is no faster than the one-hot code that follows.
    found = tf.equal(tf.reshape(words, (-1, 1)), tf.constant(list(categories), tf.string))
    codes = np.arange(1, len(categories) + 1, dtype="float32")
    return tf.reduce_sum(tf.cast(found, tf.float32) * codes, axis=1)


def split(
    categories: Mapping[str, Sequence[str] | None], rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The inverse of `join`. `categories` has each column's name, and None if it holds numbers."""
    return {
        name: np.ascontiguousarray(values, "float32")
        if words is None
        else np.array(["", *words], object)[values.astype(int)]
        for (name, words), values in zip(categories.items(), rows.T, strict=True)
    }
