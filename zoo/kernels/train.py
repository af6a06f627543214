"""`keras-highway train`, with hwcc19's body in this folder's kernels. It takes the same flags."""

import argparse
import itertools
import sys
from typing import Any
from unittest import mock

import keras
import tensorflow as tf
from network import Body

from keras_highway import cli
from keras_highway.training.objectives import Supervised
from keras_highway.zoo.spec import ModelSpec


class Network:
    """Stands for `model` in a training step."""

    def __init__(self, model: keras.Model) -> None:
        self.model, self.body, self.losses = model, Body(model), ()

    def __call__(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        body, layers = self.body, self.model.layers
        x = self.model.get_layer("standardization")(x)
        values = {id(weight): tf.convert_to_tensor(weight.value) for weight in body.weights}

        @tf.custom_gradient
        def features(*trainable: tf.Tensor) -> tuple[tf.Tensor, Any]:
            types = ["float32"] * (1 + len(body.moving))
            out, *moving = tf.numpy_function(body.forward, [x, *values.values()], types)
            for weight, value in zip(body.moving, moving, strict=True):
                weight.value.assign(tf.reshape(value, weight.shape))

            def back(gradient: tf.Tensor) -> list[tf.Tensor]:
                found = tf.numpy_function(body.backward, [gradient], ["float32"] * len(trainable))
                return [tf.reshape(g, w.shape) for g, w in zip(found, trainable, strict=True)]

            return tf.ensure_shape(out, body.layers[-1].output.shape), back

        y = features(*(values[id(weight)] for weight in body.trainable))
        for layer in layers[layers.index(body.layers[-1]) + 1 :]:
            y = layer(y, training=training)
        return y


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--fixed", type=int, default=0, help="first convolutions that do not learn")
    own, others = parser.parse_known_args()
    plain = Supervised.__init__

    def spliced(self: Supervised, spec: ModelSpec, *arguments: Any) -> None:
        for kind, number in itertools.product(("conv", "bn"), range(1, own.fixed + 1)):
            spec.model.get_layer(f"{kind}{number}").trainable = False
        plain(self, spec, *arguments)
        self.network = Network(self.model)

    with mock.patch.object(Supervised, "__init__", spliced):
        return cli.main(["train", *others])


if __name__ == "__main__":
    sys.exit(main())
