"""The mean of a search's best trials."""

import json

import numpy as np
import pandas as pd
import pytest

import keras_highway
from keras_highway.cli import main
from keras_highway.tuning import search


def test_the_ensemble_is_one_model_that_averages_the_best_trials(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300), "b": random.choice(["x", "y"], 300)})
    frame["price"] = 10 * frame["a"] * (frame["b"] == "x") + random.random(300)
    frame.to_csv(data := tmp_path / "rows.csv", index=False)
    out, space = tmp_path / "search", tmp_path / "space.toml"
    space.write_text('oracle = "grid"\nlearning_rate = [1e-6, 0.01, 0.02]\nmembers = 2\nunits = 8')
    command = ["tune", "zlin_table", "--data", data, "--target", "price", "--space", space]
    assert main(list(map(str, [*command, "--epochs", 5, "--ensemble", 2, "--out", out]))) == 0
    assert "ensemble of trials 2, 1: rmse" in capsys.readouterr().out

    def values(model):
        return keras_highway.predict_frame(out / model, frame)["value"]

    mean = (values("trials/001") + values("trials/002")) / 2
    np.testing.assert_allclose(values("best.keras"), mean, atol=1e-4)
    assert not (out / "trials/000/model.keras").exists()

    again = search("zlin_table", data, out, space=space, target="price", epochs=5, ensemble=2)
    scores = keras_highway.evaluate(out / "best.keras", data)
    assert scores["examples"] == 30 and scores["rmse"] == pytest.approx(again.ensemble["score"])
    for format in ("savedmodel", "onnx"):
        version = keras_highway.export(out / "best.keras", tmp_path / format, format)
        record = json.loads((version / "export.json").read_text(encoding="utf-8"))
        assert max(record["verified"]["max_difference"].values()) < 1e-3
