"""Whole epochs of `train` beside plain Keras and PyTorch, each in a process of its own.

    python benchmarks/training_speed.py highway        # HWCC-19 on 32×32×3 images, batch 128
    python benchmarks/training_speed.py autoencoder    # 800 features, 4000 units, batch 200

The inputs are random. The first epoch is warm-up, and the figure is the median of the others.
The twins need PyTorch, which is not a dependency.
"""

import argparse
import csv
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

EXAMPLES = {"highway": 2048, "autoencoder": 10_000}
BATCH_SIZES = {"highway": 128, "autoencoder": 200}
OURS = {
    "highway": ["hwcc19"],
    "autoencoder": ["zlin", "pairs=0", "whiten=false", "epochs=0", "head_iterations=0"],
}
CONTENDERS = {
    "highway": ["keras_highway", "plain_keras", "plain_keras+onednn", "torch_twins"],
    "autoencoder": ["keras_highway", "torch_twins"],
}


def examples(task: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    random, labels = np.random.default_rng(0), np.arange(count) % 10
    if task == "highway":
        return random.integers(0, 256, (count, 32, 32, 3), "uint8"), labels
    return random.standard_normal((count, 800), "float32"), labels


def our_epochs(task: str, x: np.ndarray, y: np.ndarray, epochs: int) -> list[float]:
    """Through the command itself, with its checkpoints and gate statistics."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := f"{folder}/data.npz", x=x, y=y)
        model, *settings = OURS[task]
        stage = "pretrain_" * (task == "autoencoder")
        settings += [f"{stage}epochs={epochs}", f"{stage}batch_size={BATCH_SIZES[task]}"]
        if task == "autoencoder":
            settings += ["pretrain_optimizer=adamw"]
        command = ["train", model, "--data", data, "--out", f"{folder}/run", "--set=validation=0"]
        command += [f"--set={setting}" for setting in settings]
        subprocess.run([sys.executable, "-m", "keras_highway", *command], check=True)
        lines = Path(folder, "run", "history.csv").read_text().splitlines()
        return [float(row["seconds"]) for row in csv.DictReader(lines)]


def measure(task: str, contender: str, count: int, epochs: int) -> dict[str, float]:
    x, y = examples(task, count)
    module, _, onednn = contender.partition("+")
    if onednn:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    if module == "keras_highway":
        seconds = our_epochs(task, x, y, epochs)
    else:
        train = getattr(importlib.import_module(module), f"{task}_epochs")
        seconds = train(x, y, epochs, BATCH_SIZES[task])
    usages = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = max(usage.ru_maxrss for usage in usages) * 1024 / 1e9
    return {"speed": count / statistics.median(seconds[1:]), "memory": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=CONTENDERS)
    parser.add_argument("--examples", type=int)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--contenders", nargs="+")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    task = arguments.task
    if arguments.measure:
        count = arguments.examples or EXAMPLES[task]
        print(json.dumps(measure(task, arguments.measure, count, arguments.epochs)))
        return
    print("| | examples/s | ours is | peak GB |\n| --- | --- | --- | --- |")
    ours = None
    for contender in arguments.contenders or CONTENDERS[task]:
        command = [sys.executable, *sys.argv, "--measure", contender]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        speed, memory = json.loads(output.splitlines()[-1]).values()
        ours = ours or speed
        print(f"| {contender} | {speed:,.0f} | {ours / speed:.2f}× | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main()
