"""The target columns: from their cells to classes, numbers or flags."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_highway._text import note
from keras_highway.data.labels import listed
from keras_highway.data.tables import layout, numbers
from keras_highway.data.tables.table import Problem, Table, is_text, spread
from keras_highway.data.tables.words import MISSING, NUMBER, Lookup, loose, quoted, spelled_alike
from keras_highway.data.targets import FEW_CLASSES
from keras_highway.errors import UserError
from keras_highway.tasks import Classification, MultiLabel, Regression, Task
from keras_highway.tasks.classification import LabelType

MAX_CLASSES = 10_000
FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
_TYPES: dict[str, LabelType] = {"boolean": "bool", "integer": "int", "floating": "float"}


def read(
    table: Table, frame: pd.DataFrame, known: Task | None
) -> tuple[Task, np.ndarray, np.ndarray]:
    """The task, the targets of the rows that have them, and whether each row does.

    `frame` holds the target columns, as text unless for regression. `known` is a model's task.
    """
    columns, names = [cells for _, cells in frame.items()], tuple(frame.columns)
    known = known if known and known.has_head else None  # An embedding is judged by any classes.
    kind = known.name if known else table.options.task or _implied(table, columns)
    if kind in (Regression.name, MultiLabel.name):
        task = known or (Regression if kind == Regression.name else MultiLabel)(names)
        if len(names) != len(task.names):
            raise UserError(f"the model predicts {listed(task.names)}; give a --target for each")
        if set(names) == set(task.names):
            columns = [columns[names.index(name)] for name in task.names]
        reader = _amounts if kind == Regression.name else _flags
        values = np.column_stack([reader(table, cells) for cells in columns]).astype(np.float32)
        present = np.isfinite(values.sum(axis=1, dtype=float))
    elif len(columns) > 1:
        raise UserError("classification takes one --target; use --task multilabel or regression")
    else:
        labels = _labels(table, columns[0], known.names if known else ())
        task = known or _new_classes(table, labels)
        codes = list(map(Lookup(task.names).index, labels.cat.categories))
        values, present = spread(labels, codes, -1).astype(np.int32), labels.notna().to_numpy()
        problem = f"is a class that training never saw, unlike {listed(task.names, 10)}"
        table.check(labels, present & (values < 0), lambda _: f"{problem}; correct or remove it")

    if not present.any():
        raise Problem(f"column {names[0]!r}: it is empty in every row; choose another --target")
    if dropped := len(present) - int(present.sum()):
        text = f"{table.title}: dropped {dropped:,} of {len(present):,} rows, whose target is empty"
        if values.ndim == 1 and (
            gaps := {*columns[0][~present].dropna()} - {*table.options.missing}
        ):
            text += (
                f"; if {min(gaps)!r} is a class, use {table.options.flag('categorical', names[0])}"
            )
        note(text)
    return task, values[present], present


def _is_declared(table: Table, cells: pd.Series) -> bool:
    """Such a target holds classes, whatever they look like."""
    return table.names.index(cells.name) in [
        layout.find(table, n) for n in table.options.categorical
    ]


def _implied(table: Table, columns: Sequence[pd.Series]) -> str:
    """The task of targets for which none was given."""
    if len(columns) > 1:
        words = (word for cells in columns for word in table.words(cells).cat.categories)
        return MultiLabel.name if all(loose(word) in FLAGS for word in words) else Regression.name
    (cells,) = columns
    if _is_declared(table, cells):
        return Classification.name
    # Beyond the limit it makes no difference whether 1 and 1.0 are counted as one.
    labels = cells if len(cells.cat.categories) > MAX_CLASSES else _labels(table, cells, ())
    counts, values = labels.value_counts(), numbers.readings(table, labels).iloc[:, 0]
    many, sparse = len(counts) > FEW_CLASSES, len(counts) > counts.sum() / 2
    evidence = f"the target has {len(counts):,} different values in {counts.sum():,} rows"
    if (values % 1 > 0).any() and (many or sparse):
        note(f"{table.title}: {evidence}, with fractions, so the task is regression")
        return Regression.name
    # Whole numbers such as prices have a long tail of values that turn up once.
    if many and (sparse or (values.notna().all() and (counts == 1).mean() >= 0.1)):
        raise Problem(
            f"column {cells.name!r}: {evidence}, like a continuous quantity or an identifier; use "
            "--task regression to predict a quantity, or --task classification if they are classes"
        )
    return Classification.name


def _labels(table: Table, cells: pd.Series, known: Sequence[str]) -> pd.Series:
    declared, exact = _is_declared(table, cells), set(known)

    def name(word: str) -> str:
        number = word.replace(table.decimal or ".", ".")
        # Plain digits stay as they are, for a class may be called 007.
        as_written = declared or word in exact or word.isdecimal() or not NUMBER.fullmatch(number)
        return word if as_written else loose(number)

    return table.words(cells, () if declared else MISSING, known, name)


def _new_classes(table: Table, labels: pd.Series) -> Classification:
    counts, options, where = (
        labels.value_counts(sort=False),
        table.options,
        f"column {labels.name!r}",
    )
    names = counts.index.tolist()
    if names and options.header is None and table.delimiter:
        lone_word = counts.iloc[0] == 1 and not NUMBER.fullmatch(names[0])
        if labels.name in {*names} - {*options.targets} if table.has_header else lone_word:
            raise UserError(
                f"the first row of {table.title} may be names or data; use --set header=true or "
                "--set header=false"
            )
    if len(names) == 1:
        raise Problem(
            f"{where}: every row has {quoted(names[0])}; training needs at least two classes"
        )
    if len(names) > MAX_CLASSES:
        raise Problem(
            f"{where}: it has over {MAX_CLASSES:,} classes; group them, or use --task regression"
        )
    if not _is_declared(table, labels):
        broken = spread(labels, ["\n" in name for name in names], False)
        table.check(labels, broken, lambda _: "runs over several lines; look for a stray quote")
        if alike := spelled_alike(names):
            option = options.flag("categorical", labels.name)
            raise Problem(
                f"{where}: it has {alike}; spell them alike, or use {option} for two classes"
            )
    if single := counts.index[counts == 1].tolist():
        note(f"{table.title}, {where}: classes with only one row: {listed(single, 10)}")
    names = sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else sorted(names)
    return Classification(tuple(names), _label_type(table, labels.name, names))


def _label_type(table: Table, column: str, names: Sequence[str]) -> LabelType:
    """The column's own type or, in a file of text, the one that gives every label back."""
    if not table.delimiter:
        values = np.asarray(table.sample[column].dropna().unique())
        return _TYPES.get(pd.api.types.infer_dtype(values), "str")
    if set(names) == {"false", "true"}:
        return "bool"
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return "int"
    numeric = all(NUMBER.fullmatch(name) and loose(name) == name for name in names)
    return "float" if numeric and any("." in name for name in names) else "str"


def _amounts(table: Table, cells: pd.Series) -> np.ndarray:
    some = cells.cat.categories[:1000] if is_text(cells) else ()
    return numbers.read(table, cells, numbers.shared_unit(filter(re.compile(r"\d").search, some)))


def _flags(table: Table, cells: pd.Series) -> np.ndarray:
    words = table.words(cells, rename=loose)
    flags = spread(words, [FLAGS.get(word, -1) for word in words.cat.categories])
    table.check(cells, flags == -1, lambda _: "is neither 0 nor 1, as multilabel needs; correct it")
    return flags
