"""The size and the default settings of a run that starts from trained weights or has a teacher."""

import math
from typing import Any

from keras_highway._text import note
from keras_highway.data.dataset import Dataset
from keras_highway.data.images.conversion import DEFAULT_SIDE, Form
from keras_highway.layers.any_size import AnySizeModel
from keras_highway.training import recipe_files
from keras_highway.training.recipe import Recipe
from keras_highway.zoo import heads, timm_weights
from keras_highway.zoo.spec import ModelSpec

Shape = tuple[int, ...]


def form_for(start: ModelSpec, recipe: Recipe, form: Form, natural: Shape) -> Form:
    """What pictures are brought to for a run's weights, whose own form is `form`.

    Args:
        natural: The pictures' shape. Files larger than `DEFAULT_SIDE` count as that size.
    """
    if recipe.options.image_size or len(natural) != 3 or len(form.shape) != 3:
        return form
    side, channels = max(form.shape[:2]), form.shape[2]
    if isinstance(start.model, AnySizeModel):
        # Small pictures gain from being enlarged for these networks' strides, but only so far.
        if not _are_photographs(natural):
            sides = (round(own * side / DEFAULT_SIDE) for own in natural[:2])
            return form._replace(shape=(*sides, channels))
    elif _are_photographs(natural) and side < DEFAULT_SIDE and not _is_dense(start):
        if recipe.teacher:
            return form._replace(shape=(DEFAULT_SIDE, DEFAULT_SIDE, channels))
        note(
            f"The pictures are shrunk to {form.shape[0]}×{form.shape[1]}, the size of these "
            "weights; on photographs, hwgc_resnet18 with the weights imagenet does far better"
        )
    return form


def defaults(
    start: ModelSpec | None, recipe: Recipe, data: Dataset, natural: Shape
) -> dict[str, Any]:
    """What such a run has in place of its model's default settings."""
    settings: dict[str, Any] = {}
    if start and timm_weights.is_imagenets(start.pixel_mean):
        settings = recipe_files.sized("default-imagenet", len(data.train))
        settings["head_first"] = heads.dense_head(start.model) is not None
    elif recipe.teacher and len(data.shape) == 3:
        settings = recipe_files.sized("default-distillation", len(data.train))
    if not _are_photographs(natural) or data.task.targets == "numbers":
        # A flip or a zoom could change what a digit means, or a count or a length.
        settings = {k: v for k, v in settings.items() if k not in ("flip", "zoom", "train_scale")}
    if not recipe.model:  # A user's own may take one size only.
        settings.pop("train_scale", None)
    return settings


def _are_photographs(natural: Shape) -> bool:
    return len(natural) == 3 and math.prod(natural[:2]) >= DEFAULT_SIDE**2


def _is_dense(start: ModelSpec) -> bool:
    return not any(len(weight.shape) == 4 for weight in start.model.weights)
