"""The ImageNet networks, with a thin checkpoint in the place of timm's."""

import dataclasses
import functools
import hashlib
import re
import shutil
from pathlib import Path
from unittest import mock

import huggingface_hub.constants
import keras
import numpy as np
import pytest
import safetensors.numpy
import timm_checkpoint
from PIL import Image

import keras_highway
from keras_highway import zoo
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.zoo import transfer
from keras_highway.zoo.weights import hub, pretrained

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
    monkeypatch.setattr(pretrained, "REGISTERED", [thin])
    download = mock.Mock(return_value=str(checkpoint))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return download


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
    fake_hub.assert_called_once_with(
        "timm/resnet18.a1_in1k", "model.safetensors", revision=pretrained.REGISTERED[0].revision
    )


@pytest.mark.parametrize(
    "error", [ConnectionError("no route\nto host"), OSError(30, "Read-only file system")]
)
def test_a_failed_download_gives_the_librarys_own_error_in_one_line(fake_hub, error):
    fake_hub.side_effect = error
    cause = re.escape(str(error).splitlines()[0])
    with pytest.raises(UserError, match=rf"^cannot download .*a1_in1k \({cause}\).*its path.*$"):
        zoo.hwgc_resnet18(weights="imagenet")


ON_THE_HUB = [record for record in pretrained.REGISTERED if isinstance(record, hub.HubWeights)]


@pytest.mark.parametrize("record", ON_THE_HUB, ids=lambda record: record.model)
def test_a_cached_file_is_found_offline(record, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    download = functools.partial(huggingface_hub.hf_hub_download, cache_dir=tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    cache = tmp_path / f"models--{record.repository.replace('/', '--')}"
    (snapshot := cache / "snapshots" / record.revision).mkdir(parents=True)
    (snapshot / hub.FILE).touch()
    assert record.file() == str(snapshot / hub.FILE)


def test_an_unknown_model_is_named_before_its_weights():
    with pytest.raises(UserError, match="unknown model 'efficientnet_b0'"):
        keras_highway.train("efficientnet_b0", weights="imagenet")


def test_another_timm_file_is_read_as_its_config_says(tmp_path):
    path = timm_checkpoint.write(tmp_path / "model.safetensors", classes=2)
    inputs = {"input_size": [3, 160, 176], "crop_pct": 0.875, "mean": [0.5] * 3, "std": [0.5] * 3}
    timm_checkpoint.write_config(path, inputs=inputs, label_names=["ant", "bee"])
    spec = ModelSpec(zoo.hwgc_resnet18(weights=path, classifier_activation=None))
    assert (spec.shape, spec.crop, spec.task.names) == ((160, 176, 3), 0.875, ("ant", "bee"))
    same = 255 * ((PIXELS / 127.5 - 1) * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406])
    np.testing.assert_allclose(spec.model(PIXELS), timm_checkpoint.logits(path, same), atol=1e-4)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architecture": "resnetblur18"}, "architecture 'resnetblur18'"),
        ({"model_args": {"act_layer": "silu"}}, "model_args"),
        ({"global_pool": "max"}, "global_pool 'max'"),
        ({"inputs": {"crop_mode": "squash"}}, "crop_mode 'squash'"),
        ({"inputs": {"input_size": None}}, "config.json cannot be read"),
    ],
)
def test_a_timm_variant_with_the_same_tensors_is_refused(checkpoint, tmp_path, config, message):
    timm_checkpoint.write_config(path := Path(shutil.copy(checkpoint, tmp_path)), **config)
    with pytest.raises(UserError, match=message):
        zoo.hwgc_resnet18(weights=path)


def test_only_the_named_weights_need_no_config(checkpoint, tmp_path, request):
    path = shutil.copy(checkpoint, tmp_path)
    with pytest.raises(UserError, match=r"put the config\.json from its timm repository"):
        zoo.hwgc_resnet18(weights=path)
    request.getfixturevalue("fake_hub")
    assert transfer.read("hwgc_resnet18", path).description.crop == 0.95


def test_another_file_fails_the_checksum(fake_hub, tmp_path):
    other = timm_checkpoint.write(tmp_path / "other.safetensors", classes=999)
    fake_hub.return_value = str(other)
    with pytest.raises(UserError, match="checksum"):
        zoo.hwgc_resnet18(weights="imagenet")


def test_files_that_do_not_fit_are_refused(checkpoint, tmp_path):
    timm_checkpoint.write_config(tmp_path / "cut.safetensors")
    (cut := tmp_path / "cut.safetensors").write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(UserError, match="not a readable safetensors"):
        zoo.hwgc_resnet18(weights=cut)
    tensors = safetensors.numpy.load_file(checkpoint) | {"layer1.0.se.fc1.bias": np.zeros(1)}
    safetensors.numpy.save_file(tensors, other := tmp_path / "se.safetensors")
    with pytest.raises(UserError, match="not a plain ResNet"):
        zoo.hwgc_resnet18(weights=other)
    with pytest.raises(UserError, match="architecture 'resnet18', but hwgc_resnet34 needs"):
        zoo.hwgc_resnet34(weights=checkpoint)
    timm_checkpoint.write_config(path := Path(shutil.copy(checkpoint, tmp_path)), "resnet34")
    with pytest.raises(UserError, match="do not fit"):
        zoo.hwgc_resnet34(weights=path)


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
