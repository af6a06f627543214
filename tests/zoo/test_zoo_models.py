"""The factories: the papers' sizes, and the arguments of `keras.applications`."""

import math

import keras
import numpy as np
import pytest

from keras_highway import UserError, layers, zoo

PAPER = {  # Parameters in millions, and depth.
    "hwgc19": (1.45, 19),
    "hwcc32": (2.6, 32),
    "hwgc32": (2.6, 32),
    "hwcc34": (43.1, 34),
    "hwgc34": (43.6, 34),
    "highway34": (43.6, 34),
    "hwcc50": (58.3, 50),
    "hwgc50": (58.8, 50),
    "highway50": (59.3, 50),
    "highway19": (2.26, None),
    "resnet110": (1.7, None),
    "resnet164": (1.7, None),
    "densenet40": (1.02, None),
    "resnet101": (44.5, 101 + 4),  # With its four projections.
    "resnet152": (60.2, 152 + 4),
    "densenet161": (28.7, 161),
}
TINY = {"width": 0.125}
IMAGES = np.random.default_rng(0).uniform(0, 1, (2, 32, 32, 3)).astype("float32")


def parameters(model):
    return sum(math.prod(weight.shape) for weight in model.trainable_weights)


def kernels(model):
    return [tuple(w.shape) for w in model.trainable_weights if len(w.shape) > 1]


def test_hwcc19_is_table_1():
    model = zoo.hwcc19(batch_norm=False)
    # fmt: off
    assert sorted((shape[-1], shape[0]) for shape in kernels(model)[:-1]) == sorted([
        (64, 3), (64, 1), (64, 3), (96, 1), (96, 1), (96, 3), (96, 1), (128, 1), (192, 3),
        (128, 1), (128, 3), (192, 3), (128, 1), (128, 3), (192, 3), (192, 1), (128, 2), (256, 1),
    ])
    # fmt: on
    pools = [model.get_layer(f"pool{i}").output.shape[1:] for i in (1, 2, 3)]
    assert pools == [(16, 16, 96), (7, 7, 192), (2, 2, 256)]
    assert model.get_layer("block1").input[0] is model.get_layer("pool2").output
    assert parameters(model) == 1_441_290
    assert (model.input_shape, model.output_shape) == ((None, 32, 32, 3), (None, 10))


@pytest.mark.parametrize("name", PAPER)
def test_sizes_are_within_3_percent_of_the_papers(name):
    with keras.StatelessScope(initialize_variables=False):  # Shapes suffice.
        model = zoo.create_model(name)
    keras.backend.clear_session(free_memory=False)
    millions, depth = PAPER[name]
    assert parameters(model) / 1e6 == pytest.approx(millions, rel=0.03)
    assert depth in (None, len(kernels(model)))


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("zlin", [4000, 1000, 4000, 10]),
        ("relu_lin", [4000, 1000, 4000, 10]),
        ("zlin_deep", [4000, 1000] * 3 + [4000, 10]),
        ("zlin_higgs", [800, 100, 800, 100, 2]),
    ],
)
def test_dense_models_have_the_papers_widths(name, widths):
    assert [shape[1] for shape in kernels(zoo.create_model(name, components=27))] == widths


@pytest.mark.parametrize("activation", ["relu", "prelu", "maxout", "batch_norm"])
def test_every_rival_gives_probabilities(activation):
    model = zoo.mlp(input_shape=(6,), units=8, activation=activation, classes=3)
    np.testing.assert_allclose(np.sum(model(IMAGES.reshape(-1, 6)[:4]), axis=1), 1, rtol=1e-5)


def test_permuting_columns_and_the_first_weights_alike_changes_nothing():
    random = np.random.default_rng(0)
    x, order = random.uniform(0, 255, (60, 48)).astype("float32"), random.permutation(48)
    model = zoo.zlin(input_shape=(4, 4, 3), units=16, bottleneck=4)
    whitening = model.get_layer("whitening")
    whitening.adapt(layers.ContrastNormalization()(x))
    before = model(x.reshape(-1, 4, 4, 3))
    permuted = x[:, order].reshape(-1, 4, 4, 3)
    assert np.abs(model(permuted) - before).max() > 0.01
    whitening.set_weights([array[order] for array in whitening.get_weights()])
    np.testing.assert_allclose(model(permuted), before, atol=1e-5)


def test_the_arguments_of_keras_applications():
    assert zoo.hwcc19(include_top=False, **TINY).output_shape == (None, 2, 2, 32)
    free = zoo.hwcc19(include_top=False, input_shape=(None, None, 1), pooling="max", **TINY)
    assert free(np.zeros((1, 40, 50, 1))).shape == (1, 32)
    x = keras.Input((32, 32, 3))
    scaled = keras.layers.Rescaling(2.0)(x)
    model = zoo.hwcc19(input_tensor=scaled, classes=3, classifier_activation=None, name="a", **TINY)
    assert (model.inputs[0], model.name) == (x, "a")
    assert np.abs(np.sum(model(IMAGES), axis=1) - 1).min() > 1e-3


@pytest.mark.parametrize("block", ["highway", "hwgc"])
def test_a_hundred_gated_layers_start_with_a_signal_of_the_size_of_one(block):
    def growth(**options):
        keras.utils.set_random_seed(0)
        model = zoo.mlp(input_shape=(20,), units=50, depth=100, block=block, **options)
        ends = [model.get_layer(name).output for name in ("dense1_relu", "block99")]
        x = np.random.default_rng(0).normal(size=(64, 20)).astype("float32")
        first, last = keras.Model(model.input, ends)(x)
        return np.std(last) / np.std(first)

    assert 0.5 < growth() < 2
    assert not 0.1 < growth(gate_bias={"highway": -2, "hwgc": 3}[block]) < 10


def test_gate_arguments_reach_every_gate():
    model = zoo.hwcc32(n=0.3, m=2, gate_bias=1, max_norm=5, compression=9, **TINY)
    blocks = [layer for layer in model.layers if isinstance(layer, layers.HWCCBlock)]
    found = [(b.gate.n, b.gate.m, b.gate.gate_bias, b.gate.max_norm, b.filters) for b in blocks]
    assert found == [(0.3, 2, 1, 5, 9)] * 3


def test_a_model_without_statistics_leaves_its_input_unscaled():
    layer = zoo.hwcc19(**TINY).get_layer("standardization")
    np.testing.assert_array_equal(layer(IMAGES), IMAGES)


def test_stock_fit_trains_a_zoo_model():
    model = zoo.hwgc19(**TINY)
    model.compile("adam", "sparse_categorical_crossentropy")
    losses = model.fit(IMAGES, np.array([1, 2]), epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


def test_weights_from_a_file_bring_their_settings(tmp_path):
    model = zoo.hwcc19(n=0.3, classes=4, **TINY)
    model.save(tmp_path / "a.keras")
    model.save_weights(tmp_path / "a.weights.h5")
    loaded = zoo.hwcc19(weights=tmp_path / "a.keras", **TINY)
    np.testing.assert_array_equal(loaded(IMAGES), model(IMAGES))
    loaded = zoo.hwcc19(weights=tmp_path / "a.weights.h5", n=0.3, classes=4, **TINY)
    np.testing.assert_array_equal(loaded(IMAGES), model(IMAGES))
    with pytest.raises(UserError, match="do not fit layer"):
        zoo.hwcc19(weights=tmp_path / "a.keras", input_shape=(32, 32, 2), **TINY)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("hwcc91", {}, "did you mean 'hwcc19'"),
        ("hwcc19", {"input_shape": (8, 8, 3)}, "8×8 images are too small"),
        ("hwcc19", {"input_shape": (28,)}, "takes images"),
        ("hwcc19", {"widht": 2}, "did you mean 'width'"),
        ("hwcc19", {"n": 2}, "n must be"),
        ("hwcc19", {"weights": "imagenet"}, "no weights called 'imagenet'"),
        ("zlin", {"bottleneck": 0}, "bottleneck must be"),
    ],
)
def test_mistakes_are_named(name, arguments, message):
    with pytest.raises(UserError, match=message):
        zoo.create_model(name, **arguments)
