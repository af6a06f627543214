"""The supervised stage: validation, gate statistics, callbacks and early stopping."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import keras

from keras_highway._text import note
from keras_highway.analysis.gates import GateLogger
from keras_highway.data.dataset import Dataset
from keras_highway.inference.predictor import Predictor
from keras_highway.tasks.task import direction
from keras_highway.training import building, loop, scaling
from keras_highway.training.callbacks import Callbacks
from keras_highway.training.objectives import Supervised
from keras_highway.training.session import Session
from keras_highway.zoo import graph, heads
from keras_highway.zoo.precision import with_policy
from keras_highway.zoo.spec import ModelSpec

STAGE = "fit"
_GATE_EXAMPLES = 32


def fit(session: Session, data: Dataset, callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Trains the whole model on the targets."""
    if STAGE in session.state.finished or not session.recipe.epochs:
        return
    with scaling.standardised(session.model, data.task) as model:
        spec = training_copy(session, model, data)
        _run(session, spec, data, callbacks)
        model.set_weights(session.state.best or spec.model.get_weights())
    session.finish(STAGE)


def training_copy(session: Session, model: keras.Model, data: Dataset) -> ModelSpec:
    """`model` in the run's precision and on its devices, and knowing its task."""
    if session.policy != "float32" or session.cluster.strategy:
        last = graph.producer(model.outputs[0])[0]
        exact = [layer.name for layer in (last, heads.dense_head(session.model)) if layer]
        with session.cluster.scope():
            model = with_policy(model, session.policy, exact)
    return building.labelled(session, data, model)


def _run(
    session: Session, spec: ModelSpec, data: Dataset, callbacks: Sequence[keras.callbacks.Callback]
) -> None:
    recipe, state, task = session.recipe, session.state, spec.task
    predictor = Predictor(spec)
    probe, _ = next(iter((data.validation or data.train).batches(_GATE_EXAMPLES, seed=0)))
    gates = GateLogger(spec.in_layout(probe))
    gates.set_model(spec.model)
    monitored = [getattr(callback, "monitor", "").removeprefix("val_") for callback in callbacks]
    metric = recipe.chosen_metric(task) or "loss"
    shown = dict.fromkeys(["loss", task.running_metric, task.metrics[0], metric, *monitored])

    def badness(row: dict[str, Any]) -> tuple[float, float]:
        return -direction(metric) * row.get(f"val_{metric}", -direction(metric) * math.inf), row[
            "val_loss"
        ]

    class Validating(Callbacks):
        def after_epoch(self, row: dict[str, Any]) -> bool:
            if data.validation:
                with self.validating() as logs:
                    figures = session.figures(predictor, data.validation)
                    logs |= {key: figures[key] for key in shown if figures.get(key) is not None}
                row |= {f"val_{key}": value for key, value in logs.items()}
            logs = {key: value for key, value in row.items() if key not in ("stage", "epoch")}
            if session.cluster.is_chief:
                gates.on_epoch_end(row["epoch"] - 1, logs)
            stop = self.epoch_ended(row["epoch"] - 1, logs)
            row |= {key: float(value) for key, value in logs.items() if isinstance(value, Real)}
            if recipe.patience and data.validation:
                best = min([*(r for r in state.history if r["stage"] == STAGE), row], key=badness)
                if best is row:
                    state.best = spec.model.get_weights()
                elif row["epoch"] - best["epoch"] >= recipe.patience:
                    note(f"stopping early: epoch {best['epoch']} had the best validation {metric}")
                    stop = True
            return stop

    observer = Validating(callbacks, spec.model, session, task.metrics)
    loop.run_stage(
        session, STAGE, Supervised(spec, recipe, data.train), recipe, data.train, observer
    )
    # EarlyStopping puts its own best weights back, which then stand in place of the recipe's.
    if any(getattr(callback, "restore_best_weights", False) for callback in callbacks):
        state.best = []
    observer.end()
