"""Training on JAX, with TensorFlow absent, and on PyTorch."""

import importlib.util
import os
import subprocess
import sys

import keras
import numpy as np
import pytest

from keras_highway import train

ON_JAX = """
import sys
sys.modules["tensorflow"] = None
import numpy as np
import keras_highway

data = np.load("data.npz")
x, y = data["x"], data["y"]
settings = {"epochs": 2, "batch_size": 24, "flip": True, "shift": 1, "dropout": 0.1}
highway = keras_highway.train("hwcc19", (x, y), "hwcc19", width=0.05, **settings)
zlin = keras_highway.train(
    "zlin", (x, y), "zlin", units=16, bottleneck=4, components=8, pretrain_epochs=1, **settings
)
assert highway.history[1]["loss"] < highway.history[0]["loss"]
np.savez("y.npz", hwcc19=highway.model.predict(x[:8]), zlin=zlin.model.predict(x[:8]))

gated = {"units": 8, "block": "hwgc", "components": 8}
start = keras_highway.zoo.mlp(input_shape=x.shape[1:], classes=3, **gated)
start.save("start.keras")
keras_highway.train(start, (x, y), "mlp", epochs=2, batch_size=24, optimizer="sgd", shift=1)
"""


def test_jax_trains_as_tensorflow_does_and_its_models_load_here(images, tmp_path):
    x, y = images
    np.savez(tmp_path / "data.npz", x=x, y=y)
    environment = os.environ | {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling is nearly all of the time.
    subprocess.run([sys.executable, "-c", ON_JAX], cwd=tmp_path, env=environment, check=True)
    for name, expected in np.load(tmp_path / "y.npz").items():
        model = keras.saving.load_model(tmp_path / name / "model.keras")
        np.testing.assert_allclose(model(x[:8]), expected, atol=1e-4)

    start = keras.saving.load_model(tmp_path / "start.keras")
    here = train(start, (x, y), recipe=tmp_path / "mlp" / "recipe.toml", precision="float32").model
    there = keras.saving.load_model(tmp_path / "mlp" / "model.keras")
    np.testing.assert_allclose(here(x), there(x), atol=1e-4)


ON_TORCH = """
import numpy as np
import keras_highway

data = np.random.default_rng(0).standard_normal((40, 6)), np.arange(40) % 2
runs = [keras_highway.train("mlp", data, units=8, dropout=0.5, epochs=2) for _ in range(2)]
np.testing.assert_equal(*(run.model.get_weights() for run in runs))
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_on_torch_the_seed_decides_the_dropout_masks():
    environment = os.environ | {"KERAS_BACKEND": "torch"}
    subprocess.run([sys.executable, "-c", ON_TORCH], env=environment, check=True)
