"""Navigates the graph of a Keras model.

Keras has no public interface for this. No other module may use Keras's private attributes, so that
a Keras release that renames one breaks only this file.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import keras

from keras_highway.layers._common import Tensor

T = TypeVar("T")
L = TypeVar("L", bound=keras.layers.Layer)
Call = Any
"""Keras's record of one call of a layer: `operation`, `arguments`, `input_tensors`, `outputs`."""


def _call_of(tensor: Tensor) -> Call:
    operation, index, _ = tensor._keras_history
    return operation._inbound_nodes[index]


def producer(tensor: Tensor) -> tuple[keras.Operation, list[Tensor]]:
    """Return the layer or operation that produced `tensor`, and its input tensors."""
    call = _call_of(tensor)
    return call.operation, call.input_tensors


def inside(tensor: Tensor) -> Tensor:
    """Return `tensor`, or if a nested model produced it, that model's own output."""
    operation, _, position = tensor._keras_history
    return inside(operation.outputs[position]) if has_graph(operation) else tensor


def has_graph(operation: Any) -> bool:
    """Tell whether `operation` is a functional model, or a Sequential one that has an input."""
    return isinstance(operation, keras.Model) and bool(getattr(operation, "outputs", None))


def in_order(ends: Sequence[T], parents: Callable[[T], Sequence[T]]) -> dict[int, T]:
    """Return `ends` and all their ancestors by `id`, each after its own parents."""
    found: dict[int, T] = {}
    waiting = list(ends)
    while waiting:
        if missing := [x for x in parents(waiting[-1]) if id(x) not in found]:
            waiting += missing
        else:
            item = waiting.pop()
            found[id(item)] = item
    return found


def lineage(ends: Sequence[Tensor]) -> dict[int, Tensor]:
    """Return `ends` and the tensors that they come from, without entering nested models."""
    return in_order(ends, lambda tensor: producer(tensor)[1])


def upstream(*tensors: Tensor) -> list[Tensor]:
    """Return the tensors of `lineage`, the last computed first."""
    return list(reversed(lineage(tensors).values()))


def calls(model: keras.Model) -> list[Call]:
    """Return the model's layer calls in an order that can be run. A nested model is one call."""
    found = {id(call): call for call in map(_call_of, lineage(model.outputs).values())}
    return [call for call in found.values() if call.input_tensors]


def names_downstream(*tensors: Tensor) -> set[str]:
    """Return the names of the layers that have been built on `tensors`, in any model."""
    found: dict[int, keras.Operation] = {}
    waiting = [producer(tensor)[0] for tensor in tensors]
    while waiting:
        if id(layer := waiting.pop()) not in found:
            found[id(layer)] = layer
            waiting += [call.operation for call in layer._outbound_nodes]
    return {layer.name for layer in found.values()}


def tensors(model: keras.Model) -> Iterator[Tensor]:
    """Yield every tensor of `model` and of the models inside it."""
    for tensor in upstream(*model.outputs):
        operation = producer(tensor)[0]
        yield from tensors(operation) if has_graph(operation) else [tensor]


def layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    """Yield the layers in order, replacing each nested model by its own layers."""
    for layer in model.layers:
        yield from layers(layer) if has_graph(layer) else [layer]


def sublayers(layer: keras.Layer, recursive: bool = True) -> list[keras.Layer]:
    """Return the layers inside any layer or model, or only its children if not `recursive`."""
    return layer._flatten_layers(include_self=False, recursive=recursive)


def with_parts(model: keras.Model) -> list[keras.layers.Layer]:
    """Return the result of `layers`, with each layer followed by its sublayers."""
    return [part for layer in layers(model) for part in (layer, *sublayers(layer))]


def variable_index(optimizer: keras.optimizers.Optimizer, variable: Tensor) -> int:
    """Return the position of `variable` among those that `optimizer` was built on."""
    return optimizer._get_variable_index(variable)


def moments(adam: keras.optimizers.Adam, variable: Tensor) -> tuple[keras.Variable, keras.Variable]:
    """Return Adam's running means of the gradient of `variable`, and of its square."""
    index = variable_index(adam, variable)
    return adam._momentums[index], adam._velocities[index]


def inlined(model: keras.Model) -> keras.Model:
    """Return `model` with its nested models replaced by their layers, which the two share."""

    def expanded(operation: Any, inputs: Any, **_: Any) -> Any:
        functional = getattr(operation, "_functional", operation)  # That of a Sequential.
        return functional._run_through_graph(
            inputs, lambda inner: functools.partial(expanded, inner) if has_graph(inner) else inner
        )

    if not any(map(has_graph, model.layers)):
        return model
    inputs = [keras.Input(batch_shape=x.shape, dtype=x.dtype) for x in model.inputs]
    return keras.Model(inputs[0] if len(inputs) == 1 else inputs, expanded(model, inputs))


def find_layer(model: keras.Model, kind: type[L]) -> L | None:
    return next((layer for layer in layers(model) if isinstance(layer, kind)), None)


def ending_in(model: keras.Model, output: Tensor) -> keras.Model:
    """Build a model from the inputs of `model` to `output`, with its name and shared layers."""
    inputs = model.inputs[0] if len(model.inputs) == 1 else model.input
    return keras.Model(inputs, output, name=model.name)


def input_of(model: keras.Model, layer: keras.layers.Layer) -> Tensor:
    """Return the tensor that `model` passes to `layer`, which may be in a nested model."""
    for tensor in upstream(*model.outputs):
        operation, inputs = producer(tensor)
        if operation is layer:
            return inputs[0]
        if has_graph(operation) and any(x is layer for x in layers(operation)):
            return layers_before(operation, layer)(inputs[0] if len(inputs) == 1 else inputs)
    raise LookupError(f"{layer.name} is not in {model.name}")


def layers_before(model: keras.Model, layer: keras.layers.Layer) -> keras.Model:
    """Return the part of `model` that computes the input of `layer`."""
    return ending_in(model, keras.layers.Identity(dtype="float32")(input_of(model, layer)))


def free_name(name: str, *tensors: Tensor) -> str:
    """Return `name`, with underscores added until no layer upstream of `tensors` has it."""
    taken = {producer(tensor)[0].name for tensor in upstream(*tensors)}
    while name in taken:
        name += "_"
    return name
