"""Examples for pre-training, which may come with no labels."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from keras_highway.data import arrays, inputs, sources, storage
from keras_highway.data.dataset import Dataset, Indexed, Split
from keras_highway.data.options import SourceOptions
from keras_highway.graph.spec import ModelSpec

_CHUNK = 256


def load(spec: ModelSpec, data: Any, options: SourceOptions) -> Split:
    """Read the training examples of `data` in the model's shape, with dummy labels."""
    if _is_labelled(spec, data):
        return sources.load(data, options=options, spec=spec).train
    is_whole = isinstance(data, str | os.PathLike) or hasattr(data, "shape")
    parts = [data] if is_whole else (x[0] if isinstance(x, tuple) else x for x in data)
    parts = (ops.convert_to_numpy(x) if ops.is_tensor(x) else x for x in parts)
    found = storage.collect(
        batch.examples for part in parts for batch in inputs.batches(spec, part, options, _CHUNK)
    )
    return Indexed(found, np.zeros(len(found), "int32"), np.arange(len(found)))


def _is_labelled(spec: ModelSpec, data: Any) -> bool:
    """Tell whether `data` is a source as `train` takes it, and not an input as `predict` does."""
    if sources.is_table(data):
        return not spec.columns
    if not isinstance(data, str | os.PathLike):
        return isinstance(data, tuple | Dataset)
    if (path := Path(data)).is_dir():
        return any(entry.is_dir() for entry in path.iterdir()) or bool(arrays.from_idx(path))
    return not (path.suffix == ".npz" and path.is_file() and arrays.npz_keys(path).keys() == {"x"})
