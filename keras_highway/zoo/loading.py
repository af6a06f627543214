"""Trained models on disk: finding them, reading them, and moving their weights to another model."""

import dataclasses
import os
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import keras
import numpy as np

from keras_highway.errors import UserError
from keras_highway.layers._common import Shape
from keras_highway.layers.metadata import Metadata
from keras_highway.layers.table import Column, TableEncoder
from keras_highway.zoo import pretrained, registry

L = TypeVar("L", bound=keras.layers.Layer)
ModelSource: TypeAlias = keras.Model | str | os.PathLike[str]


def load(source: ModelSource) -> keras.Model:
    """The model in a `.keras` file or a run folder, or a pretrained one like `hwcc19:cifar10`."""
    if isinstance(source, keras.Model):
        return source
    path = Path(source)
    model, colon, data = os.fspath(source).partition(":")
    if colon and not path.exists() and os.sep not in model:
        return registry.create_model(model, weights=data)
    if path.is_dir():
        if not (path / "model.keras").exists():
            raise UserError(f"{path} holds no model.keras; if its run was cut short, train again")
        path = path / "model.keras"
    if not path.exists():
        raise UserError(
            f"{path} does not exist; give a .keras file, a run folder or a name like hwcc19:cifar10"
        )
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise UserError(f"{path} is not a whole .keras file; give one that model.save wrote")
    try:
        return keras.saving.load_model(path, compile=False)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise UserError(f"Keras cannot load {path}: {_first_line(error)}") from error


def load_weights_file(model: keras.Model, path: str | os.PathLike[str]) -> None:
    try:
        model.load_weights(path)
    except (ValueError, OSError) as error:
        raise UserError(
            f"the weights in {os.fspath(path)} do not fit {model.name}: {_first_line(error)}"
        ) from error


def find_layer(model: keras.Model, kind: type[L]) -> L | None:
    return next((layer for layer in model.layers if isinstance(layer, kind)), None)


def metadata(model: keras.Model) -> Metadata:
    """The model's `Metadata`. A model without any has its outputs' indices for class names."""
    found = find_layer(model, Metadata)
    return found or Metadata([str(index) for index in range(model.outputs[0].shape[-1])])


def columns(model: keras.Model) -> tuple[Column, ...] | None:
    """The feature columns, if the model was trained on a table."""
    encoder = find_layer(model, TableEncoder)
    return encoder.columns if encoder else None


def labelled(
    network: keras.Model,
    class_names: Sequence[str],
    model: str | None = None,
    architecture: Mapping[str, Any] | None = None,
    crop: float | None = None,
    source_options: Mapping[str, Any] | None = None,
) -> keras.Model:
    """`network`, sharing its layers, ending in this `Metadata` in place of any that it had."""
    previous = find_layer(network, Metadata)
    output = previous.input if previous else network.outputs[0]
    output = Metadata(class_names, model, architecture, crop, source_options)(output)
    inputs = network.inputs[0] if len(network.inputs) == 1 else network.inputs
    return keras.Model(inputs, output, name=network.name)


@dataclasses.dataclass(frozen=True)
class Stored:
    """Trained weights by layer, with what it takes to build their model again."""

    source: str
    layers: Mapping[str, Sequence[np.ndarray]]
    shape: Shape
    classes: int
    class_names: tuple[str, ...]
    architecture: Mapping[str, Any]
    crop: float | None = None
    columns: tuple[Column, ...] | None = None

    def load_into(self, model: keras.Model, skip: Collection[str] = ()) -> None:
        """Sets every layer from the zoo's own first one on, or fails: none is left random."""
        names = [layer.name for layer in model.layers]
        # Layers that came with `input_tensor` are the user's, and lie before the first stored one.
        first = next((i for i, name in enumerate(names) if name in self.layers), 0)
        layers = [x for x in model.layers[first:] if x.weights and x.name not in skip]
        for layer in layers:
            arrays = self.layers.get(layer.name, ())
            have, want = [a.shape for a in arrays], [tuple(w.shape) for w in layer.weights]
            if layer.name == "standardization" and have and arrays[0].size == np.prod(want[0]):
                arrays, have = [array.reshape(want[0]) for array in arrays], want  # Either format.
            if have != want:
                raise UserError(
                    f"the weights {self.source!r} do not fit layer {layer.name}, which needs "
                    f"shapes {want}, not {have}; they are for input shape {self.shape} and "
                    f"arguments {dict(self.architecture)}"
                )
            layer.set_weights(arrays)
        if unused := sorted(self.layers.keys() - {*names, "predictions"}):
            raise UserError(
                f"the weights {self.source!r} have a layer {unused[0]} that {model.name} lacks; "
                "build the model that they were trained in"
            )


def read(model: str, weights: str | os.PathLike[str]) -> Stored:
    """The weights for the zoo's `model` that a data set's name, a file or a run folder holds."""
    source = os.fspath(weights)
    shipped = pretrained.available(model)
    if (data := source.removeprefix(f"{model}:")) in shipped:
        about, layers = pretrained.read(model, data)
        names = tuple(about["class_names"])
        shape = tuple(about["input_shape"])
        return Stored(source, layers, shape, len(names), names, about["architecture"])
    if not Path(source).exists():
        remedy = f"give a path, or one of {', '.join(shipped)}" if shipped else "give a path"
        raise UserError(f"{model} has no weights called {source!r}, and no such file; {remedy}")

    network = load(source)
    about_model = find_layer(network, Metadata)
    if about_model and about_model.model not in (None, model):
        raise UserError(f"{source} holds {about_model.model}, not {model}; name that model")
    shape = tuple(network.inputs[0].shape[1:])
    if len(shape) == 3 and keras.config.image_data_format() == "channels_first":
        shape = (*shape[1:], shape[0])
    return Stored(
        source,
        {layer.name: layer.get_weights() for layer in network.layers if layer.weights},
        shape,
        network.outputs[0].shape[-1],
        about_model.class_names if about_model else (),
        arguments(network),
        about_model.crop if about_model else None,
        columns(network),
    )


def arguments(network: keras.Model) -> Mapping[str, Any]:
    """What the model's factory was given, as far as the model tells."""
    if (about := find_layer(network, Metadata)) and about.model:
        return about.architecture
    # `n` and `m` change what weights mean but no shape, so a wrong one would go unnoticed.
    gates = [layer.gate for layer in network.layers if hasattr(layer, "gate")]
    return {"n": gates[0].n, "m": gates[0].m} if gates else {}


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
