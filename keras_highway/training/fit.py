"""The supervised stage: validation, gate statistics, callbacks and early stopping."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import keras

from keras_highway._text import note
from keras_highway.analysis.gates import GateLogger
from keras_highway.data.dataset import Dataset
from keras_highway.training import loop
from keras_highway.training.inference import Inference
from keras_highway.training.objectives import Classification
from keras_highway.training.session import Session
from keras_highway.zoo.precision import with_policy

STAGE = "fit"
_GATE_EXAMPLES = 32


def fit(session: Session, data: Dataset, callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Trains the whole model on the labels."""
    recipe, state, cluster = session.recipe, session.state, session.cluster
    if STAGE in state.finished or not recipe.epochs:
        return
    model = session.model
    if session.policy != "float32" or cluster.strategy:
        with cluster.scope():
            model = with_policy(model, session.policy)
    inference = Inference(model)
    probe, _ = next(iter((data.validation or data.train).batches(_GATE_EXAMPLES, seed=0)))
    hooks = [GateLogger(probe), *callbacks] if cluster.is_chief else []
    model.stop_training = False
    for hook in hooks:
        hook.set_model(model)
        hook.set_params({"epochs": recipe.epochs, "verbose": 0})
        hook.on_train_begin({})

    def after_epoch(row: dict[str, Any]) -> bool:
        if data.validation:
            row["val_loss"], row["val_accuracy"] = inference.score(data.validation, cluster)
            if not math.isfinite(row["val_loss"]):
                raise session.diverged()
        logs = {key: value for key, value in row.items() if key not in ("stage", "epoch")}
        for hook in hooks:
            hook.on_epoch_end(row["epoch"] - 1, logs)
        row |= {key: float(value) for key, value in logs.items() if isinstance(value, Real)}
        stop = bool(cluster.from_chief(b"stop" * model.stop_training))
        if recipe.patience and data.validation:
            best = min([*(r for r in state.history if r["stage"] == STAGE), row], key=_val_loss)
            if best is row:
                state.best = model.get_weights()
            elif row["epoch"] - best["epoch"] >= recipe.patience:
                note(f"stopping early: epoch {best['epoch']} had the lowest validation loss")
                stop = True
        return stop

    loop.run_stage(session, STAGE, Classification(model, recipe), recipe, data.train, after_epoch)
    for hook in hooks:
        hook.on_train_end({})
    session.model.set_weights(state.best or model.get_weights())
    session.finish(STAGE)


def _val_loss(row: dict[str, Any]) -> float:
    return row["val_loss"]
