"""A checksum of a model's weights, by which statistics are known to be out of date."""

import zlib

import keras


def of_weights(model: keras.Model) -> int:
    """Compute a checksum that depends on the weights' values, but not on their order or names."""
    return sum(zlib.crc32(weight.tobytes()) for weight in model.get_weights())
