"""Puts a model together: input, preprocessing, body, classifier, weights."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import keras

from keras_highway.errors import UserError, unknown
from keras_highway.layers._common import Shape, Tensor, positive_int
from keras_highway.layers.table import Column, TableEncoder
from keras_highway.zoo import architectures, convolutional, dense, registry, stored

CLASSIFIER = "predictions"
_POOLS = {"avg": keras.layers.GlobalAveragePooling2D, "max": keras.layers.GlobalMaxPooling2D}


@dataclasses.dataclass(frozen=True)
class Ends:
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
    ends: Ends,
    weights: str | os.PathLike[str] | None = None,
    name: str | None = None,
) -> keras.Model:
    """Builds the zoo's `model`, with `weights` if given."""
    if weights is None:
        return build(model, arguments, ends, name)
    if os.fspath(weights).endswith(".weights.h5"):
        network = build(model, arguments, ends, name)
        stored.load_weights_file(network, weights)
        return network

    trained = stored.read(model, weights)
    arguments = {**trained.architecture, **arguments}
    given_shape = ends.input_shape is not None or ends.input_tensor is not None
    ends = dataclasses.replace(
        ends,
        input_shape=ends.input_shape if given_shape else _in_data_format(trained.shape),
        classes=ends.classes or trained.classes,
        columns=trained.columns,
    )
    if ends.include_top and ends.classes != trained.classes:
        raise UserError(
            f"the weights {os.fspath(weights)!r} are for {trained.classes} classes, not "
            f"{ends.classes}; use include_top=False and add a classifier"
        )
    network = build(model, arguments, ends, name)
    trained.load_into(network)
    if ends.include_top and trained.class_names:
        return stored.labelled(network, trained.class_names, model, arguments, trained.crop)
    return network


def build(
    model: str, arguments: Mapping[str, Any], ends: Ends, name: str | None = None
) -> keras.Model:
    """Builds the zoo's `model` with fresh weights."""
    entry = registry.entry(model)
    architecture = entry.configured(arguments)
    if ends.pooling is not None and ends.pooling not in _POOLS:
        raise unknown("pooling", ends.pooling, _POOLS)
    inputs, x = source(ends, entry.task)

    if isinstance(architecture, architectures.ZLin | architectures.MLP):
        x = dense.body(dense.scale(x, bool(ends.columns)), architecture)
    else:
        x = convolutional.body(x, architecture, model)
        if pooling := "avg" if ends.include_top else ends.pooling:
            x = _POOLS[pooling](name=f"{pooling}_pool")(x)

    if ends.include_top:
        classes = entry.task.classes if ends.classes is None else ends.classes
        x = keras.layers.Dense(
            positive_int("classes", classes),
            activation=ends.classifier_activation,
            dtype="float32",
            name=CLASSIFIER,
        )(dense.drop(x, architecture.dropout, "top"))
    return keras.Model(inputs, x, name=name or model)


def source(ends: Ends, task: architectures.Task = architectures.CIFAR) -> tuple[Tensor, Tensor]:
    """The model's inputs, and the tensor to build on."""
    if ends.input_tensor is None:
        shape = tuple(ends.input_shape or _in_data_format(task.shape))
        x = keras.Input(shape, name="images" if len(shape) == 3 else "features")
        return x, TableEncoder(ends.columns)(x) if ends.columns else x
    if not keras.backend.is_keras_tensor(ends.input_tensor):
        raise UserError("input_tensor must come from keras.Input or from a Keras layer")
    sources = keras.utils.get_source_inputs(ends.input_tensor)
    return sources[0] if len(sources) == 1 else sources, ends.input_tensor


def _in_data_format(shape: Shape) -> Shape:
    first = len(shape) == 3 and keras.config.image_data_format() == "channels_first"
    return (shape[2], *shape[:2]) if first else shape
