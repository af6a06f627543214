"""Which candidates keep to a latency budget, for one picture on one thread of ONNX Runtime."""

import functools
import math
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import keras

from keras_highway._text import note
from keras_highway.diagnostics import cost
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.training.auto.candidates import MOBILENET, WEIGHTS, Candidate, Size, work
from keras_highway.zoo import registry

STUDENT_SIDES = range(224, 48, -16)
MARGIN = 0.95
"""The share of the budget that a candidate may take, since timings vary."""
_ROUNDS, _SECONDS = 7, 0.1


def student(sizes: Sequence[Size], outputs: int, budget: float) -> Candidate:
    """Find the largest of these falling sizes at which MobileNet fits, or refuse the budget."""
    each_pixel = 0.0
    for size in sizes:
        # Halving the area gains less than half of the time, so this skips none that would fit.
        if each_pixel * math.prod(size) <= MARGIN * budget or size == sizes[-1]:
            found = Candidate(MOBILENET, size)
            if fits(found, outputs, budget):
                return found
            each_pixel = (found.latency_ms or 0) / math.prod(size)
    least = math.ceil(110 * (found.latency_ms or 0) / MARGIN) / 100
    raise UserError(
        f"no model keeps to {budget:g} ms on this machine; the fastest, {found}, takes "
        f"{found.latency_ms:.2f} ms, so try `max_latency={least:g}` or more"
    )


def fitting(
    candidates: Sequence[Candidate], student: Candidate, outputs: int, budget: float
) -> list[Candidate]:
    """Measure from the cheapest candidate up, until one is too slow. Return those that fit."""
    found, each = [], (student.latency_ms or 0) / work(student)
    for candidate in sorted(candidates, key=work):
        # A transformer is slow to export, so one that is far out of reach is not timed.
        if each * work(candidate) > 2 * budget or not fits(candidate, outputs, budget):
            break
        found.append(candidate)
    return found


def fits(candidate: Candidate, outputs: int, budget: float) -> bool:
    if candidate.latency_ms is None:
        ends = {"include_top": False, "pooling": "avg", "input_shape": (*candidate.size, 3)}
        body = registry.create_model(candidate.model, weights=WEIGHTS[candidate.model], **ends)
        model = keras.Model(body.input, keras.layers.Dense(outputs)(body.output), name=body.name)
        candidate.latency_ms = milliseconds(model)
        note(f"auto: {candidate} takes {candidate.latency_ms:.2f} ms")
    return candidate.latency_ms <= MARGIN * budget


def milliseconds(model: keras.Model) -> float:
    """Export `model`, and time it in processor time, which other programs hardly change."""
    from keras_highway.serving import runtimes
    from keras_highway.serving.network import Network

    runtimes.check_installed("onnx")
    from keras_highway.serving.formats import onnx

    network = Network(ModelSpec(model, "regression"))
    with tempfile.TemporaryDirectory() as folder:
        onnx.write(network, path := Path(folder, "model.onnx"), "float32", [])
        runtime = runtimes.module("onnx").Runtime(path, 1)
    call = functools.partial(runtime.run, network.request([network.examples[0][:1]]))
    rounds = []
    for _ in range(_ROUNDS):
        started = time.thread_time()
        calls = len(cost.timings(call, _SECONDS, at_least=2))
        rounds.append(1000 * (time.thread_time() - started) / calls)
    return statistics.median(rounds)
