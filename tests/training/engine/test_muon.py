"""Muon against NumPy's singular value decomposition and Keras's Adam."""

import keras
import numpy as np
import pytest

from keras_highway.training.engine.adam import Adam
from keras_highway.training.engine.muon import Muon


def flattened_spectrum(matrix):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert 0.65 < values.min() < values.max() < 1.25
    return (left * values) @ right


@pytest.mark.parametrize("shape", [(3, 3, 4, 6), (1, 1, 3, 8), (5, 2, 4)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 1e-2)])
def test_a_kernel_follows_its_orthogonalised_momentum(shape, dtype, tolerance):
    random = np.random.default_rng(0)
    expected, momentum = random.normal(size=shape), 0
    kernel = keras.Variable(expected, dtype="float32")
    optimizer = Muon(0.1, beta_1=0.8, weight_decay=0.5, orthogonal_dtype=dtype)
    for gradient in random.normal(size=(3, *shape)):
        optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [kernel])
        momentum = 0.8 * momentum + gradient
        step = flattened_spectrum((gradient + 0.8 * momentum).reshape(-1, shape[-1]))
        step *= 0.2 * np.sqrt(max(step.shape))
        expected = expected * (1 - 0.1 * 0.5) - 0.1 * step.reshape(shape)
    np.testing.assert_allclose(kernel.numpy(), expected, atol=tolerance)


def test_other_weights_follow_adam_and_a_zero_gradient_moves_nothing():
    moved = []
    for optimizer in (Muon(0.1), Adam(0.1)):
        random = np.random.default_rng(0)
        weights = [keras.Variable(np.ones(shape, "float32")) for shape in [(3,), (3, 2), (1, 3, 2)]]
        for _ in range(3):
            gradients = [random.normal(size=3), random.normal(size=(3, 2)), np.zeros((1, 3, 2))]
            optimizer.apply([keras.ops.convert_to_tensor(g, "float32") for g in gradients], weights)
        moved.append(np.concatenate([weight.numpy().ravel() for weight in weights]))
    np.testing.assert_array_equal(*moved)
