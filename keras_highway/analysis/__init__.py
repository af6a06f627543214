"""A look inside trained models, and at what they cost.

>>> model.fit(x, y, callbacks=[GateLogger(x[:256])])
>>> gate_statistics(model, x)["block1"].openness
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["GateLogger", "activation_statistics", "benchmark", "gate_statistics", "inspect"]

_MODULES = {
    "GateLogger": "gates",
    "gate_statistics": "gates",
    "activation_statistics": "activations",
    "inspect": "report",
    "benchmark": "benchmarking",
}

if TYPE_CHECKING:
    from keras_highway.analysis.activations import activation_statistics
    from keras_highway.analysis.benchmarking import benchmark
    from keras_highway.analysis.gates import GateLogger, gate_statistics
    from keras_highway.analysis.report import inspect


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
