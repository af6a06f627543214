"""A run's model card: its data, its scores, what to send it, and where its weights came from."""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import keras

from keras_highway._text import figure, metric_title, score
from keras_highway.data.dataset import Dataset
from keras_highway.graph import topology
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.trust import uncertainty
from keras_highway.inference.trust.statistics import Statistics
from keras_highway.layers.metadata import Described
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.stages.held_out import Examiner
from keras_highway.training.stages.teaching import TaughtDataset
from keras_highway.zoo.weights import pretrained


def origins(recipe: Recipe, data: Dataset, model: keras.Model) -> tuple[str, ...]:
    """Name the published weights that a run's model descends from, through any earlier runs."""
    models = [model, *([data.teacher.model] if isinstance(data, TaughtDataset) else [])]
    layers = (x for each in models for x in topology.layers(each) if isinstance(x, Described))
    found = [name for layer in layers for name in layer.description.origins]

    def collect(config: dict[str, Any]) -> dict[str, Any]:
        found.extend(keras.saving.deserialize_keras_object(config.get("origins", [])))
        return config

    path = Path(recipe.weights)
    path = path / "model.keras" if recipe.weights and path.is_dir() else path
    if record := pretrained.find(recipe.weights, recipe.model):
        found += record.origins
    elif path.suffix == ".keras" and path.is_file():
        with zipfile.ZipFile(path) as file:  # Loading the whole model again would take seconds.
            json.loads(file.read("config.json"), object_hook=collect)
    return tuple(dict.fromkeys(found))


def render(
    examiner: Examiner,
    spec: ModelSpec,
    statistics: Statistics | None,
    metrics: Mapping[str, Any],
) -> str:
    """Return the card as Markdown. `spec` is that of the finished model."""
    recipe = examiner.session.recipe
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"code": _code, "number": figure, "metric_title": metric_title}
    environment.filters["file"] = lambda source: _code(Path(source).name or source)
    return environment.get_template("model_card.md").render(
        recipe=recipe,
        data=examiner.data,
        spec=spec,
        metrics=metrics,
        statistics=statistics,
        score=score,
        scored=examiner.scored,
        intervals=uncertainty.intervals,
        weights={name: pretrained.find(name) for name in spec.description.origins},
        is_published=pretrained.find(recipe.weights, recipe.model) is not None,
    )


def _code(text: object) -> str:
    """Put a user's text in a code span, inside which Markdown and HTML mean nothing."""
    line = re.sub(r"\s", " ", str(text).encode(errors="backslashreplace").decode())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    pad = " " * ("`" in line or not line)
    return f"{fence}{pad}{line}{pad}{fence}"
