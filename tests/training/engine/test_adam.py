import keras
import numpy as np
import pytest

from keras_highway.training.engine.adam import Adam


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_steps_follow_the_equations(dtype):
    random = np.random.default_rng(0)
    expected = random.standard_normal((5, 3))
    weights = keras.Variable(expected, dtype=dtype)
    optimizer = Adam(0.1, 0.8, 0.9, weight_decay=0.5)
    mean = square = 0
    for step in range(1, 5):
        gradient = random.standard_normal((5, 3))
        optimizer.apply([keras.ops.convert_to_tensor(gradient, dtype)], [weights])
        mean, square = 0.8 * mean + 0.2 * gradient, 0.9 * square + 0.1 * gradient**2
        change = mean / (1 - 0.8**step) / np.sqrt(square / (1 - 0.9**step))
        expected = expected * (1 - 0.1 * 0.5) - 0.1 * change
    np.testing.assert_allclose(weights.numpy(), expected, atol=1e-4)
