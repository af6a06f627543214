"""The `export` job: optimise, write, verify, record and publish."""

import dataclasses
import datetime
import hashlib
import importlib.metadata
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from packaging.version import Version

from keras_highway._text import note, warn
from keras_highway._version import __version__
from keras_highway.errors import UserError, first_line, unknown
from keras_highway.graph import heads
from keras_highway.inference.trust.statistics import doubt
from keras_highway.serving import formats, int8, publish, runtimes, verify
from keras_highway.serving.formats import FORMATS, SAVED_MODEL
from keras_highway.serving.network import Network
from keras_highway.serving.runtimes import version_folder
from keras_highway.tasks import Classification
from keras_highway.zoo import loading

NEWEST_SERVER = "2.20"


def export(
    model: Any,
    out: str | os.PathLike[str],
    format: str = "savedmodel",
    precision: str = "float32",
    data: Any = None,
    *,
    task: str | None = None,
    max_drop: float = 1.0,
    novelty: bool = False,
    coverage: float | None = None,
    **source_options: Any,
) -> Path:
    """Export a model for inference, and return the new version folder, `out/N`.

    The folder appears only once its own runtime has loaded it and it has matched the Keras model.
    `export.json` in it says where it came from and what was measured.

    Args:
        model: A Keras model, a `.keras` file, a run folder, a name such as "hwcc19:cifar10", or a
            fitted `ZLinClassifier` or `ZLinRegressor`.
        out: The folder that holds the model's versions.
        format: "savedmodel", "onnx" or "litert".
        precision: "float32"; "float16" or "bfloat16" for a SavedModel; "int8" for the others.
        data: For int8, labelled examples as `train` takes them. Some set the ranges, and others,
            which the model did not learn from, measure what int8 costs.
        task: For a model that does not record its own, as those from `train` do. "embedding"
            exports any model without its head.
        max_drop: How many points int8 may lose. If it loses more, the most sensitive layers stay
            in float32, and if that is not enough the export is refused.
        novelty: Adds the output `novelty`, as in `predict`.
        coverage: A share such as 0.9. Adds the outputs `low` and `high`, or `label_set`, which is
            true for each class that cannot be ruled out.
        **source_options: How to read `data`, such as `target="label"`.

    >>> export("hwcc19:fashion_mnist", "exports/fashion", "onnx", "int8", data="sample")
    """
    base = Path(out)
    _check_arguments(base, format, precision, data, source_options)
    if not 0 <= max_drop <= 100 or (max_drop != 1 and precision != "int8"):
        raise UserError("`max_drop` is how many points int8 may lose, from 0 to 100")
    if (novelty or coverage is not None) and precision not in ("float32", "float16"):
        raise UserError(
            f"`novelty` and `coverage` were calibrated in float32, and would not hold in "
            f"{precision}; leave them out, or use `precision='float32'`"
        )
    runtimes.check_installed(format)
    source = _unwrap_estimator(model)
    spec = loading.describe(source, task)
    network = Network(spec, format == SAVED_MODEL, doubt(spec, novelty, coverage))
    record = _record(source, network, format, precision)
    quantization = None
    if precision == "int8":
        trained = getattr(model, "model_", model)
        quantization = int8.Quantization(network, format, trained, data, source_options)

    with publish.staging(base) as staged:
        with publish.plain_path(staged) as folder:

            def write(calibration: Sequence[np.ndarray]) -> Path:
                note(f"Writing {network.model.name} as {format} in {precision}")
                _write(network, format, folder, precision, calibration)
                note("Checking it against the Keras model")
                record["verified"] = verify.compare(network, folder, precision)
                _write_record(folder, record)
                return folder

            if quantization:
                record |= quantization.search(write, max_drop)
                _write_record(folder, record)
            else:
                write([])
                note(_summary(record))
        version = publish.publish(staged, base)
    if (form := network.image_form) and form.crop:
        note(
            f"The model expects a {form.crop} centre crop of each picture; to send pixels, "
            f"follow the steps under 'preprocessing' in {version / version_folder.RECORD}"
        )
    if format == SAVED_MODEL:
        _warn_about_serving(version, record["verified"]["runtime"])
    return version


def _unwrap_estimator(model: Any) -> loading.ModelSource:
    """Return a fitted estimator's Keras model, with its class names. Others pass unchanged."""
    if isinstance(model, keras.Model | str | os.PathLike):
        return model
    if not isinstance(getattr(model, "model_", None), keras.Model):
        raise UserError(
            f"cannot export this {type(model).__name__}; give a Keras model, its file or run "
            "folder, or a fitted ZLinClassifier or ZLinRegressor"
        )
    spec = loading.describe(model.model_)
    if not isinstance(spec.task, Classification):
        return spec.model
    # The Keras model names each class by its position in `classes_`.
    names = tuple(str(model.classes_[int(position)]) for position in spec.task.names)
    task = Classification(names).config()
    description = dataclasses.replace(spec.description, class_names=names, task=task)
    return heads.described(spec.model, description)


def _warn_about_serving(version: Path, runtime: str) -> None:
    if publish.has_special_characters(version):
        warn(f"TensorFlow may misread the path {version}; let the server see it under a plain one")
    if Version(runtime.split()[-1]).release[:2] > Version(NEWEST_SERVER).release:
        warn(
            f"TensorFlow {tf.__version__} wrote this SavedModel, and the newest TF Serving, "
            f"{NEWEST_SERVER}, may not load it; export with the server's TensorFlow, or set "
            f"{verify.LIBRARIES} to its folder to verify with it"
        )


def digest(model: keras.Model) -> str:
    """Return the SHA-256 of the model's weights."""
    hashed = hashlib.sha256()
    for weight in model.weights:
        hashed.update(weight.numpy().tobytes())
    return hashed.hexdigest()


def _check_arguments(
    base: Path, format: str, precision: str, data: Any, options: dict[str, Any]
) -> None:
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if precision not in FORMATS[format].precisions:
        if not (able := [name for name, kind in FORMATS.items() if precision in kind.precisions]):
            raise unknown("precision", precision, formats.PRECISIONS)
        raise UserError(f"{format} has no {precision}; use `format` {' or '.join(able)}")
    if precision == "int8" and data is None:
        raise UserError("int8 is calibrated on examples; give some with `data`")
    if precision != "int8" and data is not None:
        raise UserError("only int8 needs data; use `precision='int8'`, or leave out `data`")
    if options and data is None:
        raise UserError(f"{min(options)} is for reading `data`, which is not given; leave it out")
    if base.exists() and not base.is_dir():
        raise UserError(f"{base} is a file; give a folder for the versions with `out`")
    if formats.format_of(base):
        raise UserError(f"{base} is itself a version; give the folder above it with `out`")
    if format != SAVED_MODEL and publish.holds_saved_models(base):
        raise UserError(
            f"{base} holds SavedModels, and TF Serving would fail on a version in {format}; "
            "choose another `out`"
        )


def _write(
    network: Network, format: str, folder: Path, precision: str, calibration: Sequence[np.ndarray]
) -> None:
    try:
        writer = importlib.import_module(f"{formats.__name__}.{format}")
        writer.write(network, folder / FORMATS[format].file, precision, calibration)
    except UserError:
        raise
    except (OSError, tf.errors.OpError) as error:
        cause = getattr(error, "strerror", None) or first_line(error).rpartition("; ")[2]
        raise UserError(f"the export cannot be written ({cause}); check the disk") from error
    except Exception as error:  # The converters raise errors of many kinds for a layer they lack.
        cause = " ".join(str(error).split())[:300]
        remedy = (
            "try Keras's model.export" if format == SAVED_MODEL else "use `format='savedmodel'`"
        )
        raise UserError(
            f"{network.model.name} cannot be converted to {format} ({cause}); {remedy}"
        ) from error


def _record(
    source: loading.ModelSource, network: Network, format: str, precision: str
) -> dict[str, Any]:
    inputs = {
        name: {"dtype": spec.dtype.name, "shape": spec.shape.as_list()}
        for name, spec in network.inputs.items()
    }
    for name, about in network.table.described.items():
        inputs[name] |= about
    if network.table.columns and not network.table.described:
        inputs["features"]["columns"] = [column.name for column in network.table.columns]
    libraries = {
        "keras_highway": __version__,
        "keras": keras.__version__,
        "tensorflow": tf.__version__,
    }
    for name in FORMATS[format].packages:
        libraries[name.replace("_", "-")] = importlib.metadata.version(name)
    return {
        "source": source.name if isinstance(source, keras.Model) else os.fspath(source),
        "weights_sha256": digest(network.model),
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "format": format,
        "precision": precision,
        "inputs": inputs,
        "task": network.task.name,
        "output": network.task.output,
        **({"outputs": list(network.expected_outputs(network.examples))} if network.doubt else {}),
        **network.metadata,
        "libraries": libraries,
    }


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    (folder / version_folder.RECORD).write_text(json.dumps(record, indent=2) + "\n", "utf-8")


def _summary(record: dict[str, Any]) -> str:
    verified, output = record["verified"], record["output"]
    difference = max(verified["max_difference"].values())
    scale = "" if output == "probabilities" else ", relative to their size"
    return f"In {verified['runtime']}, its {output} are within {difference:.1e} of Keras's{scale}"
