"""Random changes to images, inside the training step.

The random numbers come in with the batch, one row an example. So they need no state in a
checkpoint, and do not depend on how a batch is divided among replicas.
"""

import math

import numpy as np
import scipy.special
from keras import ops

from keras_highway.data.images.conversion import LUMA
from keras_highway.layers._common import Tensor
from keras_highway.training.recipe import Recipe

_MOVES, _ZOOM, _COLOUR, _MIXUP = slice(0, 6), slice(6, 9), slice(9, 12), 12
"""Where each change finds its uniform numbers in an example's row."""
_SEQUENCES = (6, 7)
"""How many of them come from each sequence. A stored run depends on these, so add to the end."""
_QUANTILES = 1024


def random_numbers(seed: int, first_step: int, steps: int, batch_size: int) -> np.ndarray:
    """(steps, examples, numbers). A step gets the same ones however the steps are chunked."""
    parts = []
    for sequence, count in enumerate(_SEQUENCES, 1):
        bits = np.random.PCG64([seed, sequence]).advance(first_step * batch_size * count)
        parts.append(np.random.Generator(bits).random((steps, batch_size, count)))
    return (np.concatenate(parts, axis=-1) * (1 - 2**-20)).astype("float32")


def augment(images: Tensor, randoms: Tensor, recipe: Recipe) -> Tensor:
    """Float32 images (batch, height, width, channels), with each of the recipe's own changes.

    `mixup` is apart, since it changes the targets too.
    """
    if recipe.flip or recipe.shift or recipe.rotate or recipe.erase:
        images = _moved(images, randoms[:, _MOVES], recipe)
    if recipe.zoom or recipe.train_scale != 1:
        size, down, across = ops.unstack(randoms[:, _ZOOM], 3, axis=1)
        share = 1 - recipe.zoom * size
        corner = ((1 - share) * down, (1 - share) * across)
        images = _resampled(images, scaled(images.shape[1:], recipe.train_scale), share, corner)
    if recipe.color_jitter:
        images = _tinted(images, 1 + recipe.color_jitter * (2 * randoms[:, _COLOUR] - 1))
    return images


def mixup(images: Tensor, randoms: Tensor, alpha: float) -> tuple[Tensor, Tensor | None]:
    """Each image blended with its `partners`, and the share that it keeps: the larger one.

    The shares follow Beta(alpha, alpha), as in Zhang and others (2018).
    """
    if not alpha:
        return images, None
    upper_half = 0.5 + (np.arange(_QUANTILES) + 0.5) / (2 * _QUANTILES)
    shares = scipy.special.betaincinv(alpha, alpha, upper_half).astype("float32")
    share = ops.take(shares, ops.cast(randoms[:, _MIXUP] * _QUANTILES, "int32"))
    own = share[:, None, None, None]
    return own * images + (1 - own) * partners(images), share


def partners(batch: Tensor) -> Tensor:
    """For each example, the one that `mixup` blends it with."""
    return ops.roll(batch, 1, axis=0)


def scaled(shape: tuple[int, ...], scale: float) -> tuple[int, ...]:
    return max(round(shape[0] * scale), 1), max(round(shape[1] * scale), 1), shape[2]


def resized(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    """As files are resized. Colour becomes grey, or grey colour, if `shape` says so."""
    if images.shape[3] != shape[2]:
        images = _grey(images) if shape[2] == 1 else ops.repeat(images, shape[2], axis=3)
    if tuple(images.shape[1:3]) == shape[:2]:
        return images
    whole = ops.ones_like(images[:, 0, 0, 0])
    return _resampled(images, shape, whole, (0 * whole, 0 * whole))


def _resampled(
    images: Tensor, shape: tuple[int, ...], share: Tensor, corner: tuple[Tensor, Tensor]
) -> Tensor:
    """Each image's window, which is given in shares of its sides, through Pillow's bilinear filter.

    That filter widens as it shrinks. As two matrix products it runs on every backend, and in XLA.
    """

    def weights(old: int, new: int, start: Tensor) -> Tensor:
        step = share[:, None, None] * old / new
        centres = (
            start[:, None, None] * old + step * (ops.arange(new, dtype="float32") + 0.5)[:, None]
        )
        distances = ops.abs(ops.arange(old, dtype="float32") + 0.5 - centres)
        tents = ops.relu(1 - distances / ops.maximum(step, 1.0))
        return tents / ops.sum(tents, axis=-1, keepdims=True)

    rows, columns = map(weights, images.shape[1:3], shape[:2], corner)
    return ops.einsum("bjw,biwc->bijc", columns, ops.einsum("bih,bhwc->biwc", rows, images))


def _tinted(images: Tensor, factors: Tensor) -> Tensor:
    """Brightness, contrast and saturation are multiplied, within the range that the batch has."""
    brightness, contrast, saturation = (factors[:, i, None, None, None] for i in range(3))
    grey = _grey(images)
    mean = ops.mean(grey, (1, 2), keepdims=True)
    changed = brightness * (mean + contrast * (grey - mean + saturation * (images - grey)))
    return ops.clip(changed, ops.minimum(ops.min(images), 0.0), ops.max(images))


def _grey(images: Tensor) -> Tensor:
    if images.shape[3] != len(LUMA):
        return ops.mean(images, axis=3, keepdims=True)
    return ops.sum(images * LUMA, axis=3, keepdims=True)


def _moved(images: Tensor, randoms: Tensor, recipe: Recipe) -> Tensor:
    _, height, width, _ = images.shape
    flip, down, across, turn, erase_row, erase_column = (
        randoms[:, index, None, None] for index in range(6)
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
