"""The splits of a source of images or arrays, with their labels read but not yet their pixels."""

import abc
import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from keras_highway._text import note
from keras_highway.data.dataset import Form, Indexed, Split
from keras_highway.data.labels import Labels, Targets
from keras_highway.data.options import SourceOptions
from keras_highway.data.splitting import holdout, links
from keras_highway.data.splitting.identifiers import Cells
from keras_highway.data.splitting.links import Links
from keras_highway.errors import UserError
from keras_highway.tasks import Task

_LEAST_READ = 100_000
"""With `limit`, a larger source is sampled before it is read and searched for copies."""


class Part(abc.ABC):
    """One split of a source, as the source has it."""

    name: str
    labels: Targets
    shape: tuple[int, ...]
    """The shape to train on when none is asked for."""

    @abc.abstractmethod
    def read(self, rows: np.ndarray, labels: np.ndarray, form: Form) -> Split:
        """Read the ascending `rows` in `form`. `labels` has the target of every example."""

    def columns(self) -> Mapping[str, Cells]:
        """Return what else the source says of each example, such as its patient or its date."""
        return {}

    def find_copies(self, examples: Split, rows: np.ndarray, form: Form) -> Links:
        """Find the copies among `examples`, which are the `rows` as they were read in `form`."""
        return links.of_split(examples, form.shape)

    def read_all(self, labels: np.ndarray, form: Form) -> Split:
        return self.read(np.arange(len(labels)), labels, form)

    def read_split(
        self, labels: np.ndarray, task: Task, form: Form, options: SourceOptions
    ) -> tuple[np.ndarray, dict[str, Split]]:
        """Return the training rows, and the splits "train" and, if there is one, "validation"."""
        strata, found = np.zeros(len(labels), "int32"), self.labels.named(options.class_names)
        if isinstance(found, Labels) and task.targets != "numbers":
            strata = found.codes
        if not holdout.needs_links(options):
            train, held = holdout.by_position(strata, options, holdout.MOST_IMAGES)
            sides = {"train": train, "validation": held}
            return train, {k: self.read(v, labels, form) for k, v in sides.items() if len(v)}

        most = options.limit and max(2 * options.limit, _LEAST_READ)
        rows = holdout.sample(strata, most, options.split_seed)
        examples = self.read(rows, labels, form)
        columns = {name: c._replace(values=c.values[rows]) for name, c in self.columns().items()}
        linked = self.find_copies(examples, rows, form).with_columns(columns, labels[rows], options)
        train, held = holdout.by_content(strata[rows], linked, options, holdout.MOST_IMAGES)
        if isinstance(examples, Indexed):
            clusters = np.zeros(len(examples.labels), int)
            clusters[examples.rows] = linked.clusters
            examples = dataclasses.replace(examples, clusters=clusters)
        sides = {"train": train, "validation": held}
        return rows[train], {k: examples.subset(v) for k, v in sides.items() if len(v)}


Parts = Mapping[str, Callable[[], Part]]
"""Functions that open "train", "validation" or "test", so that a job opens only what it needs."""


def open_part(parts: Parts, split: str) -> Part:
    """Open a split. A source that lacks a held-out split supplies another in its place."""
    preferred = {"validation": ("train", "test"), "test": ("validation", "train"), "train": ()}
    found = next((name for name in (split, *preferred[split]) if name in parts), None)
    if found is None:
        raise UserError(f"the data has no training split, only {' and '.join(parts)}; add one")
    if (split, found) == ("test", "validation"):
        note("The data has no test split, so its validation split is used")
    return parts[found]()
