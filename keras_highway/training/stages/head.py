"""The head on frozen features: logistic or ridge regression."""

import math
import time
from typing import Any

import keras
import numpy as np
import scipy.optimize

from keras_highway.data.dataset import Dataset, Indexed, Split
from keras_highway.data.splitting import folds
from keras_highway.errors import UserError
from keras_highway.graph import topology
from keras_highway.training import probe
from keras_highway.training.engine.progress import Progress
from keras_highway.training.engine.session import Session
from keras_highway.training.stages import building, held_out, pretraining
from keras_highway.training.store.features import FeatureCache

STAGE = "head"
_MOST_RECORDED = 10_000
ROUND = 50
"""Iterations between restarts of the search direction, where a checkpoint can be taken."""


def classifier(model: keras.Model) -> keras.layers.Dense:
    last = [layer for layer in topology.layers(model) if layer.weights][-1]
    if not isinstance(last, keras.layers.Dense) or not last.use_bias:
        raise UserError(f"{model.name} does not end in Dense with a bias; set `head_iterations=0`")
    return last


def fit_head(session: Session, data: Dataset, cache: FeatureCache) -> None:
    """Minimise the mean loss plus a penalty × ΣW², on the full batch."""
    recipe, task = session.recipe, data.task
    if STAGE in session.state.finished or not recipe.head_iterations:
        return
    layer = classifier(session.model)
    lower = topology.layers_before(session.model, layer)
    if recipe.head_first:
        session.note(f"{STAGE}: computing the frozen features")

    def features(split: Split) -> tuple[list[np.ndarray], np.ndarray]:
        if recipe.head_first and len(data.shape) == 3:  # These are slow, and so are kept.
            return cache.of(lower, split, session.policy), split.ordered_targets()
        found = pretraining.features(lower, split)
        return [found.inputs], found.labels

    copies = 4 if recipe.head_folds else 1  # A cross-validation holds several at once.
    most = max(pretraining.FEATURE_BYTES // (4 * copies * layer.kernel.shape[0]), 1)
    rows = held_out.sample(len(data.train), most)
    is_sampled = recipe.head_first and len(rows) < len(data.train)
    train = data.train.subset(rows) if is_sampled else data.train
    (blocks, targets), validation = features(train), None
    if data.validation:
        found, labels = features(data.validation)
        validation = Indexed(np.hstack(found), labels, np.arange(len(labels)))
    weighting = task.loss_weights(recipe.class_weight, targets) if recipe.class_weight else None
    activation = building.labelled(session, data).activation
    problem = probe.Problem(task, targets, layer.units, activation, weighting)

    if recipe.head_first and recipe.head_folds:
        started, fold = time.monotonic(), folds.assign(train, recipe.head_folds, recipe.seed)
        best = probe.cross_validate(blocks, problem, fold)
        layer.set_weights(probe.fit(blocks, problem, best))
        progress = Progress(STAGE, 1, 1, session.cluster.is_chief)
        progress.epoch(_add_row(session, problem, validation, best.loss, started))
        some = held_out.sample(len(rows), _MOST_RECORDED)
        references = np.hstack([x[some] for x in blocks])
        evidence = held_out.OutOfFold(rows[some], best.predictions[some], fold[some], references)
        held_out.record(session, evidence)
    else:
        x = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
        some = held_out.sample(len(x), held_out.MOST_REFERENCES)
        references = x[some]
        _with_fixed_penalty(session, x, problem, validation)
        if recipe.head_first:
            held_out.record(session, held_out.OutOfFold(rows[some], features=references))
    session.finish(STAGE)


def _with_fixed_penalty(
    session: Session, x: np.ndarray, problem: probe.Problem, validation: Indexed | None
) -> None:
    """Run conjugate gradients from wherever the session stopped. It centres `x` in place."""
    recipe, state, layer = session.recipe, session.state, classifier(session.model)
    centre, (scale, offset) = x.mean(axis=0, dtype="float64"), problem.output_scale
    # The bias is not penalised, so centring changes only how fast the optimum is reached.
    x -= centre.astype("float32")
    loss = probe.penalised(x, problem.errors(), recipe.head_penalty)
    [flat] = state.variables or [np.zeros((len(centre) + 1) * layer.units)]
    rounds = math.ceil(recipe.head_iterations / ROUND)
    progress = Progress(STAGE, rounds, 1, session.cluster.is_chief)
    while (done := state.position.epoch) < rounds:
        started = time.monotonic()
        options = {"maxiter": min(ROUND, recipe.head_iterations - done * ROUND)}
        result = scipy.optimize.minimize(loss, flat, jac=True, method="CG", options=options)
        flat = result.x
        weights = flat.reshape(-1, layer.units)
        layer.set_weights(
            [weights[:-1] * scale, (weights[-1] - centre @ weights[:-1]) * scale + offset]
        )
        progress.step(done, 1, float(result.fun))
        progress.epoch(_add_row(session, problem, validation, float(result.fun), started))
        state.position.epoch += 1
        if state.position.epoch < rounds:
            session.save_if_due([flat].copy)


def _add_row(
    session: Session,
    problem: probe.Problem,
    validation: Indexed | None,
    loss: float,
    started: float,
) -> dict[str, Any]:
    """Score the head as it is now, and add that to the history."""
    task, row = problem.task, {"stage": STAGE, "epoch": session.state.position.epoch + 1}
    row["loss"] = loss
    if validation:
        kernel, bias = classifier(session.model).get_weights()
        predictions = problem.predictions(validation.inputs @ kernel + bias)
        metrics = task.compute_metrics(task.outcomes(predictions, validation.labels))
        shown = ("loss", task.metrics[0], session.recipe.chosen_metric(task) or "loss")
        row |= {f"val_{key}": metrics[key] for key in shown if metrics.get(key) is not None}
    row["seconds"] = time.monotonic() - started
    session.state.history.append(row)
    return row
