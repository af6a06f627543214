"""Whatever release 0.2.0 stored opens whole, predicts as it did, and can be resumed."""

import pickle
from pathlib import Path

import icc
import keras
import numpy as np
import pytest
from packaging.version import Version
from PIL import Image
from release import cases, cases2, stored_files
from release.cases import assert_holds
from release.stored_files import AFTER_TRAINING, assert_epochs_kept, read_csv

import keras_highway
from keras_highway import tuning

pytestmark = pytest.mark.skipif(
    Version(keras.version()) < Version("3.16"),
    reason="the files were written with Keras 3.16, and no earlier Keras reads them",
)

RELEASED = cases.read_json(cases2.FORMAT2 / "answers.json")
AS_IT_WAS_READ = {"data": "sales.csv", "split_by": "position", "percent": "number"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    stored_files.unpack(cases2.FORMAT2, tmp_path)
    monkeypatch.chdir(tmp_path)
    cases2.add_photos()


def add_colour_profiles(folder):
    """The release ignored these, so they change nothing that it recorded."""
    for path in Path(folder).rglob("*.png"):
        with Image.open(path) as image:
            image.copy().save(path, icc_profile=icc.profile(icc.DISPLAY_P3))


def assert_unbroken_weights(model, out):
    with np.load(f"{out}-unbroken.npz") as unbroken:
        for ours, theirs in zip(model.get_weights(), unbroken.values(), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=AFTER_TRAINING)


@pytest.mark.parametrize(("name", "data"), cases2.NEW_DATA.items())
def test_a_run_predicts_and_scores_as_it_did(name, data):
    released = RELEASED["runs"][name]
    assert_holds(cases2.predictions(f"runs/{name}", data), released["predict"])
    assert_holds(keras_highway.evaluate(f"runs/{name}", data), released["evaluate"])


def test_a_model_says_how_to_get_the_statistics_that_it_lacks():
    with pytest.raises(keras_highway.UserError, match="has none; train it"):
        keras_highway.predict("runs/conv", "new_photos", novelty=True)
    assert keras_highway.predict("runs/conv", "new_photos", explain=True)[0].heat_map.any()


def test_the_recipe_of_a_table_run_trains_the_same_model_again():
    again = keras_highway.train(recipe="runs/sales/recipe.toml", **AS_IT_WAS_READ).model
    stored = keras.saving.load_model("runs/sales/model.keras")
    for ours, theirs in zip(again.get_weights(), stored.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=AFTER_TRAINING)


def test_a_model_that_ignored_colour_profiles_still_does():
    add_colour_profiles("new_photos")
    keras.saving.load_model("runs/conv/model.keras").save("again.keras")
    for model in ("runs/conv", "again.keras"):
        assert_holds(cases2.predictions(model, "new_photos"), RELEASED["runs"]["conv"]["predict"])


def test_a_model_that_learnt_percentages_as_whole_numbers_keeps_them_when_saved_again():
    keras.saving.load_model("runs/sales/model.keras").save("again.keras")
    predictions = cases2.predictions("again.keras", "new_sales.csv")
    assert_holds(predictions, RELEASED["runs"]["sales"]["predict"])


@pytest.mark.parametrize("name", cases2.ESTIMATORS)
def test_a_pickled_estimator_predicts_as_it_did(name):
    estimator = pickle.loads(Path(f"{name}.pickle").read_bytes())
    assert_holds(cases2.estimator_predictions(estimator), RELEASED["estimators"][name])
    assert cases2.TABLE.items() <= estimator.get_params().items()


@pytest.mark.parametrize("name", [*cases2.STOPPED_RUNS, "compress"])
def test_a_stopped_job_keeps_its_split_and_ends_as_an_unbroken_one_did(name):
    out = f"stopped/{name}"
    before = read_csv(f"{out}/history.csv")
    add_colour_profiles("photos")
    if name == "compress":
        run = keras_highway.compress(out=out, **cases2.COMPRESSION)
    else:
        run = keras_highway.train(out=out, **cases2.STOPPED_RUNS[name])
    assert_epochs_kept(before, out)
    assert_holds(run.history, RELEASED["unbroken"][name], AFTER_TRAINING)
    assert_unbroken_weights(run.model, out)


def test_a_stopped_search_keeps_its_split_and_ends_as_an_unbroken_one_did():
    out = "stopped/search"
    before = read_csv(f"{out}/trials/001/history.csv")
    search = tuning.search(out=out, **cases2.SEARCH)
    assert_epochs_kept(before, f"{out}/trials/001")
    assert_holds(search.trials, RELEASED["unbroken"]["search"], AFTER_TRAINING)
    assert_unbroken_weights(keras.saving.load_model(f"{out}/best.keras"), out)
