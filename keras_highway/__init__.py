"""Gated highway networks and Z-Lin for Keras 3: layers, a model zoo, and jobs around them.

>>> import keras_highway
>>> model = keras_highway.zoo.hwcc19()
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

from keras_highway._version import __version__ as __version__
from keras_highway.errors import UserError

__all__ = [
    "UserError",
    "analysis",
    "compress",
    "estimators",
    "evaluate",
    "export",
    "layers",
    "predict",
    "predict_frame",
    "pretrain",
    "serving",
    "train",
    "tuning",
    "zoo",
]

_FUNCTIONS = {
    "train": "training.train",
    "pretrain": "training.train",
    "compress": "compression.compressing",
    "evaluate": "inference.evaluation",
    "predict": "inference.prediction",
    "predict_frame": "inference.prediction",
    "export": "serving",
}

if TYPE_CHECKING:
    from keras_highway import analysis, estimators, layers, serving, tuning, zoo
    from keras_highway.compression.compressing import compress
    from keras_highway.inference.evaluation import evaluate
    from keras_highway.inference.prediction import predict, predict_frame
    from keras_highway.serving import export
    from keras_highway.training.train import pretrain, train


def __getattr__(name: str) -> Any:
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _is_our_command() -> bool:
    program = os.path.basename(sys.argv[0]) if sys.argv else ""
    if program == "-m":  # Python is still importing the parents of the module that it will run.
        return sys.orig_argv[-len(sys.argv)] == __name__
    return program.removesuffix(".exe") == "keras-highway"


# Importing the layers registers them, which is all that `keras.saving.load_model` needs. It also
# imports Keras, which takes seconds, so the command line puts it off until a job needs it.
if not _is_our_command():
    importlib.import_module(f"{__name__}.layers")
