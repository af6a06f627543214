"""Accuracy after equal training time, against serving latency: 19 gated layers and their rivals.

    python benchmarks/central_claim.py --data cifar10 --minutes 60 --out runs/central

Each model gets the steps that fit in the time, at the pace that it first showed. Its rate is the
best of a few short runs on validation data. The two models that are closest there get more seeds.
It prints a table, and draws `figure.png`. A killed command resumes; on another machine, from the
JSON files of `--out` alone, as long as the precision is the same.
"""

import argparse
import dataclasses
import itertools
import json
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from matplotlib.ticker import PercentFormatter
from serving_speed import turns

from keras_highway import serving, zoo
from keras_highway.analysis import cost, plots
from keras_highway.cli import _options
from keras_highway.data.dataset import Dataset
from keras_highway.serving import version_folder
from keras_highway.training import stages
from keras_highway.training.optimizers import Schedule
from keras_highway.training.plan import plan
from keras_highway.training.recipe import Recipe

Settings = dict[str, Any]
MODELS: dict[str, Settings] = {
    "hwcc19": {"model": "hwcc19"},
    "hwgc19": {"model": "hwgc19"},
    "hwcc19, residual sum": {"model": "hwcc19", "block": "residual"},
    "highway19": {"model": "highway19"},
    "resnet110": {"model": "resnet110"},
}
SHARED = {"batch_size": 128, "flip": True, "shift": 2, "validation": 2000}
RATES, TUNING_SHARE = (0.0035, 0.007, 0.014), 0.1
SEEDS, BATCHES, PACING_STEPS = (0, 1, 2), (1, 64), 20


class Budget(keras.callbacks.Callback):
    """Fits the recipe's schedule to a number of steps, which need not end an epoch."""

    def __init__(self, recipe: Recipe, steps: int) -> None:
        super().__init__()
        self.schedule, self.clock = Schedule(recipe, steps), list[float]()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        step = int(self.model.optimizer.iterations.numpy())
        self.model.optimizer.learning_rate = self.schedule.at(step)
        self.model.stop_training = step + 1 >= self.schedule.steps
        self.clock.append(time.perf_counter())


def trained(recipe: Recipe, data: Dataset, steps: int, folder: Path) -> Settings:
    """The run's metrics, with the median seconds of a step as `pace`."""
    if not (record := folder.with_name(f"{folder.name}.json")).exists():
        epochs = math.ceil(steps / (len(data.train) // recipe.batch_size))
        recipe, budget = dataclasses.replace(recipe, epochs=epochs), Budget(recipe, steps)
        metrics = stages.run(recipe, data, folder, callbacks=[budget]).metrics
        pace = float(np.median(np.diff(budget.clock)))
        record.write_text(json.dumps(metrics | {"steps": steps, "pace": pace}, indent=2) + "\n")
    return json.loads(record.read_text())


def contest(
    recipes: dict[str, Recipe], data: Dataset, seconds: float, out: Path
) -> dict[str, list[Settings]]:
    """Each model's runs of full length."""
    blind = dataclasses.replace(data, test=None)
    steps = {
        label: seconds / trained(recipe, blind, PACING_STEPS, out / f"{label}-pace")["pace"]
        for label, recipe in recipes.items()
    }

    def run(label: str, rate: float, share: float = 1, seed: int = 0) -> Settings:
        recipe = dataclasses.replace(recipes[label], learning_rate=rate, seed=seed)
        count = max(round(steps[label] * share), 2)
        folder = out / f"{label}-rate{rate}-steps{count}-seed{seed}"
        return trained(recipe, data if share == 1 else blind, count, folder) | {"rate": rate}

    def score(metrics: Settings) -> float:
        return metrics["validation_accuracy"]

    best = {x: max((run(x, rate, TUNING_SHARE) for rate in RATES), key=score) for x in recipes}
    runs = {label: [run(label, best[label]["rate"])] for label in recipes}
    gaps = {
        (a, b): abs(score(runs[a][0]) - score(runs[b][0]))
        for a, b in itertools.combinations(runs, 2)
    }
    for seed, label in itertools.product(SEEDS[1:], min(gaps, key=gaps.__getitem__)):
        runs[label].append(run(label, best[label]["rate"], seed=seed))
    return runs


def latencies(recipes: list[Recipe], data: Dataset, seconds: float) -> np.ndarray:
    """Milliseconds of each SavedModel, by batch. They do not depend on the weights."""
    models = [zoo.create_model(r.model, input_shape=data.shape, **r.architecture) for r in recipes]
    with tempfile.TemporaryDirectory() as folder:
        exports = (serving.export(model, f"{folder}/{i}") for i, model in enumerate(models))
        runners = [version_folder.load_runner(export, None) for export in exports]
    inputs = (cost.random_inputs(models[0], size) for size in BATCHES)
    return np.transpose(
        [np.median(turns(runners, x, seconds, time.perf_counter), 1) for x in inputs]
    )


def report(runs: dict[str, list[Settings]], times: np.ndarray, path: Path) -> None:
    figure, axes = plots.panels(len(BATCHES), columns=len(BATCHES))
    batches = " | ".join(f"ms, batch {size}" for size in BATCHES)
    print(f"| model | rate | steps | minutes | test accuracy, by seed | {batches} |")
    print("| --- " * (5 + len(BATCHES)) + "|")
    for (label, own), row, marker in zip(runs.items(), times, "os^Dv", strict=True):
        scores = [metrics["test_accuracy"] for metrics in own]
        minutes = np.mean([metrics["seconds"] for metrics in own]) / 60
        cells = [label, own[0]["rate"], f"{own[0]['steps']:,}", f"{minutes:.0f}"]
        cells += [", ".join(f"{score:.2%}" for score in scores), *(f"{ms:.3g}" for ms in row)]
        print(f"| {' | '.join(map(str, cells))} |")
        for ax, ms in zip(axes, row, strict=True):
            ax.plot([ms] * len(scores), scores, marker=marker, lw=0.8, alpha=0.85, label=label)
    for ax, size, slowest in zip(axes, BATCHES, times.max(axis=0), strict=True):
        ax.set(xlim=(0, 1.1 * slowest), xlabel="ms a call of the SavedModel")
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        plots.title(ax, f"Test accuracy against latency, batch {size}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=60, help="of each full run")
    parser.add_argument("--seconds", type=float, default=20, help="of timing, for each batch size")
    _options.add_set(parser, "a setting of every run")
    arguments = parser.parse_args()
    settings = SHARED | _options.settings(arguments)
    _, data = plan(None, arguments.data, settings=settings)
    recipes = {label: plan(None, data, settings=settings | own)[0] for label, own in MODELS.items()}
    runs = contest(recipes, data, 60 * arguments.minutes, arguments.out)
    times = latencies(list(recipes.values()), data, arguments.seconds)
    report(runs, times, arguments.out / "figure.png")


if __name__ == "__main__":
    main()
