"""The whitening first layer, the identities after it, and the biases' own rate."""

import json
import shutil

import keras
import numpy as np
import pytest
from keras import layers

from keras_highway import UserError, train
from keras_highway.training import plan
from keras_highway.training.config import defaults, recipe_files
from keras_highway.tuning import search, tuner

ONE_STEP = {"epochs": 1, "batch_size": 96, "validation": 0, "precision": "float32"}
HEAD_START = recipe_files.read("default-head-start")
PLAIN = {"whiten_patches": False, "bias_boost": 1}


@pytest.fixture(autouse=True)
def few_images_are_enough(monkeypatch):
    monkeypatch.setattr(defaults, "FAST_START_EXAMPLES", 80)


def small_model(filters):
    images = keras.Input((15, 15, 3))
    x = layers.Conv2D(filters, 3, 3, name="first")(layers.Rescaling(1 / 255)(images))
    x = layers.ReLU()(layers.BatchNormalization(name="norm")(x))
    return keras.Model(images, layers.Dense(3, "softmax")(layers.GlobalMaxPooling2D()(x)))


@pytest.mark.parametrize(("filters", "grey", "components"), [(60, 0, 27), (10, 0, 5), (60, 1, 9)])
def test_the_first_layer_gives_white_pairs_and_does_not_learn(images, filters, grey, components):
    x, y = images
    x = x[..., :1].repeat(3, axis=-1) if grey else x
    model = small_model(filters)
    first = model.get_layer("first")
    before = np.array(first.kernel)
    train(model, (x, y), whiten_patches=True, **ONE_STEP)
    outputs = np.array(first(x.astype("float32") / 255)).reshape(-1, filters)
    positive, negative = (outputs[:, sign : 2 * components : 2] for sign in (0, 1))
    np.testing.assert_allclose(np.cov(positive.T), np.eye(components), atol=1e-3)
    np.testing.assert_allclose(negative, -positive, atol=1e-4)
    left_over = np.s_[..., 2 * components :]
    np.testing.assert_array_equal(np.array(first.kernel)[left_over], before[left_over])
    assert first.trainable


def test_a_model_without_a_convolution_is_refused(vectors):
    with pytest.raises(UserError, match="whiten_patches=False"):
        train("mlp", vectors, whiten_patches=True)


@pytest.mark.parametrize(("size", "filters"), [(1, 6), (2, 4), (3, 9)])
def test_later_convolutions_start_by_passing_their_input_on(images, size, filters):
    later = layers.Conv2D(filters, size, padding="same", name="later")
    grouped = layers.Conv2D(filters, 3, groups=filters)
    body = [keras.Input((15, 15, 3)), first := layers.Conv2D(6, 3), later, grouped]
    model = keras.Sequential([*body, layers.GlobalMaxPooling2D(), layers.Dense(3, "softmax")])
    x = np.random.default_rng(0).normal(size=(2, 5, 5, 6)).astype("float32")
    expected, kept = np.array(later(x)), [layer.get_weights() for layer in (first, grouped)]
    own = np.s_[..., : min(filters, 6)]
    expected[own] = 0.3 * expected[own] + np.sqrt(1.82) * x[own]
    train(model, images, identity_start=True, epochs=0, validation=0)
    np.testing.assert_allclose(later(x), expected, atol=1e-5)
    np.testing.assert_equal([layer.get_weights() for layer in (first, grouped)], kept)


def test_a_model_with_one_convolution_is_refused_the_identities(images, tmp_path):
    with pytest.raises(UserError, match="identity_start=False"):
        train(small_model(4), images, tmp_path, identity_start=True)
    assert not (tmp_path / "recipe.toml").exists()


def test_trained_weights_are_not_started_again(images, tmp_path):
    first = train("hwcc19", images, tmp_path, width=0.125, epochs=0, **PLAIN).model
    again = train(
        "hwcc19", images, weights=str(tmp_path), epochs=0, identity_start=True, **HEAD_START
    ).model
    for name in ("conv1", "conv2"):
        np.testing.assert_array_equal(*(m.get_layer(name).kernel for m in (first, again)))


def test_only_the_biases_of_normalisation_get_the_boost(images):
    model = small_model(4)
    watched = [model.get_layer("norm").beta, model.get_layer("norm").gamma, model.layers[-1].bias]
    before = list(map(np.array, watched))
    train(model, images, learning_rate=0.01, bias_boost=5, **ONE_STEP)
    # Adam's first step moves a weight by the rate.
    steps = [np.abs(np.array(now) - was).max() for now, was in zip(watched, before, strict=True)]
    np.testing.assert_allclose(steps, [0.05, 0.01, 0.01], rtol=0.02)


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("hwcc19", {}, True),
        ("hwcc19", {"optimizer": "sgd"}, False),
        ("hwcc19", {"batch_norm": False}, False),
        ("hwcc19", {"weights": "cifar10"}, False),
        ("hwcc19", {"limit": 60}, False),
        ("resnet110", {}, False),
    ],
)
def test_which_runs_get_it_by_default(images, model, settings, expected):
    recipe, _ = plan.plan(model, images, settings=settings)
    assert {recipe.whiten_patches, recipe.bias_boost > 1} == {expected}
    assert not recipe.identity_start


@pytest.mark.parametrize(
    ("side", "task", "shift"),
    [(32, "classification", 2), (31, "classification", 0), (32, "regression", 0)],
)
def test_only_classes_of_larger_images_are_shifted(side, task, shift):
    data = np.zeros((96, 40, side, 3), "uint8"), np.arange(96) % 3
    recipe, _ = plan.plan("hwcc19", data, settings={"task": task})
    assert (recipe.shift, recipe.whiten_patches) == (shift, True)


@pytest.mark.parametrize("newer", [[], list(PLAIN)])
def test_a_stopped_run_keeps_the_defaults_that_it_began_with(images, tmp_path, newer, monkeypatch):
    monkeypatch.setattr(defaults, "LEAST_SHIFTED_SIDE", 15)
    settings = {"width": 0.125, "epochs": 0, "split_by": "position"}
    plain = {key: PLAIN[key] for key in newer}
    old = {"shift": 0} if newer else {}
    first = train("hwcc19", images, tmp_path / "run", **settings, **plain, **old)
    for name in ("metrics.json", "model.keras", "model_card.md", "seen.npz"):
        (tmp_path / "run" / name).unlink(missing_ok=True)
    shutil.rmtree(tmp_path / "run/.keras-highway")  # Earlier releases kept no checksums.
    stored = tmp_path / "run/recipe.toml"
    lines = stored.read_text().splitlines()
    text = "\n".join(line for line in lines if not line.startswith(tuple(plain)))
    stored.write_text(text.replace("format = 3", "format = 1"))
    from_file = train(None, images, recipe=stored)
    resumed = train("hwcc19", images, tmp_path / "run", **settings)
    for run in (from_file, resumed):
        np.testing.assert_equal(run.model.get_weights(), first.model.get_weights())


def test_a_handwritten_recipe_gets_the_same_defaults_as_flags(images, tmp_path):
    (recipe := tmp_path / "mine.toml").write_text("width = 0.125\nepochs = 0\n")
    train("hwcc19", images, tmp_path / "file", recipe=recipe)
    written = recipe_files.read(tmp_path / "file/recipe.toml")
    assert (written["whiten_patches"], written["bias_boost"]) == (True, HEAD_START["bias_boost"])


def test_a_search_gets_it_too_unless_it_began_without(images, tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    def begin(out, **settings):
        with pytest.raises(KeyboardInterrupt):
            search("hwcc19", images, tmp_path / out, **settings)
        recipe = json.loads((tmp_path / out / "search.json").read_text())["recipe"]
        return {key: recipe[key] for key in PLAIN}

    monkeypatch.setattr(tuner, "work", stop)
    assert begin("new") == {key: HEAD_START[key] for key in PLAIN}
    assert begin("old", **PLAIN) == begin("old") == PLAIN
    assert begin("optimizers", space={"optimizer": ["muon", "sgd"]}) == PLAIN
