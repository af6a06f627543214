"""Factories for the models of both papers, and for their baselines.

Each returns a plain functional `keras.Model` and takes the arguments of `keras.applications`.

>>> model = hwcc19(weights="cifar10")
>>> features = hwcc19(include_top=False, pooling="avg", input_shape=(64, 64, 3), n=0.3)
"""

from keras_highway.zoo import architectures as _a
from keras_highway.zoo.registry import create_model, list_models
from keras_highway.zoo.registry import factory as _factory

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

zlin = _factory("zlin", _a.ZLin())
zlin_deep = _factory("zlin_deep", _a.ZLin(pairs=3, dropout=0.1))
zlin_higgs = _factory("zlin_higgs", _a.ZLIN_HIGGS, _a.HIGGS)
relu_lin = _factory("relu_lin", _a.ZLin(zero_bias=False, normalize=False))
mlp = _factory("mlp", _a.MLP())

__all__ = ["create_model", "list_models"]
__all__ += list_models()
