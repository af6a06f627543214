"""Filing a run in the catalogue, and shipping its weights."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import keras_highway
from keras_highway import zoo
from keras_highway.data.sources import SAMPLE
from keras_highway.zoo.weights import pretrained

ROOT = Path(__file__).parents[2]


@pytest.fixture
def catalogue(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "zoo")
    import catalogue

    return catalogue


@pytest.fixture
def empty(catalogue, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "CATALOGUE", tmp_path)
    monkeypatch.setattr(pretrained, "FOLDER", tmp_path / "weights")
    return catalogue


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    first, second = (tmp_path_factory.mktemp(name) for name in ("first", "second"))
    quick = {"units": 512, "batch_size": 32}
    keras_highway.train("mlp", "sample", first, epochs=2, shift=2, pretrain_epochs=1, **quick)
    keras_highway.train("mlp", "sample", second, epochs=1, flip=True, weights=str(first))
    return [first, second]


def test_the_results_page_is_what_the_catalogue_gives(catalogue):
    assert catalogue.page() == (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    for results in ROOT.glob("zoo/*/results.json"):
        assert results.with_name("README.md").exists()
        assert results.with_name("recipe.toml").exists()


def test_stages_are_shipped_as_one_run_with_the_score_of_its_file(empty, stages, tmp_path):
    empty.add(stages, "mlp-mine", "fashion_mnist", ship="mine", class_names=None)
    with np.load(SAMPLE) as file:
        x, y = file["x_test"].reshape(-1, 28, 28, 1), file["y_test"].ravel()
    accuracy = np.mean(np.argmax(zoo.mlp(weights="mine")(x), 1) == y)

    record = pretrained.find("mlp:mine")
    assert record.accuracy == pytest.approx(accuracy) and accuracy > 0.5
    assert list(pd.read_csv(record.history).query("stage == 'fit'")["epoch"]) == [1, 2, 3]
    seconds = sum(json.loads((run / "metrics.json").read_text())["seconds"] for run in stages)
    results = json.loads((tmp_path / "mlp-mine" / "results.json").read_text())
    assert results["seconds"] == round(seconds, 1)
    assert (tmp_path / "mlp-mine" / "curves.png").stat().st_size > 10_000
    assert tomllib.loads((tmp_path / "mlp-mine" / "recipe.toml").read_text())["weights"] == "stage1"
    assert f"| **{accuracy:.2%}** | none | flip, shift | 1 + 3 |" in empty.page()

    with pytest.raises(SystemExit, match="must keep its numbers"):
        empty.add(stages[:1], "mlp-mine", "fashion_mnist", ship="mine", class_names=None)


def test_stages_out_of_order_are_refused(empty, stages, tmp_path):
    with pytest.raises(SystemExit, match="did not start from it"):
        empty.add(stages[::-1], "mlp-mine", "fashion_mnist", ship="mine", class_names=None)
    assert not list(tmp_path.iterdir())
