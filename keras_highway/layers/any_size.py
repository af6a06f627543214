"""A functional model that can be called on images of any size."""

from typing import Any

import keras

from keras_highway.layers._common import Tensor, channel_axis, register


@register
class AnySizeModel(keras.Model):
    """Its input's shape is the one that files are resized to. Calls may have other sides.

    A plain model with a looser `input_spec` would lose that when it is saved or cloned.
    """

    def __init__(self, inputs: Tensor, outputs: Tensor, name: str | None = None, **kwargs: Any):
        super().__init__(inputs, outputs, name=name, **kwargs)
        axis = channel_axis(keras.config.image_data_format())
        self.input_spec = [keras.InputSpec(ndim=4, axes={axis: self.inputs[0].shape[axis]})]
