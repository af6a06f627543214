"""What a model file must know beyond its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from keras_highway.layers._common import Shape, Tensor, register


@register
class Metadata(keras.layers.Layer):
    """A trained model's last layer. It changes nothing; its config travels in the model file.

    Args:
        class_names: One for each output, in order.
        model: The zoo model that this is, if any.
        architecture: The keyword arguments that its factory was given.
        crop: How an image file is brought to the input's size. None stretches it. A share such as
            0.875 takes that much of the largest centred window with the input's proportions.
        source_options: How the training table was read, such as its `target`.
    """

    def __init__(
        self,
        class_names: Sequence[str],
        model: str | None = None,
        architecture: Mapping[str, Any] | None = None,
        crop: float | None = None,
        source_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "metadata", "dtype": "float32", **kwargs})
        self.class_names = tuple(class_names)
        self.model = model
        self.architecture = dict(architecture or {})
        self.crop = crop
        self.source_options = dict(source_options or {})

    def call(self, x: Tensor) -> Tensor:
        return x

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "class_names": list(self.class_names),
            "model": self.model,
            "architecture": dict(self.architecture),
            "crop": self.crop,
            "source_options": dict(self.source_options),
        }
