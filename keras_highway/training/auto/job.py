"""`train auto` from start to finish: load, choose, and then one or two ordinary runs."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import keras

from keras_highway._text import logger, note, warn
from keras_highway.data import sources
from keras_highway.data.dataset import Dataset, Form
from keras_highway.errors import UserError
from keras_highway.tasks.task import direction
from keras_highway.training import plan, runner
from keras_highway.training.auto import candidates, report
from keras_highway.training.auto.candidates import FOLDS, MOBILENET, VIT, WEIGHTS, Candidate
from keras_highway.training.auto.choice import Choice, choose
from keras_highway.training.config.recipe import SOURCES, Recipe
from keras_highway.training.engine.cluster import Cluster
from keras_highway.training.runner import Run
from keras_highway.training.store.checkpoint import Checkpoint
from keras_highway.training.store.features import FeatureCache
from keras_highway.training.store.run_folder import OUTPUTS, RunFolder, stopped_settings
from keras_highway.zoo import loading, registry

CHOICE, PLOT = "auto.json", "auto.png"
_STARTED = ("checkpoint.npz", "teacher", "frozen", "tuned")
_CHOSEN = ("weights", "teacher", "channels", "recipe")


def is_table(data: Any, settings: dict[str, Any]) -> bool:
    return sources.is_table(data) and not settings.get("images")


def train(
    data: Any,
    out: Path | None,
    settings: dict[str, Any],
    budget: Any,
    callbacks: Sequence[keras.callbacks.Callback],
    cluster: Cluster,
) -> Run | None:
    """Choose a model for pictures, and train it. Return None if the examples are not pictures."""
    if odd := next((key for key in _CHOSEN if settings.get(key)), None):
        raise UserError(f"auto chooses `{odd}` itself; leave it out, or name a model")
    if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < math.inf):
        raise UserError(f"`max_latency` must be a number of milliseconds above 0, not {budget!r}")
    if settings.get("unlabelled") and not Path(settings["unlabelled"]).is_dir():
        raise UserError("unlabelled must be a folder of pictures; check its path")
    if cluster.workers > 1:
        raise UserError("auto runs on one machine; name a model, or unset TF_CONFIG")
    settings = {k: v for k, v in settings.items() if v is not None}
    with _without_repeated_notes(), tempfile.TemporaryDirectory() as scratch:
        job = _Job(data, out, settings, callbacks, cluster, Path(scratch))
        return job.run(float(budget) if budget else None) if len(job.data.shape) == 3 else None


class _Job:
    """Loads the data at the size that is likeliest to win, so that it is seldom read twice."""

    def __init__(
        self,
        source: Any,
        out: Path | None,
        settings: dict[str, Any],
        callbacks: Sequence[keras.callbacks.Callback],
        cluster: Cluster,
        scratch: Path,
    ) -> None:
        self.source, self.settings = "sample" if source is None else source, settings
        self.out, self.parts = out, out or scratch
        self.callbacks, self.cluster = callbacks, cluster
        self.folder = RunFolder(out) if out else None
        self.cache = FeatureCache(self.folder.features if self.folder else None)
        self.recipe = Recipe(source={"crop": 1.0}).updated(
            {k: v for k, v in settings.items() if k not in SOURCES}
        )
        self.backbones: dict[str, keras.Model] = {}
        options = dataclasses.replace(self.recipe.options, crop=None)
        test, validation = settings.get("test_data"), settings.get("validation_data")
        self.data = sources.load(self.source, test, options, None, self._settle, validation)

    def _settle(self, form: Form, natural: tuple[int, ...]) -> Form:
        if len(natural) != 3:
            return form
        for name in (VIT, MOBILENET):  # A failed download is reported before the wait for the data.
            self.backbones[name] = registry.create_model(
                name, weights=WEIGHTS[name], include_top=False, pooling="avg"
            )
        return candidates.form(candidates.sizes(natural, self.recipe)[:2][-1], self.recipe)

    def run(self, budget: float | None) -> Run:
        choice = self._decide(budget)
        self.backbones.clear()
        note(report.table(choice))
        if self.recipe.unlabelled and choice.teacher is None:
            warn("no model is distilled here, so the unlabelled pictures are not used")
        has_validation = self.data.validation and not self.recipe.train_on_validation
        if choice.student is None:
            options = self.recipe.options
            wants_split = options.validation or options.time or options.limit
            uses_all = self.settings.get("train_on_validation", not wants_split)
            frozen = choice.candidates[choice.frozen]
            run = self._frozen(frozen, self.out, train_on_validation=uses_all)
        elif choice.student == choice.frozen or not has_validation:
            # One run is enough: it keeps the better of its own two stages, if it can compare them.
            run = self._tuned(choice, self.out)
        else:
            run = self._contest(choice)
        self.cache.clear()
        return run

    def _decide(self, budget: float | None) -> Choice:
        """Make the choice, or read that of a stopped job, since it depends on timings."""
        folder, epochs = self.folder, self.recipe.epochs if "epochs" in self.settings else None
        asked = dataclasses.replace(self.recipe, jit_compile="auto").to_toml()
        job = hashlib.sha256(
            ascii((self.data.fingerprint, budget, epochs, asked)).encode()
        ).hexdigest()
        if folder is None:
            return choose(job, self.data, self.backbones, self.recipe, budget, epochs, self.cache)
        with folder.locked():
            folder.require(CHOICE, PLOT)
            started = [name for name in _STARTED if (folder.path / name).exists()]
            if (folder.path / CHOICE).exists():
                choice = Choice.from_json((folder.path / CHOICE).read_text("utf-8"))
                if choice.job == job:
                    return choice
            if started:
                raise UserError(
                    f"{self.out} already holds {started[0]}, from a job with other data or "
                    "settings; repeat its command to resume it, or choose another output folder"
                )
            folder.require("recipe.toml", *OUTPUTS)
            choice = choose(job, self.data, self.backbones, self.recipe, budget, epochs, self.cache)
            self._plot(choice)
            folder.write_text(CHOICE, choice.to_json())
            return choice

    def _frozen(self, candidate: Candidate, out: Path | None, **settings: Any) -> Run:
        return self._train(candidate, out, epochs=0, unlabelled="", **settings)

    def _tuned(self, choice: Choice, out: Path | None) -> Run:
        assert choice.student is not None
        own: dict[str, Any] = {"unlabelled": ""}
        if choice.teacher is not None:
            own = {"teacher": self.parts / "teacher"}
            teacher, task = choice.candidates[choice.teacher], self.data.task.name
            self._frozen(teacher, own["teacher"], is_scored=False, task=task)
        run = self._train(choice.candidates[choice.student], out, is_student=True, **own)
        if self.folder:
            tuned = run.metrics["kept_stage"] == "fit"
            self._plot(choice, run.metrics.get(f"validation_{choice.metric}") if tuned else None)
        return run

    def _contest(self, choice: Choice) -> Run:
        """Train both models in folders of their own, and copy the better one's files."""
        runs = {
            "frozen": self._frozen(choice.candidates[choice.frozen], self.parts / "frozen"),
            "tuned": self._tuned(choice, self.parts / "tuned"),
        }
        key, sign = f"validation_{choice.metric}", direction(choice.metric)
        winner = max(runs, key=lambda name: sign * (runs[name].metrics.get(key) or 0))
        note(f"auto: the {winner} model is the better on validation data")
        if self.folder:
            with self.folder.locked():
                for name in ("recipe.toml", *OUTPUTS, "metrics.json"):
                    with self.folder.writing(name) as temporary:
                        shutil.copyfile(self.parts / winner / name, temporary)
        return runs[winner]

    def _train(
        self,
        candidate: Candidate,
        out: Path | None,
        is_student: bool = False,
        is_scored: bool = True,
        **own: Any,
    ) -> Run:
        """Train one candidate as an ordinary run, unless `out` holds it finished."""
        if out and (out / "metrics.json").exists():
            history = Checkpoint.from_bytes((out / "checkpoint.npz").read_bytes()).history
            return Run(loading.load(out), json.loads((out / "metrics.json").read_bytes()), history)
        chosen: dict[str, Any] = {"weights": WEIGHTS[candidate.model], "head_folds": FOLDS}
        chosen |= {"image_size": candidate.size, "crop": 1.0}
        settings = chosen | self.settings | own
        request = plan.ask(candidate.model, self.source, None, settings, stopped_settings(out))
        origins = {
            key: "chosen by auto" for key in ("model", *settings) if key not in self.settings
        }
        request = dataclasses.replace(request, origins={**request.origins, **origins})
        if candidate.size == self.data.shape[:2] and not request.teacher:
            loaded = dict.fromkeys(SOURCES) | {"data": self.data}
            request = dataclasses.replace(request, objects=loaded)
        data: Dataset = plan.load(request)
        complete = plan.decide(request, data, is_student=is_student)
        data = data if is_scored else dataclasses.replace(data, validation=None, test=None)
        return runner.run(
            complete, data, out, callbacks=self.callbacks, cluster=self.cluster, features=self.cache
        )

    def _plot(self, choice: Choice, tuned: float | None = None) -> None:
        assert self.folder
        with self.folder.writing(PLOT) as temporary:
            report.plot(choice, tuned).savefig(temporary)


@contextlib.contextmanager
def _without_repeated_notes() -> Iterator[None]:
    """Say each thing about the data once, though it may be read at several sizes."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        return message not in said and not said.add(message)  # type: ignore[func-returns-value]

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
