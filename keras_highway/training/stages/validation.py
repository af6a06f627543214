"""What follows each supervised epoch: averaging, calibration, validation and early stopping."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_highway.data.dataset import Dataset
from keras_highway.diagnostics.gates import GateLogger
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor
from keras_highway.tasks.task import direction
from keras_highway.training.engine.callbacks import Callbacks
from keras_highway.training.engine.session import Session
from keras_highway.training.stages.calibration import calibrate, calibrated

Row = dict[str, Any]
_GATE_EXAMPLES = 32


def badness(row: Row, metric: str) -> tuple[float, float]:
    """Return a key that sorts rows of the history from the best on validation data to the worst."""
    sign = direction(metric)
    return -sign * row.get(f"val_{metric}", -sign * math.inf), row["val_loss"]


def has_stalled(
    session: Session, row: Row, metric: str, weights: Callable[[], list[np.ndarray]]
) -> bool:
    """Keep the best epoch's `weights`, and tell whether `patience` has run out."""
    state, patience = session.state, session.recipe.patience
    if not (patience and "val_loss" in row):
        return False
    rows = [*(earlier for earlier in state.history if earlier["stage"] == row["stage"]), row]
    best = min(rows, key=lambda each: badness(each, metric))
    if best is row:
        state.best = weights()
    if stalled := row["epoch"] - best["epoch"] >= patience:
        session.note(f"stopping early: epoch {best['epoch']} had the best validation {metric}")
    return stalled


class Validation(Callbacks):
    """Validates the model as it would be saved, tells the user's callbacks, and stops early."""

    def __init__(
        self,
        session: Session,
        spec: ModelSpec,
        data: Dataset,
        trainable: list[keras.Variable],
        callbacks: Sequence[keras.callbacks.Callback],
    ) -> None:
        recipe, task = session.recipe, spec.task
        is_copy = spec.model.weights[0] is not session.model.weights[0]
        original = session.model if is_copy and not recipe.model else None
        super().__init__(callbacks, spec.model, session, task.metrics, original)
        self.split, self.trainable, self.predictor = data.validation, trainable, Predictor(spec)
        self.calibration = data.validation if recipe.calibrate else None
        self.metric = recipe.chosen_metric(task) or "loss"
        monitored = [getattr(c, "monitor", "").removeprefix("val_") for c in callbacks]
        self.shown = ["loss", task.running_metric, task.metrics[0], self.metric, *monitored]
        self.restores_own_best = any(getattr(c, "restore_best_weights", False) for c in callbacks)
        count = min(_GATE_EXAMPLES, self.predictor.batch_size)
        probe, _ = next(iter((data.validation or data.train).batches(count, seed=0)))
        self.gates = GateLogger(spec.in_layout(probe))
        self.gates.set_model(spec.model)

    def begin(self, optimizer: keras.Optimizer, steps: int) -> None:
        super().begin(optimizer, steps)
        self.optimizer = optimizer

    def after_epoch(self, row: Row) -> bool:
        with self._averaged(), calibrated(self.predictor, self.calibration):
            self._validate(row)
            stop = self._tell_callbacks(row)
            weights = self.model.get_weights
            return has_stalled(self.session, row, self.metric, weights) or stop

    def end(self) -> None:
        if self.session.recipe.ema:
            self.optimizer.finalize_variable_values(self.trainable)
        calibrate(self.predictor, self.calibration)
        if self.restores_own_best:  # The best weights of EarlyStopping replace those of `patience`.
            self.session.state.best = []
        super().end()

    @contextlib.contextmanager
    def _averaged(self) -> Iterator[None]:
        """Swap in the running average of the weights, which the optimiser keeps for `ema`."""
        if not self.session.recipe.ema:
            yield
            return
        latest = [ops.convert_to_numpy(variable).copy() for variable in self.trainable]
        self.optimizer.finalize_variable_values(self.trainable)
        try:
            yield
        finally:
            for variable, value in zip(self.trainable, latest, strict=True):
                variable.assign(value)

    def _validate(self, row: Row) -> None:
        if self.split:
            with self.validating() as logs:
                metrics = self.session.compute_metrics(self.predictor, self.split)
                logs |= {key: metrics[key] for key in self.shown if metrics.get(key) is not None}
            row |= {f"val_{key}": value for key, value in logs.items()}

    def _tell_callbacks(self, row: Row) -> bool:
        """Add to `row` the gates' statistics and what callbacks log. Return whether one stops."""
        logs = {key: value for key, value in row.items() if key not in ("stage", "epoch")}
        if self.session.cluster.is_chief:
            self.gates.on_epoch_end(row["epoch"] - 1, logs)
        stop = self.epoch_ended(row["epoch"] - 1, logs)
        row |= {key: float(value) for key, value in logs.items() if isinstance(value, Real)}
        return stop
