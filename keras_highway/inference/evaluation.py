"""How well a model classifies labelled examples."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_highway.data import shapes, sources
from keras_highway.data.dataset import Split
from keras_highway.errors import UserError
from keras_highway.inference import predictor
from keras_highway.zoo import loading

_TOP = 5
_LEAST_PROBABILITY = 1e-7  # As in Keras's cross-entropy.


def evaluate(model: loading.ModelSource, data: Any, **options: Any) -> dict[str, Any]:
    """Scores a model on the test split of `data`, or on all of `data` if it is not split.

    >>> keras_highway.evaluate("run", "sample")["accuracy"]

    Args:
        model: A Keras model, a `.keras` file, a run folder or a name such as "hwcc19:cifar10".
        data: Anything that `train` takes as data.
        **options: How to read it, such as `target`. Those of training are the defaults.

    Returns:
        `accuracy`, `examples` and `loss` (cross-entropy); `top5_accuracy` for more than five
        classes; `roc_auc` for two; and `per_class`, which has the `examples`, `precision`,
        `recall` and `f1` of each class by name. A figure that is undefined is None.
    """
    network = loading.load(model)
    predictor.count_classes(network)
    return measure(network, sources.load_for(network, data, sources.options_for(network, options)))


def measure(model: keras.Model, split: Split) -> dict[str, Any]:
    """The figures of `evaluate`, for examples that are already in the model's terms."""
    names = loading.metadata(model).class_names
    found: list[tuple[np.ndarray, ...]] = []
    for inputs, labels in split.batches(predictor.batch_size(model)):
        if not found:
            shapes.note_scale(model, inputs)
        scores = predictor.finite(predictor.of_batch(model, inputs))
        ranked = np.argsort(-scores, axis=1, kind="stable")
        in_top = (ranked[:, :_TOP] == labels[:, None]).any(1)
        own = scores[np.arange(len(labels)), labels]
        found.append((labels, ranked[:, 0].copy(), in_top, own, scores[:, -1].copy()))
    if not found:
        raise UserError("there are no examples to evaluate; give some")
    labels, predicted, in_top, own, last = map(np.concatenate, zip(*found, strict=True))

    figures: dict[str, Any] = {"accuracy": float(np.mean(predicted == labels))}
    if len(names) > _TOP:
        figures["top5_accuracy"] = float(in_top.mean())
    if len(names) == 2:
        figures["roc_auc"] = _roc_auc(labels == 1, last)
    return figures | {
        "loss": float(np.mean(-np.log(np.maximum(own, _LEAST_PROBABILITY)), dtype="float64")),
        "examples": len(labels),
        "per_class": _per_class(names, labels, predicted),
    }


def _roc_auc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive example outscores a negative one. A tie counts as half."""
    negatives = np.sort(scores[~positive])
    first, last = (
        negatives.searchsorted(scores[positive], "left"),
        negatives.searchsorted(scores[positive], "right"),
    )
    return _ratio(int((first + last).sum()), 2 * len(negatives) * int(positive.sum()))


def _per_class(
    names: Sequence[str], labels: np.ndarray, predicted: np.ndarray
) -> dict[str, dict[str, float | None]]:
    counts = (labels, predicted, labels[labels == predicted])
    actual, called, right = (np.bincount(x, minlength=len(names)).tolist() for x in counts)
    return {
        name: {
            "examples": actual[i],
            "precision": _ratio(right[i], called[i]),
            "recall": _ratio(right[i], actual[i]),
            "f1": _ratio(2 * right[i], actual[i] + called[i]),
        }
        for i, name in enumerate(names)
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
