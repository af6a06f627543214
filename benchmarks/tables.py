"""`zlin_table` beside default CatBoost, LightGBM and RealMLP, on any tables.

    pip install catboost lightgbm pytabkit
    python benchmarks/tables.py --folder DIR rule
    python benchmarks/tables.py orders.csv,target=status houses.csv,target=price,task=regression

A table is a path, then any options of the reader as `,KEY=VALUE`; `+` joins the values of a list,
as in `exclude=tip+total`. `--folder` adds the 21 public tables of docs/results.md, and `rule` is a
made-up table whose class is an exact rule on 3 of its 25 columns.

Every tool gets the same columns, the same splits, each with a fifth of the rows for the test, and
one thread. The error is 1 - AUC for two classes, the log loss for more, and the RMSE for
regression. The CPU seconds are those of fitting, from the columns as the reader gives them.
Each fit is appended to `--results`, and a fit that is there already is not run again.
"""

import argparse
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from keras_highway import _settings
from keras_highway.data import sources
from keras_highway.data.options import SourceOptions
from keras_highway.estimators import ZLinClassifier, ZLinRegressor

OURS, RIVAL = "zlin_table", "CatBoost"
PUBLIC = {
    "adult-train.csv": ",target=14",
    "bank-additional.csv": ",target=y",
    "german.csv": ",target=20",
    "higgs-train.csv": ",target=label",
    "housing.csv": ",target=median_house_value,task=regression",
    "taxis.csv": ",target=payment,exclude=tip+total",
    "winequality-white.csv": ",target=11",
}
OPENML = (
    "blood-transfusion-service-center climate-model-simulation-crashes credit-approval "
    "electricity first-order-theorem-proving kc1 kr-vs-kp mozilla4 page-blocks pc3 pendigits "
    "satimage vehicle yeast"
)
"""Each is a NAME.csv.gz whose last column is the class."""
THREADS = 1
Fit = Callable[[pd.DataFrame, np.ndarray, bool, int], Callable[[pd.DataFrame], np.ndarray]]


def predictions_of(model: Any, regression: bool) -> Callable[[pd.DataFrame], np.ndarray]:
    return model.predict if regression else model.predict_proba


def zlin_table(x: pd.DataFrame, y: np.ndarray, regression: bool, seed: int) -> Any:
    model = (ZLinRegressor if regression else ZLinClassifier)(random_state=seed)
    return predictions_of(model.fit(x, y), regression)


def catboost(x: pd.DataFrame, y: np.ndarray, regression: bool, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    words = list(x.select_dtypes("category"))

    def coded(x: pd.DataFrame) -> pd.DataFrame:  # It takes no missing category.
        return x.assign(**{name: x[name].cat.codes for name in words})

    model = (CatBoostRegressor if regression else CatBoostClassifier)(
        random_seed=seed, thread_count=THREADS, verbose=0, allow_writing_files=False
    )
    model.fit(coded(x), y, cat_features=words)
    return lambda x: predictions_of(model, regression)(coded(x))


def lightgbm(x: pd.DataFrame, y: np.ndarray, regression: bool, seed: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if regression else LGBMClassifier
    return predictions_of(kind(random_state=seed, verbose=-1, n_jobs=THREADS).fit(x, y), regression)


def realmlp(x: pd.DataFrame, y: np.ndarray, regression: bool, seed: int) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    medians = x.median(numeric_only=True)  # It takes no missing number.
    kind = RealMLP_TD_Regressor if regression else RealMLP_TD_Classifier
    # Its default stops on accuracy; its authors advise these two for AUC and log loss.
    options = {} if regression else {"val_metric_name": "cross_entropy", "use_ls": False}
    model = kind(random_state=seed, n_threads=THREADS, device="cpu", **options)
    model.fit(x.fillna(medians), y)
    return lambda x: predictions_of(model, regression)(x.fillna(medians))


TOOLS: dict[str, Fit] = {OURS: zlin_table, RIVAL: catboost, "LightGBM": lightgbm}
TOOLS["RealMLP"] = realmlp


def public_tables(folder: Path) -> list[str]:
    tables = [f"{next(folder.rglob(name))}{options}" for name, options in PUBLIC.items()]
    for path in (next(folder.rglob(f"{name}.csv.gz")) for name in OPENML.split()):
        tables.append(f"{path},target={pd.read_csv(path, nrows=0).columns[-1]}")
    return tables


def rule() -> tuple[pd.DataFrame, np.ndarray, str]:
    x = np.random.default_rng(0).standard_normal((5000, 25))
    y = ((x[:, 3] > 0.3) & (x[:, 11] < 0.8)) | (x[:, 19] < -1)
    return pd.DataFrame(x).add_prefix("x"), y.astype(int), "1 - accuracy"


def read(table: str) -> tuple[pd.DataFrame, np.ndarray, str]:
    """Return the features, the targets and the name of the error."""
    if table == "rule":
        return rule()
    path, *pairs = table.split(",")
    settings: dict[str, Any] = {"validation": 0, "split_by": "position"}  # Every row and column.
    for key, _, value in (pair.partition("=") for pair in pairs):
        words = {"true": True, "false": False}
        settings[key] = value.split("+") if "+" in value else words.get(value, value)
    data = sources.load(path, None, _settings.updated(SourceOptions(), settings))
    rows, y = next(data.train.batches(len(data.train)))
    if y.ndim == 2 and (y.shape[1] > 1 or data.task.name != "regression"):
        raise SystemExit(f"{path}: LightGBM takes one target; give one")
    features = {
        f"x{i}": values
        if column.categories is None
        else pd.Categorical.from_codes(values.astype(int) - 1, column.categories)
        for i, (column, values) in enumerate(zip(data.columns, rows.T, strict=True))
    }
    score = "RMSE" if y.ndim == 2 else "1 - AUC" if len(data.task.names) == 2 else "log loss"
    return pd.DataFrame(features), y.ravel(), score


def divide(x: pd.DataFrame, y: np.ndarray, score: str, seed: int) -> tuple[Any, ...]:
    """Return the training rows and targets, and then the test's."""
    stratified = score != "RMSE" and np.bincount(y).min() > 1
    x, x_test, y, y_test = train_test_split(
        x, y, test_size=0.2, random_state=seed, stratify=y if stratified else None
    )
    hashes = [pd.util.hash_pandas_object(part, index=False).to_numpy() for part in (x, x_test)]
    new = ~np.isin(hashes[1], hashes[0])  # A copy of a training row would reward memorising.
    return x, y, x_test[new], y_test[new]


def error(score: str, y: np.ndarray, predicted: np.ndarray) -> float:
    if score == "RMSE":
        return float(metrics.root_mean_squared_error(y, predicted))
    if score == "log loss":
        return float(metrics.log_loss(y, predicted, labels=range(predicted.shape[1])))
    if score == "1 - AUC":
        return float(1 - metrics.roc_auc_score(y, predicted[:, 1]))
    return float(1 - metrics.accuracy_score(y, predicted.argmax(axis=1)))


def measure(tool: str, x: pd.DataFrame, y: np.ndarray, score: str, seed: int) -> dict[str, float]:
    x, y, x_test, y_test = divide(x, y, score, seed)
    start = time.process_time()
    predict = TOOLS[tool](x, y, score == "RMSE", seed)
    seconds = time.process_time() - start
    return {"error": error(score, y_test, predict(x_test)), "cpu_seconds": seconds}


def summary(results: pd.DataFrame) -> str:
    """Return a Markdown table of the means over the splits, and ours against each other tool."""
    tools = [tool for tool in TOOLS if tool in set(results["tool"])]
    header = ["table", "rows", "error", *tools, "CPU seconds"]
    lines = [header, ["---"] * len(header)]
    for (table, rows, score), own in results.groupby(["table", "rows", "score"], sort=False):
        means = own.groupby("tool")[["error", "cpu_seconds"]].mean().reindex(tools)
        errors = [f"{e:,.0f}" if e >= 1000 else f"{e:.4f}" for e in means["error"]]
        seconds = " / ".join(f"{t:.1f}" for t in means["cpu_seconds"])
        lines.append([table, f"{rows:,}", score, *errors, seconds])
    text = "\n".join(f"| {' | '.join(cells)} |".replace("nan", "–") for cells in lines) + "\n"
    fits = results[results["table"] != "rule"].set_index(["tool", "table", "split"])
    for tool in tools[1:] if OURS in tools and len(fits) else ():
        both = fits.loc[OURS].join(fits.loc[tool].add_suffix("_other"), how="inner")
        means = both.groupby("table").mean(numeric_only=True)
        ratios = means["error"] / means["error_other"]
        time_ratio = means["cpu_seconds"].sum() / means["cpu_seconds_other"].sum()
        text += (
            f"\nAgainst {tool}, on the same splits: ahead on {(ratios < 1).sum()} of {len(ratios)};"
            f" the error is {ratios.median():.3f} times its error on the median table, and at most"
            f" {ratios.max():.2f} times ({ratios.idxmax()}); {time_ratio:.2f} times its CPU time."
        )
    return text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="PATH,KEY=VALUE")
    parser.add_argument("--folder", type=Path, help="holds the public tables, at any depth")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--results", type=Path, default=Path("tables.jsonl"))
    parser.add_argument(
        "--realmlp-rows", type=int, default=10_000, help="it gets one split of tables up to this"
    )
    arguments = parser.parse_args()
    logging.getLogger("keras_highway").setLevel(logging.WARNING)

    threadpool_limits(THREADS)

    arguments.results.touch()
    stored = map(json.loads, arguments.results.read_text().splitlines())
    done = {(fit["table"], fit["split"], fit["tool"]): fit for fit in stored}
    results = []
    for table in [
        *(public_tables(arguments.folder) if arguments.folder else ()),
        *arguments.tables,
    ]:
        x, y, score = read(table)
        name = Path(table.split(",")[0]).name.partition(".")[0]
        for seed in range(arguments.splits):
            for tool in arguments.tools:
                if tool == "RealMLP" and (seed or len(y) > arguments.realmlp_rows):
                    continue
                if not (fit := done.get((name, seed, tool))):
                    fit = {"table": name, "rows": len(y), "score": score, "split": seed}
                    fit |= {"tool": tool, **measure(tool, x, y, score, seed)}
                    with arguments.results.open("a") as file:
                        print(json.dumps(fit), file=file)
                    print(json.dumps(fit), flush=True)
                results.append(fit)
    print(f"\n{summary(pd.DataFrame(results))}")


if __name__ == "__main__":
    main()
