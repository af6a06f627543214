"""What Z-Lin adds to `zlin_table`. The tables, splits and errors are those of tables.py.

    python benchmarks/table_ablations.py relu --folder DIR --splits 1
    python benchmarks/table_ablations.py pretraining --folder DIR

`relu` replaces each member's 128Z-48Lin-128Z by ReLU layers of 128 and 96 with biases, which have
the same multiply-adds. It takes the arguments of tables.py, and shares its results.
`pretraining` keeps 200 labels of each table of 4,000 rows or more, and pre-trains the members on
all of the training rows as the paper does: two zero-bias autoencoders and a principal subspace.
"""

import argparse
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import pandas as pd
import tables
from threadpoolctl import threadpool_limits

from keras_highway.data.options import SourceOptions
from keras_highway.data.tables.reading import read_inputs
from keras_highway.inference.table_network import TableNetwork, transposed
from keras_highway.layers import ensemble
from keras_highway.training.engine.table_trainer import TableTrainer
from keras_highway.zoo.families.table import ZLinTable

LABELS, STEPS, BATCH = 200, 300, 128


def relu(x: pd.DataFrame, y: np.ndarray, regression: bool, seed: int) -> Any:
    """Fit the plain network. It exists only in NumPy, which is where an estimator computes."""

    def body(family: ZLinTable, x: Any, _: str, columns: Any) -> Any:
        x = ensemble.Fork(family.members)(family._embed(x, columns))  # Its shifts are the biases.
        x = keras.layers.Dropout(family.dropout)(ensemble.StackedZeroBiasReLU(family.units)(x))
        return ensemble.Join()(ensemble.StackedBottleneck(2 * family.bottleneck, True)(x))

    def copy(network: TableNetwork, *arguments: Any, usual: Any = TableNetwork.__init__) -> None:
        usual(network, *arguments)
        network.is_wide[1] = True

    with (
        mock.patch.object(ZLinTable, "body", body),
        mock.patch.object(TableNetwork, "__init__", copy),
    ):
        return tables.zlin_table(x, y, regression, seed)


def zero_bias_autoencoder(x: np.ndarray, units: int, random: np.random.Generator) -> np.ndarray:
    """Train tied kernels by Adam, with the paper's threshold and dropout."""
    x = x - x.mean(axis=2, keepdims=True)
    x /= x.std(axis=(1, 2), keepdims=True)
    kernel = transposed(x[..., random.choice(x.shape[2], units)]).copy()
    kernel /= 2 * np.linalg.norm(kernel, axis=2, keepdims=True)
    momentum, squares = np.zeros((2, *kernel.shape), "float32")
    for step in range(1, STEPS + 1):
        clean = x[..., random.choice(x.shape[2], BATCH)]
        noisy = clean * (random.random(clean.shape[1:]) > 0.2)
        code = kernel @ noisy
        active = (code > 1) & (random.random(code.shape[1:]) > 0.5)
        code *= active
        errors = transposed(kernel) @ code - clean
        gradient = code @ transposed(errors) + ((kernel @ errors) * active) @ transposed(noisy)
        momentum += 0.1 * (gradient - momentum)
        squares += max(0.01, 1 / step) * (gradient**2 - squares)
        kernel -= 5e-3 * (1 - step / STEPS) * momentum / (np.sqrt(squares) + 1e-8)
    return kernel


def pretrained(unlabelled: pd.DataFrame, x: pd.DataFrame, *arguments: Any) -> Any:
    def start(trainer: Any, network: Any, *rest: Any, usual: Any = TableTrainer.__init__) -> None:
        rows = read_inputs(unlabelled[:4000], SourceOptions(), network.table.columns)[0]
        random, weights = np.random.default_rng(0), network.weights
        for index, is_wide in enumerate(network.is_wide[:-1]):
            inputs = network.forward(rows, network.folded()).activations[index]
            inputs = inputs if index else inputs * transposed(weights["scale"])
            old = weights[f"kernel{index}"]
            if is_wide:
                new = zero_bias_autoencoder(inputs, old.shape[1], random)
            else:
                centred = inputs - inputs.mean(axis=2, keepdims=True)
                axes = np.linalg.eigh(centred @ transposed(centred))[1]
                new = transposed(axes[..., -old.shape[1] :])
            old[...] = new * ((old @ inputs).std() / (new @ inputs).std())
        usual(trainer, network, *rest)

    with mock.patch.object(TableTrainer, "__init__", start):
        return tables.zlin_table(x, *arguments)


def pretraining(folder: Path) -> None:
    ratios = []
    for table in tables.public_tables(folder):
        x, y, score = tables.read(table)
        if len(y) < 4000 or (score != "RMSE" and np.bincount(y).min() < len(y) / 20):
            continue  # 200 labels must have every class.
        errors = np.zeros(2)
        for seed in range(2):
            rows, labels, x_test, y_test = tables.divide(x, y, score, seed)
            few = rows[:LABELS], labels[:LABELS], score == "RMSE", seed
            fits = tables.zlin_table(*few), pretrained(rows, *few)
            errors += [tables.error(score, y_test, predict(x_test)) for predict in fits]
        ratios.append(errors[1] / errors[0])
        print(f"{Path(table.split(',')[0]).name}: {ratios[-1]:.3f} times the error", flush=True)
    print(f"Better on {np.less(ratios, 1).sum()} of {len(ratios)}; median {np.median(ratios):.3f}")


def main() -> None:
    if sys.argv[1:2] == ["relu"]:
        tables.TOOLS["ReLU"] = relu
        sys.argv[1:2] = []
        sys.argv += ["--tools", tables.OURS, "ReLU"]
        return tables.main()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trial", choices=["relu", "pretraining"])
    parser.add_argument("--folder", type=Path, required=True)
    with threadpool_limits(1):
        pretraining(parser.parse_args().folder)


if __name__ == "__main__":
    main()
