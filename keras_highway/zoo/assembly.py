"""Puts a model together: input, preprocessing, body, classifier, weights."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import keras

from keras_highway.errors import UserError, unknown
from keras_highway.layers._common import Shape, Tensor, positive_int
from keras_highway.layers.table import Column, TableEncoder
from keras_highway.zoo import architectures, convolutional, dense, loading, registry

CLASSIFIER = "predictions"
_POOLS = {"avg": keras.layers.GlobalAveragePooling2D, "max": keras.layers.GlobalMaxPooling2D}


@dataclasses.dataclass(frozen=True)
class Interface:
    """What goes into a model and what comes out: the arguments of `keras.applications`."""

    include_top: bool = True
    input_tensor: Tensor = None
    input_shape: Shape | None = None
    pooling: str | None = None
    classes: int | None = None
    classifier_activation: Any = "softmax"
    columns: tuple[Column, ...] | None = None


def assemble(
    model: str,
    arguments: Mapping[str, Any],
    interface: Interface,
    weights: str | os.PathLike[str] | None = None,
    name: str | None = None,
) -> keras.Model:
    """Builds the zoo's `model`, with `weights` if given."""
    if weights is None:
        return build(model, arguments, interface, name)
    if os.fspath(weights).endswith(".weights.h5"):
        network = build(model, arguments, interface, name)
        loading.load_weights_file(network, weights)
        return network

    trained = loading.read(model, weights)
    arguments = {**trained.architecture, **arguments}
    given_shape = interface.input_shape is not None or interface.input_tensor is not None
    interface = dataclasses.replace(
        interface,
        input_shape=interface.input_shape if given_shape else _in_data_format(trained.shape),
        classes=interface.classes or trained.classes,
        columns=trained.columns,
    )
    if interface.include_top and interface.classes != trained.classes:
        raise UserError(
            f"the weights {os.fspath(weights)!r} are for {trained.classes} classes, not "
            f"{interface.classes}; use include_top=False and add a classifier"
        )
    network = build(model, arguments, interface, name)
    trained.load_into(network)
    if interface.include_top and trained.class_names:
        return loading.labelled(network, trained.class_names, model, arguments, trained.crop)
    return network


def build(
    model: str, arguments: Mapping[str, Any], interface: Interface, name: str | None = None
) -> keras.Model:
    """Builds the zoo's `model` with fresh weights."""
    entry = registry.entry(model)
    architecture = entry.configured(arguments)
    if interface.pooling is not None and interface.pooling not in _POOLS:
        raise unknown("pooling", interface.pooling, _POOLS)
    inputs, x = source(interface, entry.task)

    if isinstance(architecture, architectures.ZLin | architectures.MLP):
        x = dense.body(dense.scale(x, bool(interface.columns)), architecture)
    else:
        x = convolutional.body(x, architecture, model)
        if pooling := "avg" if interface.include_top else interface.pooling:
            x = _POOLS[pooling](name=f"{pooling}_pool")(x)

    if interface.include_top:
        classes = entry.task.classes if interface.classes is None else interface.classes
        x = keras.layers.Dense(
            positive_int("classes", classes),
            activation=interface.classifier_activation,
            dtype="float32",
            name=CLASSIFIER,
        )(dense.drop(x, architecture.dropout, "top"))
    return keras.Model(inputs, x, name=name or model)


def source(
    interface: Interface, task: architectures.Task = architectures.CIFAR
) -> tuple[Tensor, Tensor]:
    """The model's inputs, and the tensor to build on."""
    if interface.input_tensor is None:
        shape = tuple(interface.input_shape or _in_data_format(task.shape))
        x = keras.Input(shape, name="images" if len(shape) == 3 else "features")
        return x, TableEncoder(interface.columns)(x) if interface.columns else x
    if not keras.backend.is_keras_tensor(interface.input_tensor):
        raise UserError("input_tensor must come from keras.Input or from a Keras layer")
    sources = keras.utils.get_source_inputs(interface.input_tensor)
    return sources[0] if len(sources) == 1 else sources, interface.input_tensor


def _in_data_format(shape: Shape) -> Shape:
    first = len(shape) == 3 and keras.config.image_data_format() == "channels_first"
    return (shape[2], *shape[:2]) if first else shape
