"""How fast `zlin_table` fits and predicts, on a made-up table of 50 columns.

    python benchmarks/table_speed.py small      # later fits of 500 rows by 20, and one row
    python benchmarks/table_speed.py rate       # training's share of the CPU's matrix rate
    python benchmarks/table_speed.py million    # time, memory and error, beside default LightGBM

The first two use one thread. The class depends on 20 of the columns, through thresholds, products
and a sum, and has noise.
"""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from keras_highway.diagnostics import cost
from keras_highway.estimators import ZLinClassifier


def table(rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(seed)
    x = random.standard_normal((50, rows), "float32")
    logits = 2.0 * ((x[0] > 0.5) & (x[1] < 0)) - 1.5 * (x[2] < -1) + (x[3] > 0) * x[4]
    logits += x[5] * x[6] + np.sin(2 * x[7]) + np.abs(x[8] - x[9]) - 1 + x[10:20].sum(axis=0) / 4
    x[::5] = np.exp(x[::5])
    return pd.DataFrame(x.T).add_prefix("x"), logits > random.logistic(size=rows)


def cpu_seconds(call: Callable[[], object], times: int) -> list[float]:
    found = []
    for _ in range(times):
        start = time.process_time()
        call()
        found.append(time.process_time() - start)
    return found


def small() -> None:
    x, y = table(500)
    x, model = x.iloc[:, :20], ZLinClassifier(random_state=np.random.RandomState(0))
    first, *later = cpu_seconds(lambda: model.fit(x, y), 6)
    print(f"first fit: {first:.2f} s; median of 5 later ones: {statistics.median(later):.2f} s")
    row = x[:1]
    seconds = statistics.median(cpu_seconds(lambda: model.predict_proba(row), 200))
    print(f"one row of a DataFrame: {1000 * seconds:.2f} ms")


def rate() -> None:
    """Count three products for each of the model's, over whole epochs with their validation."""
    left, right = np.ones((1000, 1000), "float32"), np.ones((1000, 4000), "float32")
    peak = 4e9 / min(cpu_seconds(lambda: left @ right, 5))
    x, y = table(20_000)
    models = [ZLinClassifier(epochs=epochs, patience=0) for epochs in (1, 1, 6)]
    _, short, long = (cpu_seconds(lambda m=m: m.fit(x, y), 1)[0] for m in models)
    speed = 5 * len(x) / (long - short)
    share = speed * 3 * cost.multiply_adds(models[0].model_) / peak
    print(f"{speed:,.0f} rows a second: {share:.0%} of {2 * peak / 1e9:.0f} GFLOP/s")


def million() -> None:
    from lightgbm import LGBMClassifier

    (x, y), (x_test, y_test) = table(1_000_000), table(100_000, seed=1)
    for model in (ZLinClassifier(random_state=0), LGBMClassifier(verbose=-1)):
        start = time.perf_counter()
        (cpu,) = cpu_seconds(lambda model=model: model.fit(x, y), 1)
        wall, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        error = 1 - roc_auc_score(y_test, model.predict_proba(x_test)[:, 1])
        print(
            f"{type(model).__name__}: 1 - AUC {error:.4f}, {wall:.0f} s, {cpu:.0f} CPU s, peak so "
            f"far {peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f} GB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    runs = {run.__name__: run for run in (small, rate, million)}
    parser.add_argument("runs", nargs="+", choices=runs)
    for name in parser.parse_args().runs:
        with threadpool_limits(None if name == "million" else 1):
            runs[name]()


if __name__ == "__main__":
    main()
