"""A study: everything that decides which trials a search runs."""

import dataclasses
import json
import math
import os
from collections.abc import Mapping
from typing import Any, Literal

import keras_tuner

from keras_highway import _settings, migrations
from keras_highway._settings import Count, Positive
from keras_highway.data.dataset import Dataset
from keras_highway.errors import UserError
from keras_highway.training.config import recipe_files
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.plan import plan
from keras_highway.training.stages import building
from keras_highway.tuning import space as spaces
from keras_highway.tuning.space import Choice, Range, Space

DEFAULT_TRIALS = 10


@dataclasses.dataclass(frozen=True)
class Options:
    """The keys of a space file that steer the search itself."""

    oracle: Literal["random", "grid", "bayesian", "hyperband"] = "random"
    trials: Count | None = None
    max_parameters: Positive | None = None
    max_latency: Positive | None = None
    ensemble: Count = 1


@dataclasses.dataclass(frozen=True)
class Study:
    recipe: Recipe
    """The settings that all trials share."""
    space: Space
    options: Options
    fingerprint: str
    """The fingerprint of the data."""
    metric: str
    """The validation metric that scores a trial."""

    @property
    def trials(self) -> int | None:
        """The most trials to run. Hyperband's schedule ends by itself."""
        if self.options.oracle == "grid":
            points = math.prod(len(d.values) for d in self.space.values() if isinstance(d, Choice))
            return min(self.options.trials or points, points)
        default = None if self.options.oracle == "hyperband" else DEFAULT_TRIALS
        return self.options.trials or default

    def ask(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """Return the settings that `hp` stands for, and register the space in `hp` if need be."""
        settings = {}
        for key, dimension in self.space.items():
            value = dimension.ask(hp, key)
            settings[key] = dimension.rounded(value) if isinstance(dimension, Range) else value
        return settings | ({"epochs": hp["tuner/epochs"]} if "tuner/epochs" in hp else {})

    def to_json(self) -> str:
        recipe = {"recipe": self.recipe.settings(), "origins": dict(self.recipe.origins)}
        values = dataclasses.asdict(self) | recipe | {"space": self._stored_space()}
        return json.dumps({"format": migrations.FORMAT, **values}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Study":
        values = migrations.search(json.loads(text))
        recipe = Recipe(origins=values["origins"]).updated(values["recipe"])
        space = {key: spaces.restored(entry) for key, entry in values["space"].items()}
        options = Options(**values["options"])
        return cls(recipe, space, options, values["fingerprint"], values["metric"])

    def differences(self, new: "Study") -> list[str]:
        """List why `new` cannot resume this study. It may ask for another number of trials."""
        changes = self.recipe.differences(new.recipe)
        if self.fingerprint != new.fingerprint:
            changes.insert(0, "data has changed")
        before, after = (
            s._stored_space() | vars(s.options) | {"trials": None} for s in (self, new)
        )
        return changes + [
            f"{key} is {before.get(key, 'not searched')}, not {after.get(key, 'left out')}"
            for key in before | after
            if before.get(key) != after.get(key)
        ]

    def _stored_space(self) -> dict[str, Any]:
        return {key: spaces.stored(dimension) for key, dimension in self.space.items()}


def prepare(
    model: str | None,
    data: Any,
    recipe: str | os.PathLike[str] | None,
    space: spaces.Source | None,
    settings: Mapping[str, Any],
    stopped: Study | None = None,
) -> tuple[Study, Dataset]:
    """Load the data, and take each key from `settings`, the space, the recipe or the default.

    `stopped` is the study to resume, which keeps the defaults that it began with.
    """
    if not isinstance(model, str | None):
        raise UserError("search takes a zoo model's name; tune your own model with keras_tuner")
    entries = {} if space is None else spaces.read(space)
    given = recipe_files.merged(settings)
    pinned = {key.rpartition(".")[2] for key in given}
    own = _settings.names(Options)
    options = _settings.updated(Options(), {k: v for k, v in (entries | given).items() if k in own})
    varied = {k: v for k, v in entries.items() if spaces.varies(v) and k not in own}
    fixed = {k: v for k, v in entries.items() if k not in varied}
    fixed = {k: v for k, v in recipe_files.merged(fixed, given).items() if k not in own}
    model, data = model or fixed.get("model"), fixed.get("data") if data is None else data
    # Fast initialisation suits only Muon with batch normalisation, and all trials start alike.
    searched = {key.rpartition(".")[2] for key in varied.keys() - pinned}
    facts = {"has_muon_and_batch_norm": False} if searched & {"optimizer", "batch_norm"} else {}
    before = stopped.recipe.settings() if stopped else None
    complete, dataset = plan(model, data, recipe, fixed, before, **facts)
    if stopped:
        complete = dataclasses.replace(complete, origins=stopped.recipe.origins)
    if not dataset.validation:
        raise UserError("trials are scored on validation data; leave out `validation=0`")

    varied = varied or {k: v for k, v in spaces.default(complete).items() if k not in entries}
    parsed = spaces.parse({k: v for k, v in varied.items() if k not in pinned}, complete)
    if not parsed:
        raise UserError(f"nothing is left to search; leave one of {', '.join(varied)} unset")
    if options.oracle == "grid":
        parsed = {key: d.grid() if isinstance(d, Range) else d for key, d in parsed.items()}
    if options.oracle == "hyperband" and ("epochs" in parsed or not complete.epochs):
        raise UserError("hyperband chooses each trial's epochs; give their limit as `epochs`")
    if options.ensemble > 1 and ("image_size" in parsed or building.drops_head(complete)):
        raise UserError("an ensemble needs one image_size and a head; leave out `ensemble`")
    metric = complete.chosen_metric(dataset.task) or dataset.task.metrics[0]
    # Trials never get the test split.
    dataset = dataclasses.replace(dataset, test=None)
    return Study(complete, parsed, options, dataset.fingerprint, metric), dataset
