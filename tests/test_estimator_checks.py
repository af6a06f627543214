"""scikit-learn's own checks, and its metadata routing, on the real model."""

import numpy as np
import pytest
import sklearn
from sklearn import model_selection
from sklearn.utils.estimator_checks import check_estimator

from keras_highway import estimators
from keras_highway.estimators import ZLinClassifier, ZLinRegressor

SMALL = {"members": 2, "units": 16, "bottleneck": 8, "epochs": 5, "learning_rate": 0.05}
EXPECTED = {
    "check_sample_weight_equivalence_on_dense_data": (
        "a row of weight 2 is drawn twice as often, which equals a repeated row only on average"
    )
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [ZLinClassifier, ZLinRegressor])
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator(**SMALL), expected_failed_checks=EXPECTED, on_fail=None)
    failed = {x["check_name"]: x["exception"] for x in results if x["status"] == "failed"}
    assert not failed and sum(x["status"] == "passed" for x in results) > 45


def test_groups_and_weights_are_routed_to_each_fit(monkeypatch):
    x = np.column_stack([np.arange(60) + 0.5, np.random.default_rng(0).random(60)])
    groups, weights, seen = np.arange(60) % 6, np.arange(60) + 1.0, []
    train = estimators.train
    monkeypatch.setattr(estimators, "train", lambda *a, **k: seen.append(a[1]) or train(*a, **k))
    with sklearn.config_context(enable_metadata_routing=True):
        model = ZLinRegressor(**SMALL).set_fit_request(groups=True, sample_weight=True)
        model_selection.cross_validate(
            model.set_score_request(sample_weight=False),
            x,
            x[:, 1],
            cv=model_selection.GroupKFold(2),
            params={"groups": groups, "sample_weight": weights},
        )
    assert len(seen) == 2
    for data in seen:
        rows = data.train.inputs[:, 0].astype(int)
        np.testing.assert_array_equal(data.train.weights, weights[rows])
        assert len({*zip(groups[rows], data.train.clusters, strict=True)}) == 3
