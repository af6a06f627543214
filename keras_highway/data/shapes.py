"""The shape that examples are brought to: a model's own, or what options and data settle."""

import os

import numpy as np

from keras_highway._text import note, warn
from keras_highway.data.images.conversion import Form
from keras_highway.data.options import SourceOptions
from keras_highway.errors import UserError
from keras_highway.layers.table import Column
from keras_highway.zoo.spec import ModelSpec


def for_training(natural: tuple[int, ...], options: SourceOptions, spec: ModelSpec | None) -> Form:
    """What the options ask for; then what the model has; then what the data has."""
    shape, crop = natural, options.crop
    if spec is not None:
        if None in spec.shape and len(spec.shape) != len(natural):
            raise UserError(f"the model takes examples of shape {spec.shape}, not {natural}")
        shape = tuple(side or natural[axis] for axis, side in enumerate(spec.shape))
        crop = crop or spec.crop
    if len(shape) == 3:
        return Form((*(options.size or shape[:2]), options.channels or shape[2]), crop)
    if options.image_size or options.channels or options.crop:
        raise UserError("image_size, channels and crop are for images, not vectors; leave them out")
    return Form(shape)


def for_model(spec: ModelSpec, natural: tuple[int, ...], options: SourceOptions) -> Form:
    """The model's form. Options and data settle only the sides that it leaves open."""
    form = for_training(natural, options, spec)
    if not spec.takes(form.shape):
        raise UserError(
            f"the model takes images of shape {spec.shape}; leave out image_size and channels"
        )
    return form


def hint_at_proportions(size: tuple[int, int], form: Form) -> None:
    """For files of this usual `size`. A photograph's 3:2 or 16:9 is left unremarked."""
    height, width = size
    if len(form.shape) == 3 and not 0.5 < height / width * form.shape[1] / form.shape[0] < 2:
        scale = min((form.shape[0] * form.shape[1] / (height * width)) ** 0.5, 1)
        rows, columns = (max(round(side * scale), 1) for side in size)
        note(
            f"The pictures are about {height} high and {width} wide, so they are "
            f"{'cropped' if form.crop else 'stretched'}; image_size=[{rows},{columns}] keeps "
            "their shape"
        )


def columns(spec: ModelSpec, table: object) -> tuple[Column, ...]:
    """The columns by which `table` is matched with the model."""
    if spec.columns is None:
        name = table if isinstance(table, str | os.PathLike) else "the data"
        kind = (
            "images, or name its column of files with images=COLUMN"
            if len(spec.shape) == 3
            else "an array"
        )
        raise UserError(
            f"{name} is read as a table, but the model was not trained on one; give {kind}"
        )
    return spec.columns


def check_takes_numbers(spec: ModelSpec) -> None:
    if any(column.categories is not None for column in spec.columns or ()):
        raise UserError("the model was trained on a table with words; give a table or a DataFrame")


def warn_of_scale(spec: ModelSpec, batch: np.ndarray) -> None:
    """Warns of pixels of 0 to 1 for a model that learnt from 0 to 255, and of the reverse."""
    if spec.pixel_mean is None:
        return
    top = batch.max()
    if spec.pixel_mean > 2 and 0 < top <= 1:
        warn("these pixels are at most 1, but the model learnt from ones of 0 to 255")
    elif spec.pixel_mean < 1 and top > 100:
        warn(f"these pixels reach {top:.0f}, but the model learnt from ones of 0 to 1")
