"""The supervised stage, which trains the whole model on the targets."""

from collections.abc import Sequence

import keras

from keras_highway.data.dataset import Dataset
from keras_highway.graph import heads, topology
from keras_highway.graph.precision import with_policy
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor
from keras_highway.training.engine import freezing, loop, members
from keras_highway.training.engine.session import Session
from keras_highway.training.stages import (
    building,
    cross_validation,
    distillation,
    fast_start,
    head,
    target_scaling,
    thresholds,
)
from keras_highway.training.stages.teaching import TaughtDataset
from keras_highway.training.stages.validation import Validation, badness

STAGE = "fit"
_UNDONE = "fit undone"


def fit(session: Session, data: Dataset, callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Train the whole model on the targets."""
    if STAGE in session.state.finished or not session.recipe.epochs:
        return
    if cross_validation.suits(session, data, bool(callbacks)):
        cross_validation.fit(session, data, STAGE)
        session.finish(STAGE)
        return
    if session.recipe.model and not session.recipe.weights:
        thresholds.place_all(session.model, data.train, session.recipe.seed)
    with target_scaling.standardised(session.model, data.task) as model:
        spec = training_copy(session, model, data)
        fixed = [fast_start.first_convolution(spec.model)] if session.recipe.whiten_patches else []
        if session.recipe.freeze_batch_norm:
            layers = topology.layers(spec.model)
            fixed += [x for x in layers if isinstance(x, keras.layers.BatchNormalization)]
        with freezing.frozen(spec.model, session.recipe.freeze, *fixed):
            _train(session, spec, data, callbacks)
        model.set_weights(session.state.best or spec.model.get_weights())
    if session.recipe.head_first:
        _keep_the_better(session, data, bool(callbacks))
    session.finish(STAGE)


def kept_stage(session: Session) -> str:
    """Name the stage whose result a run with `head_first` ends with."""
    finished = session.state.finished
    return STAGE if STAGE in finished and _UNDONE not in finished else head.STAGE


def _keep_the_better(session: Session, data: Dataset, had_callbacks: bool) -> None:
    """Go back to the head on frozen features, if fine-tuning did worse on validation data."""
    state = session.state
    frozen, tuned = ([r for r in state.history if r["stage"] == s] for s in (head.STAGE, STAGE))
    if not (data.validation and frozen):
        return
    metric = session.recipe.chosen_metric(data.task) or data.task.metrics[0]
    row = tuned[-1]
    if had_callbacks or state.best:  # The weights may be an earlier epoch's.
        metrics = session.compute_metrics(
            Predictor(building.labelled(session, data)), data.validation
        )
        row = {f"val_{key}": value for key, value in metrics.items() if value is not None}
    if badness(row, metric) > badness(frozen[-1], metric):
        session.model.set_weights(state.model)
        state.finished.append(_UNDONE)
        session.note(
            "fine-tuning did worse on validation data, so the head on frozen features is kept"
        )


def training_copy(session: Session, model: keras.Model, data: Dataset) -> ModelSpec:
    """Copy `model` to the run's precision and devices, if it needs that, and return its spec."""
    if session.policy != "float32" or session.cluster.strategy:
        last = topology.producer(model.outputs[0])[0]
        exact = [layer.name for layer in (last, heads.dense_head(session.model)) if layer]
        with session.cluster.scope():
            model = with_policy(model, session.policy, exact)
    return building.labelled(session, data, model)


def _train(
    session: Session, spec: ModelSpec, data: Dataset, callbacks: Sequence[keras.callbacks.Callback]
) -> None:
    recipe = session.recipe
    objective, split = members.supervised(spec, recipe, data.train), data.train
    if isinstance(data, TaughtDataset):
        with session.cluster.scope():
            objective, split = (
                distillation.objective(spec, recipe, data, session.policy),
                data.lessons,
            )
    validation = Validation(session, spec, data, objective.trainable, callbacks)
    loop.run_stage(session, STAGE, objective, recipe, split, validation)
    validation.end()
