"""How far a metric may be from its value on all the data that the examples stand for."""

import numpy as np

from keras_highway.tasks import Task
from keras_highway.tasks.task import LOWER_IS_BETTER

_Z = 1.96
_RESAMPLES, _MOST_DRAWN = 60, 2000


def intervals(task: Task, outcomes: np.ndarray) -> dict[str, list[float]]:
    """Return a 95% interval for each metric that is defined, if the examples are independent.

    It is Wilson's for accuracy, and otherwise comes from the bootstrap's standard error.
    """
    count, metrics, found = len(outcomes), task.compute_metrics(outcomes), {}
    random, drawn = np.random.default_rng(0), min(count, _MOST_DRAWN)
    resampled = [task.compute_metrics(random.choice(outcomes, drawn)) for _ in range(_RESAMPLES)]
    for name in (name for name in task.metrics if metrics.get(name) is not None):
        centre, values = metrics[name], [x[name] for x in resampled if x[name] is not None]
        half = _Z * np.std(values or [0]) * (drawn / count) ** 0.5
        if name == "accuracy":
            pull = _Z**2 / count
            half = (pull * centre * (1 - centre) + pull**2 / 4) ** 0.5 / (1 + pull)
            centre = (centre + pull / 2) / (1 + pull)
        least, most = -np.inf if name == "r2" else 0, np.inf if name in LOWER_IS_BETTER else 1
        found[name] = np.clip([centre - half, centre + half], least, most).tolist()
    return found
