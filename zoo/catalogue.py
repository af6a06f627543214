"""Keeps the catalogue: files a finished run, ships its weights, and writes the table of results.

python zoo/catalogue.py add RUN... NAME --data cifar10 [--ship WEIGHTS]
python zoo/catalogue.py table
"""

import argparse
import hashlib
import json
import math
import re
import tomllib
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

import keras_highway
from keras_highway.diagnostics import plots
from keras_highway.training.config import recipe_files
from keras_highway.training.engine.progress import duration
from keras_highway.zoo import loading
from keras_highway.zoo.weights import pretrained

CATALOGUE = Path(__file__).parent
PAGE = CATALOGUE.parent / "docs" / "results.md"
PAPERS = tomllib.loads((CATALOGUE / "papers.toml").read_text(encoding="utf-8"))


def add(
    runs: Sequence[Path], name: str, data: str, ship: str | None, class_names: list[str] | None
) -> None:
    """Each of `runs` went on from the one before. `ship` names the weights, to ship them.

    `data` is the data set's TFDS name, which replaces the path of the copy that the runs read.
    """
    recipes = [tomllib.loads((run / "recipe.toml").read_text(encoding="utf-8")) for run in runs]
    stages = [json.loads((run / "metrics.json").read_text(encoding="utf-8")) for run in runs]
    for before, recipe in zip(runs, recipes[1:], strict=False):
        if Path(recipe["weights"]).name != before.name:
            raise SystemExit(f"the run after {before} did not start from it")
    totals = ("epochs", "pretrain_epochs", "seconds")
    results = stages[-1] | {key: round(sum(stage[key] for stage in stages), 1) for key in totals}
    results["augmentation"] = dict(ChainMap(*(stage["augmentation"] for stage in stages)))
    if ship:
        if ship in pretrained.shipped(model := recipes[-1]["model"]):
            raise SystemExit(f"{model}:{ship} is shipped, and must keep its numbers")
        accuracy = _ship(runs, f"{model}-{ship}", recipes[-1]["data"], class_names)
        results |= {"weights": f"{model}:{ship}", "weights_test_accuracy": accuracy}
    (folder := CATALOGUE / name).mkdir(exist_ok=True)
    for number, recipe in enumerate(recipes, 1):
        start = f"stage{number - 1}" if number > 1 else Path(recipe["weights"]).name
        file = folder / ("recipe.toml" if number == len(runs) else f"stage{number}.toml")
        file.write_text(tomli_w.dumps(recipe | {"data": data, "weights": start}), encoding="utf-8")
    (folder / "results.json").write_text(json.dumps(results, indent=2) + "\n")
    plots.learning_curves(_history(runs).to_dict("records")).savefig(folder / "curves.png")


def _history(runs: Sequence[Path]) -> pd.DataFrame:
    history = pd.concat(pd.read_csv(run / "history.csv") for run in runs)
    history["epoch"] = history.groupby("stage").cumcount() + 1
    return history


def _ship(runs: Sequence[Path], name: str, data: str, class_names: list[str] | None) -> float:
    """Write the weights, with their kernels in float16, and return the file's test accuracy."""
    model = loading.load(runs[-1])
    arrays = {
        f"{layer.name}/{index}": array.astype("float16" if w.name == "kernel" else "float32")
        for layer in model.layers
        for index, (w, array) in enumerate(zip(layer.weights, layer.get_weights(), strict=True))
    }
    pretrained.FOLDER.mkdir(exist_ok=True)
    np.savez_compressed(path := pretrained.FOLDER / f"{name}.npz", **arrays)
    own = loading.describe(model).description
    record = {
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "input_shape": model.input_shape[1:],
        "class_names": class_names or own.class_names,
        "architecture": own.architecture,
        "licence": pretrained.Weights.licence,
    }
    path.with_suffix(".json").write_text(json.dumps(record))  # It is scored as users load it.
    record["accuracy"] = keras_highway.evaluate(name.replace("-", ":", 1), data)["accuracy"]
    path.with_suffix(".json").write_text(json.dumps(record, indent=2) + "\n")
    _history(runs).to_csv(path.with_suffix(".csv"), index=False, lineterminator="\n")
    return record["accuracy"]


def _papers(run: str, augmented: bool) -> str:
    """The paper's accuracy in the setting that is most like the run's."""
    name = PAPERS["nearest"].get(run, run)
    figures = {key: value for table in PAPERS["tables"].values() for key, value in table.items()}
    if math.isnan(figure := figures.get(name, math.nan)):
        return "none"
    unlike = augmented and not recipe_files.read(name).get("flip")
    return f"{figure:g}%" + ", not augmented" * unlike


def _row(folder: Path) -> list[Any]:
    results = json.loads((folder / "results.json").read_text())
    accuracy = results.get("weights_test_accuracy", results["test_accuracy"])
    pretraining = f"{results['pretrain_epochs']} + " if results["pretrain_epochs"] else ""
    first = next(folder.glob("stage1.toml"), folder / "recipe.toml")
    recipe = tomllib.loads(first.read_text(encoding="utf-8"))
    start = ", **from trained weights**" if recipe["weights"] else ""
    return [
        f"[{folder.name}](../zoo/{folder.name}/README.md)",
        f"**{accuracy:.2%}**",
        _papers(folder.name, bool(results["augmentation"])),
        ", ".join(results["augmentation"]) or "none",
        f"{pretraining}{results['epochs']}{start}",
        results["hardware"],
        duration(results["seconds"]),
        f"`{results['weights']}`" if "weights" in results else "",
    ]


def page() -> str:
    """docs/results.md, with its generated part brought up to date."""
    header = ["run", "test accuracy", "the paper's", "augmentation", "epochs", "hardware", "time"]
    rows = [[*header, "shipped as"], ["---"] * 8]
    rows += [_row(path.parent) for path in sorted(CATALOGUE.glob("*/results.json"))]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    recipes = [name for names in PAPERS["tables"].values() for name in names]
    never = sum(not (CATALOGUE / name).exists() for name in recipes)
    part = (
        f"\n{table}\n\nOf the papers' {len(recipes)} recipes, **{never} have never been run** to "
        "their end. [`python zoo/reproduce.py`](#reproducing-the-papers) runs them.\n"
    )
    generated = r"(?s)(?<=<!-- generated by zoo/catalogue.py -->).*(?=<!-- end -->)"
    return re.sub(generated, lambda _: part, PAGE.read_text(encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("table")
    adding = commands.add_parser("add")
    adding.add_argument("runs", type=Path, nargs="+", help="a run, or its stages in order")
    adding.add_argument("name")
    adding.add_argument("--data", required=True, help="the data set's TFDS name")
    adding.add_argument("--ship", metavar="WEIGHTS", help="put them in the package, by this name")
    adding.add_argument("--class-names", nargs="+", help="to ship, if the run had only numbers")
    arguments = parser.parse_args()
    if arguments.command == "add":
        add(arguments.runs, arguments.name, arguments.data, arguments.ship, arguments.class_names)
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
