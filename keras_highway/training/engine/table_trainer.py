"""Trains the members of a `TableNetwork` in NumPy, each on its own rows and by its own loss.

A backend would spend most of a small table's time on tracing. Nothing that is learnt passes from
one member to another, so they can also be divided among threads.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from keras_highway.inference.table_network import Pass, TableNetwork, Weights, transposed
from keras_highway.layers import ensemble
from keras_highway.layers.table_embedding import GAIN, REPEAT_GAIN, STEPS
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine import muon

Loss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps the members' outputs to each member's loss, and to its gradient."""
BETA_2 = 0.99
COLUMN_GAIN, COLUMN_PULL = 6.0, 0.3
"""A column's features share a factor, exp(gain × weight). Each step pulls that weight down by this
times the rate and `weight_decay`, so that a column fades unless the loss keeps asking for it."""
COLUMN_LIMITS = (-1.0, 0.5)
WORD_RATE = 0.3
"""Words' vectors learn at this share of the rate, or a rare word's would fit its few rows."""
STEPS_A_FACTOR, GRAM_MEMORY, GRAM_FLOOR = 8, 0.7, 1e-5
"""Muon's factor is computed only this often, from a running mean of the momentum's Gram matrix.
That is one-sided Shampoo (Gupta and others, 2018), at a fraction of the cost of Muon."""


class TableTrainer:
    """The weights in training and the optimiser's state. Every array has the members first."""

    def __init__(self, network: TableNetwork, recipe: Recipe, dropout: float) -> None:
        self.network, self.recipe, self.dropout = network, recipe, dropout
        members, last, self.sources = (
            network.fork.members,
            len(network.layers) - 1,
            network.sources(),
        )
        columns = np.zeros((members, self.sources.max() + 1), "float32")
        self.start = start = network.weights | {"columns": columns}
        self.kernels = [f"kernel{i}" for i in range(last) if recipe.optimizer == "muon"]
        # Adam's weights come first in a row of `values`. The first two do not decay.
        first = ["columns", f"bias{last}"]
        names = [name for name in start if name not in (*first, *STEPS, *self.kernels)]
        self.names = [*first, *names, *self.kernels]
        ends = np.cumsum([0, *(start[name][0].size for name in self.names)])
        self.spans = dict(zip(self.names, map(slice, ends, ends[1:]), strict=True))
        self.undecayed, self.adams = ends[len(first)], ends[len(first) + len(names)]
        self.words = self.spans.get("word_vectors", slice(0))
        self.values = np.hstack([start[name].reshape(members, -1) for name in self.names])
        self.average, self.momentum = self.values.copy(), np.zeros_like(self.values)
        self.squares = np.zeros((members, self.adams), "float32")
        sides = {name: min(start[name].shape[1:]) for name in self.kernels}
        self.grams = {name: np.zeros((members, n, n), "float32") for name, n in sides.items()}
        self.factors = {name: gram.copy() for name, gram in self.grams.items()}
        self.gradient = np.zeros_like(self.values)
        self._weights, self._gradients, self._momenta = map(
            self._unpacked, (self.values, self.gradient, self.momentum)
        )

    @property
    def state(self) -> list[np.ndarray]:
        """The arrays that a checkpoint must hold."""
        own = [self.values, self.average, self.momentum, self.squares]
        return [*own, *self.grams.values(), *self.factors.values()]

    def network_of(self, values: np.ndarray) -> TableNetwork:
        """Return the network that has these `values`."""
        return self._weighing(self._unpacked(values), slice(None))[0]

    def _weighing(self, weights: Weights, members: slice) -> tuple[TableNetwork, np.ndarray]:
        """Return some members with the columns' factors in their scales, and those factors."""
        network = self.network.with_weights(weights, members)
        logs = np.take_along_axis(network.weights["columns"], self.sources[members], axis=1)
        factors = np.exp(COLUMN_GAIN * logs)[:, None]
        network.weights["scale"] = network.weights["scale"] * factors
        return network, factors

    def _unpacked(self, values: np.ndarray) -> Weights:
        """Return the network's weights, with views of `values` for those that are learnt."""
        start, spans = self.start, self.spans.items()
        return start | {name: values[:, span].reshape(start[name].shape) for name, span in spans}

    def step(
        self, number: int, rate: float, members: slice, rows: np.ndarray, loss: Loss
    ) -> np.ndarray:
        """Take the step `number`, from 0, for some members. Return their losses."""
        network, factors = self._weighing(self._weights, members)
        random, kept = np.random.default_rng([self.recipe.seed, number]), 1 - self.dropout

        def mask(shape: tuple[int, ...]) -> np.ndarray:
            return (random.random(shape, "float32") < kept) * np.float32(1 / kept)

        folded = network.folded()
        done = network.forward(rows, folded, mask if self.dropout else None)
        losses, slopes = loss(done.activations[-1])
        gradients = {name: self._gradients[name][members] for name in self.names}
        _backward(network, folded, done, slopes, kept, gradients)
        by_logs = (gradients["scale"] * network.weights["scale"])[:, 0] * COLUMN_GAIN
        for own, sources, each in zip(
            gradients["columns"], self.sources[members], by_logs, strict=True
        ):
            own[...] = np.bincount(sources, each, len(own))
        gradients["scale"] *= factors
        self._update(number + 1, rate, members)
        return losses

    def _update(self, count: int, rate: float, members: slice) -> None:
        beta, recipe = self.recipe.momentum, self.recipe
        values, average, momentum, squares = (array[members] for array in self.state[:4])
        gradient = self.gradient[members]
        momentum *= beta
        momentum += gradient
        values[:, self.undecayed :] *= 1 - rate * recipe.weight_decay
        columns = self._weights["columns"][members]
        pull = COLUMN_PULL * min(recipe.weight_decay, 0.5)  # More would outweigh useful columns.
        (columns - rate * pull).clip(*COLUMN_LIMITS, out=columns)

        squares *= BETA_2
        squares += np.square(gradient[:, : self.adams])
        unbiased = (1 - beta) / (1 - beta**count) * math.sqrt((1 - BETA_2**count) / (1 - BETA_2))
        step = momentum[:, : self.adams] / (np.sqrt(squares) + 1e-8)
        step[:, self.words] *= WORD_RATE
        values[:, : self.adams] -= rate * unbiased * step
        for name in self.kernels:
            step = self._whitened(name, count, members)
            size = np.sqrt(np.einsum("mij,mij->m", step, step) / step[0].size)
            step *= (rate * muon.ADAM_RMS / (size + 1e-20))[:, None, None]
            self._weights[name][members] -= step

        memory = min(recipe.ema, count / (count + 3))  # The random start is soon forgotten.
        average -= values
        average *= memory
        average += values
        if count % 64 == 0:  # Arithmetic is very slow once an idle weight's momentum underflows.
            for array in (momentum, squares):
                array[np.abs(array) < 1e-30] = 0

    def _whitened(self, name: str, count: int, members: slice) -> np.ndarray:
        """Return a kernel's Nesterov momentum, with its singular values evened out."""
        step = self.recipe.momentum * self._momenta[name][members] + self._gradients[name][members]
        gram, factor = self.grams[name][members], self.factors[name][members]
        is_tall = step.shape[1] > step.shape[2]
        if count < 4 or count % STEPS_A_FACTOR == 0:
            latest = transposed(step) @ step if is_tall else step @ transposed(step)
            latest /= np.trace(latest, axis1=1, axis2=2)[:, None, None] + 1e-30
            gram += (latest - gram) * (1 - GRAM_MEMORY if count > 1 else 1)
            factor[...] = muon.all_rounds(gram + GRAM_FLOOR * np.eye(len(gram[0]), dtype="float32"))
        return step @ factor if is_tall else factor @ step


def _backward(
    network: TableNetwork, folded: Weights, done: Pass, slopes: np.ndarray, kept: float, to: Weights
) -> None:
    """Write each weight's gradient `to` its array, given the outputs' gradient, `slopes`."""
    ones = np.ones((slopes.shape[-1], 1), slopes.dtype)
    for index in reversed(range(1, len(network.layers))):
        inputs, kernel = done.activations[index], transposed(folded[f"kernel{index}"])
        np.matmul(slopes, transposed(inputs), out=to[f"kernel{index}"])
        if f"bias{index}" in to:
            np.matmul(slopes, ones, out=to[f"bias{index}"])
        if network.is_wide[index - 1]:
            kernel = kernel / kept
        slopes = kernel @ slopes if kernel.shape[-1] > 1 else kernel * slopes
        if network.is_wide[index - 1]:
            slopes *= inputs > 0

    # The first kernel had the features' scales and shifts folded into it.
    w, by_bias = network.weights, slopes @ ones
    by_kernel = np.matmul(slopes, transposed(done.activations[0]), out=to["kernel0"])
    to["scale"][:, 0] = np.einsum("muf,muf->mf", by_kernel, w["kernel0"]) * ensemble.GAIN
    np.matmul(transposed(w["kernel0"]), by_bias, out=to["shift"])
    by_kernel *= w["scale"] * ensemble.GAIN
    by_kernel += by_bias * transposed(w["shift"])

    members, _, examples = slopes.shape

    def by_features(part: slice) -> np.ndarray:
        found = np.empty((part.stop - part.start, members, examples), slopes.dtype)
        np.matmul(transposed(folded["kernel0"][..., part]), slopes, out=found.transpose(1, 0, 2))
        return found

    if "rises" in to:
        count, statistics = len(done.ramps), network.statistics
        both = by_features(network.vectors).reshape(count, -1, examples) @ transposed(done.ramps)
        both = both.reshape(count, -1, members, both.shape[-1]).transpose(2, 0, 1, 3)
        np.multiply(both[..., -1:], GAIN, out=to["gap_vectors"])
        np.multiply(both[..., :-1], statistics.height[..., None] * GAIN, out=to["rises"])
        np.negative(both[..., :-1], out=to["offsets"])
        to["offsets"][..., 1:] += both[..., :-2]
        to["offsets"] *= transposed(statistics.repeated) * REPEAT_GAIN
    if "word_vectors" in to:
        each = transposed(by_features(network.words).reshape(len(done.places), -1, examples))
        cells, words = done.places.size, len(folded["word_vectors"])
        chosen = np.full(cells, GAIN, slopes.dtype), done.places.ravel(), np.arange(cells + 1)
        sums = sparse.csc_array(chosen, (words, cells)) @ each.reshape(cells, -1)
        to["word_vectors"][...] = sums[:-1].reshape(words - 1, -1, members).transpose(2, 0, 1)
