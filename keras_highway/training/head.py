"""The classifier on pre-trained features: logistic regression by conjugate gradients."""

import math
import time
from collections.abc import Callable

import keras
import numpy as np
import scipy.optimize
import scipy.special
from keras import ops

from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.errors import UserError
from keras_highway.inference.predictor import Predictor
from keras_highway.training import building, pretraining
from keras_highway.training.progress import Progress
from keras_highway.training.session import Session
from keras_highway.zoo import graph

STAGE = "head"
ROUND = 50
"""Iterations between restarts of the search direction, where a checkpoint can be taken."""


def classifier(model: keras.Model) -> keras.layers.Dense:
    layer = [layer for layer in model.layers if layer.weights][-1]
    if not isinstance(layer, keras.layers.Dense) or not layer.use_bias:
        raise UserError(f"{model.name} does not end in Dense with a bias; set head_iterations=0")
    return layer


def fit_head(session: Session, data: Dataset) -> None:
    """Minimises the mean cross-entropy plus `head_penalty` × ΣW², on the full batch."""
    recipe, state, model = session.recipe, session.state, session.model
    if STAGE in state.finished or not recipe.head_iterations or data.task.targets != "classes":
        return
    layer = classifier(model)
    if layer.units < len(data.task.names):  # One sigmoid unit has no softmax to fit.
        return
    examples = pretraining.features(graph.layers_before(model, layer), data.train)
    centre = examples.inputs.mean(axis=0, dtype="float64")
    # The bias is not penalised, so centring changes only how fast the optimum is reached.
    examples.inputs[:] -= centre.astype("float32")
    loss = cross_entropy(examples, layer.units, recipe.head_penalty)
    [flat] = state.variables or [np.zeros((len(centre) + 1) * layer.units)]

    rounds = math.ceil(recipe.head_iterations / ROUND)
    progress = Progress(STAGE, rounds, 1, session.cluster.is_chief)
    predictor = Predictor(building.labelled(session, data))
    while (done := state.position.epoch) < rounds:
        started = time.monotonic()
        options = {"maxiter": min(ROUND, recipe.head_iterations - done * ROUND)}
        result = scipy.optimize.minimize(loss, flat, jac=True, method="CG", options=options)
        flat = result.x
        weights = flat.reshape(-1, layer.units)
        layer.set_weights([weights[:-1], weights[-1] - centre @ weights[:-1]])
        row = {"stage": STAGE, "epoch": done + 1, "loss": float(result.fun)}
        if data.validation:
            figures = predictor.figures(data.validation)
            row |= {f"val_{key}": figures[key] for key in ("loss", "accuracy")}
        row["seconds"] = time.monotonic() - started
        state.history.append(row)
        progress.step(done, 1, float(result.fun))
        progress.epoch(row)
        state.position.epoch += 1
        if state.position.epoch < rounds:
            session.save_if_due([flat].copy)
    session.finish(STAGE)


def cross_entropy(
    examples: Indexed, classes: int, penalty: float
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """The loss and its gradient, as a function of the kernel's rows followed by the bias."""
    x = ops.convert_to_tensor(examples.inputs)  # The two large products run on the backend.
    rows, labels = np.arange(len(examples)), examples.labels

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, classes)
        kernel, bias = weights[:-1], weights[-1]
        logits = ops.convert_to_numpy(ops.matmul(x, kernel.astype("float32"))) + bias
        log_p = scipy.special.log_softmax(logits, axis=1)
        errors = np.exp(log_p)
        errors[rows, labels] -= 1
        errors /= len(rows)
        slope = ops.convert_to_numpy(ops.matmul(errors.T.astype("float32"), x)).T
        gradient = np.vstack([slope + 2 * penalty * kernel, errors.sum(axis=0)])
        return -log_p[rows, labels].mean() + penalty * np.square(kernel).sum(), gradient.ravel()

    return loss
