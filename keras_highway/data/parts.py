"""A source before it is read: its splits, with their labels known and their pixels untouched."""

import abc
from collections.abc import Callable, Mapping

import numpy as np

from keras_highway._text import note
from keras_highway.data import splitting
from keras_highway.data.dataset import Split
from keras_highway.data.images.conversion import Form
from keras_highway.data.options import SourceOptions
from keras_highway.data.targets import Targets
from keras_highway.errors import UserError

MOST_VALIDATION_IMAGES = 5000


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


def training_part(parts: Parts) -> Part:
    if "train" not in parts:
        raise UserError(f"the data has no training split, only {' and '.join(parts)}; add one")
    return parts["train"]()


def held_out(parts: Parts) -> Parts:
    split = next(name for name in ("test", "validation", "train") if name in parts)
    if split == "validation":
        note("The data has no test split, so its validation split is used")
    return {"test": parts[split]}


def whole(part: Part) -> tuple[Part, np.ndarray]:
    return part, np.arange(len(part.labels))


def division(
    parts: Parts, train: Part, strata: np.ndarray, options: SourceOptions
) -> dict[str, tuple[Part, np.ndarray]]:
    """The part and the rows that make the training split, and the validation split if any."""
    if options.validation is None and "validation" in parts:
        rows, validation = whole(train)[1], whole(parts["validation"]())
    else:
        most = MOST_VALIDATION_IMAGES
        rows, held = splitting.carve(strata, options.validation, options.split_seed, most)
        validation = train, held
    chosen = {"train": (train, splitting.subset(strata, rows, options.limit, options.split_seed))}
    return chosen | ({"validation": validation} if len(validation[1]) else {})
