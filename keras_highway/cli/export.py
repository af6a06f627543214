"""Export a model for TF Serving, ONNX Runtime or LiteRT.

The export is checked against the Keras model, then becomes BASE/N with the next free number N.
"""

import argparse

from keras_highway import _settings
from keras_highway.cli import _options
from keras_highway.data.options import SourceOptions
from keras_highway.serving.formats import FORMATS, PRECISIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_shared(parser, "model", "--target", "--task")
    add = parser.add_argument
    add("--out", required=True, metavar="BASE", help="the folder of versions")
    add("--format", choices=tuple(FORMATS), help="(default: savedmodel)")
    precisions = "the 16-bit types are for savedmodel, and int8 for the others (default: float32)"
    add("--precision", choices=PRECISIONS, help=precisions)
    add("--data", metavar="SRC", help=f"for int8, labelled examples: {_options.SOURCE_HELP}")
    drop = "what int8 may lose before sensitive layers are kept in float32 (default: 1)"
    add("--max-drop", type=float, metavar="POINTS", help=drop)
    add("--novelty", action="store_true", help="add the output novelty, as predict has it")
    coverage = "add the outputs low and high, or label_set, that hold the truth this often"
    add("--coverage", type=float, metavar="SHARE", help=coverage)
    _options.add_set(parser)


def run(arguments: argparse.Namespace) -> None:
    _settings.updated(SourceOptions(), _options.settings(arguments, "target"), "data option")

    from keras_highway.serving import export

    print(export(**_options.keywords(arguments)))
