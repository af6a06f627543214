"""Turns the convolutional architectures into Keras layers."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import keras
import numpy as np

from keras_highway.errors import UserError
from keras_highway.layers._common import Tensor, channel_axis
from keras_highway.layers.batch_norm import FusedBatchNormalization
from keras_highway.layers.preprocessing import Standardization
from keras_highway.zoo.architectures import (
    Conv,
    DenseNet,
    Gated,
    Highway,
    Pool,
    ResNet,
    convolutions,
)
from keras_highway.zoo.merging import merge


def standardised(x: Tensor, model: str, smallest: int) -> Tensor:
    """Raw images, checked to have sides of `smallest` or more, through their standardisation."""
    if len(x.shape) != 4:
        raise UserError(
            f"{model} takes images (height, width, channels), not inputs of shape {x.shape[1:]}; "
            "for tables and vectors use zlin_higgs, zlin or mlp"
        )
    axis = channel_axis(keras.config.image_data_format())
    sides = x.shape[1:3] if axis == -1 else x.shape[2:]
    if any(side is not None and side < smallest for side in sides):
        raise UserError(
            f"{sides[0]}×{sides[1]} images are too small for the pools of {model}; "
            f"resize them to {smallest}×{smallest} or more (image_size={smallest})"
        )
    return Standardization(axis, dtype="float32", name="standardization")(x)


def _smallest_side(net: Highway) -> int:
    """The smallest image that leaves one position after every pool."""
    side = 1
    for step in reversed(net.layout):
        if not isinstance(step, Gated):
            side = (side - 1) * step.stride + (step.size if isinstance(step, Pool) else 1)
    return side


class Stack:
    """Adds layers, numbered by kind, so that weights can be matched by name."""

    def __init__(self, width: float, batch_norm: bool = True) -> None:
        self.width = width
        self.batch_norm = batch_norm
        self.axis = channel_axis(keras.config.image_data_format())
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def name(self, kind: str) -> str:
        return f"{kind}{next(self._counters[kind])}"

    def scaled(self, filters: int) -> int:
        return max(1, round(filters * self.width))

    def conv(
        self, x: Tensor, filters: int, size: int, stride: int = 1, padding: str = "same"
    ) -> Tensor:
        return keras.layers.Conv2D(
            filters,
            size,
            stride,
            padding=padding,
            use_bias=not self.batch_norm,
            kernel_initializer="he_normal",
            name=self.name("conv"),
        )(x)

    def norm(self, x: Tensor) -> Tensor:
        if not self.batch_norm:
            return x
        # Keras's momentum of 0.99 would leave the statistics of a short run far behind.
        layer = FusedBatchNormalization(self.axis, momentum=0.9, epsilon=1e-5, name=self.name("bn"))
        return layer(x)

    def relu(self, x: Tensor) -> Tensor:
        return keras.layers.ReLU(name=self.name("relu"))(x)

    def activate(self, x: Tensor) -> Tensor:
        return self.relu(self.norm(x))


def highway(x: Tensor, net: Highway, model: str) -> Tensor:
    x, stack = standardised(x, model, _smallest_side(net)), Stack(net.width, net.batch_norm)
    # Masks on the full-size maps would cost a third of a step, so dropout starts after the first
    # pool. It comes before each convolution that is wider than 1×1, and never before a gate.
    first_pool = next(i for i, step in enumerate(net.layout) if isinstance(step, Pool))
    sites = sum(conv.size > 1 for conv in convolutions(net.layout[first_pool:]))
    rates = iter(np.linspace(net.dropout / 10, net.dropout, sites, endpoint=False).tolist())

    def layer(x: Tensor, conv: Conv, may_drop: bool) -> Tensor:
        if net.dropout and may_drop and conv.size > 1:
            x = keras.layers.Dropout(next(rates), name=stack.name("dropout"))(x)
        return stack.activate(stack.conv(x, stack.scaled(conv.filters), conv.size, conv.stride))

    for index, step in enumerate(net.layout):
        if isinstance(step, Conv):
            x = layer(x, step, index > first_pool)
        elif isinstance(step, Pool):
            x = keras.layers.MaxPooling2D(step.size, step.stride, name=stack.name("pool"))(x)
        else:
            fx = x
            for conv in step.transform:
                fx = layer(fx, conv, index > first_pool)
            filters = x.shape[stack.axis]
            if step.compression:
                filters = net.compression or stack.scaled(step.compression)
            x = merge(x, fx, net, stack.name("block"), filters, step.gate_size)
            if net.block == "hwcc":
                x = stack.activate(x)
            elif step.compression:
                x = stack.activate(stack.conv(x, filters, 3))
    return x


def resnet(x: Tensor, net: ResNet, model: str) -> Tensor:
    x, stack = standardised(x, model, 4), Stack(net.width)
    block = _preactivated_bottleneck if net.bottlenecks else _basic_block
    x = stack.conv(x, stack.scaled(net.stages[0]), 3)
    x = x if net.bottlenecks else stack.activate(x)
    for stage, filters in enumerate(net.stages):
        for index in range(net.blocks):
            x = block(x, stack, stack.scaled(filters), 2 if stage > 0 and index == 0 else 1)
    return stack.activate(x) if net.bottlenecks else x


def _basic_block(x: Tensor, stack: Stack, filters: int, stride: int) -> Tensor:
    fx = stack.activate(stack.conv(x, filters, 3, stride))
    fx = stack.norm(stack.conv(fx, filters, 3))
    if stride > 1:
        x = stack.norm(stack.conv(x, filters, 1, stride))
    return stack.relu(keras.layers.Add(name=stack.name("add"))([x, fx]))


def _preactivated_bottleneck(x: Tensor, stack: Stack, filters: int, stride: int) -> Tensor:
    active = stack.activate(x)
    fx = stack.activate(stack.conv(active, filters, 1))
    fx = stack.activate(stack.conv(fx, filters, 3, stride))
    fx = stack.conv(fx, 4 * filters, 1)
    if stride > 1 or x.shape[stack.axis] != 4 * filters:
        x = stack.conv(active, 4 * filters, 1, stride)
    return keras.layers.Add(name=stack.name("add"))([x, fx])


def densenet(x: Tensor, net: DenseNet, model: str) -> Tensor:
    x, stack = standardised(x, model, 4), Stack(net.width)
    x = stack.conv(x, stack.scaled(16), 3)
    for stage in range(net.stages):
        if stage > 0:
            x = stack.conv(stack.activate(x), x.shape[stack.axis], 1)
            x = keras.layers.AveragePooling2D(2, name=stack.name("pool"))(x)
        for _ in range(net.layers):
            new = stack.conv(stack.activate(x), stack.scaled(net.growth), 3)
            x = keras.layers.Concatenate(stack.axis, name=stack.name("concatenate"))([x, new])
    return stack.activate(x)
