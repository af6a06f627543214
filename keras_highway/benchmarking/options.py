"""What a benchmark measures. This module imports nothing heavy."""

import dataclasses
from typing import Literal, get_args

from keras_highway._settings import Count, Positive

Format = Literal[
    "keras",
    "keras-float16",
    "keras-bfloat16",
    "plain",
    "savedmodel",
    "savedmodel-float16",
    "savedmodel-bfloat16",
    "onnx",
    "onnx-int8",
    "litert",
    "litert-int8",
]
FORMATS: tuple[Format, ...] = get_args(Format)


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of `benchmark` that are the same for every model."""

    formats: tuple[Format, ...] = tuple(name for name in FORMATS if not name.endswith("float16"))
    batch_sizes: tuple[Count, ...] = (1, 64)
    training: bool = True
    training_batch_size: Count = 128
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    seconds: Positive = 3.0
