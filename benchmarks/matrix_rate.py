"""Z-Lin's training as a share of the rate at which this CPU multiplies large matrices.

    python benchmarks/matrix_rate.py [KEY=VALUE ...]

The network is the paper's 4000Z-1000Lin-4000Z on 800 components, with the default recipe and random
images. Only the matrix products that the mathematics needs count as work. Everything runs on one
thread, and is timed in CPU seconds. The first epoch of each stage is warm-up.
"""

import collections
import statistics
import sys
import time
from typing import Any

import numpy as np
import tensorflow as tf

import keras_highway
from keras_highway.cli import _options
from keras_highway.inference import hardware
from keras_highway.training.engine.progress import Progress

EXAMPLES, EPOCHS = 3000, 4
PIXELS, COMPONENTS, UNITS, BOTTLENECK, CLASSES = 3072, 800, 4000, 1000, 10
_FIRST, _LATER = COMPONENTS * UNITS, UNITS * BOTTLENECK
MULTIPLY_ADDS = {
    # A tied autoencoder encodes, decodes, and needs one gradient of its code and two of its kernel.
    "pretrain:wide1": 5 * _FIRST,
    "pretrain:wide2": 5 * _LATER,
    # The whitening needs no gradient, and the first layer none of its input.
    "fit": PIXELS * COMPONENTS + 2 * _FIRST + 3 * (2 * _LATER + UNITS * CLASSES),
}
"""For one example, in each stage."""


def matrix_rate() -> float:
    """Measure the multiply-adds a second of a large product, in the precision of training."""
    dtype = hardware.policy("auto").removeprefix("mixed_")
    left, right = (tf.cast(tf.random.normal((1000, n)), dtype) for n in (1000, 4000))
    seconds = []
    for _ in range(4):
        start = time.process_time()
        tf.matmul(left, right)
        seconds.append(time.process_time() - start)
    return 1000 * 1000 * 4000 / min(seconds)


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    rates, seconds, started = [], collections.defaultdict(list), time.process_time()

    def after_epoch(_: Progress, row: dict[str, Any]) -> None:
        nonlocal started
        seconds[row["stage"]].append(time.process_time() - started)
        rates.append(matrix_rate())  # Between the epochs, since a shared machine's rate drifts.
        started = time.process_time()

    Progress.epoch = after_epoch  # type: ignore[method-assign]
    images = np.random.default_rng(0).integers(0, 256, (EXAMPLES, 32, 32, 3), "uint8")
    settings = {"epochs": EPOCHS, "pretrain_epochs": EPOCHS, "pretrain_later_share": 1}
    settings |= {"components": COMPONENTS, "validation": 0, "head_iterations": 0}
    settings |= dict(map(_options.assignment, sys.argv[1:]))
    keras_highway.train("zlin", (images, np.arange(EXAMPLES) % CLASSES), **settings)

    peak = statistics.median(rates)
    print(f"{hardware.describe()}, {hardware.policy('auto')}: {2 * peak / 1e9:.0f} GFLOP/s\n")
    print("| stage | examples/s | share of the matrix rate |\n| --- | --- | --- |")
    for stage, work in MULTIPLY_ADDS.items():
        speed = EXAMPLES / statistics.median(seconds[stage][1:])
        print(f"| {stage} | {speed:,.0f} | {speed * work / peak:.0%} |")


if __name__ == "__main__":
    main()
