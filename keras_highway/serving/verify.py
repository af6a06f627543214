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

from keras_highway.data.dataset import Split
from keras_highway.errors import UserError
from keras_highway.serving import signatures, standalone, version_folder
from keras_highway.serving.network import Network, Request

TOLERANCES = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.15}
"""The largest difference from a probability of Keras's that each precision may show."""
MOST_ACCURACY_LOST = 0.05
"""Rounding to int8 can tip single examples over, so it is judged by its accuracy instead."""
LIBRARIES = "KERAS_HIGHWAY_TF_LIBRARIES"
"""Names the `tensorflow` folder of another release, such as a server's, to verify with."""
_BATCHES = (slice(0, 1), slice(1, 4))


class Unverified(UserError):
    """A staged export is not fit to publish."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"the export failed its check, so nothing was published: {cause}")


def compare(network: Network, folder: Path, precision: str) -> dict[str, Any]:
    """Runs every signature at batch sizes 1 and 3, and returns what the record says of that."""
    saved_model = version_folder.format_of(folder) == "savedmodel"
    calls: list[tuple[str, Request]] = []
    expected = []
    for rows in _BATCHES:
        arrays = [array[rows] for array in network.examples]
        default = {standalone.DEFAULT: network.request(arrays)}
        batch = signatures.requests(network, arrays) if saved_model else default
        calls += batch.items()
        expected += [network.expected(arrays)] * len(batch)
    runtime, answers = _run_apart(folder, calls, warm_up=saved_model)

    differences: dict[str, float] = {}
    for (signature, _), answer, wanted in zip(calls, answers, expected, strict=False):
        difference = _difference(signature, answer["probabilities"], wanted, precision)
        differences[signature] = max(difference, differences.get(signature, 0))
        if saved_model:
            _check_labels(signature, answer, network.class_names)
    return {"runtime": runtime, "max_difference": differences}


def accuracy(network: Network, folder: Path, examples: Split, batch_size: int) -> dict[str, Any]:
    """The accuracy of the Keras model and of its int8 export, which must not be far below."""
    run = version_folder.load_runner(folder)
    right, same = np.zeros(2, int), 0
    for inputs, labels in examples.batches(batch_size):
        batch = network.in_layout(inputs)
        answers = np.argmax([network.expected([batch]), run(batch)], axis=2)
        right += (answers == labels).sum(axis=1)
        same += int((answers[0] == answers[1]).sum())
    before, after = (right / len(examples)).tolist()
    if right[0] - right[1] > 2 + MOST_ACCURACY_LOST * len(examples):  # A few may fall by chance.
        raise Unverified(
            f"int8 lowers the accuracy from {before:.1%} to {after:.1%}; give the data that the "
            "model was trained on, or use --precision float32"
        )
    return {"examples": len(examples), "float32": before, "int8": after, "same_answers": same}


def _run_apart(
    folder: Path, calls: list[tuple[str, Request]], warm_up: bool
) -> tuple[str, list[standalone.Arrays]]:
    try:
        kind, arguments = version_folder.locate(folder)
        if kind == "savedmodel":  # The C++ loader skips this file if it holds no weights.
            tf.train.list_variables(str(folder / "variables/variables"))
        job = (kind, arguments, calls + (signatures.read_warm_up(folder) if warm_up else []))
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise Unverified(f"it cannot be read ({error}); check the disk, and try again") from error
    if kind == "savedmodel" and (other := os.environ.get(LIBRARIES)):
        if not (library := standalone.find_library(other)):
            raise UserError(
                f"{other} has no libtensorflow_cc; set {LIBRARIES} to a folder that has"
            )
        arguments["library"] = str(library.absolute())
    done = subprocess.run(
        [sys.executable, "-P", standalone.__file__],
        input=pickle.dumps(job),
        capture_output=True,
        # A GPU may be full of this process, or of the server.
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"},
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = lines[-1][:300] if lines else f"exit status {done.returncode}"
        raise Unverified(
            f"its runtime cannot run it ({cause}); try another --format or --precision"
        )
    return pickle.loads(done.stdout)


def _difference(signature: str, found: np.ndarray, wanted: np.ndarray, precision: str) -> float:
    remedy = "Keras's own model.export may work" if precision == "float32" else "use float32"
    if found.shape != wanted.shape or found.dtype != np.float32 or not np.isfinite(found).all():
        raise Unverified(f"in {precision}, {signature} does not give probabilities; {remedy}")
    difference = float(np.abs(found - wanted).max())
    if difference > TOLERANCES.get(precision, 1):
        raise Unverified(
            f"{signature} differs from the Keras model by {difference:.2g}, where {precision} "
            f"allows {TOLERANCES.get(precision, 1):g}; {remedy}"
        )
    return difference


def _check_labels(signature: str, answer: Mapping[str, np.ndarray], names: Sequence[str]) -> None:
    ids = answer["probabilities"].argmax(1).tolist()
    if answer["class_ids"].tolist() != ids or answer["labels"].tolist() != [names[i] for i in ids]:
        raise Unverified(f"{signature} names the wrong classes; check the disk, and try again")
