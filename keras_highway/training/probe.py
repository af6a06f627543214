"""Linear heads on frozen features: their losses, and a cross-validation of their penalty."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import scipy.optimize
import scipy.special
from keras import ops

from keras_highway.errors import UserError
from keras_highway.tasks import Regression, Task
from keras_highway.tasks.task import Activation

Errors = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A function that returns the loss at an array, and its gradient."""
PRIORS = tuple(4.0**-power for power in range(-2, 7))
"""The penalties to try, times the number of examples, for features from `scales`."""
_ITERATIONS = 40


@dataclasses.dataclass(frozen=True)
class Problem:
    """The targets of a head with `units` outputs. A regression's are standardised."""

    task: Task
    targets: np.ndarray
    units: int
    activation: Activation
    weighting: np.ndarray | None = None

    @property
    def output_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor and the offset that bring the head's outputs to the targets' units."""
        if isinstance(self.task, Regression):
            return np.array(self.task.deviation), np.array(self.task.mean)
        return np.ones(1), np.zeros(1)

    def errors(self, rows: Any = slice(None)) -> Errors:
        """Build the summed loss of these rows, as a function of their logits."""
        targets, (scale, offset) = self.targets[rows], self.output_scale
        if isinstance(self.task, Regression):
            return _squared((targets - offset) / scale)
        if self.task.targets == "classes" and self.units > 1 and self.activation != "sigmoid":
            return _softmax(targets, self.weighting)
        return _sigmoid(targets, self.weighting, len(self.task.names), self.units)

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """Convert the head's outputs, before its activation, to the task's predictions."""
        activated = keras.activations.get(self.activation)(ops.cast(outputs, "float32"))
        return ops.convert_to_numpy(self.task.predictions(activated, self.activation))


class Validated(NamedTuple):
    """The best head that a cross-validation found."""

    prior: float
    factor: float
    """What the logits are multiplied by, so that the probabilities are calibrated."""
    predictions: np.ndarray
    """For each example, from the head that did not learn from its fold."""
    loss: float


def scales(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return a factor for each feature, so that all backbones vary equally, and by 1 in all."""
    spreads = (math.sqrt(len(blocks) * x.var(axis=0, dtype="float64").sum()) or 1 for x in blocks)
    return np.repeat([1 / s for s in spreads], [x.shape[1] for x in blocks]).astype("float32")


def cross_validate(blocks: Sequence[np.ndarray], problem: Problem, folds: np.ndarray) -> Validated:
    """Weaken the penalty for as long as the calibrated loss of the held-out folds falls."""
    x, y = _standardised(blocks)[0], problem.targets
    held = [folds == fold for fold in np.unique(folds)]
    learnable = np.full(len(y), len(held) > 1)
    for rows in held if y.ndim == 1 else ():  # A class that lies in one fold cannot be learnt.
        learnable[rows] &= np.isin(y[rows], y[~rows])
    if not learnable.any():
        raise UserError(
            "there are too few examples to cross-validate; give two or more of each class that are "
            "neither near-copies nor of one group"
        )
    heads = [np.zeros((x.shape[1] + 1, problem.units))] * len(held)
    logits, found = np.zeros((len(y), problem.units)), []
    for prior in PRIORS:
        for fold, rows in enumerate(held):
            heads[fold] = _minimised(x[~rows], problem.errors(~rows), prior, heads[fold])
            logits[rows] = x[rows] @ heads[fold][:-1] + heads[fold][-1]
        factor, loss = _calibrated(logits[learnable], problem, learnable)
        found.append(Validated(prior, factor, logits * factor, loss))
        if prior < 1 and loss > found[-2].loss:
            break
    best, (scale, offset) = min(found, key=lambda x: x.loss), problem.output_scale
    return best._replace(predictions=problem.predictions(best.predictions * scale + offset))


def fit(blocks: Sequence[np.ndarray], problem: Problem, best: Validated) -> list[np.ndarray]:
    """Fit the `best` head on all the examples, and return its kernel and bias for raw features."""
    x, centre, factors = _standardised(blocks)
    head = np.zeros((x.shape[1] + 1, problem.units))
    for prior in PRIORS[: PRIORS.index(best.prior) + 1]:
        head = _minimised(x, problem.errors(), prior, head)
    scale, offset = problem.output_scale
    kernel = head[:-1] * factors[:, None] * best.factor * scale
    return [kernel, head[-1] * best.factor * scale + offset - centre @ kernel]


def penalised(features: np.ndarray, errors: Errors, penalty: float, lib: Any = ops) -> Errors:
    """Build the L2-penalised loss, as a function of the flattened kernel followed by the bias.

    The two large products run in `lib`: `keras.ops`, or NumPy, which has less overhead.
    """
    x, (count, width) = lib.array(features) if lib is ops else features, features.shape

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(width + 1, -1)
        kernel, bias = weights[:-1], weights[-1]
        total, slopes = errors(ops.convert_to_numpy(lib.matmul(x, kernel.astype("float32"))) + bias)
        slopes /= count
        slope = ops.convert_to_numpy(lib.matmul(slopes.T.astype("float32"), x)).T
        gradient = np.vstack([slope + 2 * penalty * kernel, slopes.sum(axis=0)])
        return total / count + penalty * np.square(kernel).sum(), gradient.ravel()

    return loss


def _standardised(blocks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, factors = np.hstack(blocks), scales(blocks)
    centre = x.mean(axis=0, dtype="float64").astype("float32")
    return (x - centre) * factors, centre, factors


def _minimised(x: np.ndarray, errors: Errors, prior: float, start: np.ndarray) -> np.ndarray:
    loss = penalised(x, errors, prior / len(x), np)
    options = {"maxiter": _ITERATIONS, "maxcor": 5, "ftol": 1e-5, "gtol": 0}
    found = scipy.optimize.minimize(
        loss, start.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return found.x.reshape(start.shape)


def _calibrated(logits: np.ndarray, problem: Problem, rows: np.ndarray) -> tuple[float, float]:
    """Return the best factor for the logits, and their mean loss with it."""
    errors, power = problem.errors(rows), 0.0
    if problem.task.activation:
        # Without the prior, examples that are all right would ask for no end of confidence.
        power = scipy.optimize.minimize_scalar(
            lambda p: errors(logits * math.exp(p))[0] + p**2, bounds=(-3, 5)
        ).x
    return math.exp(power), float(errors(logits * math.exp(power))[0] + power**2) / len(logits)


def _softmax(labels: np.ndarray, weighting: np.ndarray | None) -> Errors:
    rows = np.arange(len(labels))
    weights = np.ones(len(labels)) if weighting is None else weighting[labels]

    def errors(logits: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = scipy.special.log_softmax(logits, axis=1)
        slopes = np.exp(log_p)
        slopes[rows, labels] -= 1
        return -weights @ log_p[rows, labels], slopes * weights[:, None]

    return errors


def _sigmoid(targets: np.ndarray, weighting: np.ndarray | None, names: int, units: int) -> Errors:
    """Build the sigmoid loss for multi-hot rows, or for the last `units` of the classes."""
    flags = targets if targets.ndim == 2 else np.eye(names)[targets, -units:]
    weights: Any = 1.0
    if weighting is not None:
        by_class = targets.ndim == 1
        weights = weighting[targets, None] if by_class else np.where(flags, *weighting[::-1])

    def errors(logits: np.ndarray) -> tuple[float, np.ndarray]:
        each = np.logaddexp(0, logits) - flags * logits
        return np.sum(each * weights), (scipy.special.expit(logits) - flags) * weights

    return errors


def _squared(targets: np.ndarray) -> Errors:
    return lambda values: (np.square(values - targets).sum() / 2, values - targets)
