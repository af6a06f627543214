"""The model that a run starts from: built for the data, with its preprocessing fitted."""

import contextlib
import random
from collections.abc import Iterator

import keras
import numpy as np

from keras_highway._text import note
from keras_highway.data.dataset import Dataset, Split
from keras_highway.errors import UserError
from keras_highway.layers import PCAWhitening
from keras_highway.layers.metadata import Metadata
from keras_highway.layers.preprocessing import Standardization
from keras_highway.training import pretraining
from keras_highway.training.cache import StageCache
from keras_highway.training.inference import Inference
from keras_highway.training.recipe import Recipe
from keras_highway.zoo import architectures, assembly, dense, loading, registry

STATISTICS_VALUES = 2**29
"""Statistics come from all of the training split, or from a shuffled part with this many values."""


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras's initialisers draw their seeds from `random`, which is put back afterwards."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def from_zoo(recipe: Recipe, data: Dataset, components: int | None = None) -> keras.Model:
    """The recipe's model with fresh weights, and with `components` where it whitens."""
    arguments = {**recipe.architecture, **({"components": components} if components else {})}
    interface = assembly.Interface(
        input_shape=data.shape, classes=len(data.class_names), columns=data.columns
    )
    with seeded(recipe.seed):
        return assembly.build(recipe.model, arguments, interface)


def initial_model(recipe: Recipe, data: Dataset, cache: StageCache, key: object) -> keras.Model:
    """The recipe's model, with the given weights or else with the data's statistics."""
    if recipe.weights:
        return _fine_tuned(recipe, data)
    net = registry.entry(recipe.model).configured(recipe.architecture)
    if not isinstance(net, architectures.ZLin | architectures.MLP) or not net.whiten:
        model = from_zoo(recipe, data)
        adapt(model, data.train)
        return model

    # The whitening decides the first layer's width, so it is fitted before there is a model.
    key = (key, "whitening", net.variance, net.components)
    if (arrays := cache.get(key)) is None:
        inputs, x = assembly.source(
            assembly.Interface(input_shape=data.shape, columns=data.columns)
        )
        front = keras.Model(inputs, keras.layers.Identity()(dense.scale(x, bool(data.columns))))
        adapt(front, data.train)
        whitening = PCAWhitening(net.variance, net.components)
        _whiten(whitening, front, data.train)
        arrays = front.get_weights() + whitening.get_weights()
        cache.put(key, arrays)
    else:
        note("whitening: taken from an earlier trial")
    model = from_zoo(recipe, data, components=arrays[-1].shape[1])
    model.set_weights(arrays + model.get_weights()[len(arrays) :])
    return model


def adapt(model: keras.Model, split: Split) -> None:
    """Fits those of the model's preprocessing layers that have no statistics yet."""
    for layer in model.layers:
        if isinstance(layer, Standardization) and not layer.fitted:
            layer.adapt(_outputs(pretraining.layers_before(model, layer), split))
        elif isinstance(layer, PCAWhitening) and not layer.fitted:
            _whiten(layer, pretraining.layers_before(model, layer), split)


def checked(model: keras.Model, data: Dataset) -> keras.Model:
    """A user's own model, if it fits the data, with a softmax after it if it ends in logits."""
    if not model.built or len(getattr(model, "inputs", None) or ()) != 1 or len(model.outputs) != 1:
        raise UserError(
            "train takes a functional or Sequential model with one Input and one output"
        )
    takes, gives = tuple(model.inputs[0].shape[1:]), tuple(model.outputs[0].shape[1:])
    shape = data.shape[:2] if len(takes) == 2 and data.shape[2:] == (1,) else data.shape
    if len(takes) != len(shape) or any(
        a not in (None, b) for a, b in zip(takes, shape, strict=True)
    ):
        raise UserError(f"the model takes {takes}, not {data.shape}; set its input_shape")
    if gives != (len(data.class_names),):
        raise UserError(
            f"the model gives {gives} for {len(data.class_names)} classes; set its classes"
        )
    if data.columns and not loading.columns(model):
        raise UserError("a model for a table is built from its columns; pass a zoo model's name")
    if not model.trainable_weights:
        raise UserError(f"{model.name} has no trainable weights; unfreeze a layer")
    output, last = model.outputs[0], model.layers[-1]
    if not any(_is_softmax(step) for step in list(_operations(model))[-2:]):
        logits = last.input if isinstance(last, Metadata) else output
        output = keras.layers.Softmax(dtype="float32")(logits)
    return keras.Model(model.inputs[0], output, name=model.name)


def _operations(model: keras.Model) -> Iterator[keras.Operation]:
    """The layers and the `keras.ops` of a model, and of the models inside it, in order."""
    for step in getattr(model, "operations", model.layers):
        yield from _operations(step) if isinstance(step, keras.Model) else [step]


def _is_softmax(step: keras.Operation) -> bool:
    activation = getattr(step, "activation", None)
    return type(step).__name__ == "Softmax" or activation is keras.activations.softmax


def _fine_tuned(recipe: Recipe, data: Dataset) -> keras.Model:
    if recipe.weights.endswith(".weights.h5"):
        model = from_zoo(recipe, data)
        loading.load_weights_file(model, recipe.weights)
    else:
        source = loading.read(recipe.model, recipe.weights)
        whitening = source.layers.get("whitening")
        model = from_zoo(recipe, data, whitening[1].shape[1] if whitening else None)
        same_classes = source.class_names == data.class_names
        source.load_into(model, skip=() if same_classes else [assembly.CLASSIFIER])
        if not same_classes:
            note("the classes are new, so only the classifier starts afresh")
    adapt(model, data.train)
    return model


def _whiten(layer: PCAWhitening, lower: keras.Model, split: Split) -> None:
    note("whitening: fitting")
    layer.adapt(_outputs(lower, split))
    note(f"whitening: {layer.components} components of {layer.kernel.shape[0]} features")


def _outputs(lower: keras.Model, split: Split) -> Iterator[np.ndarray]:
    most = max(STATISTICS_VALUES // next(iter(split.batches(1)))[0].size, 1)
    source = split if len(split) <= most else pretraining.sample(split, most, seed=0)
    return (outputs for outputs, _ in Inference(lower).outputs(source))
