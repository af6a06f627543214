"""Turns a functional Keras model into the nodes of an inference graph.

The layers that can be folded, or computed in a reduced precision, have a rule here. Any other layer
is called as it is, in float32. A rule is for one exact class, because a subclass may do anything.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers as stock
from keras import tree

from keras_highway import layers
from keras_highway.graph import topology
from keras_highway.layers import ensemble, metadata
from keras_highway.layers._common import Shape, Tensor, channel_axis
from keras_highway.layers.batch_norm import FusedBatchNormalization
from keras_highway.layers.maxout import Maxout
from keras_highway.layers.preprocessing import Standardization
from keras_highway.layers.residual_block import ResidualHWGCBlock
from keras_highway.layers.transformer import LayerScale
from keras_highway.layers.zero_bias import threshold_linear
from keras_highway.serving.optimize.graph import Affine, Call, Graph, Linear, Node, Pad, Pool

# A rule takes the layer, its input's shape (any side may be None) and its inputs. It may decline
# by returning None.
Rule = Callable[..., Node | None]
_RULES: dict[type, Rule] = {}


def _rule(*kinds: type) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def lower(model: keras.Model) -> Graph:
    """Return the model's graph, without the layers that act only in training."""
    inputs = [Node([]) for _ in model.inputs]
    (output,) = _model(model, inputs)
    nodes = [x for x in topology.in_order([output], lambda x: x.inputs).values() if x.inputs]
    return Graph(inputs, nodes or [Call([output], tf.identity)])


def _model(model: keras.Model, inputs: Sequence[Node], resized: bool = False) -> list[Node]:
    """Lower a model. A nested one is `resized` if it is called on another size than its own."""
    made = {id(tensor): node for tensor, node in zip(model.inputs, inputs, strict=True)}
    for step in topology.calls(model):
        results = _step(step, [made[id(tensor)] for tensor in step.input_tensors], resized)
        made.update(zip(map(id, step.outputs), results, strict=True))
    return [made[id(tensor)] for tensor in model.outputs]


def _step(step: topology.Call, inputs: list[Node], resized: bool) -> list[Node]:
    layer = step.operation
    # Tensors among the keywords are masks, which only the layer itself can read.
    plain = not any(map(keras.backend.is_keras_tensor, tree.flatten(step.arguments.kwargs)))
    if plain and topology.has_graph(layer) and not isinstance(step.arguments.args[0], dict):
        pairs = zip(layer.inputs, step.input_tensors, strict=True)
        return _model(layer, inputs, resized or any(a.shape[1:] != b.shape[1:] for a, b in pairs))
    if plain and (rule := _RULES.get(type(layer))) and layer.quantization_mode is None:
        shape = step.input_tensors[0].shape
        node = rule(layer, (None,) * len(shape) if resized else shape, *inputs)
        if node is not None:
            return [node]
    whole = Call(inputs, functools.partial(_call_unchanged, step), keep_float32=True)
    return [Call([whole], operator.itemgetter(index)) for index in range(len(step.outputs))]


def _call_unchanged(step: topology.Call, *values: Tensor) -> list[Tensor]:
    layer = step.operation
    given = dict(zip(map(id, step.input_tensors), values, strict=True))
    args, kwargs = step.arguments.fill_in(given)
    if not isinstance(layer, keras.Layer):
        return tree.flatten(layer(*args, **kwargs))
    return tree.flatten(_frozen(layer, *args, **{**kwargs, "training": False}))


def _frozen(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
    """Call a layer with constants in place of its variables."""
    with tf.init_scope():
        arrays = [variable.numpy() for variable in layer.variables]
    with keras.StatelessScope(list(zip(layer.variables, map(tf.constant, arrays), strict=True))):
        return layer(*args, **kwargs)


def _array(variable: Any) -> Any:
    return None if variable is None else keras.ops.convert_to_numpy(variable)


def _activated(x: Node, function: Callable[[Tensor], Tensor]) -> Node:
    if isinstance(function, keras.Layer):
        return Call([x], functools.partial(_frozen, function), keep_float32=True)
    if function is keras.activations.linear:
        return x
    if function is keras.activations.relu:
        return Call([x], tf.nn.relu)
    return Call([x], _gelu if function is keras.activations.gelu else function, keep_float32=True)


def _gelu(x: Tensor) -> Tensor:
    # TensorFlow's own uses erfc, which ONNX lacks.
    return 0.5 * x * (1.0 + tf.math.erf(x / math.sqrt(2)))


@_rule(metadata.Metadata, stock.Identity, stock.GaussianNoise, stock.GaussianDropout)
@_rule(stock.Dropout, stock.SpatialDropout1D, stock.SpatialDropout2D)
def _identity(layer: Any, _: Shape, x: Node) -> Node:
    return x


@_rule(Maxout, stock.Flatten, stock.MaxPooling1D, stock.Reshape, stock.Add, stock.Concatenate)
def _weightless(layer: Any, _: Shape, *inputs: Node) -> Node:
    if isinstance(layer, stock.Add | stock.Concatenate):
        return Call([*inputs], lambda *values: layer.call(values))
    return Call([*inputs], layer.call)


@_rule(stock.Activation)
def _activation(layer: Any, _: Shape, x: Node) -> Node:
    return _activated(x, layer.activation)


@_rule(stock.Dense, metadata.Dense, layers.LinearBottleneck)
def _dense(layer: Any, _: Shape, x: Node) -> Node:
    y = Linear([x], _array(layer.kernel), _array(layer.bias))
    return _activated(y, getattr(layer, "activation", keras.activations.linear))


@_rule(layers.ZeroBiasReLU)
def _zero_bias(layer: Any, _: Shape, x: Node) -> Node:
    z = Linear([x], _array(layer.kernel))
    return Call([z], functools.partial(threshold_linear, threshold=layer.threshold))


class _Members(Call):
    """The stacked results of an ensemble's members.

    Runtimes quantise plain products only, so the next layer takes each member from `inputs`, and
    the stack is never made.
    """


@_rule(ensemble.Fork)
def _fork(layer: Any, shape: Shape, x: Node) -> Node:
    own = [Call([x], operator.itemgetter(i), keep_float32=True) for i in range(layer.members)]
    sources = own if len(shape) == 3 else [x] * layer.members
    parts = zip(sources, _array(layer.scale) * ensemble.GAIN, _array(layer.shift), strict=True)
    return _members([Affine([source], scale, shift, -1) for source, scale, shift in parts])


def _members(nodes: list[Node]) -> Node:
    return _Members(nodes, lambda *values: tf.stack(values))


@_rule(ensemble.StackedZeroBiasReLU, ensemble.StackedBottleneck)
def _stacked(layer: Any, _: Shape, x: Node) -> Node | None:
    if not isinstance(x, _Members) or getattr(layer, "threshold", None):
        return None
    kernels, biases = _array(layer.kernel), _array(getattr(layer, "bias", None))
    activation = keras.activations.relu if hasattr(layer, "threshold") else keras.activations.linear
    nodes = []
    for index, (source, kernel) in enumerate(zip(x.inputs, kernels, strict=True)):
        y = Linear([source], kernel, None if biases is None else biases[index])
        if isinstance(source, Affine) and y.bias is None:
            y = Linear(source.inputs, source.scale[:, None] * kernel, source.shift @ kernel)
        nodes.append(_activated(y, activation))
    return _members(nodes)


@_rule(ensemble.Join)
def _join(layer: Any, _: Shape, x: Node) -> Node | None:
    if not isinstance(x, _Members):
        return None
    return Call(
        [*x.inputs], lambda *values: tf.concat(values, -1) * (1 / len(values)), keep_float32=True
    )


@_rule(Standardization)
def _standardization(layer: Any, shape: Shape, x: Node) -> Node:
    # Runtimes are slow to broadcast three numbers, so the statistics span a whole row of pixels.
    row = (shape[2] or 1, 1) if len(shape) == 4 and layer.axis == -1 else 1
    mean, scale = (np.tile(_array(weight), row) for weight in (layer.mean, layer.scale))
    return Call([x], lambda x: (tf.cast(x, tf.float32) - mean) * scale, keep_float32=True)


@_rule(layers.PCAWhitening)
def _whitening(layer: Any, _: Shape, x: Node) -> Node:
    mean = _array(layer.mean)
    return Linear(
        [Call([x], lambda x: x - mean, keep_float32=True)], _array(layer.kernel), keep_float32=True
    )


@_rule(stock.Conv1D, stock.Conv2D, stock.DepthwiseConv2D, stock.SeparableConv2D)
def _convolution(layer: Any, shape: Shape, x: Node) -> Node | None:
    if layer.padding == "causal":
        return None
    axis = channel_axis(layer.data_format)
    separable = isinstance(layer, stock.SeparableConv2D)
    y = Linear(
        [x],
        _array(layer.depthwise_kernel if separable else layer.kernel),
        axis=axis,
        padding=layer.padding.upper(),
        strides=layer.strides,
        dilations=layer.dilation_rate,
        depthwise=separable or isinstance(layer, stock.DepthwiseConv2D),
        positions=0 if None in shape[1:] else math.prod(shape[1:]) // shape[axis],
    )
    if separable:
        y = Linear([y], _array(layer.pointwise_kernel), axis=axis)
    y.bias = _array(layer.bias)
    return _activated(y, layer.activation)


@_rule(stock.BatchNormalization, FusedBatchNormalization)
def _batch_norm(layer: Any, shape: Shape, x: Node) -> Node:
    scale = (_array(layer.moving_variance).astype("float64") + layer.epsilon) ** -0.5
    scale = scale * _array(layer.gamma) if layer.scale else scale
    shift = (_array(layer.beta) if layer.center else 0) - _array(layer.moving_mean) * scale
    axis = layer.axis % len(shape)
    return Affine([x], scale, shift, -1 if axis == len(shape) - 1 else axis)


@_rule(LayerScale)
def _layer_scale(layer: Any, _: Shape, x: Node) -> Node:
    return _scaled(x, _array(layer.scale), -1)


@_rule(stock.MaxPooling2D, stock.AveragePooling2D)
def _pool(layer: Any, shape: Shape, x: Node) -> Node:
    sides = shape[1:3] if layer.data_format == "channels_last" else shape[2:]
    if layer.padding == "same" or None in sides:
        return Call([x], layer.call)
    windows = zip(sides, layer.pool_size, layer.strides, strict=True)
    return Pool([x], layer.call, tuple((side - size) % stride for side, size, stride in windows))


def _softplus(u: Tensor) -> Tensor:
    # LiteRT's own softplus overflows, and ONNX Runtime's is not vectorised. There is no
    # `maximum(u, ...)` here, because LiteRT's quantiser would clip `u` to the range of the result.
    return tf.nn.relu(u) + tf.math.log(tf.exp(-tf.abs(u)) + 1.0)


def _projection(layer: Any, gate: Any, shape: Shape, x: Node, sign: int = 1) -> Linear:
    axis = channel_axis(gate.data_format) if len(shape) > 2 else -1
    return Linear([x], sign * _array(layer.kernel), sign * _array(layer.bias), axis)


def _gate(gate: Any, shape: Shape, x: Node) -> tuple[Node, Node]:
    """Return `1 - G**m` and `G**n`. For `u = -z`, `1 - G = sigmoid(u)`; `-log G = softplus(u)`."""
    u = _projection(gate, gate, shape, x, sign=-1)
    if gate.n == gate.m == 1:
        transform = Call([u], tf.sigmoid, keep_float32=True)
        return transform, Call([transform], lambda closed: 1.0 - closed)
    minus_log_g = Call([u], _softplus, keep_float32=True)
    carry = Call([minus_log_g], lambda s: tf.exp(s * -gate.n))
    if gate.m == 1:
        return Call([u], tf.sigmoid, keep_float32=True), carry
    return Call([minus_log_g], lambda s: 1.0 - tf.exp(s * -gate.m)), carry


@_rule(layers.HWCCBlock, layers.HWGCBlock, layers.HighwayBlock, ResidualHWGCBlock)
def _block(layer: Any, shape: Shape, x: Node, fx: Node) -> Node:
    axis = channel_axis(layer.gate.data_format) if len(shape) > 2 else -1
    factors = getattr(layer, "transform_factor", 1.0), getattr(layer, "carry_factor", 1.0)
    # In the original block an open gate transforms, where in the others it carries.
    paths = (x, fx) if isinstance(layer, layers.HighwayBlock) else (fx, x)
    concatenates = isinstance(layer, layers.HWCCBlock)
    if _array(layer.gate.kernel).any():
        ones = np.ones(layer.gate.bias.shape)
        gated = zip(paths, factors, _gate(layer.gate, shape, x), strict=True)
        terms: list[Node] = [
            Call([_scaled(path, k * ones, axis), by], tf.multiply) for path, k, by in gated
        ]
        return _compressed(layer, shape, terms, axis) if concatenates else Call(terms, tf.add)
    scales = [by * k for by, k in zip(_constant_gate(layer.gate), factors, strict=True)]
    if not concatenates:
        return Call([_scaled(*pair, axis) for pair in zip(paths, scales, strict=True)], tf.add)
    both = _compressed(layer, shape, list(paths), axis)
    both.kernel = (both.kernel * np.concatenate(scales)[:, None]).astype("float32")
    return both


def _compressed(layer: Any, shape: Shape, terms: list[Node], axis: int) -> Linear:
    return _projection(layer, layer.gate, shape, Call(terms, lambda *t: tf.concat(t, axis)))


def _constant_gate(gate: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `1 - G**m` and `G**n` for each channel, where the kernel is zero."""
    log_g = -np.logaddexp(0, -_array(gate.bias).astype("float64"))
    return -np.expm1(gate.m * log_g), np.exp(gate.n * log_g)


def _scaled(x: Node, scale: np.ndarray, axis: int) -> Node:
    is_one = np.allclose(scale, 1, rtol=0, atol=1e-6)
    return x if is_one else Affine([x], scale, np.zeros_like(scale), axis)


@_rule(stock.ReLU)
def _relu(layer: Any, _: Shape, x: Node) -> Node:
    plain = layer.max_value is None and layer.negative_slope == layer.threshold == 0
    return Call([x], tf.nn.relu if plain else layer.call)


@_rule(stock.ZeroPadding2D)
def _zero_padding(layer: Any, _: Shape, x: Node) -> Node:
    return Pad([x], layer.call, [*map(list, layer.padding)], channel_axis(layer.data_format))
