"""`benchmark`: what models cost to train and to run, each measured in a process of its own."""

from keras_highway.analysis.benchmarking.job import benchmark

__all__ = ["benchmark"]
