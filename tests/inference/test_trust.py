"""Novelty, coverage and reasons, on made-up data whose right answers are known."""

import csv
import itertools
import json
import math

import keras
import numpy as np
import pandas as pd
import pytest
from described import labelled
from PIL import Image
from scipy import stats
from sklearn.covariance import EmpiricalCovariance

import keras_highway
from keras_highway import UserError, cli, predict, predict_frame, train, zoo
from keras_highway.estimators import ZLinClassifier, ZLinRegressor
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor
from keras_highway.inference.trust import reasons, uncertainty
from keras_highway.inference.trust.coverage import Scores
from keras_highway.inference.trust.novelty import Gaussian, Scale
from keras_highway.inference.trust.statistics import Evidence, Statistics
from keras_highway.inference.trust.vectors import Vectors
from keras_highway.serving import runtimes, verify
from keras_highway.serving.runtimes import version_folder
from keras_highway.tasks import Classification, Regression

SMALL = {"units": 16, "depth": 1, "dropout": 0.0, "learning_rate": 0.02, "weight_decay": 0.0}
ODD_CLASS = "`<b>|\n# c"


def houses(count, seed):
    """Prices whose noise is four times as large where `high` is positive."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"area": random.lognormal(4, 0.3, count), "high": random.normal(size=count)}
    )
    frame["noise"], frame["town"] = random.normal(size=count), random.choice(["a", "b"], count)
    frame.loc[random.random(count) < 0.05, "noise"] = np.nan
    errors = random.normal(size=count) * np.where(frame["high"] > 0, 20, 5)
    return frame.assign(price=200 + 3 * frame["area"] + 40 * (frame["town"] == "a") + errors)


def patches(count, seed):
    """Grey pictures whose class is the colour of a patch, and the corner of each patch."""
    random = np.random.default_rng(seed)
    x, y = random.integers(90, 130, (count, 21, 28, 3), "uint8"), np.arange(count) % 3
    corners = random.integers([17, 24], size=(count, 2))
    for picture, label, (top, left) in zip(x, y, corners, strict=True):
        picture[top : top + 4, left : left + 4] = 255 * np.eye(3)[label]
    return x, y, corners


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    out = tmp_path_factory.mktemp("prices")
    options = {"target": "price", "task": "regression", "validation": 1000}
    run = train("mlp", houses(3000, 0), out, epochs=12, **options, **SMALL)
    return run.model, out


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    keras.utils.set_random_seed(0)
    body = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Conv2D(12, 1, activation="relu")]
    top = [keras.layers.GlobalMaxPool2D(), keras.layers.Dense(3, "softmax")]
    model, out = (
        keras.Sequential([keras.Input((21, 28, 3)), *body, *top]),
        tmp_path_factory.mktemp("c"),
    )
    options = {"validation": 200, "class_names": ["red", "=green", ODD_CLASS], "batch_size": 20}
    return train(
        model, patches(400, 0)[:2], out, epochs=6, learning_rate=0.03, **options
    ).model, out


def test_novelty_flags_a_twentieth_of_ordinary_rows_and_all_in_the_wrong_units(prices):
    new = houses(2000, 1)

    def flagged(frame):
        return (predict_frame(prices[0], frame, novelty=True)["novelty"] >= 0.95).mean()

    assert 0.03 < flagged(new) < 0.07
    assert flagged(new.assign(area=new["area"] * 10.76)) > 0.99
    assert flagged(new.assign(area=new["area"] / 1000)) > 0.99
    assert flagged(new.assign(town="unheard of")) > 0.99
    assert flagged(new.assign(noise=np.inf * 0)) < 0.5  # Training had gaps there.


def test_novelty_expects_new_words_in_a_column_of_many():
    random = np.random.default_rng(0)
    towns = [f"town {number}" for number in random.zipf(1.5, 2600)]
    rows = pd.DataFrame({"size": random.normal(size=2600), "town": towns})
    model = ZLinRegressor(epochs=2, random_state=0).fit(rows[:600], rows["size"][:600])
    assert 0.025 < (model.novelty(rows[600:]) >= 0.95).mean() < 0.075


def test_novelty_tells_other_pictures_and_survives_saving(colours):
    ordinary = patches(300, 1)[0]
    strange = np.random.default_rng(0).integers(256, size=(30, 21, 28, 3), dtype="uint8")
    found = predict_frame(colours[1], np.concatenate([ordinary, strange]), novelty=True)["novelty"]
    assert (found[:300] >= 0.95).mean() < 0.1 and (found[300:] >= 0.95).all()
    in_memory = predict_frame(colours[0], ordinary, novelty=True)["novelty"]
    np.testing.assert_allclose(found[:300], in_memory, atol=1e-3)


def test_the_distance_is_mahalanobis_and_the_scale_is_a_rank():
    random = np.random.default_rng(0)
    x = (random.normal(size=(2000, 4)) @ (np.eye(4) + 0.3)).astype("float32")
    distances = Gaussian.fit(x, np.zeros(2000, int)).distances(np, Vectors(x))
    np.testing.assert_allclose(distances, EmpiricalCovariance().fit(x).mahalanobis(x), rtol=0.06)
    found = Scale.fit(distances).novelty(np, distances)
    np.testing.assert_allclose(found, stats.rankdata(distances) / 2001, atol=0.01)


def test_no_mean_is_a_lone_example():
    x = np.random.default_rng(0).normal(size=(30, 40)).astype("float32")
    for classes in (np.arange(30), np.r_[0, np.ones(29, int)], np.r_[0, 1, np.full(28, 2)]):
        found = Gaussian.fit(x, classes)
        assert np.linalg.norm(x[:, None] - found.centre - found.means, axis=2).min() > 4


def test_out_of_fold_examples_are_scaled_by_fits_that_left_them_out():
    """With many features and few examples, an example lies far nearer to a fit that has it."""
    x = np.random.default_rng(0).normal(size=(1100, 5, 5, 3)).astype("float32")
    model = keras.Sequential(
        [keras.Input((5, 5, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    spec, features = ModelSpec(labelled(model, "ab")), x.reshape(1100, -1)
    own = Evidence(features[:100], np.arange(100) % 2, np.full((100, 2), 0.5), np.arange(100) % 5)
    found = Statistics.fit(spec, own, own, labelled=True)
    distances = found.gaussian.distances(np, Vectors.of(np, None, features[100:]))
    novelty = found.scale.novelty(np, distances)
    assert (novelty >= 0.95).mean() < 0.08 and 0.25 < novelty.mean() < 0.55


def test_intervals_cover_and_are_wider_where_the_noise_is(prices):
    new = houses(4000, 2)
    found = predict_frame(prices[0], new, coverage=0.9)
    covered, noisy = new["price"].between(found["low"], found["high"]), new["high"] > 0
    assert 0.88 < covered.mean() < 0.92
    assert covered.groupby(noisy).mean().min() > 0.84
    quiet, wide = (found["high"] - found["low"]).groupby(noisy).mean()
    assert wide > 2.5 * quiet


def test_sets_cover_and_hold_labels_of_the_training_type():
    random = np.random.default_rng(0)
    y = random.integers(4, size=5000)
    frame = pd.DataFrame({"x": y + random.normal(0, 0.7, 5000), "grade": 10 * y})
    model = train("mlp", frame[:2000], target="grade", validation=1000, epochs=8, **SMALL).model
    found = predict_frame(model, frame[2000:], coverage=0.9)
    assert (
        0.875
        < np.mean(list(map(tuple.__contains__, found["labels"], frame["grade"][2000:])))
        < 0.925
    )
    assert [labels[0] for labels in found["labels"]] == found["label"].tolist()

    found = predict_frame(model, frame[:50], explain=True)
    rest = np.log(found["probability"] / (1 - found["probability"])) - found["contribution_x"]
    assert rest.groupby(found["label"]).std().max() < 1e-3


def test_the_estimators_offer_them_as_methods():
    x = houses(1200, 10).set_index(np.arange(1200) + 7)
    y = np.where(x.pop("price") > 390, "dear", "cheap")
    model = ZLinClassifier(members=4, units=16, epochs=8, random_state=0).fit(x[:600], y[:600])
    x, y = x[600:], y[600:]
    assert 0.95 < model.predict_set(x, 0.98)[y[:, None] == model.classes_].mean() < 1
    shares = model.contributions(x[:20])
    assert shares.index.equals(x.index[:20]) and shares.columns.equals(x.columns)
    assert shares.abs().mean().idxmax() == "area"
    assert np.median(model.novelty(x)) < 0.6 < model.novelty(x.assign(area=0)).min()


def test_several_labels_are_covered_together():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 2)).astype("float32")
    y = (x + random.normal(size=x.shape) > 0).astype(int)
    model = train("mlp", (x[:1500], y[:1500]), task="multilabel", validation=800, **SMALL).model
    sets = predict_frame(model, x[1500:], coverage=0.9)["labels"]
    held = [
        set(np.flatnonzero(row).astype(str)) <= set(s)
        for row, s in zip(y[1500:], sets, strict=True)
    ]
    assert 0.87 < np.mean(held) < 0.93


def test_the_quantile_is_the_conformal_one_and_too_few_examples_are_refused():
    scores = Scores.fit(np.arange(19.0, 0, -1))
    assert [scores.quantile(x) for x in (0.5, 0.9, 0.91, 0.95)] == [10, 18, 19, 19]
    with pytest.raises(UserError, match=r"0.99 needs 99 held-out .* on 19; ask for at most 0.95,"):
        scores.quantile(0.99)


def test_what_a_model_lacks_is_refused_with_a_remedy(prices):
    rows = houses(60, 3)
    with pytest.raises(UserError, match="share below 1"):
        predict(prices[0], rows, coverage=90)
    with pytest.raises(UserError, match="no folder"):
        predict(prices[0], rows, explain="maps")
    for asked in ({"novelty": True}, {"coverage": 0.9}, {"explain": True}):
        with pytest.raises(UserError, match="has none; train it"):
            predict(zoo.mlp(input_shape=(2,), units=2, classes=2), np.ones((1, 2)), **asked)
    options = {"target": "price", "task": "regression", "epochs": 0}
    blind = train("mlp", rows, validation=0, **options, **SMALL).model
    for asked in ({"novelty": True}, {"coverage": 0.5}):
        with pytest.raises(UserError, match="validation examples"):
            predict(blind, rows, **asked)


def test_statistics_go_stale_with_the_weights_and_can_be_measured_again(prices):
    model, rows = keras.saving.load_model(prices[1] / "model.keras"), houses(1500, 4)
    model.layers[-1].bias.assign_add([50.0])
    assert len(predict(model, rows[:2])) == 2
    with pytest.raises(UserError, match="have changed since"):
        predict(model, rows, coverage=0.9)
    again = train(model, rows[:100], validation_data=rows[100:700], target="price", epochs=0).model
    found = predict_frame(again, rows[700:], coverage=0.9)
    np.testing.assert_allclose(found["value"], predict_frame(model, rows[700:])["value"], 1e-5)
    assert 0.86 < rows["price"][700:].between(found["low"], found["high"]).mean() < 0.94


def shapley(function, row, background):
    """By the definition."""
    count = len(row)

    def worth(subset):
        return function(np.where(np.isin(range(count), subset), row, background)).mean()

    return [
        sum(
            (worth((*subset, i)) - worth(subset)) / (count * math.comb(count - 1, size))
            for size in range(count)
            for subset in itertools.combinations(set(range(count)) - {i}, size)
        )
        for i in range(count)
    ]


@pytest.mark.parametrize(("columns", "tolerance"), [(5, 1e-4), (8, 0.05)])
def test_contributions_are_shapley_values(columns, tolerance):
    random = np.random.default_rng(0)
    x, first, last = (
        random.normal(size=s).astype("f4") for s in [(99, columns), (columns, 9), (9, 1)]
    )
    first[-1] = 0
    dense = [keras.layers.Dense(9, "relu", False), keras.layers.Dense(1, None, False)]
    model = keras.Sequential([keras.Input((columns,)), *dense])
    model.set_weights([first, last])
    background = reasons.background(x, None)
    explain = reasons.Contributions(Predictor(ModelSpec(model, "regression")), background)
    found = explain(x[:2], explain.predictor(x[:2]))[..., 0]
    exact = np.array(
        [shapley(lambda r: (r @ first).clip(0) @ last, row, background) for row in x[:2]]
    )
    np.testing.assert_allclose(found, exact, atol=tolerance * np.abs(exact).max())
    np.testing.assert_allclose(found.sum(1), exact.sum(1), atol=1e-4)
    np.testing.assert_allclose(found[:, -1], 0, atol=1e-5)


def test_contributions_sum_to_the_value_and_pass_over_noise(prices):
    new = houses(100, 5)
    found = predict_frame(prices[0], new, explain=True)
    shares = found.filter(like="contribution_")
    assert np.ptp(found["value"] - shares.sum(axis=1)) < 0.01
    assert shares["contribution_noise"].abs().mean() < shares["contribution_area"].abs().mean() / 15
    assert np.polyfit(new["area"], shares["contribution_area"], 1)[0] == pytest.approx(3, rel=0.1)


def test_the_heat_map_finds_the_patch(colours):
    x, _, corners = patches(12, 6)
    for row, corner in zip(predict(colours[0], x, explain=True), corners, strict=True):
        hottest = np.argwhere(row.heat_map > 0.9 * row.heat_map.max()).mean(axis=0)
        assert np.abs(hottest - (corner + 1.5)).max() < 3


def test_the_command_writes_heat_maps_and_keeps_text_inert(colours, tmp_path, capsys):
    for folder, picture in zip("ab", patches(2, 7)[0], strict=True):
        (tmp_path / "in" / folder).mkdir(parents=True)
        Image.fromarray(picture).save(tmp_path / "in" / folder / "same.png")
    command = ["predict", str(colours[1]), str(tmp_path / "in"), "--coverage", "0.9", "--explain"]
    assert cli.main([*command, str(tmp_path / "maps")]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [row["labels"] for row in rows] == ["red", "'=green"]
    assert len({Image.open(row["heat_map"]).tobytes() for row in rows}) == 2
    assert cli.main(command) and "--explain DIR" in capsys.readouterr().err


@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
def test_an_export_of_a_table_gives_what_predict_gives(prices, format, tmp_path):
    rows = houses(40, 8).drop(columns="price")
    rows.loc[0, "area"] *= 1000
    version = keras_highway.export(prices[0], tmp_path, format, novelty=True, coverage=0.8)
    record = json.loads((version / "export.json").read_text())
    assert (record["outputs"], record["coverage"]) == (["values", "low", "high_", "novelty"], 0.8)
    request = {k: v.to_numpy(object if k == "town" else "float32") for k, v in rows.items()}
    served = runtimes.module(format).Runtime(**version_folder.locate(version)[1]).run(request)
    wanted = predict_frame(prices[0], rows, novelty=True, coverage=0.8)
    for name in ("low", "high_", "novelty"):
        np.testing.assert_allclose(served[name].ravel(), wanted[name.strip("_")], 1e-4, 1e-3)


def test_an_export_of_pictures_gives_what_predict_gives(colours, tmp_path, monkeypatch):
    x, asked = patches(9, 9)[0], {"novelty": True, "coverage": 0.99}
    version = keras_highway.export(colours[0], tmp_path, "onnx", **asked)
    runtime = runtimes.module("onnx").Runtime(**version_folder.locate(version)[1])
    served, wanted = runtime.run({"images": x.astype("f4")}), predict_frame(colours[0], x, **asked)
    np.testing.assert_allclose(served["novelty"], wanted["novelty"], atol=5e-3)
    names = np.array(["red", "=green", ODD_CLASS])
    assert [set(names[row]) for row in served["label_set"]] == list(map(set, wanted["labels"]))

    with pytest.raises(UserError, match="would not hold in int8"):
        keras_highway.export(colours[0], tmp_path, "onnx", "int8", "sample", **asked)

    def saturated(_, calls):
        return "", [runtime.run(x) | {"novelty": np.ones(len(x["images"]))} for _, x in calls]

    monkeypatch.setattr(verify, "_run", saturated)
    with pytest.raises(UserError, match="novelty differs"):
        keras_highway.export(colours[0], tmp_path, "onnx", **asked)


def test_the_model_card_has_the_scores_and_keeps_names_as_text(prices, colours):
    card = (prices[1] / "model_card.md").read_text("utf-8")
    rmse = json.loads((prices[1] / "metrics.json").read_text())["validation_rmse"]
    assert f"| validation (1,000) | RMSE | {rmse:.4f} |" in card
    assert "- `town`: one of `a`, `b`." in card and "from scratch" in card
    assert "`=green`, `` `<b>| # c ``." in (colours[1] / "model_card.md").read_text("utf-8")


def test_the_card_names_the_licence_of_weights_through_earlier_runs(tmp_path):
    options = {"limit": 30, "validation": 0, "epochs": 0, "head_iterations": 0}
    data = (
        np.zeros((4, 28, 28, 1), "uint8") + np.arange(4, dtype="uint8")[:, None, None, None] * 60,
        [0, 1, 0, 1],
    )
    train("hwcc19", data, tmp_path / "a", weights="fashion_mnist", **options)
    train("hwcc19", data, tmp_path / "b", weights=str(tmp_path / "a"), **options)
    assert "- `hwcc19:fashion_mnist`: licence MIT." in (tmp_path / "b/model_card.md").read_text()


def test_the_intervals_of_metrics_match_the_textbook():
    task, y = Classification(("a", "b")), np.arange(50) % 2
    outcomes = task.outcomes(np.eye(2)[np.r_[1 - y[:3], y[3:]]], y)
    wilson = stats.binomtest(47, 50).proportion_ci(method="wilson")
    assert uncertainty.intervals(task, outcomes)["accuracy"] == pytest.approx(wilson, abs=1e-4)
    errors = np.random.default_rng(0).normal(size=(8000, 1))
    low, high = uncertainty.intervals(Regression(("y",)), np.hstack([errors, 0 * errors]))["mae"]
    assert (high - low) / 2 == pytest.approx(1.96 * stats.sem(np.abs(errors[:, 0])), rel=0.25)
