"""Places the steps of `zlin_table` where the target jumps.

Gradient descent finds a sharp threshold only roughly, and a small decision tree finds it exactly.
"""

import math

import keras
import numpy as np

from keras_highway.data.dataset import Split
from keras_highway.inference.table_network import TableNetwork
from keras_highway.layers.table_embedding import STEPS

MOST_ROWS, MOST_CELLS = 10_000, 500_000
EVIDENCE = 3.0
"""A split must gain this many times the log of the number of candidates, which chance does not."""
HEIGHT = 1.5
"""Of the steps of a tree that explains everything. It falls with the square of the share explained,
since the thresholds of a noisy target are mostly chance."""


def place_all(model: keras.Model, split: Split, seed: int) -> None:
    """Set every member's steps from `split`, if the model has any."""
    if (network := TableNetwork.of(model)) and STEPS[0] in network.weights:
        random = np.random.default_rng(seed)
        for member in range(network.table.members or 1):
            place(network, member, split, random)
        network.store()


def place(network: TableNetwork, member: int, split: Split, random: np.random.Generator) -> None:
    """Set one member's steps from the rows of `split`, which it must be allowed to learn from."""
    from scipy.stats import rankdata
    from sklearn import tree

    table, statistics = network.table, network.statistics
    width = len(table.numeric) + len(table.one_hot)
    most = min(MOST_ROWS, max(MOST_CELLS // width, 1000))
    rows, y = next(iter(split.batches(most, seed=int(random.integers(2**30)))))
    median, scale = statistics.median.astype(float), statistics.scale.astype(float)
    numbers = ((network.numbers(rows) - median) * scale).clip(-1e9, 1e9)
    x = np.hstack([numbers.T, rows[:, table.one_hot] == table.codes])

    limits = {
        "max_leaf_nodes": 2 * table.steps,
        "min_impurity_decrease": EVIDENCE * math.log(x.size) / len(x),
        "random_state": 0,
    }
    if y.ndim == 1:
        fitted = tree.DecisionTreeClassifier(criterion="entropy", **limits).fit(x, y).tree_
    else:  # Ranks keep a long tail from taking all the splits.
        ranks = rankdata(y, axis=0)
        ranks /= np.maximum(ranks.std(axis=0), 1e-9)
        fitted = tree.DecisionTreeRegressor(**limits).fit(x, ranks).tree_

    impurity = fitted.impurity * fitted.n_node_samples
    nodes = np.flatnonzero(fitted.feature >= 0)
    gains = impurity[nodes] - impurity[fitted.children_left[nodes]]
    gains -= impurity[fitted.children_right[nodes]]
    has_several_bins = np.flatnonzero((statistics.slope > 0).sum(axis=1) > 1)
    nodes = nodes[np.argsort(-gains, kind="stable")]
    nodes = nodes[np.isin(fitted.feature[nodes], has_several_bins)][: table.steps]
    if len(nodes):
        columns, edges = fitted.feature[nodes], fitted.threshold[nodes]
        centres = (x[:, columns] > edges).mean(axis=0)
        edges = edges / scale[columns, 0] + median[columns, 0]
        height = HEIGHT * (gains.sum() / impurity[0]) ** 2
        for name, values in zip(STEPS, (columns, edges, centres, height), strict=True):
            network.weights[name][member, : len(nodes)] = values
