"""Fixed, made-up inputs, on which a model shows what it gives and an export is checked."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_highway.layers._common import Tensor
from keras_highway.layers.table import Column

COUNT = 4
_OPEN_SIDE = 64


def made_up(inputs: Sequence[Tensor], columns: Sequence[Column] | None) -> list[np.ndarray]:
    """An array for each of a model's `inputs`."""
    random = np.random.default_rng(0)
    if columns:
        return [_rows(columns, random)]
    examples = []
    for tensor in inputs:
        shape = (COUNT, *(side or _OPEN_SIDE for side in tensor.shape[1:]))
        if tensor.dtype == "string":
            examples.append(np.full(shape, "", object))
            continue
        if len(inputs) == 1 and len(shape) == 4:
            # Noise alone looks alike to a network, so each image has its own pattern too.
            places = np.indices(shape[1:]).reshape(3, -1)
            waves = np.sin(random.normal(0, 0.3, (COUNT, 3)) @ places).reshape(shape)
            values = np.round(128 + 100 * waves + random.uniform(-27, 27, shape))
        elif "float" in tensor.dtype:
            values = random.normal(size=shape)
        else:
            values = random.integers(2, size=shape)
        examples.append(values.astype(tensor.dtype))
    return examples


def as_tensors(arrays: Sequence[np.ndarray]) -> list[Tensor]:
    return [keras.ops.convert_to_tensor(x, "string" if x.dtype == object else None) for x in arrays]


def _rows(columns: Sequence[Column], random: np.random.Generator) -> np.ndarray:
    """Raw rows like the training table's. The last one has its first cell missing."""
    cells = [
        random.normal(c.mean, c.deviation, COUNT)
        if c.categories is None
        else random.integers(len(c.categories) + 1, size=COUNT)
        for c in columns
    ]
    rows = np.stack(cells, axis=1).astype("float32")
    rows[-1, 0] = np.nan if columns[0].categories is None else 0
    return rows
