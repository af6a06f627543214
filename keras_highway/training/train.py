"""`keras_highway.train` and `keras_highway.pretrain`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.training import fine_tuning, plan, runner, unlabelled
from keras_highway.training.auto import job as auto
from keras_highway.training.config import recipe_files
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine import cluster
from keras_highway.training.engine.callbacks import RATE_SETTERS
from keras_highway.training.engine.session import Session
from keras_highway.training.runner import Run
from keras_highway.training.stages import building
from keras_highway.training.stages.pretraining import pretrain_layers
from keras_highway.training.store.cache import StageCache
from keras_highway.training.store.checkpoint import Checkpoint
from keras_highway.training.store.run_folder import refuse_finished, stopped_settings


def train(
    model: str | keras.Model | None = None,
    data: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    recipe: str | os.PathLike[str] | None = None,
    validation_data: Any = None,
    test_data: Any = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    max_latency: float | None = None,
    **settings: Any,
) -> Run:
    """Train a model. If `out` holds an unfinished run of the same recipe, that run resumes.

    Args:
        model: A zoo model's name, by default "hwcc19"; "auto", which chooses one for the data; or a
            Keras model, which is trained in place.
        data: Any source, by default "sample"; or `(x, y)`, `((x, y), (x_test, y_test))`, a
            `tf.data.Dataset` or a DataFrame.
        out: The run folder. With None, nothing is written.
        recipe: A shipped recipe's name, or a TOML file.
        validation_data: A source to validate on, in place of a part of `data`.
        test_data: A source to report on, in place of `data`'s own test split.
        callbacks: Keras callbacks, which the supervised stage calls as `fit` would.
        max_latency: For "auto", the most milliseconds that one picture may take, on one thread
            of ONNX Runtime on this machine.
        **settings: `task`, recipe keys, the model's arguments and the source's options.

    Returns:
        A run with `.model`, which takes raw input, `.metrics` and `.history`.

    >>> run = keras_highway.train("hwcc19", "photos/", "run", epochs=20, flip=True, n=0.3)
    """
    callbacks, replicas = keras.tree.flatten(callbacks or ()), cluster.detect()
    folder = None if out is None else Path(out)
    if folder:
        _check_folder(folder, data, replicas)
    settings |= {"validation_data": validation_data, "test_data": test_data}
    if isinstance(model, str) and model == "auto":
        if not auto.is_table(data, settings):
            asked = settings | {"recipe": recipe}
            if run := auto.train(data, folder, asked, max_latency, callbacks, replicas):
                return run
        model = "zlin_table"
    if max_latency is not None:
        raise UserError("`max_latency` is for the model auto, on pictures; leave it out")
    if compressed := not isinstance(model, keras.Model) and fine_tuning.compressed(
        settings.get("weights")
    ):
        model, settings = compressed, settings | {"weights": ""}

    # Load. Only the chief sees the folder, so it tells the other workers of a stopped run.
    stopped = json.dumps(stopped_settings(folder if replicas.is_chief else None))
    request = plan.ask(
        model, data, recipe, settings, json.loads(replicas.from_chief(stopped.encode()))
    )
    dataset = plan.load(request)

    # Decide.
    sets_rate = any(isinstance(callback, RATE_SETTERS) for callback in callbacks)
    complete = plan.decide(request, dataset, callback_sets_rate=sets_rate)

    # Build, run the stages, and save.
    own = request.objects.get("model")
    if compressed:
        own = fine_tuning.with_head_for(compressed, dataset, complete.seed)
    return runner.run(complete, dataset, folder, model=own, callbacks=callbacks, cluster=replicas)


def _check_folder(folder: Path, data: Any, replicas: cluster.Cluster) -> None:
    """Refuse an output folder before the wait for the data."""
    if replicas.workers == 1:  # Among several workers, the chief refuses for all of them later.
        refuse_finished(folder)
    is_path = isinstance(data, str | os.PathLike) and data != "sample"
    if is_path and folder.resolve().is_relative_to(Path(data).resolve()):
        raise UserError(f"a run in {folder} would be read as {data}; choose another output folder")


def pretrain(
    model: keras.Model,
    data: Any,
    *,
    recipe: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> keras.Model:
    """Fit a dense model's whitening and pre-train its hidden layers, in place, with no labels.

    Args:
        model: A model with dense hidden layers, such as `zoo.zlin()`. Its classifier is left alone.
        data: An array of raw examples, an iterable of batches of them, a folder of images, or any
            source that `train` takes.
        recipe: A shipped recipe's name, or a TOML file.
        **settings: Recipe keys. `epochs`, `batch_size`, `optimizer` and `learning_rate` stand
            for their `pretrain_` namesakes.

    Returns:
        `model`.

    >>> model = keras_highway.pretrain(keras_highway.zoo.zlin(components=800), images, epochs=40)
    """
    if not isinstance(model, keras.Model):
        raise UserError("pretrain takes a Keras model, such as keras_highway.zoo.zlin()")
    short = ("epochs", "batch_size", "optimizer", "learning_rate")
    settings = {f"pretrain_{k}" if k in short else k: value for k, value in settings.items()}
    usual = {k: v for k, v in recipe_files.read("default-zlin").items() if "architecture" not in k}
    stored = recipe_files.merged(usual, recipe_files.read(recipe) if recipe else {})
    # The model is already built, so a recipe's arguments for it are checked and no more.
    complete = Recipe().updated({"model": "zlin", **stored}).updated(settings)
    spec = ModelSpec(model)
    complete.check_augmentation(spec.shape)
    split = unlabelled.load(spec, data, complete.options)
    building.adapt(model, split)
    session = Session(complete, Checkpoint(""), cluster.detect(), None)
    session.model = model
    if complete.pretrain_epochs:
        pretrain_layers(session, split, StageCache(), None)
    return model
