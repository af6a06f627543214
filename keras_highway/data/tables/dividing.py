"""The split of a table, and the columns that it shows to be identifiers."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from keras_highway.data.splitting import holdout, identifiers, links
from keras_highway.data.splitting.identifiers import Cells
from keras_highway.data.tables import kinds, layout
from keras_highway.data.tables.table import Table


def other_columns(table: Table, used: Collection[int]) -> dict[str, int]:
    """Find the columns that are neither features nor targets, since one may name a group."""
    if table.options.split_by == "position":
        return {}
    taken = {"", *(table.names[i] for i in used)}
    return {name: i for i, name in enumerate(table.names) if name not in taken}


def comparable(table: Table, cells: Mapping[str, pd.Series]) -> dict[str, Cells]:
    """Convert the columns to numbers, under the names that the options have for them."""
    options, found = table.options, {}
    keys = ("group", "time", "exclude", "numeric", "categorical", "dates")
    given = {
        table.names[layout.required(table, [name], f"for {key}")[0]]: name
        for key in keys[::-1]
        for name in np.atleast_1d(getattr(options, key) or ()).tolist()
        if key != "exclude" or layout.find(table, name) is not None
    }
    for column in cells.values():
        name = given.get(str(column.name), str(column.name))
        found[name] = kinds.comparable(table, column, as_dates=name == options.time)
    return found


def divide(
    table: Table, cells: Mapping[str, pd.Series], targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, str]]:
    """Return the training and validation rows, each row's cluster, and the identifiers' reasons."""
    options = table.options
    strata = targets if targets.ndim == 1 else np.zeros(len(targets), int)
    if options.split_by == "position":
        return *holdout.by_position(strata, options, holdout.MOST_ROWS), np.arange(len(strata)), {}
    cells = dict(sorted(cells.items()))  # The order of the columns must not matter either.
    columns = comparable(table, cells)
    names = dict(zip(columns, cells, strict=True))
    declared = {*options.numeric, *options.categorical, *options.dates, options.time}
    # Copies of a row may well have identifiers of their own.
    compared = [
        column
        for name, column in columns.items()
        if name not in options.exclude and not identifiers.names_each_row(name, column)
    ]
    linked = links.of_columns(compared or list(columns.values()), targets)
    linked = linked.with_columns(columns, targets, options)
    reasons = {}
    for name, column in columns.items():
        keep = options.adding("categorical" if column.kind == "text" else "numeric", name)
        if name == options.group:
            reasons[names[name]] = "it is the group"
        elif name in linked.groups and identifiers.is_label(name, column):
            reasons[names[name]] = f"its rows share their target, so it is a group; {keep} keeps it"
        elif name not in declared and len(compared) and identifiers.counts_rows(column, targets):
            reasons[names[name]] = f"it counts the rows, like an identifier; {keep} keeps it"
    return (
        *holdout.split(strata, lambda: linked, options, holdout.MOST_ROWS),
        linked.clusters,
        reasons,
    )
