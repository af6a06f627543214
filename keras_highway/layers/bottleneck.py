"""The linear bottleneck of Lin et al. (2015)."""

from typing import Any

import keras
from keras import ops

from keras_highway.layers import _common
from keras_highway.layers._common import Shape, Tensor


@_common.register
class LinearBottleneck(keras.layers.Layer):
    """A narrow layer with no activation, `x @ kernel`, that makes a sparse code dense again.

    Args:
        units: Width of the result.
        use_bias: Whether to add a bias.

    >>> code = LinearBottleneck(1000)(keras.Input((4000,)))
    """

    def __init__(self, units: int, use_bias: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = _common.positive_int("units", units)
        self.use_bias = use_bias
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel", shape=(input_shape[-1], self.units), initializer="glorot_uniform"
        )
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros")

    def call(self, x: Tensor) -> Tensor:
        y = ops.matmul(x, self.kernel)
        return y + self.bias if self.use_bias else y

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "use_bias": self.use_bias}
