"""The kernels that trained some shipped weights, against Keras' own layers."""

import runpy
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_highway import zoo
from keras_highway.data.sources import SAMPLE

KERNELS = Path(__file__).parents[2] / "zoo" / "kernels"
CPU = Path("/proc/cpuinfo")

pytestmark = pytest.mark.skipif(
    not (shutil.which("g++") and CPU.exists() and "avx2" in CPU.read_text()),
    reason="the kernels need Linux, AVX2 and g++",
)


def distance(found, expected):
    return np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected)


def test_a_step_gives_the_loss_gradients_and_statistics_of_keras(monkeypatch):
    monkeypatch.syspath_prepend(KERNELS)
    network = runpy.run_path(str(KERNELS / "train.py"))["Network"]
    with np.load(SAMPLE) as file:
        x = np.pad(file["x_test"][:128].reshape(-1, 28, 28, 1), [(0, 0), (2, 2), (2, 2), (0, 0)])
        x, y = x * np.array([1, 0.8, 0.5], "float32"), file["y_test"][:128]

    def step(wrap):
        model = zoo.hwcc19(weights="cifar10")
        with tf.GradientTape() as tape:
            scores = wrap(model)(tf.constant(x), training=True)
            loss = tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(y, scores))
        # Normalisation undoes this bias, so its gradient is zero.
        weights = [w for w in model.trainable_weights if w.path != "block1/bias"]
        return loss, tape.gradient(loss, weights), model.non_trainable_weights

    (loss, gradients, moving), expected = step(network), step(lambda model: model)
    assert distance(loss, expected[0]) < 1e-3
    # In float16, a few units land on the other side of a ReLU or a pool.
    assert max(map(distance, gradients, expected[1])) < 0.15
    assert max(map(distance, moving, expected[2])) < 2e-3
