"""`ZLinClassifier` and `ZLinRegressor`."""

import logging
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import base, compose, model_selection, pipeline

import keras_highway
from keras_highway import estimators
from keras_highway.estimators import ZLinClassifier, ZLinRegressor

TINY = {
    "members": 2,
    "units": 16,
    "pairs": 0,
    "epochs": 10,
    "learning_rate": 0.03,
    "random_state": 0,
}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    columns = {
        "colour": random.choice(["red", "blue", None], 200),
        "target": np.where(random.random(200) < 0.1, np.nan, random.normal(size=200)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(99, size=200), "D"),
    }
    return pd.DataFrame(columns, index=np.arange(200) % 7)


@pytest.mark.filterwarnings("ignore:.*check the units")
def test_a_frame_with_words_gaps_and_dates_in_silence(frame, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    y = np.where(frame["colour"] == "red", "NA", " None")
    level = logging.getLogger("keras_highway").level
    model = ZLinClassifier(**TINY).fit(frame, y)
    assert model.score(frame, y) == 1 and model.classes_.tolist() == [" None", "NA"]
    new = pd.DataFrame({"colour": ["RED", "green", None], "target": [1e6, 0, None], "day": None})
    with pytest.warns(UserWarning, match="'target'.*check the units") as caught:
        probabilities = model.predict_proba(new)
    assert caught.pop(UserWarning).filename == __file__
    np.testing.assert_allclose(probabilities[:, 1].round(), [1, 0, 0])
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(new), probabilities, atol=1e-6
    )
    out, err = capfd.readouterr()
    assert not out and "epoch" not in err and "Warning" not in err
    assert not list(tmp_path.iterdir()) and logging.getLogger("keras_highway").level == level

    own = keras_highway.predict_frame(model.model_, new)["probability_1"]
    np.testing.assert_allclose(own, probabilities[:, 1], atol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(new.rename(columns={"day": "night"}))


def test_weights_move_a_regression_to_the_weighted_mean():
    x, y = np.tile([[0.0], [0], [1], [1]], (100, 1)), np.tile([1000, 2000, 5000, -9e9], 100)
    model = ZLinRegressor(**TINY, dropout=0, validation=0).fit(
        x, y, sample_weight=np.tile([1, 4, 2, 0], 100)
    )
    np.testing.assert_allclose(model.predict([[0], [1]]), [1800, 5000], atol=120)


def test_a_class_without_weight_keeps_its_column():
    y = np.arange(90) % 3
    model = ZLinClassifier(**TINY, class_weight={1: 0}).fit(y[:, None], y)
    assert model.predict_proba([[0], [2]]).round().tolist() == [[1, 0, 0], [0, 0, 1]]
    x = np.linspace(0, 2, 23)[:, None]
    np.testing.assert_array_equal(model.predict_proba(x), model.predict_proba(x[::-1])[::-1])


def test_a_search_over_a_pipeline_that_gives_an_array_of_objects(frame):
    columns = compose.make_column_transformer(("passthrough", ["colour", "target"]))
    steps = pipeline.make_pipeline(columns, ZLinRegressor(**TINY))
    split = [(np.arange(150), np.arange(150, 200))]
    grid = {"zlinregressor__learning_rate": [1e-6, 0.03]}
    search = model_selection.GridSearchCV(steps, grid, cv=split, refit=False, error_score="raise")
    search.fit(frame, frame["target"].fillna(0) + (frame["colour"] == "red"))
    assert search.best_index_ == 1 and search.best_score_ > 0.9


@pytest.mark.parametrize(
    ("arguments", "weights", "message"),
    [
        ({"units": 0}, None, "units must"),
        ({}, [1, -1, 1, 1], "negative"),
        ({}, [1, 0, 1, 0], "one class"),
    ],
)
def test_mistakes_are_named(arguments, weights, message):
    with pytest.raises(ValueError, match=message):
        ZLinClassifier(**arguments).fit(np.eye(4), [0, 1, 0, 1], weights)


def test_an_arrow_table_whose_codes_are_all_digits_in_one_fold():
    random = np.random.default_rng(0)
    columns = {"ward": [*random.choice(["1", "2", "3"], 150), "4b"], "age": random.random(151)}
    table, y = pa.table(columns), np.array(columns["ward"]) == "2"
    with pytest.warns(UserWarning, match="'ward' of X is text, so it is taken as categories"):
        model = ZLinClassifier(**TINY).fit(table[:100], y[:100])
    assert model.feature_names_in_.tolist() == ["ward", "age"]
    np.testing.assert_array_equal(model.predict(table[100:])[:-1], y[100:-1])

    with pytest.raises(ValueError, match=r"column 'age'.*old") as refusal:
        model.predict(pd.DataFrame({"ward": ["1", "2"], "age": ["0.5", "old"]}))
    assert "--" not in str(refusal.value) and "=" not in str(refusal.value)


@pytest.mark.parametrize(
    "columns",
    [
        {"a": [f"{i}.5" for i in range(39)] + ["many"], "b": ["few"] + ["0.5", "1.5", "2"] * 13},
        {"id": [f"name {i} of many" for i in range(40)]},
        {"day": [f"0{i % 9 + 1}/0{i % 7 + 1}/2020" for i in range(40)]},
    ],
)
def test_errors_name_no_option_that_an_estimator_lacks(columns):
    with pytest.raises(ValueError, match="in X, give a column the dtype") as refusal:
        ZLinRegressor(**TINY).fit(pd.DataFrame(columns), np.arange(40.0))
    message = str(refusal.value)
    assert all(repr(name) in message for name in columns)
    assert "--" not in message and "=" not in message


def test_class_weights_move_the_decision_and_dividing_by_them_gives_true_probabilities():
    x = np.repeat([0.0, 1.0], 1000)[:, None]
    y = np.arange(2000) % np.where(x[:, 0], 10, 100) == 0  # 1% and 10% are positive.
    model = ZLinClassifier(**TINY | {"members": 8}, dropout=0, class_weight="balanced").fit(x, y)
    assert model.predict([[0], [1]]).tolist() == [False, True]
    true = model.predict_proba([[0], [1]]) * np.bincount(y)
    np.testing.assert_allclose(true[:, 1] / true.sum(axis=1), [0.01, 0.1], rtol=0.15)


def test_a_target_that_float32_would_round_away_is_refused():
    x = np.random.default_rng(0).normal(size=(200, 1))
    with pytest.raises(ValueError, match=r"varies too little.*subtract 1\.7e\+09"):
        ZLinRegressor(**TINY).fit(x, 20 * x[:, 0] + 1.7e9)


@pytest.mark.parametrize("estimator", [ZLinClassifier, ZLinRegressor])
def test_a_clone_has_every_argument(estimator):
    arguments = {name: i for i, name in enumerate(estimator().get_params())}
    assert base.clone(estimator(**arguments)).get_params() == arguments


def test_inputs_in_another_unit_are_warned_of():
    grams = pd.DataFrame({"mass": np.linspace(1000, 9000, 100)})
    model = ZLinRegressor(**TINY | {"epochs": 1}).fit(grams, grams["mass"] / 7)
    with pytest.warns(UserWarning, match="'mass'"):
        model.predict(grams / 1000)
    with pytest.warns(UserWarning, match="'mass'.*check the units"):
        model.predict(grams[:1] / 1000)


@pytest.fixture
def dataset(monkeypatch):
    """Return the data that an estimator would train on, without training."""

    class Seen(Exception):
        pass

    def train(model, data, **settings):
        raise Seen(data)

    def dataset(estimator, *arguments, **keywords):
        with pytest.raises(Seen) as seen:
            estimator.fit(*arguments, **keywords)
        return seen.value.args[0]

    monkeypatch.setattr(estimators, "train", train)
    return dataset


RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.normal(size=120), "shop": RANDOM.permutation(120) % 12})
Y = np.where(RANDOM.random(120) < 0.25, "rare", "usual")


@pytest.mark.parametrize(("estimator", "y"), [(ZLinClassifier, Y), (ZLinRegressor, X["x"] * 2)])
def test_a_group_stays_on_one_side_and_is_no_feature(dataset, estimator, y):
    by_name = dataset(estimator(group="shop", validation=0.25), X, y)
    by_values = dataset(estimator(validation=0.25), X[["x"]], y, groups=X["shop"])
    for data in (by_name, by_values):
        train, held = (set(X["shop"][split.rows]) for split in (data.train, data.validation))
        assert len(held) == 3 and not train & held
        assert [column.name for column in data.columns] == ["x"]


def test_the_latest_rows_validate(dataset):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(X["shop"], "D")
    data = dataset(ZLinClassifier(time="day", validation=0.25), X[["x"]].assign(day=days), Y)
    assert data.validation.rows.tolist() == np.flatnonzero(X["shop"] >= 9).tolist()


@pytest.mark.parametrize("class_weight", [None, {"rare": 3, "usual": 1}])
def test_the_users_own_validation_rows_replace_the_split(dataset, class_weight):
    model = ZLinClassifier(class_weight=class_weight)
    data = dataset(model, X[:100], Y[:100], X_val=X[100:], y_val=Y[100:])
    assert len(data.train) == 100
    np.testing.assert_array_equal(data.validation.inputs, X[100:].to_numpy("float32"))
    np.testing.assert_array_equal(model.classes_[data.validation.labels], Y[100:])
    if class_weight:
        np.testing.assert_allclose(data.validation.weights, np.where(Y[100:] == "rare", 3, 1))


def test_the_validation_metrics_are_those_of_the_users_own_rows():
    x, y = X[["x"]], X["x"] * 2
    model = ZLinRegressor(**TINY | {"epochs": 1})
    model.fit(x[:100], y[:100], X_val=x[100:], y_val=y[100:] + 50)
    error = np.abs(model.predict(x[100:]) - y[100:] - 50).mean()
    assert model.history_[-1]["val_mae"] == pytest.approx(error, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ({}, {"X_val": X}, "give both"),
        ({}, {"X_val": X[:2], "y_val": ["rare", "new"]}, "y_val has the class 'new'"),
        ({"group": "shop"}, {"groups": X["shop"]}, "not both"),
        ({"group": "shoop"}, {}, "no column 'shoop' for group; did you mean 'shop'"),
        (
            {"validation": 0.2},
            {"groups": np.zeros(120)},
            "give `X_val` and `y_val`, or set `validation=0`$",
        ),
    ],
)
def test_mistakes_in_the_split_are_named(arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        ZLinClassifier(**arguments).fit(X, Y, **keywords)


def test_a_few_rows_take_a_short_cut_to_the_same_predictions(frame, monkeypatch):
    x = frame.drop(columns="day").assign(code=pd.Categorical(np.arange(200) % 3))
    x["flag"] = np.arange(200) % 5 == 0
    model = ZLinRegressor(**TINY).fit(
        x, (x["colour"] == "red") * 1.0 + x["flag"] * 2.0 + x["code"].cat.codes
    )
    together, reads, read = model.predict(x), [], estimators.read_inputs
    monkeypatch.setattr(estimators, "read_inputs", lambda *a: reads.append(1) or read(*a))
    alone = [model.predict(x[i : i + 1])[0] for i in range(40)]
    np.testing.assert_allclose(alone, together[:40], rtol=1e-6)
    assert len(reads) < 20
    with pytest.raises(ValueError, match="infinite"):
        model.predict(x[:1].assign(target=np.inf))


def test_intervals_hold_with_sample_weights():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 2))
    y = 10 * x[:, 0] + random.normal(size=3000)
    model = ZLinRegressor(**TINY).fit(x[:2000], y[:2000], random.random(2000) + 0.1)
    low, high = model.predict_interval(x[2000:], 0.9).T
    assert 0.85 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.97
    assert np.median(high - low) < 5
