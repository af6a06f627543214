"""The files of a run."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from keras_highway._files import OutputFolder
from keras_highway._text import csv_line
from keras_highway.data.dataset import Seen
from keras_highway.data.splitting import seen
from keras_highway.errors import UserError
from keras_highway.training.config import recipe_files
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.store.checkpoint import Checkpoint

Rows = Sequence[Mapping[str, Any]]
_FIRST = ("stage", "epoch", "loss", "accuracy", "val_loss", "val_accuracy", "learning_rate")
CARD = "model_card.md"
OUTPUTS = ("model.keras", seen.FILE, "history.csv", "curves.png", "checkpoint.npz", CARD)


def refuse_finished(path: Path) -> None:
    """Raise if the folder has metrics.json, which a run writes last."""
    if (path / "metrics.json").exists():
        raise UserError(
            f"{path} holds a finished run, or another metrics.json; choose another output folder"
        )


def stopped_settings(path: Path | None) -> dict[str, Any]:
    """Read the recipe of the stopped run in `path`, if there is one.

    There is none if it cannot be read, which `RunFolder.claimed` then reports.
    """
    if path and (path / "checkpoint.npz").exists():
        with contextlib.suppress(UserError, OSError):
            return {"model": "", **recipe_files.read(path / "recipe.toml", resuming=True)}
    return {}


class RunFolder(OutputFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.checkpoint = path / "checkpoint.npz"
        self.features = self._hidden / "features"
        self._board: Any = None
        self._logged = 0

    @contextlib.contextmanager
    def claimed(self, recipe: Recipe) -> Iterator[None]:
        """Lock the folder for `recipe`, unless it holds another run or the user's files."""
        with self.locked():
            refuse_finished(self.path)
            self._require_recipe(recipe)
            history = self.path / "history.csv"
            lines = history.read_bytes().splitlines() if history.is_file() else []
            if self.is_unrecorded("checkpoint.npz"):
                self._adopt_stopped_run(lines)
            self.require(*OUTPUTS)
            if os.path.lexists(logs := self.path / "logs") and not logs.is_dir():
                raise self.taken("logs")
            self._logged = len(lines[1:]) if self.checkpoint.exists() else 0
            try:
                yield
            finally:
                if self._board:
                    self._board.close()

    def _require_recipe(self, recipe: Recipe) -> None:
        """Accept the user's own recipe.toml only if it can stand as this run's record."""
        if not (path := self.path / "recipe.toml").is_file():
            return self.require("recipe.toml")
        stored = Recipe().updated(recipe_files.read(path, resuming=self.checkpoint.exists()))
        if stored != recipe and not self.checkpoint.exists():
            self.require("recipe.toml")
        if changes := stored.differences(recipe):
            raise UserError(
                f"{self.path} holds a run with another recipe, whose {changes[0]}; "
                "repeat its command to resume it, or choose another output folder"
            )

    def _adopt_stopped_run(self, history: list[bytes]) -> None:
        """Know a run without checksums by its recipe and a checkpoint that loads."""
        if (self.path / "recipe.toml").exists():
            Checkpoint.from_bytes(self.checkpoint.read_bytes())
            if history and history[0].startswith(b"stage,epoch,"):
                self.adopt("history.csv")
            self.adopt("recipe.toml", "checkpoint.npz")

    def begin(self, recipe: Recipe) -> None:
        """Write the recipe. Call it once the model is built, so that a mistake leaves no run."""
        if self.may_write("recipe.toml"):
            self.write_text("recipe.toml", recipe.to_toml())

    def save(self, checkpoint: Checkpoint) -> None:
        with self.writing("checkpoint.npz") as temporary, temporary.open("wb") as file:
            checkpoint.write(file)
        self._write_history(checkpoint.history)

    def finish(
        self, model: keras.Model, learnt: Seen, history: Rows, metrics: Mapping[str, Any], card: str
    ) -> None:
        from keras_highway.diagnostics.plots import learning_curves

        with self.writing("model.keras") as temporary:
            model.save(temporary)
        with self.writing(seen.FILE) as temporary:
            seen.write(learnt, temporary, self.path / "model.keras")
        self._write_history(history)
        if history:
            with self.writing("curves.png") as temporary:
                learning_curves(history).savefig(temporary)
        self.write_text(CARD, card)
        self.write_text("metrics.json", json.dumps(metrics, indent=2) + "\n")

    def _write_history(self, history: Rows) -> None:
        self._log(history)
        keys = dict.fromkeys(key for row in history for key in row)
        # Only a task that has metrics of its own goes without the columns for accuracy.
        own = any(row["stage"] == "fit" and "accuracy" not in row for row in history)
        first = [key for key in _FIRST if key in keys or not own]
        columns = list(dict.fromkeys([*first, "seconds", *keys]))
        rows = [columns, *([row.get(column, "") for column in columns] for row in history)]
        self.write_text("history.csv", "".join(map(csv_line, rows)))

    def _log(self, history: Rows) -> None:
        """Log the new rows for TensorBoard. Each start adds a file to logs/, and removes none."""
        if self._board is None:
            from tensorboard.summary import Writer

            self._board = Writer(str(self.path / "logs"))
        for row in history[self._logged :]:
            for key in row.keys() - {"stage", "epoch"}:
                self._board.add_scalar(f"{row['stage']}/{key}", row[key], row["epoch"])
        self._logged = len(history)
        self._board.flush()
