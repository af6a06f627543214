"""`vit_small` and `mobilenet_v4`, cut short, against what PyTorch would compute, in NumPy."""

import functools
import importlib

import keras
import numpy as np
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from short_backbones import NORM, TENSORS, UNITS, install

import keras_highway
from keras_highway import zoo
from keras_highway.diagnostics import cost
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.serving.formats import FORMATS
from keras_highway.serving.network import Network
from keras_highway.training import plan
from keras_highway.tuning import space

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (24, 42, 28, 3), "uint8")
LABELS = np.arange(24) % 3


def standardised(pixels):
    return ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)


def vit_tokens(pixels, t=TENSORS["vit_small"]):
    def linear(x, name):
        return x @ t[f"{name}.weight"].T + t[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * t[f"{name}.weight"] + t[f"{name}.bias"]

    patches = sliding_window_view(standardised(pixels), (14, 14), (2, 3))[:, :, ::14, ::14]
    x = np.einsum("bihwyx,oiyx->bhwo", patches, t["patch_embed.proj.weight"])
    planes = map(Image.fromarray, t["pos_embed"][0, 1:].T.reshape(12, 37, 37).copy())
    positions = np.dstack([p.resize(x.shape[2:0:-1], Image.Resampling.BICUBIC) for p in planes])
    x = (x + t["patch_embed.proj.bias"] + positions).reshape(len(x), -1, 12)
    x = np.hstack([(t["cls_token"] + t["pos_embed"][:, :1]).repeat(len(x), 0), x])
    for b in ("blocks.0", "blocks.1"):
        qkv = linear(norm(x, f"{b}.norm1"), f"{b}.attn.qkv").reshape(len(x), -1, 3, 6, 2)
        q, k, v = qkv.transpose(2, 0, 3, 1, 4)
        shares = scipy.special.softmax(np.einsum("bhqd,bhkd->bhqk", q, k) / 2**0.5, -1)
        mixed = np.einsum("bhqk,bhkd->bqhd", shares, v).reshape(x.shape)
        x = x + linear(mixed, f"{b}.attn.proj") * t[f"{b}.ls1.gamma"]
        z = linear(norm(x, f"{b}.norm2"), f"{b}.mlp.fc1")
        x = x + linear(z * scipy.special.ndtr(z), f"{b}.mlp.fc2") * t[f"{b}.ls2.gamma"]
    return norm(x, "norm")


def mobilenet_logits(pixels, t=TENSORS["mobilenet_v4"]):
    def unit(x, step):
        conv, norm, (*_, size), stride, relu = step
        x = np.pad(x, [(0, 0)] * 2 + [(size // 2, size // 2)] * 2)
        x = sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]
        rule = "bohwyx,oiyx->bohw" if "dw_" in conv else "bihwyx,oiyx->bohw"
        weight, bias, mean, variance = (t[f"{norm}.{part}"][:, None, None] for part in NORM)
        x = (np.einsum(rule, x, t[f"{conv}.weight"]) - mean) / np.sqrt(variance + 1e-5)
        return (x * weight + bias).clip(0 if relu else -np.inf)

    x = functools.reduce(unit, UNITS[:6], standardised(pixels))
    x = x + functools.reduce(unit, UNITS[6:9], x)
    x = unit(x.mean(axis=(2, 3), keepdims=True), UNITS[9])[:, :, 0, 0]
    return x @ t["classifier.weight"].T + t["classifier.bias"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    return install(tmp_path, monkeypatch)


@pytest.mark.parametrize("gates", [{}, {"block": "hwgc", "n": 0.5, "gate_bias": 2}])
def test_outputs_are_pytorchs_at_any_size(gates):
    vit = zoo.vit_small(weights="dinov2", **gates)
    mobilenet = zoo.mobilenet_v4(weights="imagenet", classifier_activation=None, **gates)
    for x in (PIXELS[:2], np.tile(PIXELS[:2, :14], (1, 1, 19, 1))):  # 38 patches enlarge the 37.
        np.testing.assert_allclose(vit(x), vit_tokens(x)[:, 0], atol=1e-4)
        np.testing.assert_allclose(mobilenet(x), mobilenet_logits(x), atol=1e-4)
    assert ModelSpec(vit).task.name == "embedding"
    assert all(hasattr(x.get_layer("block1"), "gate") == bool(gates) for x in (vit, mobilenet))


def test_the_joined_model_has_the_features_of_both():
    mobilenet = zoo.mobilenet_v4(weights="imagenet", include_top=False, pooling="avg")
    expected = np.hstack([vit_tokens(PIXELS)[:, 0], mobilenet(PIXELS)])
    joined = zoo.vit_mobilenet(weights="dinov2_imagenet")
    np.testing.assert_allclose(joined(PIXELS), expected, atol=1e-4)


def test_feature_maps():
    expected = vit_tokens(PIXELS)[:, 1:].reshape(-1, 3, 2, 12)
    body = zoo.vit_small(weights="dinov2", include_top=False, input_shape=(None, None, 3))
    np.testing.assert_allclose(body.predict(PIXELS, verbose=0), expected, atol=1e-4)
    [found] = keras.tree.flatten(zoo.pyramid(zoo.vit_small(weights="dinov2", classes=2))(PIXELS))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert body(PIXELS[:, :15, :5]).shape[1:3] == (2, 1)
    maps = zoo.pyramid(zoo.mobilenet_v4(weights="imagenet", include_top=False))(PIXELS)
    assert [tuple(x.shape[1:3]) for x in maps] == [(21, 14), (11, 7), (6, 4)]


def test_attention_counts_as_multiply_adds():
    block = 17 * 12 * 12 * (3 + 1 + 4 + 4) + 2 * 17 * 17 * 12
    assert cost.multiply_adds(zoo.vit_small(weights="dinov2")) == 16 * 14 * 14 * 3 * 12 + 2 * block


def test_only_the_named_file_is_read_from_a_path(files):
    model = zoo.vit_small(weights=files["vit_small"])
    np.testing.assert_allclose(model(PIXELS), vit_tokens(PIXELS)[:, 0], atol=1e-4)
    with pytest.raises(UserError, match="the only file of timm's that vit_small reads"):
        zoo.vit_small(weights=files["mobilenet_v4"])


def test_each_backbone_gets_its_own_defaults():
    def recipe(model, **settings):
        return plan.plan(model, (PIXELS, LABELS), settings=settings)[0]

    frozen = recipe("vit_small", weights="dinov2")
    assert frozen.head_first and not frozen.epochs
    assert set(space.default(frozen)) == {"head_penalty"}
    assert recipe("vit_small", weights="dinov2", task="embedding").epochs
    own = keras.Sequential([zoo.vit_small(weights="dinov2"), keras.layers.Dense(3, "softmax")])
    assert recipe(own).learning_rate == frozen.learning_rate < 1e-4
    recovery = plan.plan(own, (PIXELS, LABELS), compressed="convolutional")[0]
    assert (recovery.optimizer, recovery.learning_rate) == ("adamw", frozen.learning_rate)
    mobilenet = recipe("mobilenet_v4", weights="imagenet")
    assert mobilenet.freeze_batch_norm and not mobilenet.epochs and mobilenet.learning_rate < 1e-4


def test_fine_tuning_mobilenet_keeps_its_batch_normalisation():
    settings = {"weights": "imagenet", "epochs": 1, "image_size": 16, "validation": 0}
    model = keras_highway.train("mobilenet_v4", (PIXELS, LABELS), **settings).model
    stored = TENSORS["mobilenet_v4"]
    expected = [stored[f"norm_head.{part}"] for part in NORM]
    np.testing.assert_array_equal(model.get_layer("top_bn").get_weights(), expected)
    kernel = model.get_layer("top_dense").get_weights()[0]
    assert 0 < np.abs(kernel - stored["conv_head.weight"][:, :, 0, 0].T).max() < 1e-3


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_the_transformer_converts(format, tmp_path):
    model = zoo.vit_small(weights="dinov2", input_shape=PIXELS.shape[1:])
    path = tmp_path / FORMATS[format].file
    writer = importlib.import_module(f"keras_highway.serving.formats.{format}")
    writer.write(Network(ModelSpec(model)), path, "float32", [])
    runtime = importlib.import_module(f"keras_highway.serving.runtimes.{format}").Runtime(path, 1)
    [found] = runtime.run({"images": PIXELS.astype("float32")}).values()
    expected = vit_tokens(PIXELS)[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)
