"""An ensemble of small Z-Lin networks, in which one batched product computes a layer for all.

Between `Fork` and `Join` a tensor is (members, examples, units). The members share no weight there.
"""

from typing import Any

import keras
from keras import ops

from keras_highway.layers._common import Shape, Tensor, positive_int, register
from keras_highway.layers.bottleneck import LinearBottleneck
from keras_highway.layers.zero_bias import ZeroBiasReLU

GAIN = 3.0
"""Multiplies the features' scales, so that they learn this much faster than the kernels."""
STACKED = "stacked_kernel"
"""The name of a weight that holds one matrix for each member."""


@register
class Fork(keras.layers.Layer):
    """Scales and shifts the features for each of `members`, which may share them or not."""

    def __init__(self, members: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.members = positive_int("members", members)

    def build(self, input_shape: Shape) -> None:
        shape, normal = (self.members, input_shape[-1]), keras.initializers.RandomNormal
        scales = normal(1 / GAIN, 0.5 / GAIN)
        self.scale = self.add_weight(name="scale", shape=shape, initializer=scales)
        self.shift = self.add_weight(name="shift", shape=shape, initializer=normal(0, 0.1))

    def call(self, features: Tensor) -> Tensor:
        return features * ops.expand_dims(self.scale * GAIN, 1) + ops.expand_dims(self.shift, 1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (self.members, *input_shape[-2:])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "members": self.members}


@register
class StackedZeroBiasReLU(ZeroBiasReLU):
    """A `ZeroBiasReLU` for each member."""

    def build(self, input_shape: Shape) -> None:
        self.kernel = _kernels(self, input_shape, variance=1)


@register
class StackedBottleneck(LinearBottleneck):
    """A `LinearBottleneck` for each member."""

    def build(self, input_shape: Shape) -> None:
        self.kernel = _kernels(self, input_shape, variance=2)
        self.bias = None
        if self.use_bias:
            shape = (input_shape[0], self.units)
            self.bias = self.add_weight(name="bias", shape=shape, initializer="zeros")

    def call(self, x: Tensor) -> Tensor:
        y = ops.matmul(x, self.kernel)
        return y + ops.expand_dims(self.bias, 1) if self.use_bias else y


@register
class Join(keras.layers.Layer):
    """Concatenates the members and divides by their number, so a `Dense` layer averages them."""

    def call(self, x: Tensor) -> Tensor:
        members, _, units = x.shape
        return ops.reshape(ops.transpose(x, (1, 0, 2)), (-1, members * units)) * (1 / members)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        members, examples, units = input_shape
        return (examples, members * units)


def _kernels(layer: keras.layers.Layer, input_shape: Shape, variance: float) -> keras.Variable:
    members, _, rows = input_shape
    start = keras.initializers.RandomNormal(stddev=(variance / rows) ** 0.5)
    return layer.add_weight(name=STACKED, shape=(members, rows, layer.units), initializer=start)
