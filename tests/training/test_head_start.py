"""The whitening first layer and the biases' own rate."""

import keras
import numpy as np
import pytest
from keras import layers

from keras_highway import UserError, train
from keras_highway.training.plan import plan

ONE_STEP = {"epochs": 1, "batch_size": 96, "validation": 0, "precision": "float32"}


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
    with pytest.raises(UserError, match="whiten_patches=false"):
        train("mlp", vectors, whiten_patches=True)


def test_trained_weights_are_not_whitened_again(images, tmp_path):
    first = train("hwcc19", images, tmp_path, width=0.125, epochs=0, whiten_patches=False).model
    again = train("hwcc19", images, weights=str(tmp_path), epochs=0, whiten_patches=True).model
    np.testing.assert_array_equal(*(m.get_layer("conv1").kernel for m in (first, again)))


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
        ("resnet110", {}, False),
    ],
)
def test_which_runs_get_it_by_default(images, model, settings, expected):
    recipe, _ = plan(model, images, settings=settings, head_start=True)
    assert (recipe.whiten_patches, recipe.bias_boost > 1) == (expected, expected)
