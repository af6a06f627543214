"""The files of a run."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_highway import _files
from keras_highway._text import csv_line
from keras_highway.errors import UserError
from keras_highway.training import recipe_files
from keras_highway.training.checkpoint import Checkpoint
from keras_highway.training.recipe import Recipe

Rows = Sequence[Mapping[str, Any]]
_FIRST = ("stage", "epoch", "loss", "accuracy", "val_loss", "val_accuracy", "learning_rate")
_OUTPUTS = ("model.keras", "history.csv", "curves.png", "checkpoint.npz", "logs")


def refuse_finished(path: Path) -> None:
    """metrics.json is written last, so it marks a finished run."""
    if (path / "metrics.json").exists():
        raise UserError(f"{path} holds a finished run; choose another --out, or delete it")


def begun_with(path: Path | None) -> dict[str, Any]:
    """The settings of the stopped run in `path`, which keeps them when a default changes.

    There are none if its recipe cannot be read, which `RunFolder.claimed` then reports.
    """
    try:
        return recipe_files.read(path / "recipe.toml") if path else {}
    except (UserError, OSError):
        return {}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.npz"
        self._board: Any = None
        self._logged = 0

    @contextlib.contextmanager
    def claimed(self, recipe: Recipe) -> Iterator[None]:
        """Takes the folder for `recipe`, unless that would overwrite another run's files."""
        with _files.claiming(self.path):
            refuse_finished(self.path)
            stored = self.path / "recipe.toml"
            if stored.exists():
                if changes := Recipe().updated(recipe_files.read(stored)).differences(recipe):
                    raise UserError(
                        f"{self.path} holds a run with another recipe, whose {changes[0]}; "
                        "repeat its command to resume it, or choose another --out"
                    )
            elif taken := [name for name in _OUTPUTS if (self.path / name).exists()]:
                raise UserError(f"{self.path} already holds {taken[0]}; choose another --out")
            try:
                yield
            finally:
                if self._board:
                    self._board.close()

    def begin(self, recipe: Recipe) -> None:
        """Called once the model is built, so that a mistake in a command leaves no run behind."""
        _files.write_text(self.path / "recipe.toml", recipe.to_toml())

    def save(self, checkpoint: Checkpoint) -> None:
        with _files.replacing(self.checkpoint) as temporary, temporary.open("wb") as file:
            checkpoint.write(file)
        self._write_history(checkpoint.history)

    def finish(self, model: keras.Model, history: Rows, metrics: Mapping[str, Any]) -> None:
        from keras_highway.analysis.plots import learning_curves

        with _files.replacing(self.path / "model.keras") as temporary:
            model.save(temporary)
        self._write_history(history)
        if history:
            with _files.replacing(self.path / "curves.png") as temporary:
                learning_curves(history).savefig(temporary)
        _files.write_text(self.path / "metrics.json", json.dumps(metrics, indent=2) + "\n")

    def _write_history(self, history: Rows) -> None:
        keys = dict.fromkeys(key for row in history for key in row)
        # Only a task that has figures of its own goes without the columns for accuracy.
        own = any(row["stage"] == "fit" and "accuracy" not in row for row in history)
        first = [key for key in _FIRST if key in keys or not own]
        columns = list(dict.fromkeys([*first, "seconds", *keys]))
        rows = [columns, *([row.get(column, "") for column in columns] for row in history)]
        _files.write_text(self.path / "history.csv", "".join(map(csv_line, rows)))

        if self._board is None:
            from tensorboard.summary import Writer

            # A killed run's log may end in half a record, so the history is logged anew.
            shutil.rmtree(self.path / "logs", ignore_errors=True)
            self._board = Writer(str(self.path / "logs"))
        for row in history[self._logged :]:
            for key in row.keys() - {"stage", "epoch"}:
                self._board.add_scalar(f"{row['stage']}/{key}", row[key], row["epoch"])
        self._logged = len(history)
        self._board.flush()
