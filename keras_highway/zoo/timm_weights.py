"""Reads a ResNet that timm saved as safetensors, into the zoo's layers and Keras's layouts."""

import os
import re

import numpy as np

from keras_highway.errors import UserError

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
"""Of each channel of ImageNet, for pixels of 0 to 1."""

_KERNEL = re.compile(r"(?:layer(\d)\.(\d+)\.)?(conv\d|downsample\.0)\.weight")
_NORM = ("weight", "bias", "running_mean", "running_var")


def is_imagenets(pixel_mean: float | None) -> bool:
    """Whether a model with this `ModelSpec.pixel_mean` began as one of these, in colour or grey."""
    return bool(
        np.isclose((pixel_mean or 0) / 255, [max(MEAN), np.mean(MEAN)], atol=1e-6, rtol=0).any()
    )


def read(path: str | os.PathLike[str]) -> dict[str, list[np.ndarray]]:
    """Each layer's arrays. The zoo numbers its convolutions in the order in which timm has them."""
    import safetensors.numpy

    try:
        tensors = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise UserError(f"{os.fspath(path)} is not a readable safetensors file: {error}") from error
    kernels = sorted(
        filter(None, map(_KERNEL.fullmatch, tensors)),
        key=lambda found: (int(found[1] or 0), int(found[2] or 0), found[3]),
    )
    layers = {"standardization": [255 * np.array(MEAN), 1 / (255 * np.array(DEVIATION))]}
    try:
        for number, found in enumerate(kernels, 1):
            norm = found[0].replace("conv", "bn").replace("sample.0", "sample.1")
            layers[f"conv{number}"] = [tensors.pop(found[0]).transpose(2, 3, 1, 0)]
            layers[f"bn{number}"] = [tensors.pop(norm.replace("weight", part)) for part in _NORM]
        layers["predictions"] = [tensors.pop("fc.weight").T, tensors.pop("fc.bias")]
    except KeyError as error:
        raise UserError(f"{os.fspath(path)} is not a ResNet of timm's: it lacks {error}") from error
    if extra := [key for key in tensors if not key.endswith("num_batches_tracked")]:
        raise UserError(f"{os.fspath(path)} is not a plain ResNet of timm's: it has {extra[0]}")
    return {name: [array.astype("float32") for array in arrays] for name, arrays in layers.items()}
