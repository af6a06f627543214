"""Models that this stack saves, loaded by the newest. `make test-oldest` names its Python."""

import os
import subprocess

import keras
import numpy as np
import pandas as pd
import pytest

from keras_highway import export, predict_frame, train

NEWEST = os.environ.get("NEWEST_PYTHON")
LOAD = """
import sys
import keras, numpy as np, keras_highway

assert keras.version() != sys.argv[1], "both stacks have the same Keras"
images = np.load("images.npy")
for name, inputs in {"highway": images, "zlin": images, "table": "rows.csv"}.items():
    np.save(f"{name}.npy", keras_highway.predict_frame(name, inputs).iloc[:, -1])
"""


@pytest.mark.skipif(not NEWEST, reason="needs a second stack")
def test_a_model_gives_the_same_answers_after_an_upgrade(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, y = np.random.default_rng(0), np.arange(48) % 3
    images = random.integers(0, 255, (48, 15, 15, 3), "uint8")
    np.save("images.npy", images)
    rows = {"size": random.normal(size=48), "colour": np.array(["red", "tan", "blue"])[y]}
    pd.DataFrame(rows | {"price": rows["size"] + y}).to_csv("rows.csv", index=False)
    dense = {"units": 8, "bottleneck": 4}
    whitened = {"components": 8, "pretrain_epochs": 0, "epochs": 0, **dense}
    table = {"target": "price", "members": 2, "epochs": 1, **dense}
    runs = {
        "highway": (train("hwcc19", (images, y), "highway", width=0.05, epochs=1), images),
        "zlin": (train("zlin", (images, y), "zlin", **whitened), images),
        "table": (train("zlin_table", "rows.csv", "table", **table), "rows.csv"),
    }
    export("highway", "served")  # It compares itself with the model.

    subprocess.run([NEWEST, "-c", LOAD, keras.version()], check=True)
    for name, (run, inputs) in runs.items():
        before = predict_frame(run.model, inputs).iloc[:, -1]
        np.testing.assert_allclose(np.load(f"{name}.npy"), before, atol=1e-4, err_msg=name)
