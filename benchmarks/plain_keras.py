"""HWCC-19 as a Keras user would write and train it: stock layers, float32, `fit`."""

import time

import keras
import numpy as np
from keras import layers, ops


def hwcc19() -> keras.Model:
    def convolutions(x: keras.KerasTensor, *specs: tuple[int, int]) -> keras.KerasTensor:
        for filters, size in specs:
            x = layers.Conv2D(filters, size, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    images = keras.Input((32, 32, 3))
    x = layers.Rescaling(1 / 64, -2)(images)
    x = layers.MaxPooling2D(2, 2)(convolutions(x, (64, 3), (64, 1), (64, 3), (96, 1), (96, 1)))
    x = layers.MaxPooling2D(3, 2)(convolutions(x, (96, 3), (96, 1), (128, 1), (192, 3)))
    fx = convolutions(x, *[(128, 1), (128, 3), (192, 3)] * 2)
    bound = keras.constraints.MaxNorm(3, axis=[0, 1, 2])
    start = keras.initializers.Constant(3)
    g = layers.Conv2D(
        192, 1, activation="sigmoid", bias_initializer=start, kernel_constraint=bound
    )(x)
    x = layers.Concatenate()([fx * (1 - g), x * ops.power(g, 0.1)])
    x = layers.MaxPooling2D(3, 3)(convolutions(x, (128, 2), (256, 1)))
    return keras.Model(images, layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(x)))


def highway_epochs(x: np.ndarray, y: np.ndarray, epochs: int, batch_size: int) -> list[float]:
    """The seconds of each epoch."""
    model = hwcc19()
    model.compile(
        keras.optimizers.AdamW(1e-3), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    times = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: times.append(time.perf_counter())
    )
    model.fit(x, y, batch_size, epochs, verbose=0, callbacks=[clock])
    return np.diff(times).tolist()
