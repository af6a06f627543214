import keras
import keras_tuner
import numpy as np
import pytest

from keras_highway import UserError, zoo
from keras_highway.tuning import HyperHighway, HyperZLin


def test_fixed_overrides_any_choice_and_the_model_is_the_zoos():
    hp = keras_tuner.HyperParameters()
    for name, value in {"n": 0.3, "compression": 5, "learning_rate": 0.5}.items():
        hp.Fixed(name, value)
    arguments = {"input_shape": (16, 16, 1), "classes": 3, "width": 0.0625}
    model = HyperHighway(**arguments).build(hp)
    assert model.get_layer("block1").gate.n == 0.3 and float(model.optimizer.learning_rate) == 0.5
    twin = zoo.hwcc19(compression=5, **arguments)
    assert [w.shape for w in model.weights] == [w.shape for w in twin.weights]


def test_a_space_adds_arguments_and_a_headless_model_is_not_compiled():
    space = {"m": {"min": 2, "max": 3}, "max_norm": ["none", 2], "gate_bias": [1], "width": 0.0625}
    model = HyperHighway(space=space, include_top=False).build(hp := keras_tuner.HyperParameters())
    gate = model.get_layer("block1").gate
    assert list(hp.values) == ["m", "max_norm", "gate_bias"] and not model.compiled
    assert (gate.m, gate.max_norm, gate.gate_bias) == (2, None, 1)


@pytest.mark.parametrize("form", ["arrays", "one-hot dataset"])
def test_a_stock_tuner_searches_and_reloads_the_best_model(rows, tmp_path, form):
    x, y = 100 + 50 * rows[0], rows[1]  # Nothing is learnt from these unless they are standardised.
    hp = keras_tuner.HyperParameters()
    hp.Fixed("learning_rate", 0.03)
    hypermodel = HyperZLin("zlin_higgs", input_shape=(6,), units=16, pairs=1)
    tuner = keras_tuner.RandomSearch(
        hypermodel, "val_accuracy", max_trials=1, hyperparameters=hp, directory=tmp_path, seed=1
    )
    if form == "arrays":
        tuner.search(x, y, validation_split=0.25, epochs=3, verbose=0)
    else:
        tf = pytest.importorskip("tensorflow")
        data = tf.data.Dataset.from_tensor_slices((x, keras.utils.to_categorical(y))).batch(20)
        train = data.take(15).repeat()
        tuner.search(train, validation_data=data.skip(15), steps_per_epoch=15, epochs=2, verbose=0)
    assert set(tuner.get_best_hyperparameters()[0].values) == {"bottleneck", "learning_rate"}
    [model] = tuner.get_best_models()
    assert np.mean(model.predict_on_batch(x[300:]).argmax(1) == y[300:]) > 0.8


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: HyperZLin("hwcc19"), "family"),
        (lambda: HyperHighway(widht=0.5), "did you mean 'width'"),
        (lambda: HyperHighway(space={"flip": [True, False]}), "only tuning.search applies flip"),
    ],
)
def test_a_mistake_is_named_at_once(make, named):
    with pytest.raises(UserError, match=named):
        make()
