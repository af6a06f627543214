"""The programs in docs/guides.md, with fewer epochs, trials and examples."""

import functools
import re
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_highway
from keras_highway.data.sources import SAMPLE

GUIDES = (Path(__file__).parents[1] / "docs" / "guides.md").read_text(encoding="utf-8")
OWN_MODEL, FINE_TUNING, SERVING = re.findall(r"(?s)```python\n(.*?)```", GUIDES)


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with np.load(SAMPLE) as file:
        return file["x_train"][:300].reshape(-1, 28, 28, 1), file["y_train"][:300]


def test_a_gated_block_in_your_own_model(sample):
    exec(OWN_MODEL, names := {"x": sample[0], "y": sample[1]})
    assert names["history"].history["accuracy"][-1] > 0.6
    assert len(names["history"].history["block/openness"]) == 5
    assert keras.saving.load_model("mine.keras").get_layer("block").filters == 24


def test_fine_tuning_on_your_own_folder(sample):
    for name, label in (("cat", 1), ("dog", 8)):
        Path("photos", name).mkdir(parents=True)
        for index, image in enumerate(sample[0][sample[1] == label][:20]):
            keras.utils.save_img(f"photos/{name}/{index}.jpg", image, scale=False)
    exec(FINE_TUNING.replace("epochs=20", "epochs=4, batch_size=12"), names := {})
    assert names["label"] == "cat"
    assert names["run"].history[-1]["accuracy"] > 0.8
    assert "dog" in Path("report/report.html").read_text(encoding="utf-8")


def test_tune_export_serve(sample, monkeypatch):
    small = functools.partial(keras_highway.tuning.search, width=0.1, limit=200)
    monkeypatch.setattr(keras_highway.tuning, "search", small)
    exec(SERVING.replace("trials=10, epochs=3", "trials=2, epochs=1"), names := {})
    assert names["search"].settings.keys() == {"n", "compression", "learning_rate"}
    assert Path("models/clothes/1/saved_model.pb").exists()
    assert '"/models/clothes"' in Path("models/models.config").read_text()
