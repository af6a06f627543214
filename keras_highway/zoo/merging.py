"""Joins a carried path and a transformed one, by the block that an architecture names."""

import keras

from keras_highway.layers import HighwayBlock, HWCCBlock, HWGCBlock
from keras_highway.layers._common import Tensor
from keras_highway.zoo.architectures import MLP, Highway


def merge(
    x: Tensor, fx: Tensor, net: Highway | MLP, name: str, filters: int, gate_size: int = 1
) -> Tensor:
    """The block's output. Only HWCC uses `filters`, and its output still needs an activation."""
    if net.block == "none":
        return fx
    if net.block == "residual":
        return keras.layers.Add(name=name)([x, fx])
    gate: dict = {"kernel_size": gate_size, "name": name}
    if net.gate_bias is not None:
        gate["gate_bias"] = net.gate_bias
    if net.block == "highway":
        return HighwayBlock(**gate)([x, fx])
    gate |= {"n": net.n, "m": net.m, "max_norm": net.max_norm}
    block = HWCCBlock(filters, **gate) if net.block == "hwcc" else HWGCBlock(**gate)
    return block([x, fx])
