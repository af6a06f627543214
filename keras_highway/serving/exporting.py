"""The `export` job: fold, write, verify, record, publish."""

import datetime
import hashlib
import importlib
import importlib.metadata
import itertools
import json
import math
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_highway._text import note
from keras_highway._version import __version__
from keras_highway.data import sources
from keras_highway.data.dataset import Split
from keras_highway.errors import UserError, unknown
from keras_highway.serving import publish, signatures, verify, version_folder
from keras_highway.serving.network import Network
from keras_highway.zoo import loading

PRECISIONS = {
    "savedmodel": ("float32", "float16", "bfloat16"),
    "onnx": ("float32", "int8"),
    "litert": ("float32", "int8"),
}
_PACKAGES = {
    "savedmodel": (),
    "onnx": ("onnx", "onnxruntime", "tf2onnx"),
    "litert": ("ai-edge-litert",),
}
_CALIBRATION_BATCHES = 16
_VALUES_IN_A_BATCH = 32 * 32 * 32 * 3


def export(
    model: loading.ModelSource,
    out: str | os.PathLike[str],
    format: str = "savedmodel",
    precision: str = "float32",
    data: Any = None,
    *,
    task: str | None = None,
    **source_options: Any,
) -> Path:
    """Exports a classifier for inference, and returns the new version folder, `out/N`.

    The folder appears only once its own runtime has loaded it and it has matched the Keras model.
    `export.json` in it says where it came from and what was measured.

    Args:
        model: A Keras model, a `.keras` file, a run folder, or a name such as "hwcc19:cifar10".
        out: The folder that holds the model's versions.
        format: "savedmodel", "onnx" or "litert".
        precision: "float32"; "float16" or "bfloat16" for a SavedModel; "int8" for the others.
        data: For int8, what the model was trained on, as `train` takes it. The training split
            sets the ranges, and the test split shows the cost in accuracy.
        **source_options: How to read `data`, such as `target="label"`.

    >>> export("hwcc19:fashion_mnist", "exports/fashion", "onnx", "int8", data="sample")
    """
    base = Path(out)
    _check(base, format, precision, data, source_options)
    writer = _writer(format)
    network = Network(loading.describe(model, task))
    options = sources.options_for(network.spec, source_options) if data is not None else None
    record = _record(model, network, format, precision)
    size = _batch_size(network)
    calibration: list[np.ndarray] = []
    if options is not None:
        calibration = _calibration(network, sources.load_for(network.spec, data, options, "train"))
        test = sources.load_for(network.spec, data, options, "test")
        record["calibration_examples"] = sum(map(len, calibration))

    with publish.staging(base) as staged:
        note(f"Writing {network.model.name} as {format} in {precision}")
        if writer is signatures:
            signatures.write(network, staged, precision)
        else:
            _convert(writer, network, staged / version_folder.FILES[format], calibration)
        note("Checking it against the Keras model")
        record["verified"] = verify.compare(network, staged, precision)
        _write_record(staged, record)
        if calibration:
            note(f"Scoring it and the Keras model on {len(test)} examples")
            record["accuracy"] = verify.accuracy(network, staged, test, size)
            _write_record(staged, record)
        version = publish.publish(staged, base)
    note(_summary(record))
    return version


def digest(model: keras.Model) -> str:
    """The SHA-256 of the model's weights."""
    hashed = hashlib.sha256()
    for weight in model.weights:
        hashed.update(weight.numpy().tobytes())
    return hashed.hexdigest()


def _check(base: Path, format: str, precision: str, data: Any, options: dict[str, Any]) -> None:
    if format not in PRECISIONS:
        raise unknown("format", format, PRECISIONS)
    if precision not in PRECISIONS[format]:
        if not (able := [name for name, known in PRECISIONS.items() if precision in known]):
            raise unknown("precision", precision, {*itertools.chain(*PRECISIONS.values())})
        raise UserError(f"{format} has no {precision}; use --format {' or '.join(able)}")
    if precision == "int8" and data is None:
        raise UserError("int8 is calibrated on examples; give the training data with --data")
    if precision != "int8" and data is not None:
        raise UserError("only int8 needs data; add --precision int8, or leave out --data")
    if options and data is None:
        raise UserError(f"{min(options)} is for reading --data, which is not given; leave it out")
    if base.exists() and not base.is_dir():
        raise UserError(f"{base} is a file; give a folder for the versions with --out")
    if version_folder.format_of(base):
        raise UserError(f"{base} is itself a version; give the folder above it with --out")
    if format != "savedmodel" and publish.holds_saved_models(base):
        raise UserError(
            f"{base} holds SavedModels, and TF Serving would fail on a version in {format}; "
            "choose another --out"
        )


def _writer(format: str) -> ModuleType:
    if format == "savedmodel":
        return signatures
    try:
        return importlib.import_module(f"keras_highway.serving.{format}_format")
    except ModuleNotFoundError as error:
        raise UserError(
            f"the {format} format needs {error.name}; run pip install 'keras_highway[{format}]'"
        ) from None


def _convert(writer: Any, network: Network, path: Path, calibration: list[np.ndarray]) -> None:
    try:
        writer.write(network, path, calibration)
    except OSError:
        raise
    except Exception as error:  # The converters raise errors of many kinds for a layer they lack.
        cause = " ".join(str(error).split())[:300]
        raise UserError(
            f"{network.model.name} cannot be converted to {path.name} ({cause}); "
            "use --format savedmodel"
        ) from error


def _batch_size(network: Network) -> int:
    return min(max(_VALUES_IN_A_BATCH // math.prod(network.examples[0].shape[1:]), 16), 256)


def _calibration(network: Network, examples: Split) -> list[np.ndarray]:
    batches = itertools.islice(examples.batches(_batch_size(network), seed=0), _CALIBRATION_BATCHES)
    return [network.in_layout(inputs) for inputs, _ in batches]


def _record(
    source: loading.ModelSource, network: Network, format: str, precision: str
) -> dict[str, Any]:
    inputs = {
        name: {"dtype": spec.dtype.name, "shape": spec.shape.as_list()}
        for name, spec in network.inputs.items()
    }
    for column in network.columns:
        if column.categories is not None:
            inputs[column.name]["categories"] = column.categories
    libraries = {
        "keras_highway": __version__,
        "keras": keras.__version__,
        "tensorflow": tf.__version__,
    }
    return {
        "source": source.name if isinstance(source, keras.Model) else os.fspath(source),
        "weights_sha256": digest(network.model),
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "format": format,
        "precision": precision,
        "inputs": inputs,
        "class_names": network.class_names,
        "libraries": libraries
        | {name: importlib.metadata.version(name) for name in _PACKAGES[format]},
    }


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    (folder / version_folder.RECORD).write_text(
        json.dumps(record, indent=2) + "\n", encoding="utf-8"
    )


def _summary(record: dict[str, Any]) -> str:
    if accuracy := record.get("accuracy"):
        before, after = accuracy["float32"], accuracy["int8"]
        return (
            f"Accuracy on {accuracy['examples']} examples: {before:.2%} in float32, {after:.2%} in "
            f"int8 ({100 * (after - before):+.2f} points)"
        )
    verified = record["verified"]
    difference = max(verified["max_difference"].values())
    return f"In {verified['runtime']}, its probabilities are within {difference:.1e} of Keras's"
