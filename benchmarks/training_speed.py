"""Whole epochs of `train` beside plain Keras and PyTorch, each in a process of its own.

    python benchmarks/training_speed.py highway        # HWCC-19 on 32×32×3 images, batch 128
    python benchmarks/training_speed.py autoencoder    # 800 features, 4000 units, batch 200

The inputs are random. The contenders take turns, and in each turn the first epoch is warm-up. A
figure is the median of the other epochs. The twins need PyTorch, which is not a dependency. A
contender may also be the folder of another checkout of keras_highway.
"""

import argparse
import csv
import functools
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
EXAMPLES = {"highway": 2048, "autoencoder": 10_000}
BATCH_SIZES = {"highway": 128, "autoencoder": 200}
OURS = {
    "highway": ["hwcc19"],
    "autoencoder": [
        *("zlin", "pairs=0", "whiten=false", "epochs=0", "head_iterations=0"),
        *("pretrain_input_dropout=0.2", "pretrain_code_dropout=0.5", "pretrain_threshold=1"),
    ],
}
CONTENDERS = {
    "highway": ["ours+muon", "torch_twins+muon", "ours", "torch_twins", "plain_keras"],
    "autoencoder": ["ours", "torch_twins"],
}
"""Each has AdamW, unless it says Muon."""


def examples(task: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    random, labels = np.random.default_rng(0), np.arange(count) % 10
    if task == "highway":
        return random.integers(0, 256, (count, 32, 32, 3), "uint8"), labels
    return random.standard_normal((count, 800), "float32"), labels


def our_epochs(
    code: Path, task: str, x: np.ndarray, y: np.ndarray, epochs: int, size: int, muon: bool = False
) -> list[float]:
    """Through the command itself, with its checkpoints and gate statistics."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := f"{folder}/data.npz", x=x, y=y)
        model, *settings = OURS[task]
        stage = "pretrain_" * (task == "autoencoder")
        settings += [f"{stage}epochs={epochs}", f"{stage}batch_size={size}"]
        settings += [f"{stage}optimizer={'muon' if muon else 'adamw'}"]
        command = ["train", model, "--data", data, "--out", f"{folder}/run", "--set=validation=0"]
        if task == "highway":
            command += ["--recipe=default-convolutional"]
        if task == "highway" and code == ROOT:  # The twins have no fast initialisation or shifts.
            settings += ["whiten_patches=false", "bias_boost=1", "shift=0"]
        command += [f"--set={setting}" for setting in settings]
        subprocess.run([sys.executable, "-m", "keras_highway", *command], check=True, cwd=code)
        lines = Path(folder, "run", "history.csv").read_text().splitlines()
        return [float(row["seconds"]) for row in csv.DictReader(lines)]


def measure(task: str, contender: str, count: int, epochs: int) -> dict[str, Any]:
    name, _, muon = contender.partition("+")
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    if name in ("torch_twins", "plain_keras"):
        train = getattr(importlib.import_module(name), f"{task}_epochs")
    else:
        train = functools.partial(our_epochs, ROOT if name == "ours" else Path(name), task)
    options = {"muon": True} if muon else {}
    seconds = train(*examples(task, count), epochs, BATCH_SIZES[task], **options)
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = max(usage.ru_maxrss for usage in usages) * 1024 / 1e9
    return {"speeds": [count / own for own in seconds[1:]], "memory": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=CONTENDERS)
    parser.add_argument("--examples", type=int)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--contenders", nargs="+")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    task = arguments.task
    if arguments.measure:
        count = arguments.examples or EXAMPLES[task]
        print(json.dumps(measure(task, arguments.measure, count, arguments.epochs)))
        return
    found: dict[str, list[Any]] = {name: [] for name in arguments.contenders or CONTENDERS[task]}
    for contender in [*found] * arguments.turns:
        command = [sys.executable, *sys.argv, "--measure", contender]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        found[contender].append(json.loads(output.splitlines()[-1]))
    print("| | examples/s | the first is | peak GB |\n| --- | --- | --- | --- |")
    first = None
    for contender, turns in found.items():
        speed = statistics.median(speed for turn in turns for speed in turn["speeds"])
        first, memory = first or speed, max(turn["memory"] for turn in turns)
        print(f"| {contender} | {speed:,.0f} | {first / speed:.2f}× | {memory:.1f} |")


if __name__ == "__main__":
    main()
