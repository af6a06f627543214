"""Test accuracy against latency in ONNX Runtime, in float32 and int8, for trained models.

    python benchmarks/compressed_models.py --data cifar10 --plot out.png base=hwcc19:cifar10 0.5=run

Each model is given as LABEL=MODEL, and the first is the one to compare with. The exports take turns
call by call at batch 64, and a ratio is the median over the turns. Each has one thread, since a
session's other threads go on spinning after its call, and would slow the next export's.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter
from serving_speed import turns

import keras_highway
from keras_highway.diagnostics import cost, plots
from keras_highway.serving.runtimes import version_folder
from keras_highway.zoo import loading

BATCH = 64
ALL_IN_INT8: dict[str, Any] = {"max_drop": 100, "split_by": "position"}
"""No layer is kept in float32, whatever that costs in accuracy."""


def draw(labels: list[str], times: np.ndarray, scores: np.ndarray, path: Path) -> None:
    """`times` and `scores` have a row for each model: float32, then int8."""
    figure, [ax] = plots.panels(1, columns=1, size=(6.4, 3.8))
    for index, label in enumerate(labels):
        style = {"color": f"C{index}", "marker": "o"}
        ax.plot(times[index], scores[index], lw=0.8, ls=":", markerfacecolor="white", **style)
        ax.plot(times[index, :1], scores[index, :1], lw=0, label=label, **style)
    ax.set_xlim(left=0)
    ax.set_xlabel(f"ms for {BATCH} images on one thread (filled: float32, hollow: int8)")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False)
    plots.title(ax, "Test accuracy against latency in ONNX Runtime")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", metavar="LABEL=MODEL")
    parser.add_argument("--data", required=True, help="a source with a test split")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    named = (text.rpartition("=") for text in arguments.models)
    # A loaded model has no record of its training examples, so all are scored on the same rows.
    models = {label or source: loading.load(source) for label, _, source in named}
    runners, rows = [], []
    with tempfile.TemporaryDirectory() as folder:
        for index, model in enumerate(models.values()):
            whole = keras_highway.export(model, f"{folder}/{index}", "onnx")
            small = keras_highway.export(
                model, f"{folder}/{index}q", "onnx", "int8", arguments.data, **ALL_IN_INT8
            )
            runners += (version_folder.load_runner(export, 1) for export in (whole, small))
            rows.append(json.loads((small / version_folder.RECORD).read_bytes())["accuracy"])
    scores = np.array([[row["float32"], row["int8"]] for row in rows])
    x = cost.random_inputs(next(iter(models.values())), BATCH)
    calls = turns(runners, x, arguments.seconds, time.perf_counter)
    times, gains = (np.median(a, axis=1).reshape(-1, 2) for a in (calls, calls[0] / calls))
    print("| | multiply-adds | accuracy | ms | speed | int8 accuracy | int8 ms | int8 speed |")
    print("| --- " * 8 + "|")
    for (label, model), *row in zip(models.items(), scores, times, gains, strict=True):
        cells = (f"{a:.2%} | {ms:.3g} | {gain:.2f}×" for a, ms, gain in zip(*row, strict=True))
        print(f"| {label} | {cost.multiply_adds(model) / 1e6:.3g}M | {' | '.join(cells)} |")
    if arguments.plot:
        draw(list(models), times, scores, arguments.plot)


if __name__ == "__main__":
    main()
