"""Factories for the models of both papers, and for their baselines.

Each returns a plain functional `keras.Model` and takes the arguments of `keras.applications`.

>>> model = hwcc19(weights="cifar10")
>>> features = hwcc19(include_top=False, pooling="avg", input_shape=(64, 64, 3), n=0.3)
"""

import importlib as _importlib
import typing as _typing

from keras_highway.zoo import architectures as _a
from keras_highway.zoo import hub as _hub
from keras_highway.zoo.pretrained import register as _register
from keras_highway.zoo.registry import create_model, list_models
from keras_highway.zoo.registry import factory as _factory
from keras_highway.zoo.tabular import ZLinTable as _ZLinTable

hwcc19 = _factory("hwcc19", _a.Highway(_a.LAYERS_19, block="hwcc"))
hwcc32 = _factory("hwcc32", _a.Highway(_a.LAYERS_32, block="hwcc"))
hwcc34 = _factory("hwcc34", _a.Highway(_a.LAYERS_34, block="hwcc"), _a.IMAGENET)
hwcc50 = _factory("hwcc50", _a.Highway(_a.LAYERS_50, block="hwcc"), _a.IMAGENET)
hwgc19 = _factory("hwgc19", _a.Highway(_a.LAYERS_19, block="hwgc"))
hwgc32 = _factory("hwgc32", _a.Highway(_a.LAYERS_32, block="hwgc"))
hwgc34 = _factory("hwgc34", _a.Highway(_a.LAYERS_34, block="hwgc"), _a.IMAGENET)
hwgc50 = _factory("hwgc50", _a.Highway(_a.LAYERS_50, block="hwgc"), _a.IMAGENET)

highway19 = _factory("highway19", _a.Highway(_a.ORIGINAL_19, block="highway"))
highway34 = _factory("highway34", _a.Highway(_a.LAYERS_34, block="highway"), _a.IMAGENET)
highway50 = _factory("highway50", _a.Highway(_a.LAYERS_50, block="highway"), _a.IMAGENET)
resnet110 = _factory("resnet110", _a.ResNet(bottlenecks=False))
resnet164 = _factory("resnet164", _a.ResNet(bottlenecks=True))
densenet40 = _factory("densenet40", _a.DenseNet())

hwgc_resnet18 = _factory("hwgc_resnet18", _a.RESNET_18, _a.IMAGENET)
hwgc_resnet34 = _factory("hwgc_resnet34", _a.RESNET_34, _a.IMAGENET)
hwgc_resnet50 = _factory("hwgc_resnet50", _a.RESNET_50, _a.IMAGENET)
resnet101 = _factory("resnet101", _a.RESNET_101, _a.IMAGENET)
resnet152 = _factory("resnet152", _a.RESNET_152, _a.IMAGENET)
densenet161 = _factory("densenet161", _a.ImageNetDenseNet(), _a.IMAGENET)
for _weights in _hub.IMAGENET:
    _register(_weights)

zlin = _factory("zlin", _a.ZLin())
zlin_deep = _factory("zlin_deep", _a.ZLin(pairs=3, dropout=0.1))
zlin_higgs = _factory("zlin_higgs", _a.ZLIN_HIGGS, _a.HIGGS)
zlin_table = _factory("zlin_table", _ZLinTable(), _a.HIGGS)
relu_lin = _factory("relu_lin", _a.ZLin(zero_bias=False, normalize=False))
mlp = _factory("mlp", _a.MLP())

__all__ = ["add_gates", "create_model", "list_models", "pyramid"]
__all__ += list_models()

_WITH_KERAS = {"add_gates": "gating", "pyramid": "features"}
"""Imported when first used, so that listing the models stays quick."""

if _typing.TYPE_CHECKING:
    from keras_highway.zoo.features import pyramid
    from keras_highway.zoo.gating import add_gates


def __getattr__(name: str) -> _typing.Any:
    if name not in _WITH_KERAS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(f"{__name__}.{_WITH_KERAS[name]}"), name)
