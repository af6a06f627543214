"""Muon (Jordan et al., 2024) for convolution and ensemble kernels, which Keras's Muon skips."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_highway.graph import topology
from keras_highway.inference import hardware
from keras_highway.layers._common import Tensor
from keras_highway.layers.ensemble import STACKED
from keras_highway.training.engine.adam import Adam

QUINTIC = (3.4445, -4.7750, 2.0315)
ROUNDS = 5
"""This many rounds of the polynomial bring all but the smallest singular values to about 1."""
ADAM_RMS = 0.2
"""The usual size of an element of Adam's step. Matching it lets one rate serve both rules."""


class Muon(Adam):
    """Updates kernels of rank 3 or more by orthogonalised Nesterov momentum, the rest by Adam.

    `orthogonal_dtype` is the dtype of the orthogonalisation. It is approximate, so bfloat16 works.
    """

    def __init__(self, *args: Any, orthogonal_dtype: str = "float32", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.orthogonal_dtype = orthogonal_dtype

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.kernel_momentums = [
            self.add_variable_from_reference(v, "kernel_momentum") if len(v.shape) > 2 else None
            for v in variables
        ]
        self.stacked = [variable.name == STACKED for variable in variables]

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        index = topology.variable_index(self, variable)
        momentum = self.kernel_momentums[index]
        if momentum is None:
            super().update_step(gradient, variable, learning_rate)
            return
        moved = self.beta_1 * momentum + gradient
        self.assign(momentum, moved)
        matrix = gradient + self.beta_1 * moved
        if not self.stacked[index]:
            matrix = ops.reshape(matrix, (-1, variable.shape[-1]))
        rate = learning_rate * ADAM_RMS * math.sqrt(max(matrix.shape[-2:]))
        step = ops.cast(orthogonalised(matrix, self.orthogonal_dtype), variable.dtype)
        self.assign_sub(variable, ops.reshape(rate * step, variable.shape))


def orthogonalised(matrix: Tensor, dtype: str) -> Tensor:
    """Move the singular values of `matrix`, or of each in a stack, close to 1 (Newton-Schulz)."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _transposed(orthogonalised(_transposed(matrix), dtype))
    a, b, c = QUINTIC
    rows, columns = matrix.shape[-2:]
    norm = ops.sqrt(ops.sum(ops.square(matrix), axis=(-2, -1), keepdims=True))
    x = ops.cast(matrix / (norm + 1e-7), dtype)
    if columns >= 2 * rows and dtype == "float32" and not hardware.gpu():
        return all_rounds(x @ _transposed(x)) @ x
    for _ in range(ROUNDS):
        gram = x @ _transposed(x)
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return x


def all_rounds(gram: Tensor) -> Tensor:
    """Compute the product of all the rounds' factors from the Gram matrix alone.

    For a 3×3 kernel that is a third of the work. It magnifies the rounding of `gram`, so it needs
    true float32, which a GPU's matrix products are not.
    """
    a, b, c = QUINTIC
    diagonal, product = a * np.eye(gram.shape[-1], dtype="float32"), None
    for left in reversed(range(ROUNDS)):
        factor = b * gram + c * (gram @ gram) + diagonal
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    return product


def _transposed(matrix: Tensor) -> Tensor:
    return ops.transpose(matrix, (0, 2, 1) if len(matrix.shape) == 3 else (1, 0))
