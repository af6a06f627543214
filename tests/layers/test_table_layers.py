"""The layers and the training of `zlin_table`, against the same sums in NumPy."""

import keras
import numpy as np
import pytest
from scipy import special

from keras_highway import analysis, zoo
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.weighted import Weighted
from keras_highway.diagnostics import cost
from keras_highway.graph.spec import ModelSpec
from keras_highway.layers import column_statistics, ensemble, table_embedding
from keras_highway.layers.table import Column
from keras_highway.layers.table_embedding import TableEmbedding
from keras_highway.tasks import Classification
from keras_highway.tasks.task import positions
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine import members, muon
from keras_highway.training.engine.objectives import Supervised
from keras_highway.training.plan import plan
from keras_highway.training.stages import calibration

array = keras.ops.convert_to_numpy


def randomised(layer):
    random = np.random.default_rng(0)
    for weight in layer.trainable_weights:
        weight.assign(random.normal(size=weight.shape) / 2)
    return layer


def embedding(rows, columns=None, bins=4):
    layer = TableEmbedding(columns, bins, dimensions=2)
    layer.build((None, np.shape(rows)[1]))
    layer.adapt(np.array(rows, "float32"))
    return randomised(layer)


def call(layer, rows):
    return array(layer(np.array(rows, "float32")))


def test_a_number_is_scaled_robustly_and_its_vector_is_linear_between_quantiles():
    values = np.arange(101.0) ** 2
    layer, new = embedding(values[:, None]), np.array([-1e4, 0, 300, 625, 4000, 9999, 1e6])
    found = call(layer, new[:, None])
    z = (new - 2500) / (5625 - 625)
    np.testing.assert_allclose(found[:, 0], z / np.sqrt(1 + (z / 3) ** 2), rtol=1e-5)
    heights = np.cumsum([[0, 0], *array(layer.rises)], axis=0) * table_embedding.GAIN / 2
    edges = [0, 625, 2500, 5625, 10000]
    for height, own in zip(heights.T, found[:, 1:].T, strict=True):
        expected = np.interp(new, edges, height) - np.interp(values, edges, height).mean()
        np.testing.assert_allclose(own, expected, atol=1e-5)


def test_a_repeated_number_has_an_offset_of_its_own():
    layer = embedding([[x] for x in [1, 2, *[3] * 8, 4, 5]])
    before = call(layer, [[1], [2], [3], [4], [5]])
    layer.offsets.assign(layer.offsets + 1)
    moved = (call(layer, [[1], [2], [3], [4], [5]]) - before)[:, 1]
    np.testing.assert_allclose(
        moved - moved[0], [0, 0, table_embedding.REPEAT_GAIN, 0, 0], atol=1e-5
    )


def test_a_gap_is_the_median_and_has_a_vector_only_if_training_had_gaps():
    layer = embedding([[1, 1], [2, 2], [3, 3], [2, np.nan]])
    gaps, medians = call(layer, [[np.nan, np.nan], [2, 2]])
    assert (gaps != medians).tolist() == [False] * 4 + [True] * 2


def test_few_words_are_one_hot_many_are_embedded_and_unknown_ones_are_zero():
    many = tuple(f"w{i}" for i in range(20))
    columns = [Column("a", categories=("x", "y")), *(Column(n, categories=many) for n in "bc")]
    layer = embedding([[1, 1, 1]], columns)
    found, vectors = call(layer, [[2, 20, 1], [0, 0, 21]]), array(layer.word_vectors)
    np.testing.assert_allclose(found[0], [0, 1, *vectors[19:21].ravel() * table_embedding.GAIN])
    assert not found[1].any()


def test_any_column_gives_finite_features():
    odd = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, 1e-31, 0, 1]
    rows = np.random.default_rng(0).choice(odd, (3, 200))
    assert np.isfinite(call(embedding(rows), np.tile(odd, (200, 1)).T)).all()


def test_a_common_value_leaves_the_other_bins_to_the_rest():
    edges = column_statistics.bin_edges(np.r_[np.zeros(9000), np.arange(1, 1001)], 10)
    assert edges[0] == 0 and edges[-1] == 1000 and len(edges) == 11


def test_statistics_of_a_large_table_come_from_all_over_it(monkeypatch):
    monkeypatch.setattr(column_statistics, "SAMPLE_VALUES", 1000)
    kept = column_statistics.sample(np.split(np.arange(20_000.0)[:, None], 100))
    assert 400 < len(kept) <= 1000 and np.median(kept) == pytest.approx(10_000, rel=0.15)


@pytest.fixture(scope="module")
def model():
    sizes = {"members": 3, "units": 5, "bottleneck": 2, "dropout": 0.0, "dimensions": 1}
    return randomised(zoo.zlin_table(input_shape=(4,), classes=3, **sizes))


def logits_of_members(model, x):
    features = call(model.get_layer("table"), x)
    names = ("fork", "wide1", "bottleneck1", "wide2")
    weights = [weight for name in names for weight in model.get_layer(name).get_weights()]
    kernel, bias = model.layers[-1].get_weights()
    for scale, shift, w1, w2, b, w3, head in zip(*weights, np.split(kernel, 3), strict=True):
        hidden = np.maximum((features * scale * ensemble.GAIN + shift) @ w1, 0)
        yield np.maximum((hidden @ w2 + b) @ w3, 0) @ head + bias


def test_the_model_answers_with_the_mean_and_each_member_learns_alone(model):
    x, y = np.random.default_rng(1).normal(size=(7, 4)).astype("float32"), np.arange(7) % 3
    own = np.array(list(logits_of_members(model, x)))
    np.testing.assert_allclose(call(model, x), special.softmax(own.mean(0), axis=1), atol=1e-5)
    objective = members.supervised(ModelSpec(model), Recipe(), Indexed(x, y, np.arange(7)))
    losses, right = objective(x, y.astype("int32"), None)
    expected = -special.log_softmax(own, axis=2)[:, np.arange(7), y].mean(axis=0)
    np.testing.assert_allclose(array(losses), expected, rtol=1e-4)
    assert array(right).tolist() == (own.mean(0).argmax(1) == y).tolist()


def test_a_deeper_head_on_the_members_is_trained_as_a_whole(model):
    hidden = keras.layers.Dense(4, "relu")(model.get_layer("join").output)
    deeper = keras.Model(model.input, keras.layers.Dense(2, "softmax")(hidden))
    assert type(members.supervised(ModelSpec(deeper), Recipe(), None)) is Supervised


def test_costs_and_activations_count_every_member_once(model):
    assert cost.multiply_adds(model) == 3 * (8 * 5 + 5 * 2 + 2 * 5 + 5 * 3)
    assert cost.parameters(model) == sum(np.prod(w.shape) for w in model.trainable_weights)
    found = analysis.activation_statistics(model, np.eye(4, dtype="float32"))
    assert {k: v.units for k, v in found.items()} == {"wide1": 15, "bottleneck1": 6, "wide2": 15}


def test_a_table_of_very_many_columns_gets_fewer_bins():
    layer = zoo.zlin_table(input_shape=(2000,), members=1, units=2).get_layer("table")
    assert (layer.bins, layer.dimensions) == (4, 1)


def test_muon_orthogonalises_each_member_by_itself():
    gradient = np.random.default_rng(0).normal(size=(2, 9, 4)) * [[[1]], [[1000]]]
    kernel = keras.Variable(np.zeros((2, 9, 4)), dtype="float32", name=ensemble.STACKED)
    muon.Muon(1.0).apply([keras.ops.convert_to_tensor(gradient, "float32")], [kernel])
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    np.testing.assert_allclose(array(kernel) / (muon.ADAM_RMS * 3), -left @ right, atol=0.25)


@pytest.mark.parametrize(("too_sure", "factor"), [(2.5, 0.4), (0.5, 1)])
def test_calibration_undoes_overconfidence_only(too_sure, factor):
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 3))
    classes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    found = calibration.best_factor(special.softmax(logits * too_sure, axis=1), classes)
    assert found == pytest.approx(factor, abs=0.02)
    flags = random.random(logits.shape) < special.expit(logits)
    found = calibration.best_factor(special.expit(logits * too_sure), flags)
    assert found == pytest.approx(factor, abs=0.02)


def test_weighted_rows_have_turns_in_proportion():
    weights = np.array([9, 0.5, 1, 2, 0.25, 1.25])
    split = Weighted(np.zeros((6, 1)), np.arange(6), np.arange(1, 6), weights=weights)
    turns = np.array([np.bincount(split.order(seed), minlength=6) for seed in range(400)])
    assert (np.abs(turns[:, 1:] - weights[1:]) < 1).all()
    np.testing.assert_allclose(turns.mean(axis=0), [0, *weights[1:]], atol=0.07)


def default_recipe(rows, classes=2, **settings):
    split = Indexed(np.zeros((classes, 1)), np.arange(classes), np.arange(rows) % classes)
    data = Dataset(split, None, None, Classification(positions(classes)), (1,), "")
    return plan("zlin_table", data, settings=settings)[0]


@pytest.mark.parametrize("rows", [1, 9, 400, 5400, 54_000])
def test_ten_times_the_rows_take_at_most_ten_times_the_steps(rows):
    small, large = default_recipe(rows), default_recipe(10 * rows)
    assert large.epochs <= small.epochs and large.batch_size >= small.batch_size
    assert 0 < large.patience <= large.epochs
