"""The model that a benchmark measures, and the examples that it is measured on."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_highway.analysis import cost
from keras_highway.analysis.survey import in_layout
from keras_highway.benchmarking.comparison import Request
from keras_highway.data import shapes, sources
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.options import SourceOptions
from keras_highway.inference import predictor
from keras_highway.training import building
from keras_highway.training.cache import StageCache
from keras_highway.training.recipe import Recipe
from keras_highway.zoo import loading, registry

_EXAMPLES = 128


@dataclasses.dataclass(frozen=True)
class Subject:
    """A classifier, with a few labelled examples in memory."""

    model: keras.Model
    inputs: np.ndarray
    labels: np.ndarray

    def batch(self, size: int) -> np.ndarray:
        """As the model takes it."""
        examples = self.inputs[np.arange(size) % len(self.inputs)]
        return np.ascontiguousarray(in_layout(self.model, examples), "float32")

    def dataset(self, examples: int) -> Dataset:
        """The same few examples, again and again, so that the data takes next to no memory."""
        split = functools.partial(Indexed, self.inputs, self.labels)
        train, test = split(np.arange(examples) % len(self.inputs)), split(np.arange(1))
        names, columns = loading.metadata(self.model).class_names, loading.columns(self.model)
        return Dataset(train, None, test, names, self.inputs.shape[1:], "", columns)


def load(request: Request) -> Subject:
    if request.data is None:
        model = _model(request)
        inputs = cost.random_inputs(model, _EXAMPLES).reshape(-1, *shapes.example_shape(model))
        inputs = inputs.astype("uint8") if inputs.ndim == 4 else inputs
        labels = np.arange(_EXAMPLES, dtype="int32") % predictor.count_classes(model)
        return Subject(model, inputs, labels)
    if request.arguments is None:
        model = _model(request)
        options = sources.options_for(model, request.source)
        split = sources.load_for(model, request.data, options, "train")
    else:
        data = sources.load(request.data, options=SourceOptions(**request.source))
        model, split = _for_data(request.model, request.arguments, data), data.train
    return Subject(model, *next(split.batches(_EXAMPLES, seed=0)))


def settle(subject: Subject) -> None:
    """Gives an untrained model's batch normalisation the statistics of a batch.

    Without them the activations of a deep network overflow, and no export passes its check.
    """
    norms = [x for x in subject.model.layers if isinstance(x, keras.layers.BatchNormalization)]
    for layer in norms:
        layer.momentum = 0.0
    if norms:
        subject.model(subject.batch(8), training=True)


def _model(request: Request) -> keras.Model:
    if request.arguments is None:
        return loading.load(request.model)
    with building.seeded(0):
        return registry.create_model(request.model, **request.arguments)


def _for_data(name: str, arguments: Mapping[str, Any], data: Dataset) -> keras.Model:
    """As `train` would build it: the data decides, for one, how wide the whitening is."""
    recipe = Recipe().updated({"model": name, "architecture": arguments})
    return loading.labelled(
        building.initial_model(recipe, data, StageCache(), None), data.class_names
    )
