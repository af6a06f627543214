"""A Keras model as every format exports it: raw inputs by name in, probabilities out."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from keras_highway.data import shapes
from keras_highway.errors import UserError
from keras_highway.layers._common import Tensor
from keras_highway.serving import tables
from keras_highway.serving.fold import inference_graph
from keras_highway.serving.graph import EXACT, Activation
from keras_highway.zoo import loading
from keras_highway.zoo.precision import with_policy

MAX_BYTES = 2_000_000_000
"""Each format keeps the weights in one buffer, which cannot pass 2 GiB."""
_OPEN_SIDE = 64

Request = dict[str, np.ndarray]


class Network:
    """The inference graph of `model`, with its inputs, its classes and what Keras makes of them.

    Attributes:
        inputs: By the name that a client uses. Each spec's own name is a safe identifier.
        columns: Those of a table that holds text. Each is then an input of its own.
        examples: Four made-up inputs, as the Keras model takes them.
    """

    def __init__(self, model: keras.Model) -> None:
        _check(model)
        if any(layer.compute_dtype in ("float16", "bfloat16") for layer in model._flatten_layers()):
            model = with_policy(model, "float32")
        self.model = model
        self.graph = inference_graph(model)
        columns = loading.columns(model) or ()
        self.columns = columns if any(c.categories is not None for c in columns) else ()
        self.inputs = _identified(self._specs())
        self.examples = self._examples()

        last = self.graph.nodes[-1]
        outputs = self._keras(self.examples)
        if not np.isfinite(outputs).all():
            raise UserError(f"{model.name} gives NaN or infinity; export one that trained well")
        self._binary = outputs.shape[1] == 1
        sums_to_one = outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-3)
        squashed = isinstance(last, Activation) and last.name == "sigmoid"
        self._logits = not squashed and (self._binary or not sums_to_one)

        about = loading.metadata(model)
        self.crop = about.crop
        self.class_names = about.class_names
        if self._binary and len(self.class_names) != 2:
            self.class_names = ("0", "1")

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
            return self._as_probabilities(outputs)

    def request(self, arrays: Sequence[np.ndarray]) -> Request:
        """What a client sends, for inputs that the Keras model takes."""
        if self.columns:
            return tables.split({c.name: c.categories for c in self.columns}, arrays[0])
        pairs = zip(self.inputs.items(), arrays, strict=True)
        return {name: array.astype(spec.dtype.as_numpy_dtype) for (name, spec), array in pairs}

    def expected(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """The Keras model's probabilities."""
        return self._as_probabilities(tf.constant(self._keras(arrays))).numpy()

    def in_layout(self, batch: np.ndarray) -> np.ndarray:
        """A batch of a `Split`, where images have their channels last, as the model takes it."""
        if shapes.takes_channels_first(self.model):
            batch = batch.transpose(0, 3, 1, 2)
        (tensor,) = self.model.inputs
        return np.ascontiguousarray(batch[..., 0] if tensor.ndim == 3 else batch, tensor.dtype)

    def _keras(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        structure = 0 if isinstance(self.model, keras.Sequential) else self.model.input
        with tf.device("CPU"):  # A GPU's float32 convolutions keep only 10 bits.
            inputs = keras.tree.pack_sequence_as(structure, list(map(tf.constant, arrays)))
            return keras.tree.flatten(self.model(inputs, training=False))[0].numpy()

    def _as_probabilities(self, outputs: Tensor) -> Tensor:
        if not self._binary:
            return tf.nn.softmax(outputs) if self._logits else outputs
        positive = tf.sigmoid(outputs) if self._logits else outputs
        return tf.concat([1 - positive, positive], axis=1)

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

    def _examples(self) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        if columns := loading.columns(self.model):
            return [tables.made_up(columns, 4, random)]
        examples = []
        for spec in self.inputs.values():
            shape = (4, *(side or _OPEN_SIDE for side in spec.shape[1:]))
            if spec.dtype == tf.string:
                values = np.full(shape, "")
            elif self.takes_images:
                # Noise alone looks alike to a network, so each image has its own pattern too.
                places = np.indices(shape[1:]).reshape(3, -1)
                waves = np.sin(random.normal(0, 0.3, (4, 3)) @ places).reshape(shape)
                values = np.round(128 + 100 * waves + random.uniform(-27, 27, shape))
            elif spec.dtype.is_floating:
                values = random.normal(size=shape)
            else:
                values = random.integers(2, size=shape)
            examples.append(values.astype(spec.dtype.as_numpy_dtype))
        return examples


def _check(model: keras.Model) -> None:
    if keras.backend.backend() != "tensorflow":
        raise UserError("export needs TensorFlow; save the model and set KERAS_BACKEND=tensorflow")
    if not getattr(model, "inputs", None):
        raise UserError(f"{model.name} has no graph; build it from keras.Input, then export it")
    shapes = [tuple(output.shape) for output in model.outputs]
    if len(shapes) != 1 or len(shapes[0]) != 2 or shapes[0][1] is None:
        raise UserError(
            f"export takes a classifier with one output of shape (batch, classes), but "
            f"{model.name} gives {', '.join(map(str, shapes))}; use Keras's model.export"
        )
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
