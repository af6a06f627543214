"""From encoded files to a model's input inside the graph, as `data.images` does it with Pillow."""

import tensorflow as tf

from keras_highway.data.images import BACKGROUND, Form
from keras_highway.layers._common import Tensor

_LUMA = (0.299, 0.587, 0.114)


def decode(files: Tensor, form: Form) -> Tensor:
    """A batch of PNG or JPEG files of any sizes, as float32 images in `form`."""
    one = tf.TensorSpec(form.shape, tf.float32)
    return tf.map_fn(lambda file: _image(file, form), files, fn_output_signature=one)


def _image(file: Tensor, form: Form) -> Tensor:
    # This operation reads PNG too. Unlike `decode_image`, it can use the DCT that Pillow uses.
    pixels = tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE")
    has_alpha = tf.shape(pixels)[2] % 2 == 0
    pixels = tf.cond(has_alpha, lambda: _opaque(pixels), lambda: pixels)
    if form.crop is not None:
        pixels = _window(pixels, form)
    image = tf.image.resize(pixels, form.shape[:2], "bilinear", antialias=True)
    # Pillow changes the channels first. Both steps are linear, and this order is less work.
    image = tf.broadcast_to(image, (*form.shape[:2], 3))
    if form.shape[2] == 1:
        image = tf.reduce_sum(image * _LUMA, axis=2, keepdims=True)
    return tf.round(image)


def _opaque(pixels: Tensor) -> Tensor:
    levels = tf.cast(pixels, tf.float32)
    colour, alpha = levels[..., :-1], levels[..., -1:] / 255
    return tf.cast(tf.round(BACKGROUND + (colour - BACKGROUND) * alpha), tf.uint8)


def _window(pixels: Tensor, form: Form) -> Tensor:
    size, wanted = tf.shape(pixels)[:2], tf.constant(form.shape[:2], tf.float64)
    scale = form.crop * tf.reduce_min(tf.cast(size, tf.float64) / wanted)
    sides = tf.maximum(tf.cast(tf.round(wanted * scale), tf.int32), 1)
    sides = tf.where(tf.reduce_all(size == form.shape[:2]), size, sides)
    start = (size - sides) // 2
    return pixels[start[0] : start[0] + sides[0], start[1] : start[1] + sides[1]]
