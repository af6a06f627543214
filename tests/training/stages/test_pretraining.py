"""Z-Lin's stages against NumPy and scikit-learn."""

import keras
import numpy as np
import pytest
import scipy.linalg
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import keras_highway
from keras_highway import UserError, layers, zoo
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine.objectives import Autoencoder

CLEAN = Recipe(pretrain_input_dropout=0, pretrain_code_dropout=0)
SMALL = {"units": 24, "bottleneck": 5}


def autoencoder(layer, recipe):
    layer.build((None, 12))
    objective = Autoencoder([layer], None, recipe)
    objective.bias.assign(np.linspace(-1, 1, 12))
    return objective, layer.kernel.numpy(), objective.bias.numpy()


def input_of(model, name, x):
    return keras.Model(model.inputs[0], model.get_layer(name).input)(x).numpy()


@pytest.mark.parametrize(("settings", "threshold"), [({}, 1), ({"pretrain_threshold": 1.5}, 1.5)])
def test_the_zero_bias_autoencoder_is_tied_and_thresholded(settings, threshold, vectors):
    x, _ = vectors
    objective, w, b = autoencoder(layers.ZeroBiasReLU(20), CLEAN.updated(settings))
    z = x @ w
    expected = np.square((z * (z > threshold)) @ w.T + b - x).sum(axis=1)
    np.testing.assert_allclose(objective(x, None, None)[0], expected, rtol=1e-4)
    assert objective.penalty() == 0


def test_the_linear_autoencoder_is_tied_and_penalised(vectors):
    x, _ = vectors
    objective, w, b = autoencoder(layers.LinearBottleneck(4), CLEAN)
    expected = np.square(x @ w @ w.T + b - x).sum(axis=1)
    np.testing.assert_allclose(objective(x, None, None)[0], expected, rtol=1e-4)
    assert float(objective.penalty()) == pytest.approx(0.001 * np.square(w).sum(), rel=1e-5)


def test_dropout_is_not_rescaled_and_the_target_is_clean():
    recipe = Recipe(pretrain_input_dropout=0.2, pretrain_code_dropout=0.5)
    objective, _, _ = autoencoder(layers.LinearBottleneck(12), recipe)
    objective.layer.kernel.assign(np.eye(12))
    objective.bias.assign(np.zeros(12))
    losses, _ = objective(np.ones((2000, 12), "float32"), None, None)
    assert np.mean(losses) / 12 == pytest.approx(1 - 0.8 * 0.5, abs=0.02)


def test_every_stage_runs_and_the_head_is_logistic_regression(vectors):
    x, y = vectors
    settings = {"pretrain_epochs": 8, "pretrain_batch_size": 20, "head_penalty": 0.01, **SMALL}
    run = keras_highway.train("zlin", vectors, epochs=0, validation=0, **settings)
    stages = list(dict.fromkeys(row["stage"] for row in run.history))
    assert stages == ["pretrain:wide1", "pretrain:wide2", "head"]
    assert run.history[7]["loss"] < 0.9 * run.history[0]["loss"]
    assert run.model.get_layer("wide1").threshold == 0

    axes = PCA(5).fit(input_of(run.model, "bottleneck1", x)).components_
    kernel = run.model.get_layer("bottleneck1").kernel.numpy()
    np.testing.assert_allclose(axes.T @ axes @ kernel, kernel, atol=1e-3)
    assert np.linalg.matrix_rank(kernel) == 5

    features = input_of(run.model, "predictions", x)
    peer = LogisticRegression(C=1 / (2 * 0.01 * len(x)), tol=1e-8, max_iter=999).fit(features, y)
    np.testing.assert_allclose(run.model(x), peer.predict_proba(features), atol=0.01)


def test_sparse_inputs_are_thresholded_only_during_pretraining(vectors):
    x, _ = vectors
    model = zoo.zlin(input_shape=(12,), normalize=False, **SMALL)
    sparse = {"pretrain_sparse_inputs": True, "pretrain_threshold": 1, "bottleneck_method": "pca"}
    keras_highway.pretrain(model, x, epochs=2, batch_size=20, **sparse)
    z = input_of(model, "wide1", x) @ model.get_layer("wide1").kernel.numpy()
    axes = PCA(5).fit(z * (z > 1)).components_
    kernel = model.get_layer("bottleneck1").kernel.numpy()
    np.testing.assert_allclose(axes.T @ axes @ kernel, kernel, atol=1e-3)
    np.testing.assert_allclose(input_of(model, "bottleneck1", x), np.maximum(z, 0), atol=1e-5)


def test_a_pooling_bottleneck_ignores_the_sign_of_all_but_the_leading_components(vectors):
    x, _ = vectors
    model = zoo.zlin(input_shape=(12,), variance=1.0, normalize=False, units=40, bottleneck=8)
    keras_highway.pretrain(model, x, epochs=2, batch_size=20, bottleneck_method="pooling")
    filters, kernel = (model.get_layer(name).kernel.numpy() for name in ("wide1", "bottleneck1"))
    z = input_of(model, "wide1", x) @ filters
    odd = filters @ kernel  # The outputs for x less those for -x are x @ odd.
    np.testing.assert_allclose(odd[2:], 0, atol=1e-4)
    assert np.linalg.matrix_rank(odd[:2], tol=0.01) == 2

    blind = scipy.linalg.null_space(filters)
    sums = blind @ PCA(6).fit(np.abs(z) @ blind).components_.T
    assert scipy.linalg.subspace_angles(sums, kernel).max() < 1e-3


@pytest.mark.parametrize("architecture", [{"units": 20}, {"units": 40, "whiten": False}])
def test_pooling_needs_an_overcomplete_layer_on_whitened_input(vectors, architecture):
    kernels = []
    for method in ("pca", "pooling"):
        keras.utils.set_random_seed(0)
        model = zoo.zlin(input_shape=(12,), variance=1.0, bottleneck=5, **architecture)
        keras_highway.pretrain(model, vectors[0], epochs=1, bottleneck_method=method)
        kernels.append(model.get_layer("bottleneck1").kernel.numpy())
    np.testing.assert_array_equal(*kernels)


def test_blank_images_leave_finite_weights():
    model = zoo.zlin(input_shape=(3, 3, 1), **SMALL)
    keras_highway.pretrain(model, np.full((8, 3, 3, 1), 200, "uint8"), epochs=1)
    assert all(np.isfinite(array).all() for array in model.get_weights())


def test_the_first_layer_can_have_its_own_learning_rate(vectors):
    one_step = {"epochs": 1, "batch_size": 999, "optimizer": "sgd", "learning_rate": 0.1}
    start, usual, slow = (
        keras_highway.train("zlin", vectors, **SMALL, **one_step | settings).model
        for settings in ({"epochs": 0}, {}, {"first_layer_learning_rate": 0.025})
    )
    for name, share in (("wide1", 0.25), ("bottleneck1", 0.25), ("wide2", 1)):
        before, full, own = (m.get_layer(name).kernel.numpy() for m in (start, usual, slow))
        assert np.abs(full - before).max() > 1e-4
        np.testing.assert_allclose(own - before, share * (full - before), atol=1e-6)


def test_the_papers_way_trains_the_bottleneck_on_deformed_images(images):
    run = keras_highway.train(
        data=images,
        recipe="paper-zlin-cifar10-deformed",
        **{"components": 20, "pretrain_epochs": 2, "epochs": 2, "head_iterations": 20, **SMALL},
    )
    stages = list(dict.fromkeys(row["stage"] for row in run.history))
    assert stages == ["pretrain:wide1", "pretrain:bottleneck1", "pretrain:wide2", "head", "fit"]
    assert run.metrics["augmentation"] == {"flip": True, "shift": 4, "rotate": 18}


@pytest.mark.parametrize("activation", ["prelu", "maxout", "batch_norm"])
def test_rivals_can_be_pretrained(activation, vectors):
    settings = {"units": 16, "depth": 1, "pretrain_epochs": 10, "pretrain_batch_size": 20}
    run = keras_highway.train("mlp", vectors, activation=activation, epochs=0, **settings)
    assert run.history[9]["loss"] < run.history[0]["loss"]
    assert run.metrics["validation_accuracy"] > 0.8


def test_pretrain_needs_no_labels_and_leaves_the_classifier(vectors):
    x, _ = vectors
    results = []
    for data in (x, iter(np.array_split(x, 5))):
        model = zoo.zlin(input_shape=(12,), variance=1.0, **SMALL)
        before = {name: model.get_layer(name).kernel.numpy() for name in ("wide2", "predictions")}
        assert keras_highway.pretrain(model, data, epochs=2, batch_size=20) is model
        np.testing.assert_allclose(input_of(model, "wide1", x).std(axis=0), 1, atol=1e-3)
        assert (model.get_layer("wide2").kernel.numpy() != before["wide2"]).all()
        assert (model.get_layer("predictions").kernel.numpy() == before["predictions"]).all()
        results.append(model.get_layer("wide2").kernel.numpy())
    np.testing.assert_array_equal(*results)


def test_pretrain_reads_a_folder_without_classes(images, tmp_path):
    for index, image in enumerate(images[0][:30]):
        keras.utils.save_img(tmp_path / f"{index}.png", image, scale=False)
    model = zoo.zlin(input_shape=(15, 15, 3), components=8, **SMALL)
    keras_highway.pretrain(model, tmp_path, epochs=1)
    np.testing.assert_allclose(input_of(model, "wide1", images[0][:30]).std(axis=0), 1, atol=1e-3)


def test_a_convolutional_model_has_nothing_to_pretrain(images):
    with pytest.raises(UserError, match="no dense hidden layers"):
        keras_highway.pretrain(zoo.hwcc19(input_shape=(15, 15, 3), width=0.05), images[0])
