"""The folds of a cross-validation, which keep groups and near-copies together."""

import numpy as np

from keras_highway.data.dataset import Indexed, Split
from keras_highway.data.splitting import digests, links


def assign(split: Split, count: int, seed: int = 0) -> np.ndarray:
    """Return the fold of each example, in the split's stored order, as a number from 0.

    Folds have about equal sizes and equal shares of each class. There are fewer than `count` if
    there are fewer groups, and a class of one group is in one fold only.
    """
    clusters = np.unique(_clusters(split), return_inverse=True)[1]
    # The order comes from the examples' content, so that their stored order makes no difference.
    order = np.argsort(digests.shuffled(digests.of_values(split), seed))
    first = np.unique(clusters[order], return_index=True)[1]
    sizes, targets = np.bincount(clusters), split.ordered_targets()[order[first]]
    strata = targets if targets.ndim == 1 else np.zeros(len(sizes), int)
    folds, totals = np.empty(len(sizes), int), np.zeros(count)
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        own, filled = own[np.lexsort((first[own], -sizes[own]))], np.zeros(count)
        several, single = np.split(own, [(sizes[own] > 1).sum()])
        for cluster in several:  # From the largest down, each goes to the emptiest fold.
            folds[cluster] = fold = np.lexsort((totals, filled))[0]
            filled[fold] += sizes[cluster]
        # Single examples then level the folds, in the same way but all at once.
        levels = filled[(by_total := np.argsort(totals, kind="stable")), None] + range(len(single))
        emptiest = np.argsort(levels, axis=None, kind="stable")[: len(single)]
        folds[single] = by_total[emptiest // max(len(single), 1)]
        totals += np.bincount(folds[own], sizes[own], count)
    return np.unique(folds, return_inverse=True)[1][clusters]


def _clusters(split: Split) -> np.ndarray:
    """Label the examples that must stay together, as the reader found them or else by a search."""
    if isinstance(split, Indexed) and split.clusters is not None:
        return split.clusters[split.rows]
    return links.of_split(split, next(iter(split.batches(1)))[0].shape[1:]).clusters
