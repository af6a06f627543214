"""The kernels of Z-Lin's bottlenecks in closed form, from batches of the wide layer's codes."""

from collections.abc import Iterable

import numpy as np

from keras_highway.layers.whitening import principal_axes

_POOLED_SHARE, _POOLED_WHITENING, _LINEAR_SIZE = 0.75, 0.3, 0.7
"""On CIFAR-10's validation data, the first two mattered by about a point. The third is untuned."""


def principal(codes: Iterable[np.ndarray], units: int) -> np.ndarray:
    """Find the leading principal subspace, which a linear autoencoder converges to."""
    return principal_axes(codes)[2][:, :units]


def pooling(codes: Iterable[np.ndarray], units: int, filters: np.ndarray) -> np.ndarray:
    """Find sums of units that respond together, and then the input's leading components.

    A rectified unit is `(z + |z|) / 2`. The first term only repeats the input, yet it fills the
    principal subspace. Sums of the second say how strong an edge is nearby, whatever its sign.

    Args:
        filters: The wide layer's kernel. Its rows are whitened components, the largest first.
    """
    _, variances, axes = principal_axes(codes)
    if not len(variances):  # The examples are all alike.
        return axes
    spread = axes * np.sqrt(variances)  # Its product with its transpose is the covariance.
    to_input = np.linalg.pinv(filters.astype("float64"))
    rest = spread - to_input @ (filters @ spread)
    count = min(max(round(_POOLED_SHARE * units), units - len(filters)), len(rest) - len(filters))
    sizes, sums = (x[..., -count:] for x in np.linalg.eigh(rest @ rest.T))
    # Few examples leave some of these with no variance, which whitening must not enlarge.
    sums /= np.maximum(sizes / sizes.mean(), 0.01) ** (_POOLED_WHITENING / 2)
    linear = to_input[:, : units - count]
    linear *= _LINEAR_SIZE * (spread.T @ sums).std() / (spread.T @ linear).std()
    return np.hstack([sums, linear])


def rotated(axes: np.ndarray, units: int, seed: int) -> np.ndarray:
    """Spread the variance over the units by a random basis, so that dropout can take any."""
    basis, _ = np.linalg.qr(np.random.default_rng(seed).standard_normal((units, units)))
    return (axes @ basis[: axes.shape[1]]).astype("float32")
