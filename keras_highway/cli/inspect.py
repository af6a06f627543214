"""Write an HTML report on a trained model: scores, mistakes, doubtful labels and gates."""

import argparse

from keras_highway.cli import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_shared(parser, "model", "--data", "--target", "--task", "--include-training")
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="where to write report.html and its CSV files")
    add("--split", choices=("test", "validation", "train"), help="(default: test, or all the data)")
    checked = "how many labels to check, or 0 for none (default: 5,000 pictures or 100,000 rows)"
    add("--check-labels", type=int, metavar="N", help=checked)
    _options.add_set(parser)


def run(arguments: argparse.Namespace) -> None:
    from keras_highway.analysis import inspect

    print(inspect(**_options.keywords(arguments)))
