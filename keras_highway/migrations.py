"""Every step from an older stored format to today's. Nothing here imports Keras."""

from collections.abc import Mapping
from typing import Any

from keras_highway.errors import UserError


def description(config: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrades the config of a layer that carries a `Description`.

    Up to format 2, image files were read without their colour profiles.
    """
    return {"pixels_as_stored": True, **config}


def column(config: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrades the config of a table's `Column`.

    Up to format 2, `12%` was read as 12.
    """
    return {"fractions": False, **config}


FORMAT = 3
"""Of recipes and searches. Files of format 2 say 1."""


def recipe(values: Mapping[str, Any], origin: object, resuming: bool) -> dict[str, Any]:
    """Upgrades the settings in a recipe file or a search, and drops their `format`.

    Format 1 had no fast initialisation. Up to format 2, the split was a plain draw, colour
    profiles and per cent signs were ignored, and the outer folders were always the classes. Only a
    job that is `resuming` goes on reading its data so. The members of `zlin_table` had no folds and
    no steps, and shared their embeddings. Z-Lin had the paper's whitening and threshold, one rate
    and no calibration.
    """
    values = dict(values)
    stored = values.pop("format", FORMAT)
    if stored not in range(1, FORMAT + 1):
        raise UserError(f"{origin} has format {stored!r}; upgrade keras_highway")
    if stored == FORMAT:
        return values
    values = {
        "whiten_patches": False,
        "identity_start": False,
        "bias_boost": 1.0,
        "feature_weight": 0.0,  # A student learnt its teacher's predictions.
        "first_layer_learning_rate": 0.0,
        "pretrain_threshold": 1.0,
        "calibrate": False,
        **values,
    }
    if values.get("model") in ("zlin", "zlin_deep", "zlin_higgs") and not resuming:
        values["architecture"] = {"whitening_power": 1.0} | values.get("architecture", {})
    if values.get("model") == "zlin_table":
        shared = {"own_embeddings": False, "steps": 0, "dimensions": 4}
        values = {"folds": 0, **values, "architecture": shared | values.get("architecture", {})}
    if resuming:
        as_before = {"split_by": "position", "pixels_as_stored": True, "percent": "number"}
        values["source"] = as_before | {"class_level": 1} | values.get("source", {})
    return values


def search(values: Mapping[str, Any]) -> dict[str, Any]:
    """Upgrade the contents of search.json.

    Format 1 always scored by accuracy. Up to format 2, the settings' origins were not recorded.
    """
    settings = recipe({"format": values["format"], **values["recipe"]}, "search.json", True)
    return {"metric": "accuracy", "origins": {}, **values, "recipe": settings}
