"""`zlin_table` from a frame to its exports."""

import json

import keras
import numpy as np
import pandas as pd
import pytest

import keras_highway
from keras_highway import analysis

SMALL = {"members": 2, "units": 32, "bottleneck": 8}


def orders(count, seed):
    """`late` needs a word of many, a gap, and one exact amount."""
    random = np.random.default_rng(seed)
    shop, amount = random.integers(24, size=count), random.integers(1, 11, count) * 100.0
    weight = np.where(random.random(count) < 0.15, np.nan, random.lognormal(size=count))
    return pd.DataFrame(
        {
            "shop": [f"shop {chr(65 + i)}" for i in shop],
            "size": random.choice(["small", "large"], count),
            "amount": amount,
            "weight": weight,
            "late": (shop % 4 == 0) | np.isnan(weight) | (amount == 700),
        }
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table_model")
    for name, seed in (("train", 0), ("test", 1)):
        orders(1000, seed).to_csv(folder / f"{name}.csv", index=False)
    data = {"data": folder / "train.csv", "test_data": folder / "test.csv", "target": "late"}
    settings = {"epochs": 25, "precision": "float32", **SMALL}
    return folder, keras_highway.train("zlin_table", out=folder / "run", **data, **settings)


def test_it_learns_words_gaps_and_exact_amounts(run):
    folder, result = run
    assert result.metrics["test_accuracy"] > 0.98
    assert result.metrics["cross_validation_loss"] == pytest.approx(
        min(row["val_loss"] for row in result.history), rel=1e-4
    )
    rows = np.array([[1, 1, 700, np.nan], [0, 0, -1e9, 2]], "float32")
    loaded = keras.saving.load_model(folder / "run" / "model.keras")
    rebuilt = keras_highway.zoo.zlin_table(weights=folder / "run")
    for model in (loaded, rebuilt):
        np.testing.assert_allclose(model(rows), result.model(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("format", "precision"),
    [("savedmodel", "float32"), ("onnx", "int8"), ("litert", "int8")],
)
def test_exports_are_verified(run, tmp_path, format, precision):
    pytest.importorskip({"onnx": "tf2onnx", "litert": "ai_edge_litert"}.get(format, "tensorflow"))
    data = run[0] / "train.csv" if precision == "int8" else None
    version = keras_highway.export(run[1].model, tmp_path, format, precision, data)
    record = json.loads((version / "export.json").read_text(encoding="utf-8"))
    limit = 0.05 if precision == "int8" else 1e-5
    assert max(record["verified"]["max_difference"].values()) < limit
    if precision == "int8":
        assert record["accuracy"]["int8"] > 0.98


def test_a_model_that_met_no_gap_and_has_no_steps_exports_to_litert(tmp_path):
    pytest.importorskip("ai_edge_litert")
    pair = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    model = keras_highway.train("zlin_table", pair, epochs=1, **SMALL).model
    assert not model.get_layer("table").step_weights[-1].numpy().any()
    version = keras_highway.export(model, tmp_path, "litert")
    record = json.loads((version / "export.json").read_text(encoding="utf-8"))
    assert max(record["verified"]["max_difference"].values()) < 1e-5


def test_the_report_shows_the_members_layers(run, tmp_path):
    analysis.inspect(run[0] / "run", run[0] / "test.csv", tmp_path)
    assert "bottleneck1" in (tmp_path / "report.html").read_text(encoding="utf-8")
