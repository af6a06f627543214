"""Moves trained weights into a newly built model of the zoo."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence

import keras
import numpy as np

from keras_highway._files import checksum
from keras_highway.errors import UserError, first_line
from keras_highway.graph.spec import ModelSpec
from keras_highway.layers._common import Shape
from keras_highway.layers.metadata import Description
from keras_highway.layers.residual_block import ResidualHWGCBlock
from keras_highway.layers.table import Column
from keras_highway.tasks.task import Activation, positions
from keras_highway.zoo import loading, registry
from keras_highway.zoo.family import TOP
from keras_highway.zoo.weights import hub, pretrained, timm_weights

HEAD = "predictions"
"""The name of a zoo model's last layer."""


@dataclasses.dataclass(frozen=True)
class TrainedWeights:
    """Arrays by layer, with what it takes to build their model again."""

    source: str
    layers: Mapping[str, Sequence[np.ndarray]]
    shape: Shape
    units: int
    """The number of the head's outputs."""
    description: Description
    columns: tuple[Column, ...] | None = None
    activation: Activation = "softmax"
    """The activation that the head was trained with."""

    def load_into(
        self, layers: Mapping[str, keras.layers.Layer], skip: Collection[str] = ()
    ) -> None:
        """Set all `layers`, which are under the zoo's names, or fail: none is left random."""
        stored = self.layers
        if "conv1" in layers and layers["conv1"].kernel.shape[2] == 1 and self.shape[2:] == (3,):
            stored = _for_grey(stored)
        for name, layer in layers.items():
            is_the_sum = isinstance(layer, ResidualHWGCBlock) and name not in stored
            if not layer.weights or name in skip or is_the_sum:
                continue
            arrays = stored.get(name, ())
            have, want = [a.shape for a in arrays], [tuple(w.shape) for w in layer.weights]
            if name.endswith("standardization") and have and arrays[0].size == np.prod(want[0]):
                arrays, have = [array.reshape(want[0]) for array in arrays], want  # Either format.
            if have != want:
                raise UserError(
                    f"the weights {self.source!r} do not fit layer {name}, which needs shapes "
                    f"{want}, not {have}; they are for input shape {self.shape} and arguments "
                    f"{dict(self.description.architecture)}"
                )
            layer.set_weights(arrays)
        used = {HEAD, *(name for name, layer in layers.items() if layer.weights)}
        if unused := sorted(name for name in stored.keys() - used if not name.startswith(TOP)):
            raise UserError(
                f"the weights {self.source!r} have a layer {unused[0]} that this model lacks; "
                "build the model that they were trained in"
            )


def _for_grey(layers: Mapping[str, Sequence[np.ndarray]]) -> Mapping[str, Sequence[np.ndarray]]:
    """Sum the first kernel over the colours, and average their statistics."""
    if not {"conv1", "standardization"} <= layers.keys():
        return layers
    kernel, *bias = layers["conv1"]
    statistics = [array.mean(keepdims=True) for array in layers["standardization"]]
    return {**layers, "conv1": [kernel.sum(2, keepdims=True), *bias], "standardization": statistics}


def read(model: str, weights: str | os.PathLike[str]) -> TrainedWeights:
    """Read weights for the zoo's `model`, given by name, as a file or as a run folder."""
    registry.entry(model)  # An unknown model is the first thing to report.
    source = os.fspath(weights)
    if record := pretrained.find(source, model):
        return _from_record(source, record, record.arrays())
    if not os.path.exists(source):
        names = tuple(pretrained.available(model))
        remedy = f"give a path, or one of {', '.join(names)}" if names else "give a path"
        raise UserError(f"{model} has no weights called {source!r}, and no such file; {remedy}")
    if source.endswith(".safetensors"):
        return _from_timm(model, source)

    spec = ModelSpec(loading.load(source))
    if spec.description.model not in (None, model):
        raise UserError(f"{source} holds {spec.description.model}, not {model}; name that model")
    return TrainedWeights(
        source,
        {layer.name: layer.get_weights() for layer in spec.model.layers if layer.weights},
        spec.shape if len(spec.input_shape) == 3 else spec.input_shape,
        spec.model.outputs[0].shape[-1],
        dataclasses.replace(spec.description, model=model, architecture=spec.architecture),
        spec.columns,
        spec.activation if spec.is_trained else "softmax",
    )


def _from_record(
    source: str, record: pretrained.Weights, layers: Mapping[str, Sequence[np.ndarray]]
) -> TrainedWeights:
    names = tuple(record.class_names)
    task = {} if names else {"name": "embedding"}
    description = Description(
        names, task, record.model, record.architecture, record.crop, origins=record.origins
    )
    return TrainedWeights(source, layers, tuple(record.input_shape), len(names), description)


def _from_timm(model: str, path: str) -> TrainedWeights:
    digest = checksum(path)
    for own in pretrained.available(model).values():
        if isinstance(own, hub.HubWeights) and own.convert:
            if own.sha256 != digest:
                raise UserError(
                    f"{path} is not {hub.FILE} of {own.repository}, the only file of timm's that "
                    f"{model} reads; give that file, or the weights {own.name}"
                )
            return _from_record(path, own, timm_weights.read(path, convert=own.convert))
    if known := next((record for record in pretrained.REGISTERED if record.sha256 == digest), None):
        config = timm_weights.Config(known.input_shape, known.crop, known.class_names)
    else:
        config = timm_weights.read_config(path, model)
    layers = timm_weights.read(path, config.mean, config.deviation)
    units, width = len(layers[HEAD][1]), layers["conv1"][0].shape[-1] / 64
    named = (names for names in (config.class_names, hub.CLASS_NAMES) if len(names) == units)
    names, arguments = next(named, positions(units)), {"width": width} if width != 1 else {}
    description = Description(tuple(map(str, names)), {}, model, arguments, config.crop)
    return TrainedWeights(path, layers, tuple(config.shape), units, description)


def load_weights_file(model: keras.Model, path: str | os.PathLike[str]) -> None:
    try:
        model.load_weights(path)
    except (ValueError, OSError) as error:
        raise UserError(
            f"the weights in {os.fspath(path)} do not fit {model.name}: {first_line(error)}"
        ) from error
