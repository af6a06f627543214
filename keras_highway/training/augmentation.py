"""Flips, reflected shifts, rotations and erasing, inside the training step.

The random numbers come in with the batch, one row an example. So they need no state in a
checkpoint, and do not depend on how a batch is divided among replicas.
"""

import math

from keras import ops

from keras_highway.layers._common import Tensor
from keras_highway.training.recipe import Recipe

RANDOM_NUMBERS = 6
"""Uniform numbers for each example: flip, shift down and across, angle, erased row and column."""


def augment(images: Tensor, randoms: Tensor, recipe: Recipe) -> Tensor:
    """Float32 images (batch, height, width, channels), changed as the recipe says."""
    if not recipe.augments:
        return images
    _, height, width, _ = images.shape
    flip, down, across, turn, erase_row, erase_column = (
        randoms[:, index, None, None] for index in range(RANDOM_NUMBERS)
    )
    rows = ops.arange(height, dtype="float32")[None, :, None]
    columns = ops.arange(width, dtype="float32")[None, None, :]

    # Each pixel of the result is read from (y, x).
    y = rows + ops.floor(down * (2 * recipe.shift + 1)) - recipe.shift
    x = columns + ops.floor(across * (2 * recipe.shift + 1)) - recipe.shift
    if recipe.flip:
        x = ops.where(flip < 0.5, width - 1 - x, x)
    if recipe.rotate:
        angle = (2 * turn - 1) * math.radians(recipe.rotate)
        y, x = y - (height - 1) / 2, x - (width - 1) / 2
        y, x = ops.cos(angle) * y - ops.sin(angle) * x, ops.sin(angle) * y + ops.cos(angle) * x
        images = _interpolate(images, y + (height - 1) / 2, x + (width - 1) / 2)
    elif recipe.flip or recipe.shift:
        images = _read(images, y, x)

    if recipe.erase:
        top = ops.floor(erase_row * height) - recipe.erase // 2
        left = ops.floor(erase_column * width) - recipe.erase // 2
        inside = ops.logical_and(
            ops.logical_and(rows >= top, rows < top + recipe.erase),
            ops.logical_and(columns >= left, columns < left + recipe.erase),
        )
        images = ops.where(inside[..., None], ops.mean(images, (1, 2), keepdims=True), images)
    return images


def _interpolate(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    top, left = ops.floor(y), ops.floor(x)
    down, right = (y - top)[..., None], (x - left)[..., None]
    upper, lower = (
        _read(images, row, left) * (1 - right) + _read(images, row, left + 1) * right
        for row in (top, top + 1)
    )
    return upper * (1 - down) + lower * down


def _read(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """The pixels at whole coordinates, which are mirrored about the edge pixels when outside."""
    _, height, width, channels = images.shape
    example = ops.arange(ops.shape(images)[0], dtype="int32")[:, None, None]
    index = (example * height + _reflect(y, height)) * width + _reflect(x, width)
    return ops.take(ops.reshape(images, (-1, channels)), index, axis=0)


def _reflect(position: Tensor, size: int) -> Tensor:
    period = max(2 * size - 2, 1)
    position = ops.mod(ops.cast(ops.abs(position), "int32"), period)
    return ops.minimum(position, period - position)
