"""Training on JAX, with TensorFlow absent."""

import os
import subprocess
import sys

import keras
import numpy as np
import pandas as pd

from keras_highway import predict_frame, train, zoo
from keras_highway.zoo import registry
from keras_highway.zoo.families.mobilenet import Inverted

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


def jax_only():
    # Compiling is nearly all of the time.
    quick = {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    return os.environ | {"KERAS_BACKEND": "jax", **quick}


def test_jax_trains_as_tensorflow_does_and_its_models_load_here(images, tmp_path):
    x, y = images
    np.savez(tmp_path / "data.npz", x=x, y=y)
    subprocess.run([sys.executable, "-c", ON_JAX], cwd=tmp_path, env=jax_only(), check=True)
    for name, expected in np.load(tmp_path / "y.npz").items():
        model = keras.saving.load_model(tmp_path / name / "model.keras")
        np.testing.assert_allclose(model(x[:8]), expected, atol=1e-4)

    start = keras.saving.load_model(tmp_path / "start.keras")
    here = train(start, (x, y), recipe=tmp_path / "mlp" / "recipe.toml", precision="float32").model
    there = keras.saving.load_model(tmp_path / "mlp" / "model.keras")
    np.testing.assert_allclose(here(x), there(x), atol=1e-4)


SMALL = {
    "hwgc_resnet18": {"blocks": (1,), "stages": (8,)},
    "densenet40": {"layers": (1,)},
    "zlin_table": {"units": 8, "bottleneck": 4, "members": 2},
    "vit_small": {"depth": 1, "width": 1 / 32},
    "mobilenet_v4": {"layout": (Inverted(0, 64, 3, 64, 2),), "width": 1 / 16},
}
"""A model of each family that `ON_JAX` lacks, cut short because compiling is slow."""

OTHER_FAMILIES = f"""
import dataclasses, sys
sys.modules["tensorflow"] = None
import numpy as np, pandas as pd
import keras_highway
from keras_highway.zoo import factory, registry
from keras_highway.zoo.families.mobilenet import Inverted

random, y = np.random.default_rng(0), np.arange(24) % 2
images = random.integers(256, size=(24, 32, 32, 3), dtype="uint8")
table = pd.DataFrame(dict(size=np.where(y, random.random(24), np.nan), sold=np.where(y, "y", "n")))
table["town"] = pd.Categorical(list("abcdefghijklmnopqrabcdef"))  # Enough for an embedding.
for name, small in {SMALL}.items():
    family = dataclasses.replace(registry.entry(name).architecture, **small)
    factory.register("small_" + name, family)
    x, settings = (table, dict(folds=0)) if "table" in name else (images, dict(optimizer="sgd"))
    model = keras_highway.train("small_" + name, (x, y), epochs=1, validation=0, **settings).model
    model.save(name + ".keras")
    pd.to_pickle((x, keras_highway.predict_frame(model, x)["probability_1"]), name + ".pickle")
"""


def test_each_other_family_trains_on_jax_and_predicts_as_on_tensorflow(tmp_path):
    def families(names):
        return {type(registry.entry(name).architecture).__module__ for name in names}

    assert families([*SMALL, "hwcc19", "zlin", "mlp", "vit_mobilenet"]) == families(
        zoo.list_models()
    )
    subprocess.run([sys.executable, "-c", OTHER_FAMILIES], cwd=tmp_path, env=jax_only(), check=True)
    for name in SMALL:
        x, expected = pd.read_pickle(tmp_path / f"{name}.pickle")
        here = predict_frame(tmp_path / f"{name}.keras", x)["probability_1"]
        np.testing.assert_allclose(here, expected, atol=1e-4)
