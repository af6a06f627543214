"""The ImageNet networks, with a thin checkpoint in the place of timm's."""

import dataclasses
import hashlib
from unittest import mock

import huggingface_hub
import keras
import numpy as np
import pytest
import safetensors.numpy
import timm_checkpoint
from PIL import Image

import keras_highway
from keras_highway import zoo
from keras_highway.errors import UserError
from keras_highway.zoo import hub, pretrained

PIXELS = np.random.default_rng(1).integers(0, 256, (2, 46, 37, 3)).astype("float32")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return timm_checkpoint.write(tmp_path_factory.mktemp("timm") / "model.safetensors")


@pytest.fixture
def fake_hub(checkpoint, monkeypatch):
    """An empty cache, and a hub that has the thin checkpoint."""
    sha256 = hashlib.sha256(checkpoint.read_bytes()).hexdigest()
    real = pretrained.available("hwgc_resnet18")["imagenet"]
    thin = dataclasses.replace(real, sha256=sha256, architecture={"width": 1 / 16})
    monkeypatch.setattr(pretrained, "_REGISTERED", [thin])
    calls = mock.Mock()
    calls.try_to_load_from_cache.return_value = None
    calls.hf_hub_download.return_value = str(checkpoint)
    for name in ("try_to_load_from_cache", "get_hf_file_metadata", "hf_hub_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(calls, name))
    return calls


@pytest.mark.parametrize(
    "arguments", [{"block": "residual"}, {}, {"n": 0.5, "m": 2, "gate_bias": 3}]
)
def test_logits_are_pytorchs_at_any_size(checkpoint, arguments):
    model = zoo.hwgc_resnet18(weights=checkpoint, classifier_activation=None, **arguments)
    assert model.input_shape == (None, 224, 224, 3)
    np.testing.assert_allclose(model(PIXELS), timm_checkpoint.logits(checkpoint, PIXELS), atol=1e-4)


def test_bottlenecks_give_pytorchs_logits(tmp_path):
    path = timm_checkpoint.write(tmp_path / "50.safetensors", (3, 4, 6, 3), True, 7, filters=2)
    model = zoo.hwgc_resnet50(weights=path, classifier_activation=None)
    np.testing.assert_allclose(model(PIXELS), timm_checkpoint.logits(path, PIXELS), atol=1e-3)


def test_predict_names_imagenets_classes(fake_hub, checkpoint, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), "uint8")
    Image.fromarray(pixels).save(tmp_path / "a.png")
    [row] = keras_highway.predict("hwgc_resnet18:imagenet", tmp_path / "a.png")
    assert row.label == hub.CLASS_NAMES[timm_checkpoint.logits(checkpoint, pixels[None]).argmax()]
    assert (hub.CLASS_NAMES[1], len(set(hub.CLASS_NAMES))) == ("goldfish", 1000)
    fake_hub.hf_hub_download.assert_called_once_with("timm/resnet18.a1_in1k", "model.safetensors")


def test_no_network_is_one_line_unless_the_file_is_cached(fake_hub, checkpoint):
    fake_hub.get_hf_file_metadata.side_effect = ConnectionError("no\nroute")
    with pytest.raises(UserError, match=r"^cannot download .*resnet18\.a1_in1k.*give its path.*$"):
        zoo.hwgc_resnet18(weights="imagenet")
    fake_hub.try_to_load_from_cache.return_value = str(checkpoint)
    assert "conv20" in pretrained.find("hwgc_resnet18:imagenet").arrays()
    fake_hub.hf_hub_download.assert_not_called()


def test_another_file_fails_the_checksum(fake_hub, tmp_path):
    other = timm_checkpoint.write(tmp_path / "other.safetensors", classes=999)
    fake_hub.hf_hub_download.return_value = str(other)
    with pytest.raises(UserError, match="checksum"):
        zoo.hwgc_resnet18(weights="imagenet")


def test_files_that_do_not_fit_are_refused(checkpoint, tmp_path):
    (cut := tmp_path / "cut.safetensors").write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(UserError, match="not a readable safetensors"):
        zoo.hwgc_resnet18(weights=cut)
    tensors = safetensors.numpy.load_file(checkpoint) | {"layer1.0.se.fc1.bias": np.zeros(1)}
    safetensors.numpy.save_file(tensors, other := tmp_path / "se.safetensors")
    with pytest.raises(UserError, match="not a plain ResNet"):
        zoo.hwgc_resnet18(weights=other)
    with pytest.raises(UserError, match="do not fit"):
        zoo.hwgc_resnet34(weights=checkpoint)


def test_trained_gates_are_never_dropped(checkpoint, tmp_path):
    zoo.hwgc_resnet18(weights=checkpoint).save(path := tmp_path / "gated.keras")
    with pytest.raises(UserError, match="block1 that this model lacks"):
        zoo.hwgc_resnet18(weights=path, block="residual")


def test_small_weights_without_their_top_run_on_any_size(tmp_path):
    model = zoo.hwcc19(weights="cifar10", include_top=False)
    sized = zoo.hwcc19(weights="cifar10", include_top=False, input_shape=PIXELS.shape[1:])
    assert model.input_shape == (None, 32, 32, 3)
    np.testing.assert_allclose(model(PIXELS), sized(PIXELS), atol=1e-5)
    keras.Sequential([keras.Input((64, 64, 3)), model]).save(tmp_path / "outer.keras")
    assert keras.saving.load_model(tmp_path / "outer.keras").output_shape == (None, 5, 5, 256)
    assert [tuple(x.shape[1:3]) for x in zoo.pyramid(model)(PIXELS)][:2] == [(46, 37), (23, 18)]


def test_other_classes_get_a_new_head_and_grey_a_summed_kernel():
    colour = zoo.hwcc19(weights="cifar10")
    model = zoo.hwcc19(weights="cifar10", classes=5, input_shape=(32, 32, 1))
    for name, axis in (("conv1", 2), ("conv2", ())):
        wanted = colour.get_layer(name).get_weights()[0].sum(axis, keepdims=True)
        np.testing.assert_allclose(model.get_layer(name).get_weights()[0], wanted)
    [row] = keras_highway.predict(model, np.full((1, 32, 32, 1), 99, "uint8"))
    assert row.label in "01234"
