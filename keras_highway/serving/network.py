"""A Keras model as every format exports it: raw inputs by name in, the task's answers out."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_highway.errors import UserError
from keras_highway.layers._common import Tensor
from keras_highway.serving import tables
from keras_highway.serving.fold import inference_graph
from keras_highway.serving.graph import EXACT
from keras_highway.zoo.spec import ModelSpec

MAX_BYTES = 2_000_000_000
"""Each format keeps the weights in one buffer, which cannot pass 2 GiB."""

Request = dict[str, np.ndarray]


class Network:
    """The inference graph of `model`, with its inputs, its classes and what Keras makes of them.

    Attributes:
        inputs: By the name that a client uses. Each spec's own name is a safe identifier.
        columns: Those of a table that holds text. Each is then an input of its own.
        examples: Four made-up inputs, as the Keras model takes them.
    """

    def __init__(self, spec: ModelSpec) -> None:
        _check(spec)
        self.spec, self.model, self.task = spec, spec.model, spec.task
        self.crop, self.class_names = spec.crop, spec.task.names
        self.graph = inference_graph(self.model)
        columns = spec.columns or ()
        self.columns = columns if any(c.categories is not None for c in columns) else ()
        self.inputs = _identified(self._specs())
        self.examples = spec.examples
        if not np.isfinite(self.expected(self.examples)).all():
            raise UserError(
                f"{self.model.name} gives NaN or infinity; export one that trained well"
            )

    @property
    def takes_images(self) -> bool:
        return list(self.inputs) == ["images"] and self.inputs["images"].shape.rank == 4

    def probabilities(self, *inputs: Tensor, dtype: tf.DType = tf.float32) -> Tensor:
        """The exported computation, on one tensor for each of `self.inputs`."""
        if self.columns:
            with tf.name_scope(EXACT):
                inputs = (tables.join(self.columns, inputs),)
        return self.from_rows(*inputs, dtype=dtype)

    def from_rows(self, *inputs: Tensor, dtype: tf.DType = tf.float32) -> Tensor:
        """The same, on the inputs that the Keras model takes."""
        outputs = self.graph.compute(inputs, dtype)
        with tf.name_scope(EXACT):
            return self.spec.answers(outputs)

    def request(self, arrays: Sequence[np.ndarray]) -> Request:
        """What a client sends, for inputs that the Keras model takes."""
        if self.columns:
            return tables.split({c.name: c.categories for c in self.columns}, arrays[0])
        pairs = zip(self.inputs.items(), arrays, strict=True)
        return {name: array.astype(spec.dtype.as_numpy_dtype) for (name, spec), array in pairs}

    def expected(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """The Keras model's answers."""
        with tf.device("CPU"):  # A GPU's float32 convolutions keep only 10 bits.
            return self.spec.answers(self.spec.call(list(arrays))).numpy()

    def in_layout(self, batch: np.ndarray) -> np.ndarray:
        """A batch of a `Split`, where images have their channels last, as the model takes it."""
        return np.ascontiguousarray(self.spec.in_layout(batch), self.model.inputs[0].dtype)

    def _specs(self) -> dict[str, tf.TensorSpec]:
        if self.columns:
            return {
                c.name: tf.TensorSpec([None], tf.float32 if c.categories is None else tf.string)
                for c in self.columns
            }
        specs = {x.name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in self.model.inputs}
        if len(specs) > 1:
            return specs
        (spec,) = specs.values()
        return {"images" if spec.shape.rank == 4 else "features": spec}


def _check(spec: ModelSpec) -> None:
    model = spec.model
    if keras.backend.backend() != "tensorflow":
        raise UserError("export needs TensorFlow; save the model and set KERAS_BACKEND=tensorflow")
    if 4 * model.count_params() > MAX_BYTES:
        raise UserError(f"{model.name} has over 2 GB of weights; use Keras's model.export")


def _identified(specs: Mapping[str, tf.TensorSpec]) -> dict[str, tf.TensorSpec]:
    named = zip(specs.items(), _identifiers(specs), strict=True)
    return {key: tf.TensorSpec.from_spec(spec, name) for (key, spec), name in named}


def _identifiers(names: Iterable[str]) -> list[str]:
    """Distinct names that TensorFlow takes for arguments, as near to `names` as can be."""
    taken: dict[str, str] = {}
    for name in names:
        identifier = re.sub("[^A-Za-z0-9]", "_", name)
        identifier = identifier if identifier[:1].isalpha() else f"arg_{identifier}"
        while identifier.lower() in taken or keyword.iskeyword(identifier) or identifier == "self":
            identifier += "_"
        taken[identifier.lower()] = identifier
    return list(taken.values())
