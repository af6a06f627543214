"""Which of a table's columns is the target, and which are the features."""

import collections
import dataclasses
import difflib
import re
from collections.abc import Sequence

from keras_highway._text import note
from keras_highway.data.tables.cells import loose, quoted, tidy
from keras_highway.data.tables.options import TableOptions
from keras_highway.data.tables.source import Table
from keras_highway.errors import UserError


@dataclasses.dataclass(frozen=True)
class Layout:
    """Positions in the table. Features are in the model's order."""

    features: list[int]
    target: int | None
    categorical: frozenset[int] = frozenset()


def for_training(table: Table, options: TableOptions) -> Layout:
    """Every column is a feature, but for the target and those left out."""
    target = _target(table, options)
    excluded = {_required(table, name, "to exclude") for name in options.exclude}
    categorical = {_required(table, name, "to take as words") for name in options.categorical}
    features = [i for i, name in enumerate(table.names) if name and i not in {target, *excluded}]
    if not features:
        remedy = table.advice("") or "it needs at least one more"
        raise UserError(f"{table.title} has no column to learn from but the target; {remedy}")
    counts = collections.Counter(table.names[i] for i in features)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise _repeated(table, repeated[0])
    return Layout(features, target, frozenset(categorical))


def for_model(table: Table, options: TableOptions, names: Sequence[str], labelled: bool) -> Layout:
    """The model's features, found by name or, in a table without names, by order."""
    if table.has_header:
        places = {name: i for i, name in enumerate(table.names) if table.names.count(name) == 1}
        features = [places[n] if n in places else _feature(table, n, names) for n in names]
    else:
        features = _in_order(table, options, names)
    if not labelled:
        return Layout(features, None)

    excluded = {_find(table, name) for name in options.exclude}
    others = {i for i, name in enumerate(table.names) if name} - {*features, *excluded}
    target = None if options.target is None else _find(table, options.target)
    # A position says nothing once the columns have been reordered.
    if len(others) == 1 and (options.target is None or target in features):
        target = others.pop()
    elif target is None:
        target = _target(table, options)
    if target in features:
        raise UserError(
            f"column {table.names[target]!r} of {table.title} is one of the model's features; "
            "name the column of labels with --target"
        )
    declared = target in {_find(table, name) for name in options.categorical}
    return Layout(features, target, frozenset([target] if declared else []))


def _feature(table: Table, name: str, names: Sequence[str]) -> int:
    position = _find(table, name, by_position=False)
    if position is not None and table.names[position] not in set(names) - {name}:
        return position
    close = difflib.get_close_matches(name, sorted(set(table.names) - set(names)), n=1)
    remedy = f"add it, or rename {close[0]!r} if that is it" if close else "add it"
    raise UserError(
        f"{table.title} has no column {name!r} for the model; {table.advice(name) or remedy}"
    )


def _in_order(table: Table, options: TableOptions, names: Sequence[str]) -> list[int]:
    positions = list(range(len(table.names)))
    if len(positions) != len(names):
        if options.target is None and len(positions) == len(names) + 1:
            unused = {i for i in positions if table.names[i] not in names}
        else:
            found = [_find(table, name) for name in (options.target or "", *options.exclude)]
            unused = {i for i in found if i is not None}
            unused = unused if None not in found else set()
        positions = [i for i in positions if i not in unused]
    if len(positions) != len(names):
        raise UserError(
            f"{table.title} has no header and {len(table.names)} columns, but the model has "
            f"{len(names)} features; add a header, or give the other columns' positions with "
            "--set target=N and --set exclude=N"
        )
    if not names[0].startswith("column_"):
        note(f"{table.title} has no header, so its columns are taken in the order of training")
    return positions


def _target(table: Table, options: TableOptions) -> int:
    if options.target is None:
        raise UserError(
            f"say which column of {table.title} holds the labels with --target: {_choices(table)}"
        )
    return _required(table, options.target, "for the target")


def _find(table: Table, name: str, by_position: bool = True) -> int | None:
    """By name, else by position, else by name in another letter case."""
    name = tidy(name)
    found = [i for i, other in enumerate(table.names) if other and other == name]
    if not found and by_position and re.fullmatch(r"-?[0-9]+", name):
        count = len(table.names)
        return int(name) % count if -count <= int(name) < count else None
    key = loose(name)
    found = found or [i for i, other in enumerate(table.names) if other and loose(other) == key]
    if len(found) > 1:
        raise _repeated(table, name)
    return found[0] if found else None


def _required(table: Table, name: str, purpose: str) -> int:
    position = _find(table, name)
    if position is not None:
        return position
    close = difflib.get_close_matches(name, table.names, n=1)
    remedy = f"did you mean {close[0]!r}?" if close and table.has_header else _choices(table)
    raise UserError(
        f"{table.title} has no column {name!r} {purpose}; {table.advice(name) or remedy}"
    )


def _choices(table: Table) -> str:
    if not table.has_header:
        return (
            f"its first row is taken as data, so give a position from 0 to {len(table.names) - 1}, "
            "or use --set header=true"
        )
    names = [quoted(name) for name in table.names if name]
    return "it has " + ", ".join(names if len(names) <= 10 else [*names[:5], "...", *names[-4:]])


def _repeated(table: Table, name: str) -> UserError:
    remedy = table.advice("") or "rename one or, if that row is data, use --set header=false"
    return UserError(f"{table.title} has several columns called {name!r}; {remedy}")
