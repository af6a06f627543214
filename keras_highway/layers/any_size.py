"""A functional model that can be called on images of any size."""

import keras

from keras_highway.layers._common import channel_axis, register


@register
class AnySizeModel(keras.Model):
    """Its input's shape is the one that files are resized to. Calls may have other sides.

    A plain model with a looser `input_spec` would lose that when it is saved or cloned. With a
    constructor of its own, Keras 3.8 would save this one without its layers.
    """

    @property
    def input_spec(self) -> list[keras.InputSpec]:
        axis = channel_axis(keras.config.image_data_format())
        return [keras.InputSpec(ndim=4, axes={axis: self.inputs[0].shape[axis]})]
