"""`ModelSpec`, which tells every job what a model takes and what its outputs mean."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_highway import tasks
from keras_highway._text import warn
from keras_highway.errors import UserError
from keras_highway.graph import examples, heads, topology
from keras_highway.layers._common import Shape, Tensor
from keras_highway.layers.metadata import Described, Description
from keras_highway.layers.preprocessing import Standardization
from keras_highway.layers.table import Column
from keras_highway.tasks import Classification, Embedding, MultiLabel, Regression, Task
from keras_highway.tasks.task import Activation, positions

_LOSSES: dict[str, type[Task]] = {
    "binary|^bce$": MultiLabel,
    "categorical|^kld": Classification,
    "error|^m[sa][lp]?e$|huber|logcosh|poisson": Regression,
}
"""The task that a compiled loss implies, by a pattern for its name."""
_MOST_FEATURES = 8192


@dataclasses.dataclass(frozen=True, eq=False)
class ModelSpec:
    """A model's inputs and task. Each property is computed when it is first needed.

    Args:
        asked: The name of the task, if the user gave one.
        loss: The loss that the model was compiled with, or its config.
    """

    model: keras.Model
    asked: str | None = None
    loss: Any = None

    def __post_init__(self) -> None:
        if not topology.has_graph(self.model):
            raise UserError(f"{self.model.name} has no graph; build it on a keras.Input")

    # Inputs.

    @functools.cached_property
    def input_shape(self) -> Shape:
        """The shape of one example, in the model's own layout."""
        inputs = self.model.inputs
        if len(inputs) != 1 or len(inputs[0].shape) not in (2, 3, 4):
            raise UserError(
                f"{self.model.name} must have one input, of images or vectors; build it on one "
                "keras.Input"
            )
        return tuple(inputs[0].shape[1:])

    @property
    def channels_first(self) -> bool:
        if len(shape := self.input_shape) != 3:
            return False
        if (shape[0] in (1, 3)) != (shape[2] in (1, 3)):
            return shape[0] in (1, 3)
        return keras.config.image_data_format() == "channels_first"

    @property
    def shape(self) -> Shape:
        """The shape of one example in a dataset: a vector, or an image with channels last."""
        shape = self.input_shape
        if self.channels_first:
            return (*shape[1:], shape[0])
        return (*shape, 1) if len(shape) == 2 else shape

    def in_layout(self, batch: np.ndarray) -> np.ndarray:
        """Convert a dataset's batch to the model's layout."""
        wanted = self.shape
        if batch.ndim == 3 and len(wanted) == 3:
            batch = batch[..., None]
        if not self.takes(batch.shape[1:]):
            raise UserError(f"the model takes examples of shape {wanted}, not {batch.shape[1:]}")
        if self.channels_first:
            return batch.transpose(0, 3, 1, 2)
        return batch[..., 0] if len(self.input_shape) == 2 else batch

    def takes(self, shape: Shape) -> bool:
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(a in (None, b) for a, b in pairs)

    @functools.cached_property
    def columns(self) -> tuple[Column, ...] | None:
        """The feature columns, if the model reads a table."""
        found = (getattr(layer, "columns", None) for layer in topology.layers(self.model))
        return next((c for c in found if isinstance(c, tuple) and c and type(c[0]) is Column), None)

    @functools.cached_property
    def pixel_mean(self) -> float | None:
        """The largest channel mean of the training images, if the model stores it."""
        layer = topology.find_layer(self.model, Standardization)
        if layer is None or len(self.shape) != 3:
            return None
        return float(np.abs(layer.get_weights()[0]).max()) or None

    @functools.cached_property
    def description(self) -> Description:
        """The head's description or, if the head has none, only how to read the input."""
        if self._ending.description:
            return self._ending.description
        found = [x.description for x in topology.layers(self.model) if isinstance(x, Described)]
        return next((x for x in found if x.crop or x.source_options), Description()).of_input()

    @property
    def crop(self) -> float | None:
        return self.description.crop

    @functools.cached_property
    def architecture(self) -> Mapping[str, Any]:
        """The arguments of the model's factory, as far as they can be recovered."""
        if self.description.model:
            return self.description.architecture
        # `n` and `m` change what weights mean but no shape, so a wrong one would go unnoticed.
        gates = [layer.gate for layer in self.model.layers if hasattr(layer, "gate")]
        return {"n": gates[0].n, "m": gates[0].m} if gates else {}

    @functools.cached_property
    def examples(self) -> list[np.ndarray]:
        """Four fixed, synthetic examples for each input, in the model's layout."""
        return examples.synthetic(self.model.inputs, self.columns)

    def call(self, arrays: list[np.ndarray]) -> Tensor:
        """Run the model eagerly on one array for each input, and return its first output."""
        structure = 0 if isinstance(self.model, keras.Sequential) else self.model.input
        tensors = [
            ops.convert_to_tensor(x, "string" if x.dtype == object else None) for x in arrays
        ]
        inputs = keras.tree.pack_sequence_as(structure, tensors)
        return keras.tree.flatten(self.model(inputs, training=False))[0]

    # Outputs.

    @functools.cached_property
    def units(self) -> int:
        """The number of outputs for one example."""
        shapes = [tuple(output.shape) for output in self.model.outputs]
        flattened = self.asked is not None and not tasks.named(self.asked).has_head
        if len(shapes) != 1 or None in shapes[0][1:] or (len(shapes[0]) != 2 and not flattened):
            raise UserError(
                f"{self.model.name} gives outputs of shape {', '.join(map(str, shapes))}; give a "
                'model with one output of shape (batch, N), such as one with pooling="avg"'
            )
        return math.prod(shapes[0][1:])

    @property
    def is_trained(self) -> bool:
        """Whether the head records its task, as those from `train` and trained weights do."""
        return self._ending.description is not None

    @property
    def is_declared(self) -> bool:
        """Whether the task was recorded or given by the user, and not inferred."""
        return self.is_trained or self.asked is not None

    @functools.cached_property
    def stated_task(self) -> type[Task] | None:
        """The class of the task, or None if the model does not show it."""
        kind, by_loss = self._ending.kind, _task_of_loss(self.loss)
        if self.asked:
            return tasks.named(self.asked)
        if self.is_trained:
            return type(self._recorded_task)
        if kind == "softmax":
            return Classification
        if kind == "sigmoid" and by_loss is not Classification:
            by_loss = MultiLabel
        if by_loss is MultiLabel and self.model.outputs[0].shape[-1] == 1:
            return Classification
        return by_loss or (Embedding if kind == "features" else None)

    @functools.cached_property
    def task(self) -> Task:
        units, kind = self.units, self.stated_task
        if kind is None and self.activation is None:
            if units == 1:
                raise UserError(
                    f"{self.model.name} does not say whether its one output is a quantity or a "
                    "logit; give `task`: regression or classification"
                )
            warn(
                f"{self.model.name} does not say what its outputs are, so they are taken as a "
                "classifier's logits; if they are not, give `task`: "
                "multilabel, regression or embedding"
            )
        kind = kind or Classification
        count = 2 if kind is Classification and units == 1 else units
        if not self.is_trained:
            return kind(positions(count))
        recorded = self._recorded_task
        if type(recorded) is not kind and self.activation == recorded.activation:
            raise UserError(f"{self.model.name} was trained for {recorded.name}; leave out `task`")
        names = recorded.names if len(recorded.names) == count else positions(count)
        return dataclasses.replace(recorded, names=names) if type(recorded) is kind else kind(names)

    @functools.cached_property
    def activation(self) -> Activation:
        """The activation that the model itself applies. It never depends on a user's batch."""
        kind = self._ending.kind
        if kind in ("softmax", "sigmoid"):
            return kind
        stated = self.stated_task or Classification
        from_logits = _from_logits(self.loss)
        if kind != "unknown" or not stated.activation or from_logits:
            return None
        sigmoid = stated is MultiLabel or self.units == 1
        if sigmoid and from_logits is None:
            return None
        # The layers do not show the activation, so look at the outputs for synthetic inputs.
        outputs = ops.convert_to_numpy(ops.cast(self.call(self.examples), "float32"))
        if not 0 <= outputs.min() <= outputs.max() <= 1:
            return None
        if sigmoid:
            return "sigmoid"
        sums_to_one = np.allclose(outputs.sum(axis=1), 1, atol=0.02)  # Loose, for bfloat16.
        return "softmax" if sums_to_one else None

    def predictions(self, outputs: Tensor) -> Tensor:
        """Convert the model's outputs to probabilities, values or embeddings."""
        return self.task.predictions(ops.cast(outputs, "float32"), self.activation)

    @functools.cached_property
    def with_features(self) -> keras.Model | None:
        """The model with its head's inputs after its outputs, if that is `Dense` and not vast."""
        head = heads.dense_head(self.model) if self.task.has_head else None
        features = head and topology.input_of(self.model, head)
        if features is None or len(features.shape) != 2 or features.shape[1] > _MOST_FEATURES:
            return None
        parts = [self.model.outputs[0], features]
        joined = keras.layers.Concatenate(dtype="float32", name=topology.free_name("both", *parts))
        return topology.ending_in(self.model, joined(parts))

    @functools.cached_property
    def _ending(self) -> heads.Ending:
        return heads.ending(self.model.outputs[0])

    @property
    def _recorded_task(self) -> Task:
        return tasks.restored(self.description.class_names, self.description.task)


def _task_of_loss(loss: Any) -> type[Task] | None:
    if isinstance(loss, Mapping) and "class_name" in loss:  # As a `.keras` file has it.
        loss = loss["config"] if loss["class_name"] == "function" else loss["class_name"]
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    name = name.lower().replace("_", "")
    return next((task for pattern, task in _LOSSES.items() if re.search(pattern, name)), None)


def _from_logits(loss: Any) -> bool | None:
    """Tell whether `loss` takes logits, or return None if it is not a known loss."""
    if _task_of_loss(loss) is None:
        return None
    config = loss.get("config") if isinstance(loss, Mapping) else getattr(loss, "__dict__", None)
    return isinstance(config, Mapping) and bool(config.get("from_logits"))
