import numpy as np
import pandas as pd

from keras_highway.data import sources
from keras_highway.data.dataset import Indexed
from keras_highway.data.options import SourceOptions
from keras_highway.data.splitting import folds


def test_folds_are_even_stratified_and_ignore_the_order_of_rows():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(203, 6)), np.repeat([0, 1, 2, 3], [150, 47, 3, 3])
    found = folds.assign(Indexed(x, y, np.arange(203)), 5)
    counts = pd.crosstab(found, y).to_numpy()
    assert counts.shape == (5, 4) and np.ptp(counts, axis=0).max() == 1
    assert np.ptp(counts.sum(axis=1)) == 1
    order = random.permutation(203)
    assert (folds.assign(Indexed(x[order], y[order], np.arange(203)), 5) == found[order]).all()
    assert (folds.assign(Indexed(x, y, np.arange(203)), 5, seed=1) != found).any()


def test_a_group_of_rows_is_in_one_fold():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=300), "shop": random.integers(30, size=300)})
    options = SourceOptions(group="shop", task="regression")
    train = sources.load((frame, random.normal(size=300)), None, options).train
    found = pd.Series(folds.assign(train, 4))
    assert (found.groupby(frame["shop"].to_numpy()[train.rows]).nunique() == 1).all()
    assert np.ptp(found.value_counts()) <= 10
    assert set(folds.assign(train, 100)) == set(range(frame["shop"][train.rows].nunique()))


def test_near_copies_of_a_picture_are_in_one_fold():
    random = np.random.default_rng(0)
    originals = random.integers(20, 230, (60, 16, 16, 3))
    x = np.concatenate([originals, originals + random.integers(-2, 3, originals.shape)])
    for validation in (0, 0.1):
        pair = x.astype("uint8"), np.tile(np.arange(60) % 2, 2)
        train = sources.load(pair, None, SourceOptions(validation=validation)).train
        means = np.concatenate([batch for batch, _ in train.batches(50)])
        source = np.abs(means[:, None] - originals).mean(axis=(2, 3, 4)).argmin(axis=1)
        found = pd.Series(folds.assign(train, 3))
        assert (found.groupby(source).nunique() == 1).all() and found.nunique() == 3
