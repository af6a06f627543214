"""A source before it is read: its splits, with their labels known and their pixels untouched."""

import abc
from collections.abc import Callable, Mapping

import numpy as np

from keras_highway.data.dataset import Split
from keras_highway.data.images.conversion import Form
from keras_highway.data.targets import Targets


class Part(abc.ABC):
    """One split of a source, as the source has it."""

    name: str
    """For messages."""
    labels: Targets

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape to train on when none is asked for."""

    @abc.abstractmethod
    def read(self, rows: np.ndarray, labels: np.ndarray, form: Form) -> Split:
        """The examples `rows`, which ascend, in `form`. `labels` has every example's target."""


Parts = Mapping[str, Callable[[], Part]]
"""Some of "train", "validation" and "test". Each is opened only if a job needs it."""
