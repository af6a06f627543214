"""Classify images or table rows, and print CSV: input,label,probability."""

import argparse
import sys

from keras_highway._text import csv_line
from keras_highway.cli import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL_FILE", help=_options.MODEL_FILE_HELP)
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an image file, a folder of them, a table, an .npz file, or sample",
    )
    _options.add_set(parser, "an option for reading the inputs, such as delimiter=tab")


def run(arguments: argparse.Namespace) -> None:
    from keras_highway.inference.prediction import Prediction, predictions

    header = csv_line(Prediction._fields)  # It waits for a row, so a refusal prints nothing.
    for found in predictions(arguments.model, arguments.inputs, **_options.settings(arguments)):
        line = header + csv_line([found.input, found.label, f"{found.probability:.6f}"])
        # A file's name may hold bytes that are not text.
        sys.stdout.write(line.encode(errors="backslashreplace").decode())
        header = ""
