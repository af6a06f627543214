"""Searches over the zoo's models and recipes, on KerasTuner.

>>> result = search("hwcc19", "sample", "search", trials=10)
>>> tuner = keras_tuner.RandomSearch(HyperHighway(classes=10), "val_accuracy")
"""

from keras_highway.tuning.hypermodels import HyperHighway, HyperZLin
from keras_highway.tuning.searching import search

__all__ = ["HyperHighway", "HyperZLin", "search"]
