"""The mean of a search's best trials, as one model."""

import dataclasses
import shutil
from typing import Any

import keras

from keras_highway.data.dataset import Dataset
from keras_highway.training import runner
from keras_highway.tuning.search_folder import SearchFolder, ranked
from keras_highway.tuning.study import Study
from keras_highway.zoo import loading

_NO_TRAINING: dict[str, Any] = {
    **{"model": "", "architecture": {}, "epochs": 0, "pretrain_epochs": 0, "head_first": False},
    **{"whiten_patches": False, "identity_start": False, "freeze": "none", "train_scale": 1.0},
}


def publish(study: Study, folder: SearchFolder, data: Dataset) -> dict[str, Any]:
    """Replace best.keras with the ensemble. Return its trials and its validation score."""
    best = [
        trial.trial for trial in ranked(folder.trials(), study.metric)[: study.options.ensemble]
    ]
    if len(best) < 2:
        return {}
    models = [loading.load(folder.run(number)) for number in best]
    for number, model in zip(best, models, strict=True):
        model.name = f"trial{number}"
    inputs = keras.Input(models[0].inputs[0].shape[1:], name=models[0].inputs[0].name)
    mean = keras.layers.Average(dtype="float32")([model(inputs) for model in models])

    # A run of no epochs scores the model, and gives it its description and its statistics.
    shutil.rmtree(out := folder.path / "trials" / "ensemble", ignore_errors=True)
    recipe = dataclasses.replace(study.recipe, **_NO_TRAINING)
    run = runner.run(recipe, data, out, model=keras.Model(inputs, mean, name="ensemble"))
    folder.publish_model(out)
    return {"trials": best, "score": run.metrics[f"validation_{study.metric}"]}
