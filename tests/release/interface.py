"""Describes the installed package's public interface, in the form of `format1/interface.json`.

Whatever may grow is a dictionary, so that an addition is a new key.
"""

import csv
import importlib
import inspect
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from release import cases

import keras_highway

MODULES = ("", ".layers", ".zoo", ".analysis", ".serving", ".tuning")
COMMANDS = ("list", "train", "evaluate", "predict", "tune", "export", "inspect", "benchmark")
REQUIRED = "required"

_LAYER_ARGUMENTS = {"HWCCBlock": (4,), "ZeroBiasReLU": (4,), "LinearBottleneck": (4,)}
_SPLIT_OPTIONS = {"validation": 12, "limit": 36, "split_seed": 1}
_IMAGE_OPTIONS = {"image_size": 8, "channels": 1, "crop": 0.9, "class_names": list("abcdef")}
_TABLE_OPTIONS = {
    "target": "label",
    "header": True,
    "delimiter": ";",
    "decimal": ",",
    "thousands": ".",
    "encoding": "cp1252",
    "skip_rows": 1,
    "missing": ["-1"],
    "exclude": ["note"],
    "categorical": ["label"],
}
_TINY = {"units": 4, "depth": 2, "block": "hwgc", "epochs": 1, "precision": "float32"}


def _present(names):
    return dict.fromkeys(names, True)


def _types(values):
    return {key: type(value).__name__ for key, value in values.items()}


def _fields(result):
    return _present(name for name in dir(result) if not name.startswith("_"))


def _files(folder):
    return _present(path.name for path in sorted(Path(folder).glob("[!.]*")))


def _header(path):
    return _present(next(csv.reader(Path(path).read_text("utf-8").splitlines())))


def _public():
    for suffix in MODULES:
        module = importlib.import_module(f"keras_highway{suffix}")
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def names():
    """What each public name is. A class has the foreign classes that it derives from."""

    def kind(value):
        if not inspect.isclass(value):
            return "module" if inspect.ismodule(value) else "function"
        return _present(
            base.__name__
            for base in value.__mro__
            if base.__name__ in ("Layer", "Callback", "HyperModel", "Exception", "ValueError")
        )

    return {name: kind(value) for name, value in _public()}


def arguments():
    """The kind and default of each argument, and its position if it may be given by one."""
    callables = {
        name: value
        for name, value in _public()
        if callable(value) and value is not keras_highway.UserError
    }
    callables["keras_highway.layers.PCAWhitening.adapt"] = keras_highway.layers.PCAWhitening.adapt
    return {name: dict(_arguments(value)) for name, value in callables.items()}


def _arguments(function):
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield "*" if p.kind is p.VAR_POSITIONAL else "**", {}
            continue
        described = {"default": REQUIRED if p.default is p.empty else repr(p.default)}
        if p.kind is not p.KEYWORD_ONLY:
            described["position"] = position
        if p.kind is not p.POSITIONAL_ONLY:
            described["keyword"] = True
        yield p.name, described


def layer_configs(layer_names):
    """Each layer's registered name, and its own part of its default config."""
    common = {*keras.layers.Layer().get_config(), "activity_regularizer"}
    configs = {}
    for name in layer_names:
        layer = getattr(keras_highway.layers, name)(*_LAYER_ARGUMENTS.get(name, ()))
        configs[name] = {
            "registered_name": keras.saving.get_registered_name(type(layer)),
            "config": {k: v for k, v in layer.get_config().items() if k not in common},
        }
    return configs


def _output(*words):
    root = str(Path(keras_highway.__file__).parents[1])
    settings = {"COLUMNS": "2000", "NO_COLOR": "1", "PYTHONUTF8": "1", "PYTHONPATH": root}
    command = [sys.executable, "-m", "keras_highway", *words]
    return subprocess.check_output(command, encoding="utf-8", env=os.environ | settings)


def command(name):
    """The flags and positional arguments in the usage line of a command's help."""
    usage = _output(name, "--help").partition("\n\n")[0].partition(f"keras-highway {name}")[2]
    flag = re.compile(r"(\[?)(?<![\w-])(--?[a-z][\w-]*)(?: (\{.*?\}|[A-Z][^\s\]]*))?\]?")
    flags = {}
    for bracket, spelling, value in flag.findall(usage):
        flags[spelling] = {"takes_value": bool(value), "required": not bracket}
        if value.startswith("{"):
            flags[spelling]["choices"] = _present(value[1:-1].split(","))
    positional = re.sub(r"[A-Z][A-Z_|]*", "X", " ".join(flag.sub("", usage).split()))
    return {"flags": flags, "positional": positional}


def listed():
    """What `list` prints: the recipes, and each model's input, classes and weights."""
    rows = (line.replace(",", " ").split() for line in _output("list").splitlines()[1:])
    return {
        "recipes": _present(line.split()[0] for line in _output("list", "--recipes").splitlines()),
        "models": {
            name: {"input": shape, "classes": classes, "weights": _present(weights)}
            for name, shape, classes, *weights in rows
        },
    }


def _job(data, inputs, out, **options):
    """What training, evaluating, predicting and exporting return and write."""
    run = keras_highway.train("mlp", data, out / "run", test_data=data, **_TINY, **options)
    recipe = tomllib.loads((out / "run/recipe.toml").read_text("utf-8"))
    figures = keras_highway.evaluate(run.model, data)
    prediction = keras_highway.predict(run.model, inputs)[0]
    version = keras_highway.export(run.model, out / "export")
    return run.model, {
        "Run": _fields(run),
        "Run.metrics": _present(run.metrics),
        "Run.history": _present(run.history[0]),
        "files": _files(out / "run"),
        "metrics.json": _present(cases.read_json(out / "run/metrics.json")),
        "history.csv": _header(out / "run/history.csv"),
        "recipe keys": _present(recipe),
        "source options": recipe["source"],
        "evaluate": _types(figures),
        "evaluate per_class": {name: _present(row) for name, row in figures["per_class"].items()},
        "Prediction": [list(pair) for pair in _types(prediction._asdict()).items()],
        "export.json": _present(cases.read_json(version / "export.json")),
        "signatures": cases.signatures(version),
    }


def image_job(out):
    x = np.random.default_rng(0).integers(256, size=(60, 10, 10, 3), dtype="uint8")
    model, found = _job((x, np.arange(60) % 6), x, out, **_IMAGE_OPTIONS, **_SPLIT_OPTIONS)
    probe = x[:8, :8, :8, :1].astype("float32")
    gates = keras_highway.analysis.gate_statistics(model, probe)
    activations = keras_highway.analysis.activation_statistics(model, probe)
    return found | {
        "gate_statistics": _fields(gates["block1"]),
        "activation_statistics": _fields(next(iter(activations.values()))),
    }


def _frame():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    return frame.round(2).assign(label=np.where(frame["a"] > 0, "yes", "no"))


def table_job(out):
    text = _frame().assign(note="café").to_csv(index=False, sep=";", decimal=",")
    (table := out / "rows.csv").write_bytes(f"A title\n{text}".encode("cp1252"))
    return _job(table, table, out, **_TABLE_OPTIONS, **_SPLIT_OPTIONS)[1]


def search_job(out):
    space = {"learning_rate": [0.01], "oracle": "grid"}
    caps = {"max_parameters": 10**6, "max_latency": 10**6}
    search = keras_highway.tuning.search(
        "mlp", _frame(), out, space=space, trials=1, target="label", **caps, **_TINY
    )
    return {
        "Search": _fields(search),
        "Search.best": _types(search.best),
        "Search.trials": _types(search.trials[0]),
        "Search.settings": search.settings,
        "files": _files(out),
        "trials.csv": _header(out / "trials.csv"),
    }


JOBS = {"images": image_job, "table": table_job, "search": search_job}
