"""Factories for the models of both papers, and for their baselines.

Each returns a plain functional `keras.Model` and takes the arguments of `keras.applications`.

>>> model = hwcc19(weights="cifar10")
>>> features = hwcc19(include_top=False, pooling="avg", input_shape=(64, 64, 3), n=0.3)
"""

import importlib as _importlib
import typing as _typing

# Importing a family registers its models. `list_models` has them in this order.
# ruff: noqa: F401, I001
from keras_highway.zoo.families.highway import hwcc19, hwcc32, hwcc34, hwcc50
from keras_highway.zoo.families.highway import hwgc19, hwgc32, hwgc34, hwgc50
from keras_highway.zoo.families.highway import highway19, highway34, highway50
from keras_highway.zoo.families.resnet import resnet101, resnet110, resnet152, resnet164
from keras_highway.zoo.families.resnet import hwgc_resnet18, hwgc_resnet34, hwgc_resnet50
from keras_highway.zoo.families.densenet import densenet40, densenet161
from keras_highway.zoo.families.mobilenet import mobilenet_v4
from keras_highway.zoo.families.vit import vit_small
from keras_highway.zoo.families.joined import vit_mobilenet
from keras_highway.zoo.families.zlin import relu_lin, zlin, zlin_deep, zlin_higgs
from keras_highway.zoo.families.table import zlin_table
from keras_highway.zoo.families.mlp import mlp
from keras_highway.zoo.registry import create_model, list_models

__all__ = ["add_gates", "create_model", "list_models", "pyramid"]
__all__ += list_models()

_WITH_KERAS = {"add_gates": "gating", "pyramid": "features"}
"""These import Keras, so they are imported on first use."""

if _typing.TYPE_CHECKING:
    from keras_highway.zoo.features import pyramid
    from keras_highway.zoo.gating import add_gates


def __getattr__(name: str) -> _typing.Any:
    if name not in _WITH_KERAS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(f"{__name__}.{_WITH_KERAS[name]}"), name)
