"""Score a trained model on labelled data.

The data's test split is used, or all of it if it is not split.
"""

import argparse
import json
from typing import Any

from keras_highway.cli import _options

_TITLES = {
    "accuracy": "accuracy",
    "top5_accuracy": "top-5 accuracy",
    "roc_auc": "ROC AUC",
    "loss": "loss",
    "examples": "examples",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL_FILE", help=_options.MODEL_FILE_HELP)
    parser.add_argument("--data", required=True, metavar="SRC", help=_options.SOURCE_HELP)
    parser.add_argument(
        "--target", metavar="COLUMN", help="a table's column of labels (default: as in training)"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    _options.add_set(parser, "an option for reading the data, such as delimiter=tab")


def run(arguments: argparse.Namespace) -> None:
    from keras_highway.inference.evaluation import evaluate

    options = _options.settings(arguments, "target")
    figures = evaluate(arguments.model, arguments.data, **options)
    print(json.dumps(figures, indent=2) if arguments.json else _table(figures))


def _table(figures: dict[str, Any]) -> str:
    lines = [f"{title:15}{_cell(figures[key])}" for key, title in _TITLES.items() if key in figures]
    classes = figures["per_class"]
    width = max(map(len, ["class", *classes]))
    headings = next(iter(classes.values()))
    lines += ["", "class".ljust(width) + "".join(f"{heading:>11}" for heading in headings)]
    for name, row in classes.items():
        lines.append(name.ljust(width) + "".join(f"{_cell(value):>11}" for value in row.values()))
    return "\n".join(lines)


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
