"""From encoded files to a model's input inside the graph, as `data.images` does it with Pillow."""

import functools

import tensorflow as tf

from keras_highway.data.images.conversion import BACKGROUND, Form
from keras_highway.layers._common import Tensor

_LUMA = (0.299, 0.587, 0.114)
_DRAFT_MARGIN = 8
_DRAFT_RATIOS = (1, 2, 4, 8)


def decode(files: Tensor, form: Form) -> Tensor:
    """A batch of PNG or JPEG files of any sizes, as float32 images in `form`."""
    one = tf.TensorSpec(form.shape, tf.float32)
    return tf.map_fn(lambda file: _image(file, form), files, fn_output_signature=one)


def _image(file: Tensor, form: Form) -> Tensor:
    decoded = _decoded(file, form)
    pixels = decoded if form.crop is None else _window(decoded, form)
    pixels = tf.cond(tf.shape(pixels)[2] % 2 == 0, lambda: _opaque(pixels), lambda: pixels)
    if form.shape[2] == 1:
        pixels = tf.cond(tf.shape(pixels)[2] == 3, lambda: _grey(pixels), lambda: pixels)
    # Pillow resizes the width, rounds, and then resizes the height.
    for side in (form.shape[1], form.shape[0]):
        pixels = tf.transpose(pixels, (1, 0, 2))
        size = (side, tf.shape(pixels)[1])
        pixels = _rounded(tf.image.resize(pixels, size, "bilinear", antialias=True))
    return tf.broadcast_to(tf.cast(pixels, tf.float32), form.shape)


def _decoded(file: Tensor, form: Form) -> Tensor:
    # This operation reads PNG too. Unlike `decode_image`, it can use the DCT that Pillow uses.
    read = functools.partial(tf.io.decode_jpeg, file, dct_method="INTEGER_ACCURATE")
    if form.crop is not None:
        return read()
    # As in training, a large JPEG is decoded at the smallest scale that moves no edge.
    size = tf.cond(
        tf.io.is_jpeg(file), lambda: tf.io.extract_jpeg_shape(file)[:2], lambda: tf.ones(2, "int32")
    )[:, None]
    ratios = tf.constant(_DRAFT_RATIOS[1:])
    fits = (size % ratios == 0) & (size >= ratios * _DRAFT_MARGIN * max(form.shape[:2]))
    index = tf.math.count_nonzero(tf.reduce_all(fits, axis=0), dtype=tf.int32)
    return tf.switch_case(index, [functools.partial(read, ratio=r) for r in _DRAFT_RATIOS])


def _window(pixels: Tensor, form: Form) -> Tensor:
    size, wanted = tf.shape(pixels)[:2], tf.constant(form.shape[:2], tf.float64)
    scale = form.crop * tf.reduce_min(tf.cast(size, tf.float64) / wanted)
    sides = tf.maximum(tf.cast(tf.round(wanted * scale), tf.int32), 1)
    sides = tf.where(tf.reduce_all(size == form.shape[:2]), size, sides)
    start = (size - sides) // 2
    return pixels[start[0] : start[0] + sides[0], start[1] : start[1] + sides[1]]


def _opaque(pixels: Tensor) -> Tensor:
    levels = tf.cast(pixels, tf.float32)
    colour, alpha = levels[..., :-1], levels[..., -1:] / 255
    return _rounded(BACKGROUND + (colour - BACKGROUND) * alpha)


def _grey(pixels: Tensor) -> Tensor:
    return _rounded(tf.tensordot(tf.cast(pixels, tf.float32), tf.constant(_LUMA), 1))[..., None]


def _rounded(levels: Tensor) -> Tensor:
    return tf.cast(levels + 0.5, tf.uint8)
