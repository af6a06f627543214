"""Exports for inference: folded, verified, and only then published under a version number.

>>> version = export("hwcc19:cifar10", "saved_models/hwcc19_cifar10")
>>> configure("saved_models")
"""

from keras_highway.serving.exporting import export
from keras_highway.serving.repository import configure

__all__ = ["configure", "export"]
