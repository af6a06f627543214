"""`zlin_table`'s members as the folds of a cross-validation, trained in NumPy."""

import dataclasses

import keras
import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import keras_highway
from keras_highway.data import sources
from keras_highway.data.options import SourceOptions
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.table_network import TableNetwork
from keras_highway.training.engine import members
from keras_highway.training.engine.session import Diverged, Session
from keras_highway.training.engine.table_trainer import TableTrainer
from keras_highway.training.plan import plan
from keras_highway.training.stages import building, cross_validation, held_out
from keras_highway.training.store.cache import StageCache

SMALL = {"members": 3, "folds": 3, "units": 16, "bottleneck": 4, "epochs": 4}
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "amount": RANDOM.integers(1, 9, 300) * 100.0,
        "shop": [f"shop {chr(65 + i)}" for i in RANDOM.integers(20, size=300)],
        "weight": np.where(RANDOM.random(300) < 0.1, np.nan, RANDOM.lognormal(size=300)),
        "size": RANDOM.choice(["small", "large"], 300),
    }
)
TARGETS = {
    "classification": np.digitize(X["weight"].fillna(1), [0.7, 1.5]),
    "multilabel": np.column_stack([X["weight"] > 1, X["amount"] > 300]).astype(int),
    "regression": np.column_stack([(X["weight"] > 1) * 50.0, X["amount"]])
    + RANDOM.random((300, 2)),
}


def train(y=TARGETS["classification"], x=X, **settings):
    return keras_highway.train("zlin_table", (x, y), **SMALL | settings)


@pytest.fixture
def recorded(monkeypatch):
    found, record = [], held_out.record
    monkeypatch.setattr(held_out, "record", lambda s, x: (found.append(x), record(s, x)))
    return found


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_outputs_losses_and_gradients_are_those_of_keras(task):
    tf = pytest.importorskip("tensorflow")
    settings = {"task": task, "class_weight": "balanced", "label_smoothing": 0.1, "dropout": 0.0}
    recipe, data = plan("zlin_table", (X, TARGETS[task]), settings=SMALL | settings)
    model = building.initial_model(recipe, data, StageCache())
    network = TableNetwork.of(model)
    own = cross_validation._Members(network, data.train, data.task, recipe)
    own.left_out[:] = -2
    network.weights["offsets"] += np.random.default_rng(0).normal(
        size=network.weights["offsets"].shape
    )
    network.weights["bias3"][:] = 0.1
    network.store()
    assert network.weights["step_heights"].any()
    rows = data.train.rows[:50]
    x, y = data.train.inputs[rows], data.train.labels[rows]
    x[0, 1] = 0  # An unknown word.
    np.testing.assert_allclose(TableNetwork.of(model)(x), model(x), atol=1e-6)

    trainer = TableTrainer(network, recipe, dropout=0.0)
    losses = trainer.step(0, 0.0, slice(None), x, lambda z: own._loss(slice(None), rows, z))
    spec = ModelSpec(keras_highway.graph.heads.described(model, described(data)))
    objective = members.supervised(spec, recipe, data.train)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(objective(x, y, None)[0])
    assert losses.mean() == pytest.approx(float(loss), rel=1e-4)
    variables = spec.model.trainable_variables
    expected = tape.gradient(loss, [v.value for v in variables])
    network.with_weights(trainer._gradients).store()  # This lays them out as Keras does.
    for ours, theirs in zip(model.trainable_variables, expected, strict=True):
        factor = 1 if ours is model.layers[-1].bias else 3
        np.testing.assert_allclose(ours.numpy(), factor * theirs.numpy(), atol=2e-5, rtol=1e-3)


def described(data):
    return keras_highway.layers.metadata.Description(
        class_names=data.task.names, task=data.task.config()
    )


def test_a_folds_targets_have_no_effect_on_its_predictions(recorded):
    data = sources.load((X, TARGETS["regression"]), None, SourceOptions(task="regression"))
    keras_highway.train("zlin_table", data, **SMALL, patience=0)
    labels, first = data.train.labels.copy(), recorded[0].folds == 0
    labels[data.train.rows[first]] *= -1000
    data = dataclasses.replace(
        data, train=dataclasses.replace(data.train, labels=labels), validation=None
    )
    keras_highway.train("zlin_table", data, **SMALL, patience=0)
    before, after = (found.predictions for found in recorded)
    np.testing.assert_array_equal(before[first], after[first])
    assert (before[~first] != after[~first]).all()


def test_the_history_scores_the_recorded_predictions_of_every_row(recorded):
    y = TARGETS["classification"]
    run = train(y, validation=0, epochs=15)
    assert recorded[0].positions.tolist() == list(range(300))
    loss = -np.log(recorded[0].predictions[np.arange(300), y]).mean()
    assert loss == pytest.approx(min(row["val_loss"] for row in run.history), rel=1e-4)
    assert loss < 0.3


def test_an_exact_rule_on_3_of_25_columns_is_learnt():
    x = np.random.default_rng(0).standard_normal((4000, 25)).astype("float32")
    y = (((x[:, 3] > 0.3) & (x[:, 11] < 0.8)) | (x[:, 19] < -1)).astype(int)
    run = train(y[:2000], x[:2000], test_data=(x[2000:], y[2000:]), units=32, epochs=10)
    assert run.metrics["test_accuracy"] >= 0.99


def test_a_skewed_target_gets_its_mean():
    random = np.random.default_rng(0)
    x = np.arange(6000.0)[:, None] % 2
    y = random.lognormal(2 * x[:, 0], 1)
    model = train(y, x, task="regression", validation=0, dropout=0.0, epochs=8).model
    np.testing.assert_allclose(model(x[:2])[:, 0], [y[::2].mean(), y[1::2].mean()], rtol=0.1)


def test_a_stopped_run_ends_as_an_unbroken_one_does(tmp_path, monkeypatch):
    def save_and_stop(session, variables):
        session._save(variables)
        if session.state.position.epoch == 2:
            raise KeyboardInterrupt

    unbroken = train()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Session, "save_if_due", save_and_stop)
        train(out=tmp_path)
    with pytest.raises(keras_highway.UserError, match="began with no callbacks"):
        train(out=tmp_path, callbacks=[keras.callbacks.History()])
    resumed = train(out=tmp_path)
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in unbroken.history]
    for ours, theirs in zip(resumed.model.weights, unbroken.model.weights, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


def test_threads_make_no_difference():
    found = []
    for threads in (1, 2):
        with threadpoolctl.threadpool_limits(threads):
            found.append([row["val_loss"] for row in train(batch_size=256).history])
    np.testing.assert_allclose(*found, rtol=1e-4)


def test_the_latest_rows_decide_when_to_stop(recorded):
    run = train(x=X.assign(day=np.arange(300) // 10), time="day")
    best = min(row["val_loss"] for row in run.history)
    assert run.metrics["validation_loss"] == pytest.approx(best, rel=1e-3) and not recorded


def test_callbacks_get_the_backends_loop_and_the_steps(caplog):
    history = keras.callbacks.History()
    run = train(callbacks=[history], epochs=1)
    assert len(history.history["val_loss"]) == 1
    assert run.model.get_layer("table").step_weights[-1].numpy().any()


def test_a_single_member_is_scored_on_its_one_fold(recorded):
    assert train(members=1, validation=0).metrics["cross_validation_accuracy"] > 0.5
    assert len(recorded[0].positions) == 100


def test_divergence_is_reported():
    with pytest.raises(Diverged):
        train(learning_rate=1e20)
