"""Maxout, one of Z-Lin's rivals."""

import keras
from keras import ops

from keras_highway.layers._common import Shape, Tensor, register


@register
class Maxout(keras.layers.Layer):
    """The larger of two linear pieces, which are the two halves of the last axis."""

    def call(self, x: Tensor) -> Tensor:
        return ops.maximum(*ops.split(x, 2, axis=-1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], input_shape[-1] // 2)
