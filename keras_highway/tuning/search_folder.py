"""The files of a search."""

import contextlib
import dataclasses
import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_highway import _files
from keras_highway._files import OutputFolder
from keras_highway._text import csv_line
from keras_highway.data.splitting import seen
from keras_highway.errors import UserError
from keras_highway.tasks.task import direction
from keras_highway.tuning import plot
from keras_highway.tuning.space import frozen
from keras_highway.tuning.study import Study
from keras_highway.tuning.trial import Trial

SECONDS_BETWEEN_PLOTS = 60.0
_RESULTS = ("trials.csv", "search.png", "best.keras", "best.toml", seen.FILE)


def ranked(trials: list[Trial], metric: str) -> list[Trial]:
    """Sort the completed trials by score, then by validation loss, then by age."""
    completed = (trial for trial in trials if trial.status == "completed")
    return sorted(
        completed, key=lambda t: (-direction(metric) * (t.score or 0), t.val_loss, t.trial)
    )


def winner(trials: list[Trial], metric: str) -> Trial | None:
    return next(iter(ranked(trials, metric)), None)


class SearchFolder(OutputFolder):
    """Each worker writes its own trials. Only the process that holds the oracle publishes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.oracle = path / "oracle.json"
        self.cache = path / ".search-cache"
        self._study = path / "search.json"
        self._published: Trial | None = None
        self._plotted = time.monotonic()

    @contextlib.contextmanager
    def claimed(self, study: Study) -> Iterator[None]:
        """Lock the folder for `study`, unless it holds another search or the user's files."""
        with self.locked():
            if self.has_study():
                self.require_study(study)
                self._require_trials()
            if self.is_unrecorded("search.json"):
                self.adopt(*(_RESULTS if self.trials() else ()), "oracle.json", "search.json")
            # A search creates these two folders itself, and deletes files in them.
            for name in () if self.has_study() else ("trials", self.cache.name):
                if os.path.lexists(self.path / name):
                    raise self.taken(name)
            self.require("oracle.json", *_RESULTS)
            self.write_text("search.json", study.to_json())
            yield
            shutil.rmtree(self.cache, ignore_errors=True)

    def has_study(self) -> bool:
        return self._study.is_file()

    def study(self) -> Study:
        if not self.has_study():
            raise UserError(f"{self.path} holds no search; give a worker the chief's own folder")
        try:
            return Study.from_json(self._study.read_text("utf-8"))
        except (json.JSONDecodeError, LookupError, TypeError, AttributeError) as error:
            raise self.taken("search.json") from error

    def require_study(self, study: Study) -> None:
        if changes := self.study().differences(study):
            raise UserError(
                f"{self.path} holds another search, whose {', and whose '.join(changes[:3])}; "
                "repeat its command to resume it, or choose another output folder"
            )

    def _require_trials(self) -> None:
        """Raise if a finished trial's record is gone, since a worse trial could then win."""
        recorded = {trial.trial for trial in self.trials()}
        ended = {int(number) for number in self.oracle_state().get("end_order", ())}
        if ended - recorded or (not recorded and (self.path / "trials.csv").exists()):
            raise UserError(
                f"{self.run(min(ended - recorded, default=0)) / 'trial.json'} is gone, so this "
                "search cannot go on; its results stay as they are. Restore trials/, or choose "
                "another output folder"
            )

    def oracle_state(self) -> dict[str, Any]:
        """Read oracle.json. The state is empty before the first trial."""
        remedy = "delete it, and the search goes on from its finished trials"
        return _read(self.oracle, remedy) if self.oracle.exists() else {}

    def run(self, number: int) -> Path:
        """Return a trial's run folder."""
        return self.path / "trials" / f"{number:03}"

    def record(self, trial: Trial) -> None:
        """Mark the trial as finished, whether or not the oracle hears of it."""
        (run := self.run(trial.trial)).mkdir(parents=True, exist_ok=True)
        _files.write_text(run / "trial.json", json.dumps(dataclasses.asdict(trial)) + "\n")

    def trial(self, number: int) -> Trial | None:
        path = self.run(number) / "trial.json"
        return _trial(path) if path.exists() else None

    def trials(self) -> list[Trial]:
        """Read the finished trials, in the order in which they began."""
        found = map(_trial, self.path.glob("trials/*/trial.json"))
        return sorted(found, key=lambda trial: trial.trial)

    def publish(self, study: Study, final: bool = False) -> None:
        """Update the results, and delete the weights of every trial but the best."""
        if not (trials := self.trials()):
            return
        rows = [trial.row() for trial in trials]
        lines = [list(rows[0]), *([row[key] for key in rows[0]] for row in rows)]
        self.write_text("trials.csv", "".join(map(csv_line, lines)))
        best = winner(trials, study.metric)
        if best and best != self._published:
            self.publish_model(self.run(best.trial))
            self._copy(self.run(best.trial) / "recipe.toml", "best.toml")
            self._published = best
        kept = ranked(trials, study.metric)[: study.options.ensemble]
        for trial in trials:
            for name in ("checkpoint.npz", *(() if trial in kept else ("model.keras", seen.FILE))):
                (self.run(trial.trial) / name).unlink(missing_ok=True)
        if best and (final or time.monotonic() - self._plotted > SECONDS_BETWEEN_PLOTS):
            with self.writing("search.png") as temporary:
                plot.overview(study, trials, best).savefig(temporary)
            self._plotted = time.monotonic()

    def publish_model(self, run: Path) -> None:
        """Make the model of a run folder the search's result."""
        self._copy(run / "model.keras", "best.keras")
        self._copy(run / seen.FILE, seen.FILE)

    def _copy(self, path: Path, name: str) -> None:
        if path.exists():  # Once it is published, a user may have deleted the winner's copy.
            with self.writing(name) as temporary:
                shutil.copyfile(path, temporary)


def _read(path: Path, remedy: str) -> dict[str, Any]:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged; {remedy}") from error


def _trial(path: Path) -> Trial:
    values = _read(path, "restore it, or choose another output folder")
    values["settings"] = {key: frozen(value) for key, value in values["settings"].items()}
    return Trial(**values)
