"""Print a model's predictions for images or table rows, as CSV: classes, labels or values."""

import argparse
import sys
from collections import UserString

from keras_highway._text import csv_line
from keras_highway.cli import _options
from keras_highway.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_shared(parser, "model", "--task")
    add = parser.add_argument
    inputs = "an image file, a folder of them, a table, an .npz file, or sample"
    add("inputs", nargs="+", metavar="INPUT", help=inputs)
    add("--all", action="store_true", help="add the probability of every class")
    add("--top", type=int, default=1, metavar="K", help="give the K likeliest classes")
    add("--keep", action="append", default=[], metavar="COLUMN", help="copy a table's column")
    add("--novelty", action="store_true", help="add how unlike the training data each input is")
    coverage = "add an interval, or a set of classes, that holds the truth this often, such as 0.9"
    add("--coverage", type=float, metavar="SHARE", help=coverage)
    explain = "add each column's contribution or, for pictures, write heat maps to DIR"
    add("--explain", nargs="?", const=True, default=False, metavar="DIR", help=explain)
    _options.add_set(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from keras_highway.inference.prediction import as_rows, predictions
    from keras_highway.inference.trust.extras import Extras
    from keras_highway.zoo import loading

    options = _options.settings(arguments, "task")
    spec = loading.describe(arguments.model, options.pop("task", None))
    if arguments.explain is True and len(spec.shape) > 1:
        raise UserError("heat maps need a folder; use --explain DIR")
    extras = Extras(spec, arguments.novelty, arguments.coverage, arguments.explain)
    found = predictions(
        extras, arguments.inputs, arguments.all, arguments.top, arguments.keep, options
    )
    for number, (batch, columns) in enumerate(found):
        for name, values in columns.items():
            if values.dtype.kind == "f" and name not in batch.kept:
                style = ".6f" if name.startswith(("probability", "novelty")) else ".8g"
                # These are not `str`, so that `csv_line` does not take -1e-05 for a formula.
                columns[name] = np.fromiter((UserString(format(x, style)) for x in values), object)
            elif name == "labels" and name not in batch.kept:
                columns[name] = np.array(["; ".join(labels) for labels in values], object)
        # The header waits for a row, so a refusal prints nothing.
        lines = "".join(map(csv_line, [*[columns] * (number == 0), *as_rows(columns)]))
        # A file's name may hold bytes that are not text.
        sys.stdout.write(lines.encode(errors="backslashreplace").decode())
