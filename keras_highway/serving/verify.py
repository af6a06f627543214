"""Checks a staged export against the Keras model, in a process that has only the runtime."""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_highway.errors import UserError
from keras_highway.serving import formats, runtimes
from keras_highway.serving.formats import savedmodel
from keras_highway.serving.network import Network, Request
from keras_highway.serving.optimize import winograd
from keras_highway.serving.runtimes import standalone, version_folder
from keras_highway.serving.runtimes.savedmodel import DEFAULT, find_library
from keras_highway.tasks import Regression

TOLERANCES = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.15}
"""How far a prediction may be from Keras's at each precision, relative to `scale_of`."""
_NOVELTY_TOLERANCE = 0.05
LIBRARIES = "KERAS_HIGHWAY_TF_LIBRARIES"
"""Names the `tensorflow` folder of another release, such as a server's, to verify with."""


class VerificationError(UserError):
    """A staged export failed its check."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the export failed its check, so nothing was published: {cause}")


def compare(network: Network, folder: Path, precision: str) -> dict[str, Any]:
    """Run every signature at batch sizes 1 and 3, and return the results for `export.json`."""
    saved_model = formats.format_of(folder) == formats.SAVED_MODEL
    calls: list[tuple[str, Request]] = []
    expected = []
    for rows in (slice(0, 1), slice(1, 4)):
        arrays = [array[rows] for array in network.examples]
        default = {DEFAULT: network.request(arrays)}
        batch = savedmodel.requests(network, arrays) if saved_model else default
        calls += batch.items()
        expected += [network.expected_outputs(arrays)] * len(batch)
    if saved_model:  # A larger batch may take another path, so the last one is sent many times.
        again = np.arange(winograd.MIN_BATCH) % len(arrays[0])
        calls.append((DEFAULT, network.request([array[again] for array in arrays])))
        expected.append({name: x[again] for name, x in expected[-1].items()})
    runtime, predictions = _run(folder, calls)

    output = network.task.output
    unit = scale_of(network, np.concatenate([wanted[output] for wanted in expected]))
    differences: dict[str, float] = {}
    for (signature, _), result, wanted in zip(calls, predictions, expected, strict=False):
        difference = _difference(signature, result[output], wanted[output], unit, precision)
        _check_further(network, result, wanted, unit, precision)
        differences[signature] = max(difference, differences.get(signature, 0))
        if saved_model and network.gives_labels:
            _check_labels(signature, result, network.names)
    return {"runtime": runtime, "max_difference": differences}


def _run(folder: Path, calls: list[tuple[str, Request]]) -> tuple[str, list[Request]]:
    try:
        kind, arguments = version_folder.locate(folder)
        if saved_model := kind == formats.SAVED_MODEL:
            # The C++ loader skips this file if it holds no weights.
            tf.train.list_variables(str(folder / "variables/variables"))
            warm_up = savedmodel.read_warm_up(folder)
            each = len(arguments["signatures"])
            if len(warm_up) != each * len(savedmodel.BATCH_SIZES):
                raise ValueError("warm-up requests are missing")
            calls = calls + warm_up[:each]  # The others differ only in their batch size.
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise VerificationError(
            f"it cannot be read ({error}); check the disk, and try again"
        ) from error
    if saved_model and (other := os.environ.get(LIBRARIES)):
        if not (library := find_library(other)):
            raise UserError(
                f"{other} has no libtensorflow_cc; set {LIBRARIES} to a folder that has"
            )
        arguments["library"] = str(library.absolute())
    runs = [(request, signature) if saved_model else (request,) for signature, request in calls]
    return _run_in_subprocess(runtimes.module(kind).__file__, arguments, runs)


def _run_in_subprocess(*job: Any) -> tuple[str, list[Request]]:
    done = subprocess.run(
        [sys.executable, "-P", standalone.__file__],
        input=pickle.dumps(job),
        capture_output=True,
        # This process, or the server, may have filled the GPU's memory.
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"},
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = lines[-1][:300] if lines else f"exit status {done.returncode}"
        raise VerificationError(
            f"its runtime cannot run it ({cause}); try another `format` or `precision`"
        )
    return pickle.loads(done.stdout)


def scale_of(network: Network, predictions: np.ndarray) -> np.ndarray:
    """Return the unit of differences: 1 for probabilities, and else the predictions' size."""
    task = network.task
    if task.activation:
        return np.ones(1)
    if isinstance(task, Regression):  # Each target has a scale of its own.
        spread = np.abs(predictions - task.mean).max(axis=0)
        return np.maximum(spread, task.deviation if network.spec.is_trained else spread.max() / 100)
    return np.abs(predictions).max()


def _difference(
    signature: str, found: np.ndarray, wanted: np.ndarray, unit: np.ndarray, precision: str
) -> float:
    remedy = "Keras's own model.export may work" if precision == "float32" else "use float32"
    if found.shape != wanted.shape or found.dtype != np.float32 or not np.isfinite(found).all():
        raise VerificationError(
            f"in {precision}, {signature} does not give finite predictions; {remedy}"
        )
    # A value such as a date is so far from zero that rounding may be as large as its spread.
    unit = np.maximum(unit, 4 * np.spacing(np.abs(wanted)) / TOLERANCES["float32"])
    difference = float((np.abs(found - wanted) / unit).max())
    if difference > TOLERANCES.get(precision, np.inf):
        raise VerificationError(
            f"{signature} differs from the Keras model by {difference:.2g}, where {precision} "
            f"allows {TOLERANCES[precision]:g}; {remedy}"
        )
    return difference


def _check_further(
    network: Network, result: Request, wanted: Request, unit: np.ndarray, precision: str
) -> None:
    """Check the outputs of `novelty` and `coverage`, which magnify rounding."""
    output = network.task.output
    for name in wanted.keys() - {output}:
        if network.doubt and name == network.output_name("label_set"):
            # Rounding may carry a class over the threshold, so it must fit the export's numbers.
            right = np.array_equal(result[name], network.doubt.label_set(np, result[output]))
        elif name == network.output_name("novelty"):  # Synthetic pictures are all close to 1.
            right = np.allclose(1 - result[name], 1 - wanted[name], _NOVELTY_TOLERANCE, 1e-6)
        else:
            _difference(name, result[name], wanted[name], 10 * unit, precision)
            continue
        if not right:
            raise VerificationError(f"{name} differs from the Keras model's; export without it")


def _check_labels(signature: str, result: Mapping[str, np.ndarray], names: Sequence[str]) -> None:
    ids = result["probabilities"].argmax(1).tolist()
    if result["class_ids"].tolist() != ids or result["labels"].tolist() != [names[i] for i in ids]:
        raise VerificationError(
            f"{signature} names the wrong classes; check the disk, and try again"
        )
