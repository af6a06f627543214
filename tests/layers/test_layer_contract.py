"""Every layer through config, clone, save, XLA and mixed precision."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_highway import layers

GATE = {"n": 0.3, "m": 2.0, "kernel_size": 3, "gate_bias": 1.0, "max_norm": 2.0}
ARGUMENTS = {
    "HighwayGate": GATE,
    "HWGCBlock": GATE,
    "HWCCBlock": {"filters": 3, "compression_size": 3, **GATE},
    "HighwayBlock": {"kernel_size": 3, "gate_bias": -1.0},
    "ZeroBiasReLU": {"units": 3, "threshold": 0.4},
    "LinearBottleneck": {"units": 3, "use_bias": True},
    "ContrastNormalization": {},
    "PCAWhitening": {"variance": 0.9, "components": 3},
}
X = np.random.default_rng(0).standard_normal((2, 5, 4)).astype("float32")


def applied(name, x, **more):
    layer = getattr(layers, name)(**ARGUMENTS[name], name=name, **more)
    if name == "PCAWhitening":
        layer.adapt(X.reshape(-1, 4))
    return keras.tree.flatten(layer([x, x * x] if name.endswith("Block") else x))[-1]


def model_of(names, **more):
    keras.utils.set_random_seed(0)
    x = keras.Input(X.shape[1:])
    return keras.Model(x, [applied(name, x, **more) for name in names])


@pytest.mark.parametrize("name", layers.__all__)
def test_a_clone_keeps_every_setting(name):
    model = model_of([name], trainable=False)
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    assert clone.get_layer(name).get_config().items() >= ARGUMENTS[name].items()
    assert not clone.trainable_weights
    np.testing.assert_array_equal(clone(X), model(X))
    assert model(X).shape[1:] == model.outputs[0].shape[1:]


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_is_close_to_float32(policy):
    full, mixed = model_of(layers.__all__), model_of(layers.__all__, dtype=policy)
    mixed.set_weights(full.get_weights())
    assert {weight.dtype for weight in mixed.weights} == {"float32"}
    for low, high in zip(mixed(X), full(X), strict=True):
        assert low.dtype.name == policy.removeprefix("mixed_")
        np.testing.assert_allclose(tf.cast(low, "float32"), high, atol=0.06, rtol=0.02)


def test_xla_gives_the_same_results():
    model = model_of(layers.__all__)
    for compiled, eager in zip(tf.function(model, jit_compile=True)(X), model(X), strict=True):
        np.testing.assert_allclose(compiled, eager, atol=1e-5)


LOAD = """
import os, random, sys
import keras, numpy as np

def state():
    return keras.config.dtype_policy().name, random.getstate(), dict(os.environ)

before = state()
import keras_highway
assert state() == before

model = keras.saving.load_model("model.keras", safe_mode=True)
assert not model.trainable_weights and model.get_layer("HWCCBlock").gate.n == 0.3
np.savez("y.npz", *model(np.load("x.npy")))
"""


def test_importing_the_package_suffices_to_load_and_changes_nothing_global(tmp_path):
    model = model_of(layers.__all__, trainable=False)
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", X)
    subprocess.run([sys.executable, "-c", LOAD], cwd=tmp_path, check=True)
    for loaded, saved in zip(np.load(tmp_path / "y.npz").values(), model(X), strict=True):
        np.testing.assert_allclose(loaded, saved, atol=1e-6)
