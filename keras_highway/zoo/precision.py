"""Copies of a model that compute in another type."""

import keras

from keras_highway.layers import PCAWhitening
from keras_highway.layers.metadata import Metadata
from keras_highway.layers.preprocessing import Standardization
from keras_highway.layers.table import TableEncoder

_FULL_PRECISION = (
    Standardization,
    PCAWhitening,
    TableEncoder,
    Metadata,
    keras.layers.Normalization,
    keras.layers.Softmax,
)


def with_policy(model: keras.Model, policy: str) -> keras.Model:
    """A copy of `model` and its weights under a dtype policy such as "mixed_bfloat16".

    Whatever sees raw input or makes the probabilities stays in float32.
    """
    clones = []

    def clone(layer: keras.Operation) -> keras.Operation:
        if isinstance(layer, keras.layers.Lambda):  # Safe mode would refuse its config.
            return layer
        config = layer.get_config()
        keep = (
            isinstance(layer, _FULL_PRECISION)
            or layer.name in ("flatten", "contrast")
            or config.get("activation") == "softmax"
        )
        if "dtype" in config and isinstance(layer, keras.layers.Layer):
            config["dtype"] = "float32" if keep else policy
        clones.append(type(layer).from_config(config))
        return clones[-1]

    copy = keras.models.clone_model(model, clone_function=clone, recursive=True)
    copy.set_weights(model.get_weights())
    for layer in clones:
        if isinstance(layer, keras.layers.Normalization):  # It computes with copies of its weights.
            layer.finalize_state()
    return copy
