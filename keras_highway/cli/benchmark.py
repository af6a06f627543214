"""Measure models side by side: size, training speed, peak memory and latency.

Each model gets a process of its own. Warm-up and compilation are not timed.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

from keras_highway.analysis.benchmarking import benchmark
from keras_highway.analysis.benchmarking.options import FORMATS, Options
from keras_highway.cli import _options

_FLAGS = ("formats", "batch_sizes", "training", "training_batch_size", "precision", "seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help=f"a zoo name, {_options.MODEL_FILE_HELP}")
    add("--json", action="store_true", help="print the figures as JSON")
    add(
        "--formats",
        type=lambda text: [] if text == "none" else text.split(","),
        metavar="A,B",
        help=f"none, or some of {', '.join(FORMATS)} (default: all but the 16-bit ones)",
    )
    add("--batch-sizes", type=sizes, metavar="N,N", help="for latency (default: 1,64)")
    add("--no-training", dest="training", action="store_false", help="measure no training")
    add("--training-batch-size", type=int, metavar="N", help="(default: 128)")
    add("--precision", metavar="P", help="of training, as in a recipe (default: auto)")
    add(
        "--seconds", type=float, metavar="S", help=f"for each figure (default: {Options.seconds:g})"
    )
    add("--data", metavar="SRC", help=f"in place of random inputs: {_options.SOURCE_HELP}")
    add("--target", metavar="COLUMN", help="a table's column of labels")
    _options.add_set(parser, "an argument of the zoo models, or an option of the source")


def sizes(text: str) -> list[int]:
    return [int(size) for size in text.split(",")]


def run(arguments: argparse.Namespace) -> None:
    settings = _options.settings(arguments, "data", "target", *_FLAGS)
    report = benchmark(arguments.models, **settings)
    print(json.dumps(report, indent=2) if arguments.json else "\n".join(_lines(report)))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    models, options = report["models"], report["options"]
    if machine := dict(report["machine"]):
        del machine["backend"]
        hardware = machine.pop("hardware")
        yield f"{hardware}; {', '.join(f'{name} {value}' for name, value in machine.items())}\n"
    yield from _table([_summary(model) for model in models], words=2)
    if policies := {model["training"]["precision"] for model in models if "training" in model}:
        yield f"Training is at batch {options['training_batch_size']}, in {', '.join(policies)}."
    if rows := [_latency(model, name) for model in models for name in model.get("formats", ())]:
        yield ""
        yield from _table(rows, words=2)
        yield "Latency is the median for a whole batch. p99 takes 100 calls; --seconds gives more."
    for model in models:
        yield from (f"{model['model']}: {text}" for text in model["notes"])


def _summary(model: dict[str, Any]) -> dict[str, Any]:
    training = model.get("training", {})
    return {
        "model": model["model"],
        "input": "×".join(map(str, model.get("input_shape", "-"))),
        "parameters": model.get("parameters"),
        "multiply-adds": model.get("multiply_adds"),
        "training examples/s": training.get("examples_per_second"),
        "peak MiB": training.get("memory_mib"),
        "peak GPU MiB": training.get("gpu_memory_mib"),
    }


def _latency(model: dict[str, Any], name: str) -> dict[str, Any]:
    found, plain = model["formats"][name], model["formats"].get("plain", {}).get("latency", {})
    row = {"model": model["model"], "format": name, "MiB": found.get("size_mib")}
    for size, times in found["latency"].items():
        row[f"batch {size}, ms"] = times["median_ms"]
        row[f"p99\0{size}"] = times["p99_ms"] if times["calls"] >= 100 else None
        if size in plain:
            row[f"vs plain\0{size}"] = f"{plain[size]['median_ms'] / times['median_ms']:.1f}×"
    if accuracy := found.get("accuracy"):
        row["accuracy"] = f"{accuracy['float32']:.2%} → {accuracy['int8']:.2%}"
    return row


def _table(rows: Sequence[dict[str, Any]], words: int) -> Iterator[str]:
    """Columns that are empty are left out. A heading ends at a NUL, so that two can be alike."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = [
        [key.partition("\0")[0], *(_cell(row.get(key)) for row in rows)]
        for key in keys
        if any(row.get(key) is not None for row in rows)
    ]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        sides = (str.ljust if index < words else str.rjust for index in range(len(cells)))
        yield "  ".join(side(c, w) for side, c, w in zip(sides, cells, widths, strict=True))


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 99.95 else f"{value:#.3g}"
