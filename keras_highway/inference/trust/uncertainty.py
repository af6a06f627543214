"""How far a metric may be from its value on all the data that the examples stand for."""

from collections.abc import Sequence

import numpy as np

from keras_highway.tasks import Task
from keras_highway.tasks.task import LOWER_IS_BETTER

_Z = 1.96
_RESAMPLES, _MOST_DRAWN = 60, 2000


def intervals(
    task: Task, outcomes: np.ndarray, names: Sequence[str] = ()
) -> dict[str, list[float]]:
    """Return a 95% interval for each metric, or for those in `names`, if it is defined.

    It is Wilson's for accuracy, and otherwise comes from the bootstrap's standard error. Both
    assume that the examples are independent.
    """
    count, metrics, found = len(outcomes), task.compute_metrics(outcomes), {}
    random, drawn = np.random.default_rng(0), min(count, _MOST_DRAWN)
    names = [name for name in names or task.metrics if metrics.get(name) is not None]
    rounds = range(0 if names == ["accuracy"] else _RESAMPLES)
    resampled = [task.compute_metrics(random.choice(outcomes, drawn)) for _ in rounds]
    for name in names:
        centre, values = metrics[name], [x[name] for x in resampled if x[name] is not None]
        half = _Z * np.std(values or [0]) * (drawn / count) ** 0.5
        if name == "accuracy":
            pull = _Z**2 / count
            half = (pull * centre * (1 - centre) + pull**2 / 4) ** 0.5 / (1 + pull)
            centre = (centre + pull / 2) / (1 + pull)
        least, most = -np.inf if name == "r2" else 0, np.inf if name in LOWER_IS_BETTER else 1
        found[name] = np.clip([centre - half, centre + half], least, most).tolist()
    return found
