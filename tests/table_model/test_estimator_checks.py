"""scikit-learn's `check_estimator`.

Its hundreds of fits would each trace a graph, for ten minutes in all. So here the estimators and
the table reader are the real ones, and the network is replaced by a nearest neighbour, unless
`REAL_ESTIMATOR_CHECKS=1`.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from keras_highway import estimators
from keras_highway.data.options import SourceOptions
from keras_highway.data.tables.reading import read_inputs

CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a weight of 2 and a repeated row agree only on average, since batches and validation rows "
        "are drawn at random"
    ),
}
SMALL = {"members": 2, "units": 16, "pairs": 0, "epochs": 8, "learning_rate": 0.03}


class NearestNeighbour:
    def __init__(self, data):
        self.columns, self.model = data.columns, None
        self.rows, self.answers = next(data.train.batches(len(data.train)))
        if self.answers.ndim == 1:
            self.answers = np.eye(len(data.task.names))[self.answers]

    def __call__(self, frame):
        rows = read_inputs(frame, SourceOptions(), self.columns)[0]
        nearest = np.nansum((rows[:, None] - self.rows) ** 2, axis=2).argmin(axis=1)
        shrunk = 0.98 * self.answers[nearest] + 0.01
        return shrunk.astype("float32")


@pytest.fixture(autouse=True)
def _network(monkeypatch):
    if os.environ.get("REAL_ESTIMATOR_CHECKS") != "1":
        monkeypatch.setattr(
            estimators, "train", lambda _, data, **settings: SimpleNamespace(model=data, history=[])
        )
        monkeypatch.setattr(estimators, "_Trained", NearestNeighbour)


@parametrize_with_checks([estimators.ZLinClassifier(**SMALL), estimators.ZLinRegressor(**SMALL)])
def test_scikit_learns_checks(estimator, check):
    if reason := CANNOT_APPLY.get(check.func.__name__):
        pytest.skip(reason)
    check(estimator)
