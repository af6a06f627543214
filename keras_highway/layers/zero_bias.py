"""The zero-bias unit of Konda et al. (2014), as Z-Lin uses it."""

from typing import Any

import keras
from keras import ops

from keras_highway.errors import UserError
from keras_highway.layers import _common
from keras_highway.layers._common import Shape, Tensor


def threshold_linear(z: Tensor, threshold: float) -> Tensor:
    """Return `z * (z > threshold)`."""
    if threshold == 0:
        return ops.relu(z)
    return z * ops.cast(z > threshold, z.dtype)


@_common.register
class ZeroBiasReLU(keras.layers.Layer):
    """A dense layer with no bias: `z * (z > threshold)`, where `z = x @ kernel`.

    Args:
        units: Width of the result.
        threshold: 0 or more. Pre-training uses the recipe's `pretrain_threshold` instead.

    >>> h = ZeroBiasReLU(4000)(keras.Input((800,)))
    """

    def __init__(self, units: int, threshold: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not threshold >= 0:
            raise UserError(f"threshold must be 0 or more, not {threshold!r}")
        self.units = _common.positive_int("units", units)
        self.threshold = float(threshold)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel", shape=(input_shape[-1], self.units), initializer="glorot_uniform"
        )

    def call(self, x: Tensor) -> Tensor:
        return threshold_linear(ops.matmul(x, self.kernel), self.threshold)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units, "threshold": self.threshold}
