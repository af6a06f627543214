"""The one type that every source of data becomes."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_highway.layers.table import Column
from keras_highway.tasks import Task

Batch = tuple[np.ndarray, np.ndarray]
Share = Callable[[int], slice]
"""Maps the number of a batch to the slice of it whose inputs are wanted."""
EVERYTHING, NOTHING = slice(None), slice(0)


class Form(NamedTuple):
    """What examples are converted to: a shape, channels last, and a crop as in `Description`."""

    shape: tuple[int, ...]
    crop: float | None = None
    as_stored: bool = False
    """Whether files keep their stored values: no colour profile, and no check of bit depth."""


class Split(abc.ABC):
    """Labelled examples that can be read again and again, in a repeatable order.

    Inputs are raw: images are (height, width, channels), uint8 where the source has 8-bit pixels
    and float32 otherwise; rows and vectors are float32. Labels are as `Task.targets` says.
    """

    @abc.abstractmethod
    def __len__(self) -> int: ...

    def batches(self, size: int, seed: int | None = None) -> Iterator[Batch]:
        """Yield every example once, in the stored order or in one that depends on `seed` alone."""
        return self.shares(size, seed, lambda _: EVERYTHING)

    @abc.abstractmethod
    def shares(self, size: int, seed: int | None, share: Share) -> Iterator[Batch]:
        """Yield `batches` with all their labels, but read only a share of their inputs."""

    @abc.abstractmethod
    def subset(self, positions: np.ndarray) -> "Split":
        """Return the examples at these ascending positions in the stored order."""

    @abc.abstractmethod
    def targets(self) -> np.ndarray:
        """Return the targets of all the examples, in any order."""

    def ordered_targets(self) -> np.ndarray:
        """Return the targets in the stored order."""
        return np.concatenate([y for _, y in self.shares(4096, None, lambda _: NOTHING)])


@dataclasses.dataclass(frozen=True, eq=False)
class Indexed(Split):
    """A split with random access: the `rows` of `inputs` and `labels`.

    `inputs` is an array, or anything on disk that an array of indices can index.
    """

    inputs: Any
    labels: np.ndarray
    rows: np.ndarray
    files: Sequence[str] = dataclasses.field(default=(), kw_only=True)
    """The path of each of `inputs`, if they came from files."""
    originals: np.ndarray | None = dataclasses.field(default=None, kw_only=True)
    """A digest of each of `inputs` before it was resized, if they came from an array of images."""
    clusters: np.ndarray | None = dataclasses.field(default=None, kw_only=True)
    """A label for each of `inputs` that its group and its copies share, if they were looked for."""
    numbers: np.ndarray | None = dataclasses.field(default=None, kw_only=True)
    """The number, from 1, of each of `inputs` among the rows of its table."""

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: np.ndarray) -> Split:
        return dataclasses.replace(self, rows=self.rows[positions])

    def targets(self) -> np.ndarray:
        return self.labels[self.rows]

    def order(self, seed: int | None) -> np.ndarray:
        """Return the indices into `inputs`, in the order in which `batches` yields them."""
        return self.rows if seed is None else np.random.default_rng(seed).permutation(self.rows)

    def shares(self, size: int, seed: int | None, share: Share) -> Iterator[Batch]:
        order = self.order(seed)
        for number, start in enumerate(range(0, len(order), size)):
            chosen = order[start : start + size]
            yield self.inputs[chosen[share(number)]], self.labels[chosen]


class Seen(NamedTuple):
    """The digests of a model's training examples. `data.splitting.seen` makes and uses them."""

    distinctive: np.ndarray
    """Of the examples that no other equals by chance, and of their files."""
    commonplace: np.ndarray
    """Of the other rows, sorted, each as often as it was trained on."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Training, validation and test examples, and what a model must know about them."""

    train: Split
    validation: Split | None
    """None if the user asked for none, or if no example can be held out."""
    test: Split | None
    task: Task
    shape: tuple[int, ...]
    """The shape of one raw example."""
    fingerprint: str
    """A digest that changes when the examples do, but not when their files are moved."""
    columns: tuple[Column, ...] | None = None
    """For a table, its feature columns with their training statistics."""
    reread: Callable[[Form, np.ndarray | None], Split] | None = None
    """For images, it reads the training split, or some positions of it, in another form."""
    natural_shape: tuple[int, ...] = ()
    """For images, their shape before they were resized, up to the default size."""
    seen: Seen | None = None
    """The digests of the training examples."""
    agreement: bool = False
    """Whether the validation targets are another model's predictions, and not the truth."""
