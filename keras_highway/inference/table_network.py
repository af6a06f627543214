"""`zlin_table` in NumPy, which has no graph to trace and little overhead for each call.

Every weight has the members as its first axis. Activations are (members, units, examples).
"""

import copy
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from scipy import special

from keras_highway.graph import topology
from keras_highway.layers import ensemble, metadata, table_embedding
from keras_highway.layers.column_statistics import LARGEST
from keras_highway.layers.table_embedding import GAIN, HARD_LIMIT, REPEAT_GAIN, SOFT_LIMIT, STEPS

Weights = dict[str, np.ndarray]
Dropout = Callable[[tuple[int, ...]], np.ndarray]
"""Draws a mask of a given shape."""
_STACKED = (ensemble.StackedZeroBiasReLU, ensemble.StackedBottleneck)
_HEADS = (keras.layers.Dense, metadata.Dense)
_ACTIVATIONS: dict[Any, Callable[[np.ndarray], np.ndarray]] = {
    keras.activations.softmax: lambda logits: special.softmax(logits, axis=-1),
    keras.activations.sigmoid: special.expit,
    keras.activations.linear: lambda values: values,
}
_BLOCK = 256
"""Rows are predicted in blocks whose activations fit the processor's cache."""


class Pass(NamedTuple):
    """What a forward pass computed, and a backward pass needs."""

    activations: list[np.ndarray]
    """The features, then each layer's result. The last is the members' own logits or values."""
    ramps: np.ndarray
    """(numbers, bins + 1, examples): how far through each bin a number is, and if it is missing."""
    places: np.ndarray
    """(columns, examples): each word's row among the vectors, or one past them if it is unknown."""


class TableNetwork:
    """A copy of a model's weights, and the model's arithmetic on them."""

    def __init__(self, layers: list[keras.Layer], dtype: str) -> None:
        self.table, self.fork, *hidden = layers
        self.layers = [x for x in hidden if isinstance(x, (*_STACKED, *_HEADS))]
        self.head = self.layers[-1] if isinstance(self.layers[-1], _HEADS) else None
        self.is_wide = [isinstance(x, ensemble.StackedZeroBiasReLU) for x in self.layers]
        self.dtype = dtype
        self.weights = {name: view(w.numpy()).astype(dtype, "C") for name, w, view in self._views()}
        found = {w.name: w.numpy().astype(dtype)[..., None] for w in self.table.statistics}
        self.statistics = types.SimpleNamespace(**found)
        # The features are in the order of `TableEmbedding`: these are where each kind starts.
        table, numbers = self.table, len(self.table.numeric)
        words = len(table.embedded) * table_embedding.WORD_DIMENSIONS
        ends = np.cumsum([numbers, numbers * table.dimensions, len(table.one_hot), words])
        self.vectors, self.one_hot, self.words = map(slice, ends, ends[1:])
        self._folded: Weights = {}

    @classmethod
    def of(cls, model: keras.Model, dtype: str = "float32") -> Self | None:
        """Copy `model`, if it is a float32 `zlin_table` with or without its head."""
        if not topology.find_layer(model, ensemble.Fork) or len(model.outputs) != 1:
            return None
        passive = (keras.layers.Dropout, keras.layers.Identity, metadata.Metadata)
        layers = [x for x in (c.operation for c in topology.calls(model)) if type(x) not in passive]
        kinds = [type(layer) for layer in layers]
        if kinds[-1] in _HEADS and layers[-1].use_bias and layers[-1].activation in _ACTIVATIONS:
            kinds.pop()
        ends = [table_embedding.TableEmbedding, ensemble.Fork, _STACKED[0], ensemble.Join]
        if [*kinds[:3], kinds[-1]] != ends or not {*kinds[3:-1]} <= {*_STACKED}:
            return None
        changed = ("threshold", "lora_enabled", "quantization_mode")
        if any(getattr(layer, name, None) for layer in layers for name in changed):
            return None
        return cls(layers, dtype) if all(x.compute_dtype == "float32" for x in layers) else None

    def _views(self) -> Iterator[tuple[str, keras.Variable, Callable[[np.ndarray], np.ndarray]]]:
        """Yield each weight's name, its variable, and a function that views it members first."""
        table, members = self.table, self.fork.members
        numbers, own = len(table.numeric), table.members or 1

        def dealt(*shape: int) -> Callable[[np.ndarray], np.ndarray]:
            return lambda a: np.moveaxis(a.reshape(*shape, -1, own), -1, 0)

        if numbers:
            for name in ("rises", "offsets", "gap_vectors"):
                view = dealt(numbers, getattr(table, name).shape[0] // numbers)
                yield name, getattr(table, name), lambda a, view=view: transposed(view(a))  # type: ignore[misc]
        if len(table.embedded):
            yield "word_vectors", table.word_vectors, dealt(table.word_vectors.shape[0])
        for name, weight in zip(STEPS, table.step_weights, strict=False):
            yield name, weight, lambda a: a
        yield "scale", self.fork.scale, lambda a: a[:, None]
        yield "shift", self.fork.shift, lambda a: a[..., None]
        for index, layer in enumerate(self.layers):
            shape = (members, -1, layer.units)
            yield f"kernel{index}", layer.kernel, lambda a, s=shape: transposed(a.reshape(s))  # type: ignore[misc]
            if getattr(layer, "use_bias", False):
                yield f"bias{index}", layer.bias, lambda a, s=shape: a.reshape(-1, s[2], 1)  # type: ignore[misc]

    def store(self) -> None:
        """Set the model's weights. The head gets the mean of the members' biases."""
        for name, variable, view in self._views():
            target = view(array := np.empty(variable.shape, "float32"))
            value = self.weights[name]
            target[...] = value if len(target) == len(value) else value.mean(axis=0)
            variable.assign(array)

    def with_weights(self, weights: Weights, members: slice = slice(None)) -> Self:
        """Return a network of some members, on views of `weights`."""
        other = copy.copy(self)
        other.weights, other._folded = {k: w[members] for k, w in weights.items()}, {}
        return other

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return what the model returns for raw rows."""
        outputs = self.linear_outputs(rows)
        return _ACTIVATIONS[self.head.activation](outputs) if self.head else outputs

    def linear_outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return the model's outputs before its head's activation. The weights must not change."""
        self._folded, found = self._folded or self.folded(), []
        for start in range(0, len(rows), _BLOCK):
            own = self.forward(rows[start : start + _BLOCK], self._folded).activations[-1]
            joined = own.sum(axis=0) if self.head else own.reshape(-1, own.shape[2])
            found.append(joined.T / len(own))
        return np.concatenate(found)

    def folded(self) -> Weights:
        """Return the weights, with all the work done that is the same for every row."""
        w, statistics = dict(self.weights), self.statistics
        w["bias0"] = w["kernel0"] @ w["shift"]
        w["kernel0"] = w["kernel0"] * (w["scale"] * ensemble.GAIN)
        if "rises" in w:
            offsets = w["offsets"] * (transposed(statistics.repeated) * REPEAT_GAIN)
            rises = w["rises"] * (statistics.height[..., None] * GAIN) - offsets
            rises[..., :-1] += offsets[..., 1:]
            both = np.concatenate([rises, w["gap_vectors"] * GAIN], axis=-1)
            w["rises"] = both.transpose(1, 2, 0, 3).reshape(len(both[0]), -1, both.shape[-1])
        if "word_vectors" in w:
            vectors = w["word_vectors"].transpose(1, 2, 0) * GAIN
            w["word_vectors"] = np.concatenate([vectors, 0 * vectors[:1]])
        return w

    def sources(self) -> np.ndarray:
        """Return (members, features): the column that each feature comes from."""
        table = self.table
        vectors = table.numeric.repeat(table.dimensions)
        words = table.embedded.repeat(table_embedding.WORD_DIMENSIONS)
        shared = np.concatenate([table.numeric, vectors, table.one_hot, words])
        steps = self.weights.get(STEPS[0], np.empty((self.fork.members, 0))).astype(int)
        return np.hstack([np.tile(shared, (len(steps), 1)), table.numeric[steps]])

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """Return (columns, examples) of the numbers, with the median for a missing one."""
        numbers = rows.T[self.table.numeric].astype(self.dtype)
        return np.where(np.isnan(numbers), self.statistics.median, numbers).clip(-LARGEST, LARGEST)

    def forward(self, rows: np.ndarray, folded: Weights, dropout: Dropout | None = None) -> Pass:
        """Compute every layer for raw rows, given the `folded` weights."""
        features, ramps, places = self._embed(rows, folded)
        activations = [features.transpose(1, 0, 2)]
        for index, is_wide in enumerate(self.is_wide):
            z = folded[f"kernel{index}"] @ activations[-1]
            if f"bias{index}" in folded:
                z += folded[f"bias{index}"]
            if is_wide:  # NumPy is five times as slow with a scalar 0.
                np.maximum(z, np.zeros(z.shape[1:], z.dtype), out=z)
                if dropout:
                    z *= dropout(z.shape[1:])
            activations.append(z)
        return Pass(activations, ramps, places)

    def _embed(self, rows: np.ndarray, w: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (features, members, examples), in which one product makes all members' vectors."""
        table, statistics, count = self.table, self.statistics, len(self.table.numeric)
        members = len(w["kernel0"]) if table.members else 1
        features = np.empty((w["kernel0"].shape[-1], members, len(rows)), self.dtype)
        ramps, places = np.empty((count, table.bins + 1, len(rows)), self.dtype), np.empty(0)
        if count:
            numbers = self.numbers(rows)
            with np.errstate(over="ignore"):
                z = ((numbers - statistics.median) * statistics.scale).clip(-HARD_LIMIT, HARD_LIMIT)
                through = np.subtract(numbers[:, None], statistics.left, out=ramps[:, :-1])
                through *= statistics.slope
            features[:count] = (z / np.sqrt(1 + np.square(z / SOFT_LIMIT)))[:, None]
            through.clip(0, 1, out=through)
            through -= statistics.centre
            ramps[:, -1] = np.isnan(rows.T[table.numeric]) * statistics.incomplete
            np.matmul(w["rises"], ramps, out=features[self.vectors].reshape(count, -1, len(rows)))
        features[self.one_hot] = (rows.T[table.one_hot] == table.codes[:, None])[:, None]
        if len(table.embedded):
            codes, sizes = rows.T[table.embedded], table.sizes[:, None]
            places = codes - 1 + (sizes.cumsum(axis=0) - sizes)
            places = np.where((codes >= 1) & (codes <= sizes), places, sizes.sum()).astype(int)
            vectors = np.moveaxis(w["word_vectors"][places], 1, -1)
            features[self.words] = vectors.reshape(-1, members, len(rows))
        if STEPS[0] in w:
            columns, edges, centres, heights = (w[name].T[..., None] for name in STEPS)
            above = numbers[columns[..., 0].astype(int)] > edges
            features[self.words.stop :] = (above - centres) * heights
        return features, ramps, places


def transposed(matrices: np.ndarray) -> np.ndarray:
    """Swap the last two axes."""
    return matrices.swapaxes(-1, -2)
