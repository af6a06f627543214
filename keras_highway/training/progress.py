"""Progress on stderr, with the time remaining."""

import logging
import sys
import time
from collections.abc import Mapping
from typing import Any

from keras_highway._text import figure, logger
from keras_highway.tasks import TASKS

_SHOWN = ("loss", *dict.fromkeys(name for task in TASKS for name in task.metrics))


class Progress:
    """One line an epoch, and a running one that is redrawn on a terminal and rare in a log."""

    def __init__(self, stage: str, epochs: int, steps: int, shown: bool) -> None:
        self.stage, self.epochs, self.steps = stage, epochs, steps
        self.shown = shown and logger.isEnabledFor(logging.INFO)
        self._terminal = sys.stderr.isatty()
        self._first: tuple[float, int] | None = None
        self._printed = time.monotonic()
        self._left, self._width = "", 1

    def step(self, epoch: int, step: int, loss: float) -> None:
        now, done = time.monotonic(), epoch * self.steps + step
        if self._first is None:  # The first call also compiled, so the pace is taken after it.
            self._first = now, done
            return
        pace = (now - self._first[0]) / (done - self._first[1])
        self._left = f", {duration(pace * (self.epochs * self.steps - done))} left"
        if self.shown and now - self._printed > (0.2 if self._terminal else 30):
            line = f"{self._where(epoch + 1)} step {step}/{self.steps}, loss {loss:.4f}{self._left}"
            self._print(line, end="" if self._terminal else "\n")

    def epoch(self, row: Mapping[str, Any]) -> None:
        keys = [key for key in row if key.removeprefix("val_") in _SHOWN]
        figures = ", ".join(f"{key} {figure(row[key])}" for key in keys)
        left = self._left if row["epoch"] < self.epochs else ""
        self._print(f"{self._where(row['epoch'])} {figures}, {row['seconds']:.1f} s{left}")

    def _where(self, epoch: int) -> str:
        return f"{self.stage} epoch {epoch}/{self.epochs}:"

    def _print(self, line: str, end: str = "\n") -> None:
        if self.shown:
            # Spaces cover the running line, since not every console knows escape codes.
            redrawn = f"\r{line:{self._width}}" if self._terminal else line
            print(redrawn, end=end, file=sys.stderr, flush=True)
            self._width = 1 if end else len(line)
        self._printed = time.monotonic()


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        if minutes >= 60
        else f"{minutes}:{seconds:02}"
    )
