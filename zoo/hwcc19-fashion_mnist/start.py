"""Writes start.keras, which the recipe starts from: the CIFAR-10 weights, for 28×28 grey images."""

import keras_highway

colour = keras_highway.zoo.hwcc19(weights="cifar10")
grey = keras_highway.zoo.hwcc19(input_shape=(28, 28, 1), classes=10)
for layer in grey.layers:
    arrays = colour.get_layer(layer.name).get_weights() if layer.weights else []
    if layer.name == "standardization":
        arrays = [array.mean(axis=-1, keepdims=True) for array in arrays]
    elif layer.name == "conv1":  # Grey is the same value in all three channels.
        arrays = [arrays[0].sum(axis=2, keepdims=True)]
    layer.set_weights(arrays)
grey.save("start.keras")
