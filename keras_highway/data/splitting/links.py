"""Which examples must stay on one side of a split: copies, near-copies and groups."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from keras_highway.data.dataset import Split
from keras_highway.data.splitting import copies, digests, identifiers, neighbours
from keras_highway.data.splitting.identifiers import Cells
from keras_highway.data.table_options import TableOptions
from keras_highway.errors import UserError

_GROUP_SAMPLE = 100_000
"""Columns are judged on this many random rows."""


@dataclasses.dataclass(frozen=True, eq=False)
class Links:
    """What a split must know about the examples. Each array has an item for every example."""

    digests: np.ndarray
    copies: np.ndarray
    """A label that the copies and near-copies of one example share."""
    groups: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """The values of each column that names a group. A row with NaN is in none."""
    times: np.ndarray | None = None
    """If given, validation is the latest examples."""

    def with_columns(
        self, columns: Mapping[str, Cells], targets: np.ndarray, options: TableOptions
    ) -> "Links":
        """Add the groups and times that `options` name, or else the groups that `columns` show."""
        for key, name in (("group", options.group), ("time", options.time)):
            if name and name not in columns:
                raise UserError(f"`{key}` is {name!r}; name a column other than the target")
        groups = {options.group: columns[options.group].values} if options.group else {}
        if not (options.group or options.time):  # A forecast is for the same groups, later.
            groups = self._find_groups(columns, targets, options)
        times = columns[options.time].values if options.time else None
        return dataclasses.replace(self, groups=groups, times=times)

    def _find_groups(
        self, columns: Mapping[str, Cells], targets: np.ndarray, options: TableOptions
    ) -> dict[str, np.ndarray]:
        rows = np.unique(self.digests, return_index=True)[1][:_GROUP_SAMPLE]
        found = {
            name: identifiers.as_group(name, cells, targets, rows)
            for name, cells in columns.items()
            if name not in (*options.categorical, *options.numeric, *options.dates)
        }
        return {name: groups for name, groups in found.items() if groups is not None}

    @functools.cached_property
    def clusters(self) -> np.ndarray:
        """Number the sets of examples that are linked, directly or through others, from 0."""
        pairs = [_equal_neighbours(labels) for labels in (self.copies, *self.groups.values())]
        return neighbours.connected(len(self.digests), *np.concatenate(pairs, axis=1))

    def summary(self) -> list[str]:
        """Say what is kept together."""
        sizes = np.unique(self.copies, return_counts=True)[1]
        found = [f"each {name!r} stays on one side" for name in self.groups]
        if linked := sizes[sizes > 1].sum():
            found.append(f"{linked:,} are copies or near-copies, and each set stays on one side")
        return found


def of_split(split: Split, shape: tuple[int, ...]) -> Links:
    """Link pictures, or vectors whose columns have no names."""
    values, files = digests.of_values(split), digests.of_files(split)
    if len(shape) == 3:
        return Links(values if files is None else files, copies.of_pictures(split, values))
    columns = copies.spaced(shape[0])
    rows = np.concatenate([x[:, columns] for x in digests.inputs_of(split)])
    return Links(values, copies.of_rows(rows, values, are_distinctive=shape[0] > len(columns)))


def of_columns(columns: Sequence[Cells], targets: np.ndarray) -> Links:
    """Link the rows of a table, given its feature columns."""
    rows = np.empty((len(columns), len(targets)), "float32").T
    for place, cells in enumerate(columns):
        rows[:, place] = cells.values
    values = digests.of_rows(rows)
    # Equal rows may differ in target, and which of them validates must not depend on their order.
    with_targets = values + digests.of_rows(targets.reshape(len(targets), -1))
    return Links(with_targets, copies.of_rows(rows, values))


def _equal_neighbours(labels: np.ndarray) -> np.ndarray:
    """Return pairs of indices that chain all the examples with one label together."""
    order = np.argsort(labels)
    equal = labels[order[:-1]] == labels[order[1:]]
    return np.stack([order[:-1][equal], order[1:][equal]])
