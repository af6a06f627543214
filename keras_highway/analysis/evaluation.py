"""How well a model classifies labelled examples."""

from keras_highway.analysis.inference import probabilities

__all__ = ["probabilities"]
