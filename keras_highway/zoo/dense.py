"""Turns the dense architectures into Keras layers."""

import dataclasses
import math

import keras

from keras_highway.errors import UserError
from keras_highway.layers import ContrastNormalization, LinearBottleneck, PCAWhitening, ZeroBiasReLU
from keras_highway.layers._common import Tensor
from keras_highway.layers.batch_norm import FusedBatchNormalization
from keras_highway.layers.ensemble import Fork, Join, StackedBottleneck, StackedZeroBiasReLU
from keras_highway.layers.maxout import Maxout
from keras_highway.layers.preprocessing import Standardization
from keras_highway.layers.table import TableEncoder
from keras_highway.layers.table_embedding import TableEmbedding
from keras_highway.zoo.architectures import MLP, Dense, ZLin
from keras_highway.zoo.family import Columns
from keras_highway.zoo.merging import merge
from keras_highway.zoo.tabular import ZLinTable

MOST_BINS, MOST_DIMENSIONS = 2048, 512
"""Of all of a table's numbers together. These bound the work on a table of very many columns."""


def scale(x: Tensor, columns: Columns) -> Tensor:
    """Images are contrast normalised, vectors standardised, and a table's rows encoded."""
    _check_fixed(x)
    if columns:
        return TableEncoder(columns)(x)
    if len(x.shape) == 2:
        return Standardization(dtype="float32", name="standardization")(x)
    x = keras.layers.Flatten(dtype="float32", name="flatten")(x)
    return ContrastNormalization(dtype="float32", name="contrast")(x)


def prepared(x: Tensor, net: Dense, columns: Columns) -> Tensor:
    """Raw input as the first hidden layer takes it."""
    x, whitening = scale(x, columns), net.whitening()
    return PCAWhitening(*whitening, name="whitening")(x) if whitening else x


def embedded(x: Tensor, net: ZLinTable, columns: Columns) -> Tensor:
    """Raw input as `zlin_table` takes it. Each pixel of an image is a column."""
    _check_fixed(x)
    if len(x.shape) > 2:
        x = keras.layers.Flatten(dtype="float32", name="flatten")(x)
    numbers = max(x.shape[1] - sum(c.categories is not None for c in columns or ()), 1)
    bins = min(net.bins, max(MOST_BINS // numbers, 4))
    dimensions = min(net.dimensions, max(MOST_DIMENSIONS // numbers, 1))
    return TableEmbedding(columns, bins, dimensions)(x)


def _check_fixed(x: Tensor) -> None:
    if None in x.shape[1:]:
        raise UserError(f"a dense model needs a fixed input shape, not {x.shape[1:]}")


def drop(x: Tensor, rate: float, before: str) -> Tensor:
    return keras.layers.Dropout(rate, name=f"{before}_dropout")(x) if rate else x


def zlin(x: Tensor, net: ZLin) -> Tensor:
    for index in range(2 * net.pairs + net.ends_wide):
        wide = index % 2 == 0
        name = f"{'wide' if wide else 'bottleneck'}{index // 2 + 1}"
        if index > 0 and net.normalize:
            x = ContrastNormalization(name=f"{name}_normalization")(x)
        x = drop(x, net.dropout, name)
        if not wide:
            x = LinearBottleneck(net.bottleneck, net.bottleneck_bias, name=name)(x)
        elif net.zero_bias:
            x = ZeroBiasReLU(net.units, name=name)(x)
        else:
            x = keras.layers.Dense(net.units, "relu", name=name)(x)
    return x


def ensemble(x: Tensor, net: ZLinTable) -> Tensor:
    x = Fork(net.members, name="fork")(x)
    for index in range(net.pairs + 1):
        if index:
            x = StackedBottleneck(net.bottleneck, use_bias=True, name=f"bottleneck{index}")(x)
        x = StackedZeroBiasReLU(net.units, name=f"wide{index + 1}")(x)
        if net.dropout:  # One mask serves all members, whose units have nothing in common.
            mask = (1, None, net.units)
            x = keras.layers.Dropout(net.dropout, mask, name=f"wide{index + 1}_dropout")(x)
    return Join(name="join")(x)


def mlp(x: Tensor, net: MLP) -> Tensor:
    if net.gate_bias is None and net.block in ("highway", "hwgc") and net.depth > 2:
        # All the blocks together start by transforming about as much as one block would alone.
        # With each at the usual bias, the signal of a deep network fades or overflows.
        shift = math.log(net.depth - 1)
        bias = -2 - shift if net.block == "highway" else 3 + shift
        net = dataclasses.replace(net, gate_bias=bias)
    for index in range(1, net.depth + 1):
        name = f"dense{index}"
        fx = _hidden(drop(x, net.dropout, name), net, name)
        x = fx if index == 1 else merge(x, fx, net, f"block{index - 1}", net.units)
    return x


def _hidden(x: Tensor, net: MLP, name: str) -> Tensor:
    if net.activation == "maxout":
        return Maxout(name=f"{name}_maxout")(keras.layers.Dense(2 * net.units, name=name)(x))
    normalised = net.activation == "batch_norm"
    x = keras.layers.Dense(
        net.units, use_bias=not normalised, kernel_initializer="he_normal", name=name
    )(x)
    if net.activation == "prelu":
        return keras.layers.PReLU(keras.initializers.Constant(0.25), name=f"{name}_prelu")(x)
    if normalised:
        x = FusedBatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_bn")(x)
    return keras.layers.ReLU(name=f"{name}_relu")(x)
