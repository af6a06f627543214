"""`benchmark`: what models cost to train and to run, each measured in a process of its own."""

from keras_highway.benchmarking.comparison import benchmark

__all__ = ["benchmark"]
