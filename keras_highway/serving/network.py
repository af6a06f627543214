"""A Keras model as every format exports it: named raw inputs in, the task's predictions out."""

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_highway.data.dataset import Form
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.trust.statistics import Doubt
from keras_highway.layers._common import Tensor
from keras_highway.serving.inputs import tables
from keras_highway.serving.optimize.folding import inference_graph
from keras_highway.serving.optimize.graph import FLOAT32_SCOPE, in_full_float32
from keras_highway.tasks import Classification, MultiLabel

MAX_BYTES = 2_000_000_000
"""Each format keeps the weights in one buffer, which cannot pass 2 GiB."""

Request = dict[str, np.ndarray]


class Network:
    """A model's inference graph, with its inputs and its task.

    Attributes:
        inputs: Their specs, by the name that a client uses. A spec's own name is an identifier.
        table: Says what is sent for a table. If it holds text, each column is an input of its own.
        names: The classes' or targets' names, made valid UTF-8, as a folder's name may not be.
        examples: Four synthetic inputs, as the Keras model takes them.
        doubt: Computes the further outputs, if any were asked for.
    """

    def __init__(
        self, spec: ModelSpec, reads_text: bool = False, doubt: Doubt | None = None
    ) -> None:
        if keras.backend.backend() != "tensorflow":
            raise UserError(
                "export needs TensorFlow; save the model and set KERAS_BACKEND=tensorflow"
            )
        if 4 * spec.model.count_params() > MAX_BYTES:
            raise UserError(f"{spec.model.name} has over 2 GB of weights; use Keras's model.export")
        self.spec, self.model, self.task = spec, spec.model, spec.task
        _ = spec.activation  # It may call the model, which must be done before any tracing.
        raw = (name.encode(errors="surrogateescape") for name in self.task.names)
        self.names = [name.decode(errors="backslashreplace") for name in raw]
        self.doubt = doubt
        self._both = spec.with_features if doubt and doubt.reads_features else None
        self.graph = inference_graph(self._both or self.model)
        self.table = tables.TableInputs(spec, reads_text)
        self.inputs = _with_identifiers(self._specs())
        self.examples = [self.table.possible(array) for array in spec.examples]
        if not np.isfinite(self.expected(self.examples)).all():
            raise UserError(
                f"{self.model.name} gives NaN or infinity; export one that trained well"
            )

    @property
    def takes_images(self) -> bool:
        return list(self.inputs) == ["images"] and self.inputs["images"].shape.rank == 4

    @property
    def needs_finite(self) -> bool:
        """Whether to refuse NaN. Tables and a user's own layers may read it as a missing value."""
        first, *others = self.inputs.values()
        ours = self.spec.is_trained and not self.spec.columns
        return first.dtype.is_floating and not others and (self.takes_images or ours)

    @property
    def gives_labels(self) -> bool:
        """Whether to return labels. Sigmoid units with no stated task may be a classifier's."""
        in_doubt = isinstance(self.task, MultiLabel) and not self.spec.is_declared
        return in_doubt or isinstance(self.task, Classification)

    @property
    def image_form(self) -> Form | None:
        """The input's shape and crop, if the model takes grey or RGB images of one size."""
        shape: Any = self.spec.shape if self.takes_images else (None,)
        return Form(shape, self.spec.crop) if None not in shape and shape[2] in (1, 3) else None

    @property
    def metadata(self) -> dict[str, Any]:
        """What every format stores beside the weights."""
        key = "target_names" if self.task.targets == "numbers" else "class_names"
        found: dict[str, Any] = {key: self.names} if self.task.has_head else {}
        if self.doubt and self.doubt.coverage:
            found["coverage"] = self.doubt.coverage
        if form := self.image_form:
            found["preprocessing"] = _preprocessing(form, self.spec)
        return found

    def predict(self, *inputs: Tensor, dtype: tf.DType = tf.float32) -> dict[str, Tensor]:
        """Compute the outputs from one tensor for each of `self.inputs`."""
        if self.table.described:
            with tf.name_scope(FLOAT32_SCOPE):
                inputs = (self.table.join(inputs),)
        return self.outputs(*inputs, dtype=dtype)

    def from_rows(self, *inputs: Tensor, **options: Any) -> Tensor:
        """Compute the predictions alone. The arguments are those of `outputs`."""
        return self.outputs(*inputs, **options)[self.task.output]

    def outputs(self, *inputs: Tensor, **options: Any) -> dict[str, Tensor]:
        """Compute the outputs from the Keras model's inputs. `options` go to `Graph.compute`."""
        with tf.name_scope(FLOAT32_SCOPE):
            inputs = tuple(map(self.table.without_markers, inputs))
        outputs = self.graph.compute(inputs, **options)
        with tf.name_scope(FLOAT32_SCOPE):
            return self._finished(keras.ops, inputs[0], outputs)

    def expected_outputs(self, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Return the Keras model's predictions, and the further outputs as `predict` has them."""
        with in_full_float32():
            outputs = (ModelSpec(self._both) if self._both else self.spec).call(list(arrays))
            return self._finished(np, arrays[0], outputs)

    def output_name(self, name: str) -> str:
        """Name a further output. A table may have a column called `high`, and ONNX forbids both."""
        return self.output_name(f"{name}_") if name in self.inputs else name

    def _finished(self, xp: Any, inputs: Tensor, outputs: Tensor) -> dict[str, Any]:
        if self._both:
            outputs, inputs = outputs[:, : self.spec.units], outputs[:, self.spec.units :]
        predictions = xp.array(self.spec.predictions(outputs))
        if not self.doubt:
            return {self.task.output: predictions}
        inputs = predictions if self.doubt.reads_features and not self._both else xp.array(inputs)
        further = self.doubt(xp, inputs, predictions).items()
        return {self.task.output: predictions} | {self.output_name(k): x for k, x in further}

    def request(self, arrays: Sequence[np.ndarray]) -> Request:
        """Return what a client sends for inputs that the Keras model takes."""
        if self.table.described:
            return tables.split(self.table.described, arrays[0])
        pairs = zip(self.inputs.items(), arrays, strict=True)
        return {name: array.astype(spec.dtype.as_numpy_dtype) for (name, spec), array in pairs}

    def expected(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return the Keras model's predictions."""
        return self.expected_outputs(arrays)[self.task.output]

    def in_layout(self, batch: np.ndarray) -> np.ndarray:
        """Convert a `Split`'s batch, whose images have channels last, to the model's layout."""
        return np.ascontiguousarray(self.spec.in_layout(batch), self.model.inputs[0].dtype)

    def _specs(self) -> dict[str, tf.TensorSpec]:
        if self.table.described:
            return self.table.specs()
        specs = {x.name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in self.model.inputs}
        if len(specs) > 1:
            return specs
        (spec,) = specs.values()
        return {"images" if spec.shape.rank == 4 else "features": spec}


def _preprocessing(form: Form, spec: ModelSpec) -> dict[str, Any]:
    """Describe how a client turns a picture into the input, as `predict` does."""
    height, width, channels = form.shape
    mode = "grey" if channels == 1 else "RGB"
    crop = (
        f"Unless it is already {width} wide and {height} high, crop its centre to "
        f"round({width} * s) wide and round({height} * s) high, "
        f"where s = {form.crop} * min(its width / {width}, its height / {height})."
    )
    steps = [
        f"Turn the picture upright, put transparent pixels on white, and convert it to {mode}.",
        *([] if spec.description.pixels_as_stored else ["Convert any colour profile to sRGB."]),
        *([crop] if form.crop else []),
        f"Resize it to {width} wide and {height} high, bilinearly and with antialiasing.",
        f"Send values from 0 to 255, with channels {'first' if spec.channels_first else 'last'}.",
    ]
    return {"height": height, "width": width, "mode": mode, "crop": form.crop, "steps": steps}


def _with_identifiers(specs: Mapping[str, tf.TensorSpec]) -> dict[str, tf.TensorSpec]:
    """Give each spec a distinct name that TensorFlow accepts as an argument, close to its key."""
    named, taken = {}, {"self"}
    for key, spec in specs.items():
        name = re.sub("[^A-Za-z0-9]", "_", key)
        name = name if name[:1].isalpha() else f"arg_{name}"
        while name.lower() in taken or keyword.iskeyword(name):
            name += "_"
        taken.add(name.lower())
        named[key] = tf.TensorSpec.from_spec(spec, name)
    return named
