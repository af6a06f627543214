"""The form that examples must have: a model's own, or the one that options and data settle."""

import os
from typing import Any

import keras
import numpy as np

from keras_highway._text import note
from keras_highway.data.images.conversion import Form
from keras_highway.data.options import SourceOptions
from keras_highway.errors import UserError
from keras_highway.layers.metadata import Metadata
from keras_highway.layers.preprocessing import Standardization
from keras_highway.layers.table import Column
from keras_highway.zoo import loading


def takes_channels_first(model: keras.Model) -> bool:
    shape = _input_shape(model)
    if len(shape) != 3:
        return False
    if (shape[0] in (1, 3)) != (shape[2] in (1, 3)):
        return shape[0] in (1, 3)
    return keras.config.image_data_format() == "channels_first"


def example_shape(model: keras.Model) -> tuple[int | None, ...]:
    """The shape of one raw example for `model`: a vector, or an image with channels last."""
    shape = _input_shape(model)
    if takes_channels_first(model):
        return (*shape[1:], shape[0])
    return (*shape, 1) if len(shape) == 2 else shape


def for_training(
    natural: tuple[int, ...], options: SourceOptions, like: keras.Model | None
) -> Form:
    """What the options ask for; then what `like` has; then what the data has."""
    shape, crop = natural, options.crop
    if like is not None:
        wanted = example_shape(like)
        if None in wanted and len(wanted) != len(natural):
            raise UserError(f"the model takes examples of shape {wanted}, not {natural}")
        shape = tuple(side or natural[axis] for axis, side in enumerate(wanted))
        about = loading.find_layer(like, Metadata)
        crop = crop or (about.crop if about else None)
    if len(shape) == 3:
        size = (options.image_size,) * 2 if options.image_size else shape[:2]
        return Form((*size, options.channels or shape[2]), crop)
    if options.image_size or options.channels or options.crop:
        raise UserError("image_size, channels and crop are for images, not vectors; leave them out")
    return Form(shape)


def for_model(model: keras.Model, natural: tuple[int, ...], options: SourceOptions) -> Form:
    """The model's form. Options and data settle only the sides that it leaves open."""
    form, wanted = for_training(natural, options, model), example_shape(model)
    if any(side not in (None, got) for side, got in zip(wanted, form.shape, strict=True)):
        raise UserError(
            f"the model takes images of shape {wanted}; leave out image_size and channels"
        )
    return form


def columns(model: keras.Model, table: object) -> tuple[Column, ...]:
    """The columns by which `table` is matched with the model."""
    if (found := loading.columns(model)) is None:
        name = table if isinstance(table, str | os.PathLike) else "the data"
        raise UserError(
            f"{name} is read as a table, but the model was not trained on one; give images"
        )
    return found


def check_takes_numbers(model: keras.Model) -> None:
    if any(column.categories is not None for column in loading.columns(model) or ()):
        raise UserError("the model was trained on a table with words; give a table or a DataFrame")


def note_scale(model: keras.Model, batch: np.ndarray) -> None:
    """Warns of pixels of 0 to 1 for a model that learnt from 0 to 255, and of the reverse."""
    layer = loading.find_layer(model, Standardization)
    if layer is None or batch.ndim != 4:
        return
    mean, top = np.abs(layer.get_weights()[0]).max(), batch.max()
    if mean > 2 and 0 < top <= 1:
        note("Warning: these pixels are at most 1, but the model learnt from ones of 0 to 255")
    elif 0 < mean < 1 and top > 100:
        note(f"Warning: these pixels reach {top:.0f}, but the model learnt from ones of 0 to 1")


def _input_shape(model: keras.Model) -> tuple[int | None, ...]:
    inputs: Any = getattr(model, "inputs", None) or ()
    if len(inputs) != 1 or len(inputs[0].shape) not in (2, 3, 4):
        raise UserError(
            f"{model.name} must have one input, of images or vectors; build it on one keras.Input"
        )
    return tuple(inputs[0].shape[1:])
