"""Keras's Adam, with each update as one TensorFlow kernel."""

import keras
from keras import ops

from keras_highway.graph import topology
from keras_highway.layers._common import Tensor


class Adam(keras.optimizers.Adam):
    """Keras's own update makes a dozen passes over the weights, which only XLA would fuse.

    On a CPU those take as long as a dense layer's matrix products for a batch of 200.
    """

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        if keras.backend.backend() != "tensorflow":
            return super().update_step(gradient, variable, learning_rate)
        import tensorflow as tf

        if tf.distribute.has_strategy() or isinstance(gradient, tf.IndexedSlices):
            return super().update_step(gradient, variable, learning_rate)
        step, rate, beta_1, beta_2, epsilon, gradient = (
            ops.cast(value, variable.dtype)
            for value in (
                *(self.iterations + 1, learning_rate),
                *(self.beta_1, self.beta_2, self.epsilon, gradient),
            )
        )
        mean, square = topology.moments(self, variable)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=mean.value.handle,
            v=square.value.handle,
            beta1_power=beta_1**step,
            beta2_power=beta_2**step,
            lr=rate,
            beta1=beta_1,
            beta2=beta_2,
            epsilon=epsilon,
            grad=gradient,
        )
        return None
