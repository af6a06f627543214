"""Measures doubtful labels, novelty, coverage and reasons, and what they add to training.

    pip install lightgbm
    python benchmarks/trust.py --flowers flowers --grocery grocery/test \\
        --adult adult.csv --housing housing.csv --out trust

`flowers` holds train/ and test/. adult.csv has no header, and its last column is the class. Each
part whose data is given runs, unless `--parts` names some. Runs are kept in `--out`, and reused.
"""

import argparse
import contextlib
import itertools
import logging
import math
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

import keras_highway
from keras_highway import predict_frame
from keras_highway.estimators import ZLinClassifier, ZLinRegressor
from keras_highway.inference.predictor import Predictor
from keras_highway.inference.trust.statistics import Statistics
from keras_highway.training import model_card, runner
from keras_highway.training.stages.held_out import Examiner
from keras_highway.zoo import loading

CHANGED, NOVEL, COVERAGE, PRICE = 0.05, 0.95, 0.9, "median_house_value"
PATCH_MODELS: dict[str, dict[str, Any]] = {
    "hwcc19": {"width": 0.25, "epochs": 6, "batch_size": 32},
    "mlp": {"units": 64, "depth": 1, "epochs": 20, "batch_size": 32, "whiten": False},
    "mobilenet_v4": {"weights": "imagenet", "epochs": 0, "image_size": 84},
    "vit_small": {"weights": "dinov2", "epochs": 0, "image_size": 84},
}


@contextlib.contextmanager
def overhead(name: str) -> Iterator[None]:
    """Print how much the statistics and the model card add to the training in this block."""
    spent: list[float] = []

    def timed(function: Any) -> Any:
        def call(*arguments: Any) -> Any:
            started, result = time.process_time(), function(*arguments)
            spent.append(time.process_time() - started)
            return result

        return call

    with contextlib.ExitStack() as stack:
        for owner, key in {Examiner: "statistics", runner: "_stamp", model_card: "render"}.items():
            stack.enter_context(mock.patch.object(owner, key, timed(getattr(owner, key))))
        started = time.process_time()
        yield
    seconds = time.process_time() - started
    print(f"  {name}: {seconds:.1f} CPU s, with {sum(spent) / (seconds - sum(spent)):.1%} added")


def trained(out: Path, model: str, data: Any, **settings: Any) -> Path:
    if not (out / "metrics.json").exists():
        with overhead(out.name):
            keras_highway.train(model, data, out, **settings)
    return out


def small_fits(arguments: argparse.Namespace) -> None:
    """Time the shortest training that there is, where a fixed cost shows most."""
    homes = pd.read_csv(arguments.housing).sample(500, random_state=0)
    adults = pd.read_csv(arguments.adult, header=None).sample(500, random_state=0)
    for kind, x, target in ((ZLinRegressor, homes, PRICE), (ZLinClassifier, adults, 14)):
        y = x.pop(target)
        kind(random_state=0).fit(x, y)
        with overhead(f"{kind.__name__}, 3 fits of 500 rows"):
            for seed in range(3):
                kind(random_state=seed).fit(x, y)


def changed(labels: np.ndarray, seed: int) -> np.ndarray:
    """Give a random twentieth of the examples another class."""
    random, (names, codes) = np.random.default_rng(seed), np.unique(labels, return_inverse=True)
    chosen = random.choice(len(codes), round(CHANGED * len(codes)), replace=False)
    codes[chosen] += random.integers(1, len(names), len(chosen))
    return names[codes % len(names)]


def report_suspects(run: Path, data: Path, wrong: set[Any]) -> None:
    keras_highway.analysis.inspect(run, data, run / "report", include_training=True)
    suspects = pd.read_csv(run / "report/doubtful_labels.csv")["input"][: len(wrong)]
    print(
        f"  {suspects.isin(wrong).sum()} of {len(wrong)} changed labels are among as many suspects"
    )


def flower_labels(arguments: argparse.Namespace) -> None:
    for seed in range(arguments.seeds):
        random, folder = np.random.default_rng(seed), arguments.out / f"changed-{seed}"
        classes = sorted((arguments.flowers / "train").iterdir())
        files = [x for each in classes for x in random.permutation(sorted(each.iterdir()))[:100]]
        labels, wrong = changed(np.array([file.parent.name for file in files]), seed), set()
        for file, label in zip(files, labels, strict=True):
            (folder / label).mkdir(parents=True, exist_ok=True)
            copy = shutil.copy(file, folder / label)
            wrong |= {copy} if label != file.parent.name else set()
        run = trained(
            arguments.out / f"changed-run-{seed}",
            "mobilenet_v4",
            folder,
            weights="imagenet",
            epochs=0,
            image_size=128,
        )
        report_suspects(run, folder, wrong)


def adult_labels(arguments: argparse.Namespace) -> None:
    frame = pd.read_csv(arguments.adult, header=None).add_prefix("column")
    truth = frame.pop(frame.columns[-1]).to_numpy(str)
    frame.assign(income=(labels := changed(truth, 0))).to_csv(
        path := arguments.out / "adult.csv", index=False
    )
    run = trained(arguments.out / "adult", "zlin_table", path, target="income")
    report_suspects(run, path, set(np.flatnonzero(labels != truth) + 1))


def flower_novelty(arguments: argparse.Namespace) -> None:
    run = trained(
        arguments.out / "flowers",
        "vit_small",
        arguments.flowers / "train",
        weights="dinov2",
        epochs=0,
        head_folds=5,
        validation=0,
    )
    for name, folder in (
        ("Flowers' test set", arguments.flowers / "test"),
        ("Grocery", arguments.grocery),
    ):
        novelty = predict_frame(run, folder, novelty=True)["novelty"]
        print(f"  {name}: {(novelty >= NOVEL).mean():.1%} of {len(novelty):,} flagged")


def houses(arguments: argparse.Namespace) -> Iterator[tuple[Path, pd.DataFrame, pd.DataFrame]]:
    """Yield a run for each seed, with its training rows and its test rows, which are a fifth."""
    for seed in range(arguments.seeds):
        frame = pd.read_csv(arguments.housing).sample(frac=1, random_state=seed)
        train, test = frame[len(frame) // 5 :], frame[: len(frame) // 5]
        out = arguments.out / f"housing-{seed}"
        yield trained(out, "zlin_table", train, target=PRICE, task="regression"), train, test


def housing_coverage(arguments: argparse.Namespace) -> None:
    from lightgbm import LGBMRegressor

    for run, train, test in houses(arguments):
        found = predict_frame(run, test, coverage=COVERAGE)
        covered = test[PRICE].between(found["low"], found["high"])
        fifths = covered.groupby(pd.qcut(found["value"], 5), observed=True).mean()
        x = pd.concat([train, test]).astype({"ocean_proximity": "category"})
        y, fit = x.pop(PRICE), len(train) * 9 // 10
        rival = LGBMRegressor(verbose=-1, n_jobs=0).fit(x[:fit], y[:fit])
        held, errors = np.split(
            np.abs(rival.predict(x[fit:]) - y[fit:].to_numpy()), [len(train) - fit]
        )
        half = np.sort(held)[math.ceil(COVERAGE * (len(held) + 1)) - 1]
        print(
            f"  covered {covered.mean():.1%}, by fifth {' '.join(map('{:.1%}'.format, fifths))}, "
            f"width {(found['high'] - found['low']).mean():,.0f}; "
            f"LightGBM covered {(errors <= half).mean():.1%}, width {2 * half:,.0f}"
        )


def housing_novelty(arguments: argparse.Namespace) -> None:
    run, _, test = next(houses(arguments))
    model = loading.load(run)

    def flagged(rows: pd.DataFrame) -> str:
        return f"{(predict_frame(model, rows, novelty=True)['novelty'] >= NOVEL).mean():.1%}"

    print(f"  as they are: {flagged(test)} flagged")
    for name in test.drop(columns=PRICE).select_dtypes("number"):
        found = (
            f"×{x:g} {flagged(test.assign(**{name: test[name] * x}))}"
            for x in (1000, 10, 0.1, 0.001)
        )
        print(f"  {name}: {', '.join(found)}")


def housing_contributions(arguments: argparse.Namespace) -> None:
    """Compare with Shapley's definition, on a model that has one more column, of pure noise."""
    frame = pd.read_csv(arguments.housing).dropna().sample(5000, random_state=0)
    frame["noise"] = np.random.default_rng(0).normal(size=len(frame))
    for columns in (
        ["longitude", "latitude", "median_income", "population"],
        frame.select_dtypes("number").columns,
    ):
        rows = frame[list(dict.fromkeys([*columns, "noise", PRICE]))]
        count = rows.shape[1] - 1
        run = trained(
            arguments.out / f"noise-{count}",
            "zlin_table",
            rows[30:],
            target=PRICE,
            task="regression",
        )
        rows, spec = rows[:30].drop(columns=PRICE), loading.describe(run)
        found = (
            predict_frame(spec.model, rows, explain=True).filter(like="contribution_").to_numpy()
        )
        background: Any = Statistics.of(spec, "explain").table
        subsets, predictor = (
            np.array(list(itertools.product([0, 1], repeat=count))),
            Predictor(spec),
        )
        exact = np.zeros_like(found)
        for values, row in zip(exact, rows.to_numpy("float32"), strict=True):
            mixed = np.where(subsets[:, None], row, background.background)
            worth = predictor(np.concatenate(mixed)).reshape(len(subsets), -1).mean(1, "float64")
            for column, lacks in enumerate(subsets.T == 0):
                ways = [count * math.comb(count - 1, size) for size in subsets[lacks].sum(axis=1)]
                values[column] = np.sum((worth[~lacks] - worth[lacks]) / ways)
        sizes = np.abs(found).mean(axis=0)
        print(
            f"  {count} columns: off by {np.abs(found - exact).sum() / np.abs(exact).sum():.2%} of "
            f"the exact values' size; noise gets {sizes[-1] / sizes.sum():.1%} of the total"
        )


def heat_maps(arguments: argparse.Namespace) -> None:
    """Put red stripes, blue checks or nothing anywhere on a grey flower. The patch is the class.

    Without the third class, a model may know one patch only by the other's absence. The patches
    differ in more than colour, to which DINOv2 is nearly blind.
    """
    random, side, size = np.random.default_rng(0), 56, 14
    files = random.permutation(sorted((arguments.flowers / "train").glob("*/*.jpg")))[:420]
    x = np.stack([Image.open(f).convert("L").convert("RGB").resize((side, side)) for f in files])
    y, corners = np.arange(len(x)) % 3, random.integers(side - size + 1, size=(len(x), 2))
    down, across = np.indices((size, size, 1))[:2] // 2
    patches = np.where(down % 2, 255, [255, 0, 0]), np.where((down + across) % 2, 0, [0, 0, 255])
    for index in (patched := np.flatnonzero(y < 2)):
        top, left = corners[index]
        x[index, top : top + size, left : left + size] = patches[y[index]]
    test = patched[:20]
    for name, settings in PATCH_MODELS.items():
        run = trained(arguments.out / f"patch-{name}", name, (x[30:], y[30:]), **settings)
        found = predict_frame(run, x[test], explain=True)
        hottest = [
            (np.argwhere(h >= h.max() - np.ptp(h) / 10).mean(axis=0) + 0.5) * side / len(h)
            for h in found["heat_map"]
        ]
        inside = (np.abs(hottest - corners[test] - size / 2) <= size / 2).all(axis=1)
        right = found["label"].astype(int) == y[test]
        print(f"  {name}: {right.sum()} of 20 right; hottest on the patch in {inside.sum()}")


PARTS = {
    flower_labels: ["flowers"],
    adult_labels: ["adult"],
    flower_novelty: ["flowers", "grocery"],
    housing_novelty: ["housing"],
    housing_coverage: ["housing"],
    housing_contributions: ["housing"],
    heat_maps: ["flowers"],
    small_fits: ["adult", "housing"],
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("flowers", "grocery", "adult", "housing"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=[part.__name__ for part in PARTS])
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    logging.getLogger("keras_highway").setLevel(logging.ERROR)
    for part, needs in PARTS.items():
        is_asked = not arguments.parts or part.__name__ in arguments.parts
        if is_asked and all(getattr(arguments, name) for name in needs):
            print(part.__name__, flush=True)
            part(arguments)


if __name__ == "__main__":
    main()
