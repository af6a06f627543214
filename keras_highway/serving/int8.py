"""Writes an int8 export that loses at most `max_drop` points, by keeping layers in float32."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_highway._text import metric_title, note, score
from keras_highway.data import sources
from keras_highway.data.dataset import Split
from keras_highway.data.splitting import digests, seen
from keras_highway.errors import UserError
from keras_highway.inference import evaluation
from keras_highway.layers._common import Tensor
from keras_highway.serving import verify
from keras_highway.serving.formats import FORMATS
from keras_highway.serving.network import Network
from keras_highway.serving.optimize.graph import Linear, in_full_float32
from keras_highway.serving.runtimes import version_folder
from keras_highway.tasks import Classification, MultiLabel, Regression
from keras_highway.tasks.multilabel import THRESHOLD

_CALIBRATION_BATCHES = 16
_ENOUGH_TO_CALIBRATE = 32
_VALUES_IN_A_BATCH = 32 * 32 * 32 * 3

Biases = dict[Linear, np.ndarray | None]


class Quantization:
    """Calibrates on some examples of `data`, and checks the export on others.

    Args:
        source: The model as the user gave it, which may know its training examples.
    """

    def __init__(
        self, network: Network, format: str, source: Any, data: Any, options: dict[str, Any]
    ) -> None:
        spec = network.spec
        train = sources.load_for(spec, data, sources.options_for(spec, options), "train")
        predictor, test, _ = evaluation.prepare(spec, data, spec.asked, options, "test", True)
        self.network, self.task = network, predictor.spec.task
        self.levels = FORMATS[format].weight_levels
        self.unseen = seen.unseen(source, test)
        train, self.test = _disjoint(train, self.unseen.split or test)
        self.batch_size = min(max(_VALUES_IN_A_BATCH // network.examples[0][0].size, 16), 256)
        batches = itertools.islice(train.batches(self.batch_size, seed=0), _CALIBRATION_BATCHES)
        self.calibration = [network.in_layout(x) for x, _ in batches]
        with in_full_float32():
            pairs = zip(*predictor.over(self.test), strict=True)
            self.expected, self.targets = map(np.concatenate, pairs)

    def search(self, write: Callable[[list[np.ndarray]], Path], max_drop: float) -> dict[str, Any]:
        """Call `write` with more and more layers in float32 until it passes; return its metrics.

        If any must stay in float32, half of the examples choose how many, and the rest report.
        """
        layers = [node for node in self.network.graph.linears if not node.keep_float32]
        kept, originals = 0, {layer: layer.bias for layer in layers}
        corrected = self._corrected_biases(layers)

        def attempt() -> np.ndarray:
            for layer in layers:
                layer.bias = (originals if layer.keep_float32 else corrected)[layer]
            run = version_folder.load_runner(write(self.calibration))
            batches = self.test.batches(self.batch_size)
            return np.concatenate([run(self.network.in_layout(x)) for x, _ in batches])

        metrics, drop, summary = self._check(attempt(), np.arange(len(self.test)))
        if drop > max_drop and min(len(layers), len(self.test)) > 1:
            layers = self._by_sensitivity(layers, originals)
            order = np.random.default_rng(0).permutation(len(self.test))
            # The choice aims at half of the limit, so that the other examples seldom refuse it.
            while drop > max_drop / 2 and kept < len(layers) - 1:
                kept = min(2 * kept or 1, len(layers) - 1)
                kept_of = f"{kept} of {len(layers)}"
                note(f"int8 loses {drop:.2f} points; keeping {kept_of} layers in float32")
                for layer in layers[:kept]:
                    layer.keep_float32 = True
                drop = self._check(found := attempt(), order[::2])[1]
            metrics, drop, summary = self._check(found, order[1::2])
        if drop > max_drop:
            raise verify.VerificationError(
                f"int8 loses {drop:.2f} points, and `max_drop` allows {max_drop:g}. {summary}; "
                "raise `max_drop`, or export in float32"
            )
        note(summary)
        return metrics | {
            "calibration_examples": sum(map(len, self.calibration)),
            "training_examples_left_out": self.unseen.left_out if self.unseen.known else None,
            "drop": drop,
            "max_drop": max_drop,
            "layers": {"int8": len(layers) - kept, "float32": kept},
        }

    def _corrected_biases(self, layers: Sequence[Linear]) -> Biases:
        """Return biases that cancel the rounded kernels' mean error (Nagel et al., 2019)."""
        biases: Biases = {}

        def measure(layer: Linear, x: Tensor) -> Tensor:
            y = layer.compute(x)
            error = np.moveaxis(y - self._with_rounded_kernel(layer).compute(x), layer.axis, -1)
            shift = error.reshape(-1, error.shape[-1]).mean(axis=0)
            biases[layer] = shift if layer.bias is None else layer.bias + shift
            return y

        self._predict(self.calibration[0], dict.fromkeys(layers, measure))
        return biases

    def _by_sensitivity(self, layers: Sequence[Linear], biases: Biases) -> list[Linear]:
        """Sort `layers` by how far quantising each one alone moves the predictions."""
        ranges = {layer: np.zeros((2, 2)) for layer in layers}

        def in_float32(layer: Linear, x: Tensor) -> Tensor:
            y = dataclasses.replace(layer, bias=biases[layer]).compute(x)
            for bounds, values in zip(ranges[layer], (x, y), strict=True):
                bounds[:] = min(bounds[0], np.min(values)), max(bounds[1], np.max(values))
            return y

        def in_int8(layer: Linear, x: Tensor) -> Tensor:
            y = self._with_rounded_kernel(layer).compute(_rounded(x, *ranges[layer][0]))
            return _rounded(y, *ranges[layer][1])

        plain = dict.fromkeys(layers, in_float32)
        expected, *_ = (self._predict(batch, plain) for batch in self.calibration)

        def error(layer: Linear) -> float:
            found = self._predict(self.calibration[0], plain | {layer: in_int8})
            if self.task.activation:  # Confident predictions would otherwise show no change.
                return float(np.mean(np.log((found + 1e-6) / (expected + 1e-6)) ** 2))
            unit = verify.scale_of(self.network, expected)
            return float(np.mean(((found - expected) / unit) ** 2))

        return sorted(layers, key=error, reverse=True)

    def _predict(self, batch: np.ndarray, replaced: Mapping[Linear, Any]) -> np.ndarray:
        functions = {layer: functools.partial(f, layer) for layer, f in replaced.items()}
        return self.network.from_rows(tf.constant(batch), replaced=functions).numpy()

    def _with_rounded_kernel(self, layer: Linear) -> Linear:
        """Round as the converters do: symmetrically, with a scale for each output channel."""
        within_a_channel = tuple(range(layer.kernel.ndim - 1 - layer.depthwise))
        step = np.maximum(np.abs(layer.kernel).max(within_a_channel) / self.levels, 1e-30)
        return dataclasses.replace(layer, kernel=np.round(layer.kernel / step) * step)

    def _check(self, found: np.ndarray, rows: np.ndarray) -> tuple[dict[str, Any], float, str]:
        """Return the metrics of `rows` for `export.json`, the points lost, and a line to show."""
        found, expected, targets = found[rows], self.expected[rows], self.targets[rows]
        count, agreement = len(found), self._agreement(found, expected)
        metrics = {"metric": "agreement", "agreement": {"examples": count, "int8": agreement}}
        before, after = (
            self.task.compute_metrics(self.task.outcomes(x, targets)) for x in (expected, found)
        )
        metric = next((name for name in self.task.metrics if before[name] is not None), None)
        if metric and self.unseen.split:
            values = {"examples": count, "float32": before[metric], "int8": after[metric]}
            if isinstance(self.task, Classification):
                values["same_answers"] = round(agreement * count)
            metrics |= {"metric": metric, metric: values}
        if not (metric and self.unseen.split and self.unseen.known):
            summary = f"Agreement with the float32 model on {count:,} examples: {agreement:.2%}"
            return metrics, round(100 * (1 - agreement), 6), summary
        summary = (
            f"On {count:,} unseen examples, {metric_title(metric)} is "
            f"{score(metric, before[metric])} in float32 and {score(metric, after[metric])} in int8"
        )
        if not isinstance(self.task, Regression):
            return metrics, round(100 * (before[metric] - after[metric]), 6), summary
        old, new = (
            np.array([row[metric] for row in x["per_target"].values()]) for x in (before, after)
        )
        unit = np.maximum(targets.std(axis=0), np.maximum(old, 1e-30))
        return metrics, float(100 * ((new - old) / unit).max()), summary

    def _agreement(self, found: np.ndarray, expected: np.ndarray) -> float:
        """Return the share of labels that stay the same or, for numbers, R² against float32."""
        expected = expected.astype("float64")
        if isinstance(self.task, Classification):
            return float(np.mean(found.argmax(1) == expected.argmax(1)))
        if isinstance(self.task, MultiLabel):
            return float(np.mean((found > THRESHOLD) == (expected > THRESHOLD)))
        error = np.mean((found - expected) ** 2, axis=0)
        variance = expected.var(axis=0) if len(expected) > 1 else expected[0] ** 2
        if not isinstance(self.task, Regression):  # An embedding's dimensions share one scale.
            error, variance = error.sum(), variance.sum()
        return float(np.nan_to_num(1 - np.max(error / np.maximum(variance, 1e-30))).clip(0))


def _disjoint(train: Split, test: Split) -> tuple[Split, Split]:
    """Remove the examples that both hold from `train`, or some from `test` if few would remain."""
    in_train, in_test = digests.of_values(train), digests.of_values(test)
    to_test = in_test
    if np.isin(in_train, in_test, invert=True).sum() < _ENOUGH_TO_CALIBRATE:
        shared = np.intersect1d(in_train, in_test)  # Sorted by digest, and so in random order.
        to_test = np.setdiff1d(in_test, shared[: math.ceil((len(shared) - 1) / 4)])
    if np.isin(in_train, to_test).all():
        raise UserError("there are too few examples to calibrate and check int8; give more")
    return (
        train.subset(np.flatnonzero(~np.isin(in_train, to_test))),
        test.subset(np.flatnonzero(np.isin(in_test, to_test))),
    )


def _rounded(x: Tensor, low: float, high: float) -> Tensor:
    step = float(high - low) / 255 or 1.0
    return tf.round(x / step) * step
