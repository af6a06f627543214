"""`keras_highway.tuning.search`."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from keras_highway import _settings
from keras_highway._machine import sharing_gpus
from keras_highway._text import note
from keras_highway.errors import UserError
from keras_highway.training.config.recipe import SOURCES
from keras_highway.training.store.cache import StageCache
from keras_highway.tuning import ensembling, tuner
from keras_highway.tuning import study as studies
from keras_highway.tuning.search_folder import SearchFolder, winner
from keras_highway.tuning.space import Source
from keras_highway.tuning.trial import Data, read_data
from keras_highway.tuning.workers import supervise


@dataclasses.dataclass(frozen=True)
class Search:
    """What `search` returns."""

    trials: list[dict[str, Any]]
    """The rows of trials.csv."""
    best: dict[str, Any]
    """The winner's row. Empty only on a worker that ends before any trial has completed."""
    settings: dict[str, Any]
    """The winner's values of the settings that were searched."""
    metric: str
    """The validation metric that scored the trials."""
    ensemble: dict[str, Any]
    """With `ensemble`, the numbers of its `trials` and its validation `score`."""


@sharing_gpus()
def search(
    model: str | None,
    data: Any,
    out: str | os.PathLike[str],
    *,
    space: Source | None = None,
    recipe: str | os.PathLike[str] | None = None,
    workers: int = 1,
    **settings: Any,
) -> Search:
    """Train many variants of a zoo model. If `out` holds the same search, resume it.

    Args:
        model: A zoo model's name, or None for the recipe's.
        data: Any source that `train` takes, or None for the recipe's.
        out: The search folder, for trials.csv, best.toml, best.keras and search.png.
        space: A TOML file or a mapping, in which a list is a choice, a table of `min`, `max` and
            `log` is a range, and any other value is fixed. By default the model's own space.
        recipe: A shipped recipe's name or a TOML file, for what the space leaves open.
        workers: How many trials run at once, each in a process of its own.
        **settings: `oracle` ("random", "grid", "bayesian" or "hyperband"), `trials`,
            `max_parameters` and `max_latency` (milliseconds); `ensemble`, the number of best trials
            whose mean becomes best.keras; and any setting of `train`, which is then not searched.

    Returns:
        A result with `.trials`, `.best`, `.settings`, `.metric` and `.ensemble`.

    >>> search("hwcc19", "sample", "search", space={"n": [0.1, 0.5]}, oracle="grid").settings
    """
    role = tuner.role()
    workers = _settings.checked("workers", workers, _settings.Count)
    if workers > 1 and role != "alone":
        raise UserError(f"`workers` starts a chief of its own; leave it out, or unset {tuner.HOST}")
    sources = {key: data if key == "data" else settings.get(key) for key in SOURCES}
    sources = {k: x for k, x in sources.items() if not isinstance(x, str | os.PathLike | None)}
    if workers > 1 and sources:
        raise UserError("workers read the data themselves; save it to a file, and give its path")
    folder = SearchFolder(Path(out))
    stopped = folder.study() if folder.has_study() else None
    study, dataset = studies.prepare(model, data, recipe, space, settings, stopped)
    shared = Data(dataset, sources, StageCache(folder.cache))
    ensemble = {}
    if role == "worker":
        tuner.work(study, folder, shared)
    else:
        with folder.claimed(study):
            done = len(folder.trials())
            note(
                f"{study.options.oracle} search over {', '.join(study.space)}"
                + f", up to {study.trials} trials" * bool(study.trials)
                + f"; resuming after {done}" * bool(done)
            )
            if workers > 1:
                del dataset, shared
                supervise(study, folder, workers)
            else:
                tuner.work(study, folder, shared)
            folder.publish(study, final=True)
            if study.options.ensemble > 1:
                dataset = read_data(study.recipe, {}) if workers > 1 else dataset
                ensemble = ensembling.publish(study, folder, dataset)

    trials = folder.trials()
    best = winner(trials, study.metric)
    if not best and role != "worker":
        raise UserError(
            f"no trial completed (trial 0: {trials[0].message}); see {folder.path / 'trials.csv'}, "
            "and search again with other settings and another output folder"
        )
    if study.options.oracle == "hyperband" and role != "worker":
        longest = max(trial.settings["epochs"] for trial in trials)
        if longest < study.recipe.epochs:
            note(f"hyperband stopped at {longest} epochs; it needs more trials or a larger space")
    rows = [trial.row() for trial in trials]
    row, found = (best.row(), best.settings) if best else ({}, {})
    return Search(rows, row, found, study.metric, ensemble)
