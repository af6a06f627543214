"""Running a model over a split during training, with one compiled batch shape."""

import math
from collections.abc import Iterator

import keras
import numpy as np

from keras_highway.data.dataset import Batch, Split
from keras_highway.training import hardware, steppers
from keras_highway.training.cluster import Cluster
from keras_highway.training.objectives import TINY


class Inference:
    def __init__(self, model: keras.Model) -> None:
        self._forward = steppers.for_backend().inference(model)
        self._size = 0
        outputs = (keras.tree.flatten(layer.output) for layer in model.layers)
        widest = max(math.prod(side or 32 for side in t.shape[1:]) for ts in outputs for t in ts)
        values = 2**26 if hardware.gpu() else 2**22
        self._batch_size = min(max(values // widest, 8), 4096)

    def outputs(self, split: Split, cluster: Cluster | None = None) -> Iterator[Batch]:
        """The model's outputs with their labels: all of them, or this worker's share."""
        self._size = size = self._size or min(self._batch_size, len(split))
        for index, (x, y) in enumerate(split.batches(size)):
            if cluster is None or index % cluster.workers == cluster.worker:
                padded = x if len(x) == size else np.resize(x, (size, *x.shape[1:]))
                yield self._forward(padded)[: len(x)], y

    def score(self, split: Split, cluster: Cluster | None = None) -> tuple[float, float]:
        """A classifier's mean cross-entropy and accuracy."""
        sums = np.zeros(2)
        for probabilities, y in self.outputs(split, cluster):
            sums[0] -= np.log(probabilities[np.arange(len(y)), y] + TINY).sum()
            sums[1] += (probabilities.argmax(axis=1) == y).sum()
        loss, accuracy = (cluster.total(sums) if cluster else sums) / len(split)
        return float(loss), float(accuracy)
