"""`train auto`, on backbones that are cut short."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
import short_backbones
from PIL import Image

import keras_highway
from keras_highway.data import sources
from keras_highway.data.options import SourceOptions
from keras_highway.data.splitting import seen
from keras_highway.errors import UserError
from keras_highway.training.auto import candidates, choice, latency
from keras_highway.training.config import defaults
from keras_highway.training.store import features

COLOURS = {"blue": (60, 60, 190), "green": (60, 190, 60), "red": (190, 60, 60)}


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    short_backbones.install(tmp_path, monkeypatch)
    monkeypatch.setattr(candidates, "SIDES", (28,))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for index in range(12):
            pixels = (colour + random.integers(-60, 60, (7, 8, 3))).astype("uint8")
            Image.fromarray(pixels).resize((80, 70)).save(folder / name / f"{index}.png")
    return folder


def test_a_stopped_job_resumes_and_computes_no_features_twice(photos, tmp_path, monkeypatch):
    computed, out = [], tmp_path / "run"
    compute = features.FeatureCache._compute

    def counted(self, name, model, split, keys):
        if len(computed) == 1:
            computed.append([])
            raise KeyboardInterrupt
        computed.append([(name, key) for key in keys])
        compute(self, name, model, split, keys)

    monkeypatch.setattr(features.FeatureCache, "_compute", counted)
    with pytest.raises(KeyboardInterrupt):
        keras_highway.train("auto", photos, out)
    run = keras_highway.train("auto", photos, out)
    everything = [item for items in computed for item in items]
    assert len(everything) == len(set(everything)) >= 2 * 32

    assert run.metrics["split"] == {"train": 36, "validation": 0, "test": 0}
    low, high = run.metrics["cross_validation_interval"]
    assert 0.7 < low < run.metrics["cross_validation_accuracy"] <= high
    assert keras_highway.evaluate(out, photos, include_training=True)["accuracy"] > 0.9
    with pytest.raises(UserError, match="learnt from all 36"):
        keras_highway.evaluate(out, photos)
    tried = json.loads((out / "auto.json").read_text())
    recipe = tomllib.loads((out / "recipe.toml").read_text())
    assert recipe["model"] == tried["candidates"][tried["frozen"]]["model"]
    assert (out / "auto.png").exists() and not (out / ".keras-highway" / "features").exists()


def test_a_budget_gives_a_student_of_the_best_model(photos, tmp_path, monkeypatch):
    def milliseconds(model):
        return model.inputs[0].shape[1] / 16 * (10 if model.name != "mobilenet_v4" else 1)

    def compare(tried, *_):
        for candidate in tried:
            candidate.score, candidate.loss = 0.9, 0.1 if candidate.model == "vit_mobilenet" else 1
        return 32

    monkeypatch.setattr(latency, "STUDENT_SIDES", (48, 32, 16))
    monkeypatch.setattr(latency, "milliseconds", milliseconds)
    monkeypatch.setattr(candidates, "compare", compare)
    run = keras_highway.train("auto", photos, tmp_path, max_latency=2.5, epochs=1)
    assert (run.model.name, run.model.input_shape) == ("mobilenet_v4", (None, 32, 32, 3))
    recipe = tomllib.loads((tmp_path / "recipe.toml").read_text())
    assert recipe["feature_weight"] and recipe["teacher"] == str(tmp_path / "teacher")
    taught_by = json.loads((tmp_path / "teacher" / "metrics.json").read_text())
    assert taught_by["model"] == "vit_mobilenet"
    assert run.metrics["split"]["validation"] == 36 - taught_by["split"]["train"] == 4


def test_the_better_of_a_frozen_and_a_tuned_model_is_kept(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "best", lambda tried: tried[1])
    monkeypatch.setattr(choice, "LEAST_TO_ADAPT", 10)
    monkeypatch.setattr(choice, "LEAST_A_CLASS", 1)
    monkeypatch.setattr(choice, "POOR_LOSS", 0)
    x = np.stack([Image.open(path) for path in sorted(photos.glob("*/*"))])
    monkeypatch.setitem(defaults.LENGTHS, "default-student", (1, 1, 1))
    settings = {"task": "regression", "batch_size": 16, "validation": 12}
    run = keras_highway.train("auto", (x, x[..., 0].mean(axis=(1, 2))), tmp_path, **settings)
    both = [json.loads((tmp_path / x / "metrics.json").read_text()) for x in ("frozen", "tuned")]
    assert both[1]["epochs"] and not both[1]["augmentation"], "a flip could change a target"
    assert run.metrics["validation_rmse"] == min(metrics["validation_rmse"] for metrics in both)
    score = keras_highway.evaluate(tmp_path, (x, x[..., 0].mean(axis=(1, 2))))
    assert score["rmse"] == pytest.approx(run.metrics["validation_rmse"], rel=1e-3)


def test_a_budget_that_nothing_meets_is_refused_with_the_least(photos, tmp_path):
    with pytest.raises(UserError, match=r"the fastest, mobilenet_v4 at 16×16, takes \d.*or more"):
        keras_highway.train("auto", photos, tmp_path, max_latency=1e-5, image_size=16)
    assert not (tmp_path / "recipe.toml").exists()


def test_runs_that_are_not_this_jobs_are_refused(photos, tmp_path):
    (tmp_path / "teacher").mkdir()
    with pytest.raises(UserError, match="already holds teacher"):
        keras_highway.train("auto", photos, tmp_path)


def test_arrays_are_known_at_any_size():
    data = np.random.default_rng(0).integers(256, size=(20, 16, 16, 3)), np.arange(20) % 2
    splits = [sources.load(data, options=SourceOptions(image_size=n)).train for n in (8, 12, 16)]
    assert all(seen.without(seen.record(a), b) is None for a in splits for b in splits)


def test_settings_that_auto_cannot_follow_are_refused(photos):
    rows = pd.DataFrame({"a": np.arange(40.0), "y": np.arange(40) % 2})
    for model, data, settings, cause in [
        ("auto", photos, {"weights": "dinov2"}, "chooses `weights` itself"),
        ("auto", photos, {"unlabelled": "absent"}, "folder of pictures"),
        ("auto", photos, {"max_latency": 0}, "above 0"),
        ("auto", rows, {"max_latency": 1}, "on pictures"),
        ("hwcc19", photos, {"max_latency": 1}, "for the model auto"),
        ("auto", rows, {"target": "y", "depth": 1}, "zlin_table"),
    ]:
        with pytest.raises(UserError, match=cause):
            keras_highway.train(model, data, **settings)
