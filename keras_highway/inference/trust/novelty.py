"""Novelty: how unlike the training examples an input is, as a rank among held-out ones.

The measure is the Mahalanobis distance to the nearest class mean (Lee and others, 2018), with
features scaled to length 1 (Müller and Hein, 2025).
"""

from typing import Any, NamedTuple, Self

import numpy as np

from keras_highway.inference.trust.vectors import Ramps, Vectors
from keras_highway.layers._common import Tensor

LEAST_EXAMPLES = 20
"""With fewer held-out examples, none stands for the most unusual 5%."""
RANK = 32
"""This many directions have variances of their own, and the others share one."""
_LEAST_GROUP = 5
"""No mean is of fewer examples, since it would all but store them."""
_SHRINKAGE = 0.02
_KNOTS = 200


class Gaussian(NamedTuple):
    """A mean for each class, and one covariance: a few directions on top of an even variance."""

    centre: np.ndarray
    means: np.ndarray
    """Relative to `centre`."""
    directions: np.ndarray
    variances: np.ndarray
    """Along each direction, and then along any other."""

    @classmethod
    def fit(cls, vectors: np.ndarray, classes: np.ndarray) -> Self:
        centre = vectors.mean(axis=0)
        for _ in range(2):  # Small classes are pooled, and a small pool joins the largest class.
            names, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
            small = sizes < _LEAST_GROUP
            classes[small[classes]] = -1 if small.sum() > 1 else sizes.argmax()
        names, classes = np.unique(classes, return_inverse=True)
        means = np.stack([vectors[classes == i].mean(axis=0) for i in range(len(names))])
        residuals = (vectors - means[classes]) / np.float32(len(vectors) ** 0.5)

        # The main directions, by subspace iteration (Halko and others, 2011).
        width = len(centre)
        rank = max(min(RANK, len(vectors) // _LEAST_GROUP, width), 1)
        basis = np.random.default_rng(0).standard_normal((width, min(2 * rank, width)), "float32")
        for _ in range(3):
            basis = np.linalg.qr(residuals.T @ (residuals @ basis))[0]
        projected = residuals @ basis
        variances, rotation = (
            x[..., ::-1][..., :rank] for x in np.linalg.eigh(projected.T @ projected)
        )
        total = np.square(residuals).sum()
        variances = np.append(variances, (total - variances.sum()) / max(width - rank, 1))
        variances = variances.clip(0) + _SHRINKAGE * max(total, 1e-4) / width
        return cls(centre, means - centre, basis @ rotation, variances.astype("float32"))

    def distances(self, xp: Any, vectors: Vectors) -> Tensor:
        """Return the squared distance to the nearest mean, plus the surprise at a row's words."""
        rest = self.variances[-1]
        # |v|² - |v @ spare|² is the squared distance of an offset v, times `rest`.
        spare = self.directions * np.sqrt((1 - rest / self.variances[:-1]).clip(0))
        pulls = self.means - self.means @ spare @ spare.T
        x = vectors.values - self.centre
        if len(self.means) > 1:  # These sums rank the means, but lose too many digits to measure.
            nearness = xp.matmul(x, 2 * pulls.T) - (pulls * self.means).sum(axis=1)
            # Keras's `argmax` does not convert to ONNX.
            nearest = xp.sign(nearness - xp.max(nearness, axis=1, keepdims=True)) + 1
            x = x - xp.matmul(nearest, self.means) / xp.sum(nearest, axis=1, keepdims=True)
        squares = xp.sum(xp.square(x), axis=1) - xp.sum(xp.square(xp.matmul(x, spare)), axis=1)
        return squares / rest + vectors.surprise


class Scale(NamedTuple):
    """Some of the held-out examples' distances, each with the share that are smaller."""

    distances: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, distances: np.ndarray) -> Self:
        # Distances that differ by rounding alone become equal, or an export would rank them anew.
        ordered = np.exp(np.sort(np.log(distances.clip(1e-3))).round(2))
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _KNOTS).astype(int)])
        shares = (np.searchsorted(ordered, knots) + 1) / (len(ordered) + 1)
        return cls(np.append(0, knots).astype("float32"), np.append(0, shares).astype("float32"))

    def novelty(self, xp: Any, distances: Tensor) -> Tensor:
        """Interpolate the shares. Past the last it nears 1, so that strange inputs still rank."""
        within = xp.sum(Ramps(self.distances)(xp, distances) * np.diff(self.shares), axis=1)
        nearness = self.distances[-1] / xp.maximum(distances, self.distances[-1])
        return xp.where(nearness < 1, 1 - (1 - self.shares[-1]) * nearness, within)
