"""From what a user asks for to a complete recipe and its data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from keras_highway.data import sources
from keras_highway.data.dataset import Dataset
from keras_highway.errors import UserError
from keras_highway.layers import ZeroBiasReLU
from keras_highway.layers.metadata import Metadata
from keras_highway.training import recipe_files
from keras_highway.training.recipe import Recipe
from keras_highway.zoo import architectures, loading, pretrained, registry

FINE_TUNING = {"pretrain_epochs": 0}


def plan(
    model: str | keras.Model | None,
    data: Any = None,
    recipe: str | os.PathLike[str] | None = None,
    test_data: Any = None,
    settings: Mapping[str, Any] | None = None,
) -> tuple[Recipe, Dataset]:
    """Each key comes from the arguments, else from `recipe`, else from the model's default."""
    if keras.config.image_data_format() != "channels_last":
        raise UserError("train needs Keras's image_data_format to be channels_last")
    given = {"model": model, "data": data, "test_data": test_data, **(settings or {})}
    asked = recipe_files.merged(
        recipe_files.read(recipe) if recipe else {},
        {k: v for k, v in given.items() if k not in ("model", "data", "test_data")},
        {k: _name(given[k]) for k in ("model", "data", "test_data") if given[k] is not None},
    )
    like = model if isinstance(model, keras.Model) else None
    if like is None and asked.get("weights"):
        like, asked = _with_weights(asked)
    elif like is not None and asked.get("weights"):
        raise UserError("weights go with a model's name; load them into your model before training")
    about = loading.find_layer(like, Metadata) if like is not None else None
    if about and about.crop:
        asked = recipe_files.merged({"crop": about.crop}, asked)
    asked = {"model": "hwcc19", "data": "sample", **asked}
    for key in ("data", "test_data"):
        if asked.get(key) not in (None, "sample") and os.path.exists(str(asked[key])):
            asked[key] = os.path.abspath(str(asked[key]))

    draft = Recipe().updated(asked)
    if not draft.model and not isinstance(model, keras.Model):
        raise UserError("the recipe names no model; give one")
    if not draft.data and data is None:
        raise UserError("the recipe names no data; give it with --data")
    dataset = sources.load(
        draft.data or data, draft.test_data or test_data, draft.options, like=like
    )
    default = default_recipe(model if isinstance(model, keras.Model) else draft, dataset.shape)
    defaults = recipe_files.sized(default, len(dataset.train))
    if draft.weights or not draft.model:
        defaults = {key: value for key, value in defaults.items() if "." not in key}
    if draft.weights or about:
        defaults |= FINE_TUNING
    complete = Recipe().updated(recipe_files.merged(defaults, asked))
    check_augmentation(complete, dataset.shape)
    return complete, dataset


def check_augmentation(recipe: Recipe, shape: tuple[int | None, ...]) -> None:
    if recipe.augments and len(shape) != 3:
        raise UserError("flip, shift, rotate and erase are for images; leave them out")


def default_recipe(model: Recipe | keras.Model, shape: tuple[int, ...]) -> str:
    """The name of the default recipe for a model on inputs of `shape`."""
    if isinstance(model, Recipe):
        net = registry.entry(model.model).architecture
        convolves = not isinstance(net, architectures.Dense)
        zero_bias = isinstance(net, architectures.ZLin) and net.zero_bias
    else:
        convolves = any(len(weight.shape) > 2 for weight in model.trainable_weights)
        zero_bias = loading.find_layer(model, ZeroBiasReLU) is not None
    if convolves:
        return "default-convolutional"
    if len(shape) == 1:
        return "default-table"
    return "default-zlin" if zero_bias else "default-dense"


def _name(value: Any) -> str:
    """What a recipe can record of a model or a source: nothing, if it is an object in memory."""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else ""


def _with_weights(asked: dict[str, Any]) -> tuple[keras.Model | None, dict[str, Any]]:
    """The trained model that a run starts from, and `asked` over that model's own arguments."""
    weights, model = _name(asked["weights"]), asked.get("model", "hwcc19")
    if weights in pretrained.available(model):  # Even if a folder of data has that name.
        weights = f"{model}:{weights}"
    elif Path(weights).exists():
        asked = {**asked, "weights": os.path.abspath(weights)}
        if weights.endswith(".weights.h5"):
            return None, asked
    elif ":" not in weights and not weights.endswith((".keras", ".h5")):
        loading.read(model, weights)  # Raises the error that lists what there is.
    like = loading.load(weights)
    about = loading.metadata(like)
    inherited = {"architecture": loading.arguments(like)}
    return like, recipe_files.merged(
        inherited, {"model": about.model} if about.model else {}, asked
    )
