"""From a CSV file to predictions, through the commands."""

import csv
import io
import json
import os
from unittest import mock

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.special
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

import keras_highway
from keras_highway.cli import main


def orders(count, seed):
    """The label needs both the number and the word."""
    random = np.random.default_rng(seed)
    mass = random.normal(5000, 100, count).round(1)
    city = random.choice(["Zürich", "Paris, TX"], count)
    late = mass + np.where(city == "Zürich", 100, -100) > 5000
    mass[::25] = np.nan
    columns = {"id": range(count), "mass (g)": mass, "city": city}
    return pd.DataFrame(columns | {"status": np.where(late, "late", "on time")})


TEST = orders(100, seed=1)


def save(frame, path):
    frame.to_csv(path, sep=";", decimal=",", index=False)
    return str(path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    command = ["train", "zlin_higgs", "--data", save(orders(600, seed=0), folder / "train.csv.gz")]
    command += ["--test-data", save(TEST, folder / "test.csv"), "--target", "status"]
    command += ["--epochs", "12", "--batch-size", "32", "--out", str(folder / "run")]
    settings = ["units=32", "bottleneck=8", "learning_rate=0.01"]
    with mock.patch.dict(os.environ):  # Later tests' children must not inherit what it sets.
        assert not main(command + [f"--set={setting}" for setting in settings])
    return folder / "run"


def output(capsys, *command):
    assert not main([str(word) for word in command])
    return capsys.readouterr().out


def predict(capsys, run, path):
    return pd.DataFrame(csv.DictReader(io.StringIO(output(capsys, "predict", run, path))))


def test_train_evaluate_and_predict_agree(run, capsys):
    test = run.parent / "test.csv"
    metrics = json.loads(output(capsys, "evaluate", run, "--data", test, "--json"))
    found = predict(capsys, run, test)
    assert found["input"].tolist() == [str(row) for row in range(1, 101)]

    chance = found["probability"].astype(float)
    on_time = chance.where(found["label"] == "on time", 1 - chance)
    assert metrics["accuracy"] == pytest.approx(accuracy_score(TEST["status"], found["label"]))
    assert metrics["accuracy"] > 0.85
    auc = roc_auc_score(TEST["status"] == "on time", on_time)
    assert metrics["roc_auc"] == pytest.approx(auc, abs=0.005)  # Printing rounds to six places.
    trained = json.loads((run / "metrics.json").read_text())
    assert trained["test_accuracy"] == pytest.approx(metrics["accuracy"])


def test_predictions_do_not_depend_on_how_the_rows_come(run, capsys, tmp_path):
    expected = predict(capsys, run, run.parent / "test.csv")
    other = TEST.assign(notes="n/a")[["city", "notes", "mass (g)"]]
    other.to_parquet(tmp_path / "new.parquet")
    for path in (save(other, tmp_path / "new.csv"), tmp_path / "new.parquet"):
        pd.testing.assert_frame_equal(predict(capsys, run, path), expected)
    assert [p.label for p in keras_highway.predict(run, other)] == expected["label"].tolist()


def test_the_model_file_takes_raw_rows(run):
    model = keras.saving.load_model(run / "model.keras")
    frame = pd.DataFrame({"mass (g)": [5050, None, 1e30], "city": ["Zürich", "Paris, TX", "Oslo"]})
    scores = model.predict_on_batch(np.float32([[5050, 2], [np.nan, 1], [1e30, 0]]))
    assert np.isfinite(scores).all()
    found = keras_highway.predict(model, frame)
    assert [p.label for p in found[:2]] == ["late", "on time"]
    np.testing.assert_allclose([p.probability for p in found], scores.max(1), atol=1e-5)


def test_a_mistake_is_one_line_and_no_output(run, capsys, tmp_path):
    path = save(TEST.drop(columns="city"), tmp_path / "new.csv")
    assert main(["predict", str(run), path]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert "has no column 'city' for the model" in err.splitlines()[-1]


def test_predict_copies_the_columns_to_keep(run, capsys):
    text = output(capsys, "predict", run, run.parent / "test.csv", "--keep=id", "--keep=status")
    found = pd.read_csv(io.StringIO(text))
    assert list(found) == ["input", "id", "status", "label", "probability"]
    pd.testing.assert_frame_equal(found[["id", "status"]], TEST[["id", "status"]])


def test_embeddings_of_rows(run):
    model = keras.saving.load_model(run / "model.keras")
    features = keras.Model(model.input, model.layers[-2].output)
    frame = pd.DataFrame({"mass (g)": [5050, 4900], "city": ["Zürich", "Oslo"]}, index=["a", "b"])
    found = keras_highway.predict_frame(features, frame, task="embedding").filter(like="embedding")
    assert found.index.tolist() == ["a", "b"]
    expected = features.predict_on_batch(np.float32([[5050, 2], [4900, 0]]))
    np.testing.assert_allclose(found, expected, atol=1e-5)


SMALL = {"units": 16, "bottleneck": 8, "epochs": 10, "batch_size": 32, "learning_rate": 0.02}


def test_a_frame_beside_its_labels_is_a_table():
    frame = orders(400, seed=0)
    x, y = frame.drop(columns="status"), (frame["status"] == "late").to_numpy()
    model = keras_highway.train("zlin_higgs", (x, y), **SMALL).model
    later = TEST[["city", "mass (g)"]].set_axis(range(500, 600))
    found, late = keras_highway.predict_frame(model, later), TEST["status"].to_numpy() == "late"
    assert (found["label"].dtype, found.index.tolist()) == (bool, later.index.tolist())
    accuracy = (found["label"] == late).mean()
    assert keras_highway.evaluate(model, (later, late))["accuracy"] == accuracy > 0.85


def test_a_users_own_model_learns_the_names_of_a_frames_columns():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["id", "b", "c"])
    own = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "softmax")])
    model = keras_highway.train(own, (x, (x["b"] > 0).astype(int)), epochs=1).model
    found = keras_highway.predict_frame(model, x[["c", "b", "id"]])
    kernel, bias = model.get_weights()
    expected = scipy.special.softmax(x.to_numpy() @ kernel + bias, axis=1)
    np.testing.assert_allclose(found.filter(like="probability_"), expected, atol=1e-5)


def test_two_targets_in_their_own_units(tmp_path, capsys):
    size = np.random.default_rng(0).uniform(30, 200, 400).round()
    homes = pd.DataFrame({"size": size, "price": 5000 * size, "rooms": size / 25})
    path, run = save(homes, tmp_path / "homes.csv"), tmp_path / "run"
    settings = [f"--set={key}={value}" for key, value in SMALL.items()]
    targets = ["--target", "price", "--target", "rooms"]
    output(capsys, "train", "zlin_higgs", "--data", path, *targets, "--out", run, *settings)
    found = predict(capsys, run, path)[["value_price", "value_rooms"]].astype(float).to_numpy()
    assert r2_score(homes[["price", "rooms"]], found) > 0.9
    command = ["evaluate", run, "--data", path, "--json", "--include-training"]
    metrics = json.loads(output(capsys, *command))
    assert metrics["r2"] == pytest.approx(r2_score(homes[["price", "rooms"]], found), abs=1e-4)
