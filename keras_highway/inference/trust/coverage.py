"""Split-conformal sets of classes (Sadinle and others, 2019) and intervals (Lei and others, 2018).

An interval is a multiple of the error that a small linear model expects for that input.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from keras_highway.errors import UserError
from keras_highway.inference.trust.novelty import Gaussian
from keras_highway.inference.trust.vectors import Ramps, Vectors
from keras_highway.layers._common import Tensor
from keras_highway.tasks.multilabel import THRESHOLD

_MOST_SCORES = 1000
_MOST_FLAGS = 128
_PENALTIES, _ROUNDS = (1, 4, 16, 64, 1e4), 6
_OUTLIER = 5
"""An error counts as at most this many times the expected one."""
_STEPS = np.array([-3, -1.5, -0.5, 0.5, 1.5, 3], "float32")
"""The expected error is piecewise linear in each standardised feature, between these."""


class Spread(NamedTuple):
    """A log-linear model of the size of each target's error, from the prediction and the input."""

    knots: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    floors: np.ndarray
    """Where intervals end below: 0 for a target that was never negative."""

    @classmethod
    def fit(
        cls, gaussian: Gaussian, vectors: Vectors, predictions: np.ndarray, targets: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Also return each example's expected errors, as if it had been left out of the fit."""
        knots = np.quantile(predictions, [0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.9, 0.96, 1], axis=0).T
        x = _terms(np, knots := knots.astype("float32"), gaussian, vectors, predictions)
        errors = np.abs(targets - predictions).astype("float64") + 1e-30
        centre = x.mean(axis=0)
        squares, axes = np.linalg.eigh((x := (x - centre).astype("float64")).T @ x)
        x = x @ axes

        def regress(penalty: float) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
            logs = np.log(errors.mean(axis=0))
            for _ in range(_ROUNDS):  # In a gamma regression, each round is a plain ridge one.
                y = logs + np.minimum(errors / np.exp(logs), _OUTLIER) - 1
                kernel = x.T @ y / (squares + penalty)[:, None]
                logs = x @ kernel + y.mean(axis=0)
            leverage = np.square(x) @ (1 / (squares + penalty)) + 1 / (len(x) + 1)
            left_out = y - (y - logs) / (1 - leverage)[:, None]
            loss = np.sum(left_out + errors / np.exp(left_out))
            return loss, axes @ kernel, y.mean(axis=0), np.exp(left_out)

        _, kernel, bias, expected = min(map(regress, _PENALTIES), key=lambda fit: fit[0])
        floors = np.where(targets.min(axis=0) >= 0, 0, -np.finfo("float32").max)
        arrays = (array.astype("float32") for array in (kernel, bias - centre @ kernel, floors))
        return cls(knots, *arrays), expected

    def interval(
        self, xp: Any, gaussian: Gaussian, vectors: Vectors, values: Tensor, factors: np.ndarray
    ) -> dict[str, Tensor]:
        terms = _terms(xp, self.knots, gaussian, vectors, values)
        half = xp.exp(xp.matmul(terms, self.kernel) + self.bias) * factors
        floors = xp.where(values < self.floors, values - half, self.floors)
        return {"low": xp.maximum(values - half, floors), "high": values + half}


def _terms(xp: Any, knots: np.ndarray, gaussian: Gaussian, vectors: Vectors, values: Tensor) -> Any:
    x = vectors.values
    if vectors.flags is None or x.shape[1] > gaussian.directions.shape[1]:
        x = xp.matmul(x - gaussian.centre, gaussian.directions / np.sqrt(gaussian.variances[:-1]))
    ramps = Ramps(knots)(xp, values), Ramps(_STEPS)(xp, x) / 2
    terms = [xp.reshape(each, (-1, each.shape[1] * each.shape[2])) for each in ramps]
    flags = [] if vectors.flags is None else [vectors.flags[:, :_MOST_FLAGS] / 2]
    return xp.concatenate(terms + flags, axis=1)


class Scores(NamedTuple):
    """How badly the held-out examples were predicted: some order statistics, with their ranks."""

    values: np.ndarray
    ranks: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray) -> Self:
        ranks = np.unique(np.linspace(1, len(scores), _MOST_SCORES).round().astype(int))
        return cls(np.sort(scores, axis=0)[ranks - 1].astype("float32"), ranks)

    @classmethod
    def of_classes(cls, probabilities: np.ndarray, targets: np.ndarray) -> Self:
        """Score each example by minus the probability of its class, or its least likely label."""
        if targets.ndim == 1:
            return cls.fit(-probabilities[np.arange(len(targets)), targets])
        return cls.fit(-np.where(targets > THRESHOLD, probabilities, 1).min(axis=1))

    def quantile(self, coverage: float) -> np.ndarray:
        """Return the score that a new example keeps within, with probability `coverage`."""
        count = int(self.ranks[-1])
        rank = math.ceil(round(coverage * (count + 1), 9))
        if rank > count:
            needed = math.ceil(round(coverage / (1 - coverage), 9))
            raise UserError(
                f"a coverage of {coverage:g} needs {needed:,} held-out examples, and the model was "
                f"calibrated on {count:,}; ask for at most {count * 10**4 // (count + 1) / 1e4:g}, "
                "or train it with more validation examples"
            )
        return self.values[np.searchsorted(self.ranks, rank)]
