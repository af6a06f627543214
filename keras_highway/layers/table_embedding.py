"""Embeds a table's raw rows as learned features (Gorishniy et al., 2022)."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_highway.errors import UserError
from keras_highway.layers import column_statistics
from keras_highway.layers._common import Shape, Tensor, positive_int, register
from keras_highway.layers.column_statistics import LARGEST
from keras_highway.layers.table import Column, _column

MOST_ONE_HOT = 16
"""A column of more categories than this gets an embedding."""
WORD_DIMENSIONS = 8
SOFT_LIMIT = 3.0
"""Scaled numbers are clipped smoothly to this."""
HARD_LIMIT = 1e9
"""They are first clipped to this, so that their squares are finite."""
GAIN, REPEAT_GAIN = 2.0, 0.6
"""These multiply weights, so that those learn at a multiple of the learning rate."""
_OF_COLUMNS = ("median", "incomplete", "height")
_OF_BINS = ("left", "slope", "centre", "repeated")
_MEASURED = ("scale", *_OF_COLUMNS, *_OF_BINS)
STEPS = ("step_columns", "step_edges", "step_centres", "step_heights")
"""A step is `((numbers[column] > edge) - centre) * height`."""


@register
class TableEmbedding(keras.layers.Layer):
    """Scales a row's numbers and embeds them, and encodes its words.

    A number is scaled by its column's median and interquartile range. It is also mapped to a learnt
    vector, which is linear in the number within each quantile bin. A number that many rows share,
    such as a code or a round amount, learns a further offset that its neighbours do not get.
    A missing number is the median, plus a vector of its own if training had any. An unknown word
    gives zeros.

    Until `adapt`, numbers are neither scaled nor binned.

    Args:
        columns: The table's columns. With None, every input is a number.
        bins: The largest number of bins for one column.
        dimensions: The length of each number's vector.
        members: If given, each member of an ensemble learns vectors of its own, and the result is
            (members, examples, features).
        steps: How many more features each member gets that jump at a threshold of one number. They
            are 0 until training places them.
    """

    def __init__(
        self,
        columns: Sequence[Column | Mapping[str, Any]] | None,
        bins: int,
        dimensions: int,
        members: int | None = None,
        steps: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "table", "dtype": "float32", **kwargs})
        self.columns = tuple(c if isinstance(c, Column) else _column(**c) for c in columns or ())
        self.bins = positive_int("bins", bins)
        self.dimensions = positive_int("dimensions", dimensions)
        self.members, self.steps = members, steps

    def build(self, input_shape: Shape) -> None:
        words = {
            i: len(c.categories) for i, c in enumerate(self.columns) if c.categories is not None
        }
        self.numeric = np.array([i for i in range(input_shape[1]) if i not in words], "int32")
        few = [(i, k + 1) for i, n in words.items() if n <= MOST_ONE_HOT for k in range(n)]
        self.one_hot = np.array([i for i, _ in few], "int32")
        self.codes = np.array([code for _, code in few], "float32")
        self.embedded = np.array([i for i, n in words.items() if n > MOST_ONE_HOT], "int32")
        self.sizes = np.array([words[i] for i in self.embedded], "float32")

        def measured(name: str, *shape: int, start: str = "zeros") -> keras.Variable:
            return self.add_weight(name=name, shape=shape, initializer=start, trainable=False)

        def learnt(name: str, rows: int, columns: int, deviation: float) -> keras.Variable:
            start = keras.initializers.RandomNormal(stddev=deviation)
            shape = (rows, columns * (self.members or 1))
            return self.add_weight(name=name, shape=shape, initializer=start)

        if numbers := len(self.numeric):
            self.scale = measured("scale", numbers, start="ones")
            self.median, self.incomplete, self.height = (
                measured(name, numbers) for name in _OF_COLUMNS
            )
            self.left, self.slope, self.centre, self.repeated = (
                measured(name, numbers, self.bins) for name in _OF_BINS
            )
            self.rises = learnt("rises", numbers * self.bins, self.dimensions, 0.05)
            self.offsets = learnt("offsets", numbers * self.bins, self.dimensions, 0.0)
            self.gap_vectors = learnt("gap_vectors", numbers, self.dimensions, 0.05)
        if len(self.embedded):
            rows = int(self.sizes.sum())
            self.word_vectors = learnt("word_vectors", rows, WORD_DIMENSIONS, 0.05)
        shape = (self.members or 1, self.steps)
        self.step_weights = [measured(name, *shape) for name in STEPS if numbers and self.steps]

    @property
    def statistics(self) -> list[keras.Variable]:
        """The weights that `adapt` fits."""
        return [weight for weight in self.weights if weight.name in _MEASURED]

    @property
    def fitted(self) -> bool:
        return not len(self.numeric) or bool(ops.convert_to_numpy(self.height).any())

    def adapt(self, batches: np.ndarray | Iterable[np.ndarray]) -> None:
        """Fit the statistics to raw rows, or to batches of them, in one pass.

        The value of a column that never varies is ignored from then on.
        """
        if not self.built:
            raise UserError("put the TableEmbedding in a model before you adapt it")
        if not len(self.numeric):
            return
        whole = [batches] if hasattr(batches, "shape") else batches
        rows = column_statistics.sample(np.asarray(x, "float32")[:, self.numeric] for x in whole)
        found = [column_statistics.measure(values, self.bins) for values in rows.T]
        for weight in self.statistics:
            weight.assign(np.array([own[weight.name] for own in found], "float32"))

    def call(self, rows: Tensor) -> Tensor:
        parts = []
        if len(self.numeric):
            numbers = ops.take(rows, self.numeric, axis=1)
            gaps = ops.isnan(numbers)
            median = ops.convert_to_tensor(self.median)  # On JAX, `where` takes no variable.
            numbers = ops.clip(ops.where(gaps, median, numbers), -LARGEST, LARGEST)
            parts += [self._shared(self._scaled(numbers)), self._own(self._vectors(numbers, gaps))]
        if len(self.one_hot):
            codes = ops.take(rows, self.one_hot, axis=1)
            parts.append(self._shared(ops.cast(ops.equal(codes, self.codes), self.compute_dtype)))
        if len(self.embedded):
            parts.append(self._own(self._words(ops.take(rows, self.embedded, axis=1))))
        if self.step_weights:
            parts.append(self._own(self._steps(numbers)))
        return ops.concatenate(parts, axis=-1)

    def _shared(self, features: Tensor) -> Tensor:
        return ops.stack([features] * self.members) if self.members else features

    def _own(self, features: Tensor) -> Tensor:
        """Deal the features out among the members, in turn."""
        if not self.members:
            return features
        shape = (-1, features.shape[1] // self.members, self.members)
        return ops.transpose(ops.reshape(features, shape), (2, 0, 1))

    def _steps(self, numbers: Tensor) -> Tensor:
        columns, edges, centres, heights = (ops.ravel(ops.transpose(w)) for w in self.step_weights)
        above = ops.take(numbers, ops.cast(columns, "int32"), axis=1) > edges
        return ops.where(above, (1 - centres) * heights, -centres * heights)

    def _scaled(self, numbers: Tensor) -> Tensor:
        z = ops.clip((numbers - self.median) * self.scale, -HARD_LIMIT, HARD_LIMIT)
        return z * ops.rsqrt(1 + ops.square(z / SOFT_LIMIT))

    def _vectors(self, numbers: Tensor, gaps: Tensor) -> Tensor:
        count = len(self.numeric)
        shape = (count, self.bins, self.rises.shape[1])
        # An edge's offset is gained over the bin below it, and lost over the bin above.
        offsets = ops.reshape(self.offsets, shape) * _last(self.repeated * REPEAT_GAIN)
        gained = ops.pad(offsets, ((0, 0), (0, 1), (0, 0)))[:, 1:]
        rises = ops.reshape(self.rises, shape) * _last(_last(self.height * GAIN))
        rises += gained - offsets

        # How far through each bin a number is, in sixths: `relu6` clips both ends in one pass.
        beyond = _last(ops.transpose(numbers)) - ops.expand_dims(self.left, 1)
        sixths = ops.relu6(beyond * ops.expand_dims(self.slope * 6, 1))
        vectors = ops.transpose(ops.matmul(sixths, rises / 6), (1, 0, 2))
        vectors -= ops.sum(_last(self.centre) * rises, axis=1)
        # LiteRT's converter fails on a product with a constant that is all zeros.
        missing = ops.where(gaps, ops.convert_to_tensor(self.incomplete), 0.0)
        vectors += _last(missing) * (self.gap_vectors * GAIN)
        return ops.reshape(vectors, (-1, count * shape[2]))

    def _words(self, codes: Tensor) -> Tensor:
        known = ops.logical_and(codes >= 1, codes <= self.sizes)
        first = np.cumsum(self.sizes) - self.sizes
        places = ops.cast(ops.where(known, codes - 1, 0.0) + first, "int32")
        # The product makes the gradient dense, which is what every optimiser takes.
        vectors = ops.take(self.word_vectors * GAIN, places, axis=0)
        vectors *= _last(ops.cast(known, self.compute_dtype))
        return ops.reshape(vectors, (-1, len(self.embedded) * self.word_vectors.shape[1]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        numbers = len(self.numeric) * (1 + self.dimensions)
        words = len(self.one_hot) + len(self.embedded) * WORD_DIMENSIONS
        shape = (input_shape[0], numbers + words + self.steps * bool(numbers))
        return (self.members, *shape) if self.members else shape

    def get_config(self) -> dict[str, Any]:
        columns = [dataclasses.asdict(column) for column in self.columns]
        own = {"columns": columns, "bins": self.bins, "dimensions": self.dimensions}
        return {**super().get_config(), **own, "members": self.members, "steps": self.steps}


def _last(x: Tensor) -> Tensor:
    """Add a last axis to `x`."""
    return ops.expand_dims(x, -1)
