"""Tests one claim of the papers: equal budgets, three seeds, validation data only.

    python benchmarks/claims.py blocks --out runs/blocks

It leaves `runs.csv`, with every epoch of every run, and `figure.png`, and prints a table. A killed
command resumes. Claims that are not searches can be shared by several processes with one `--out`.
"""

import argparse
import csv
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from keras_highway import tuning
from keras_highway.cli import _options
from keras_highway.errors import UserError
from keras_highway.training import runner
from keras_highway.training.engine.session import Diverged
from keras_highway.training.plan import plan
from keras_highway.training.store.cache import StageCache

FINDINGS = Path(__file__).parent.parent / "tuning" / "findings"
SEEDS = (0, 1, 2)
Settings = dict[str, Any]

SGD = {"optimizer": "sgd", "schedule": "cosine", "warmup": 0.05, "label_smoothing": 0.0}
SMALL_HIGHWAY = SGD | {
    "data": "cifar10",
    "model": "hwcc19",
    "width": 0.25,
    "image_size": 16,
    "limit": 10_000,
    "validation": 2000,
    "epochs": 4,
    "batch_size": 64,
    "learning_rate": 0.05,
    "weight_decay": 1e-4,
    "flip": True,
}
THIN = SGD | {
    "data": "fashion_mnist",
    "model": "mlp",
    "whiten": False,
    "limit": 10_000,
    "validation": 2000,
    "epochs": 5,
    "batch_size": 128,
    "learning_rate": 0.01,
    "weight_decay": 0.0,
}
THIN_BLOCKS: dict[str, Settings] = {  # A layer of each has about 5,100 weights.
    "none": {"block": "none", "units": 71},
    "highway at -2": {"block": "highway", "units": 50, "gate_bias": -2},
    "hwgc at 3": {"block": "hwgc", "units": 50, "gate_bias": 3},
    "highway": {"block": "highway", "units": 50},
    "hwgc": {"block": "hwgc", "units": 50},
}
SMALL_DENSE = SGD | {
    "data": "cifar10",
    "model": "zlin",
    "units": 500,
    "components": 200,
    "dropout": 0.1,
    "limit": 20_000,
    "validation": 2000,
    "epochs": 10,
    "batch_size": 250,
    "learning_rate": 0.02,
    "weight_decay": 0.0,
    "pretrain_epochs": 10,
    "pretrain_later_share": 0.25,
    "head_iterations": 25,
    # Z-Lin's defaults would give it advantages that its rivals lack.
    "whitening_power": 1.0,
    "calibrate": False,
    "pretrain_input_dropout": 0.2,
    "pretrain_code_dropout": 0.5,
    "pretrain_threshold": 1.0,
    "pretrain_learning_rate": 2e-3,
    "bottleneck_method": "pca",
}
RIVALS: dict[str, Settings] = {  # Each has 0.36 million weights.
    "Z-Lin": {"bottleneck": 250},
    "ReLU-Lin": {"model": "relu_lin", "bottleneck": 250},
    "ReLU": {"model": "mlp"},
    "PReLU": {"model": "mlp", "activation": "prelu"},
    "Maxout": {"model": "mlp", "activation": "maxout", "units": 330},
    "batch norm": {"model": "mlp", "activation": "batch_norm"},
}


class Claim(NamedTuple):
    """`variants` are by series and position. Without any, the claim is a search over its name."""

    shared: Settings
    variants: dict[tuple[str, Any], Settings] | None = None


CLAIMS = {
    "blocks": Claim(
        SMALL_HIGHWAY,
        {
            ("", block): {"block": block}
            for block in ("hwcc", "hwgc", "highway", "residual", "none")
        },
    ),
    "n": Claim(SMALL_HIGHWAY),
    "gates": Claim(SMALL_HIGHWAY | {"epochs": 12}, {("", "hwcc"): {}}),
    "depth": Claim(
        THIN,
        {
            (series, depth): settings | {"depth": depth}
            for depth in (10, 20, 50, 100)
            for series, settings in THIN_BLOCKS.items()
        },
    ),
    "rivals": Claim(
        SMALL_DENSE,
        {
            (series, name): settings | start
            for name, settings in RIVALS.items()
            for series, start in (("pre-trained", {}), ("random start", {"pretrain_epochs": 0}))
        },
    ),
    "bottleneck": Claim(SMALL_DENSE),
}


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def searched(name: str, settings: Settings, out: Path, workers: int) -> Iterator[Settings]:
    space = FINDINGS / name / "space.toml"
    tuning.search(out=out / "search", space=space, workers=workers, **settings)
    for trial in read(out / "search" / "trials.csv"):
        for row in read(out / "search" / "trials" / trial["trial"].zfill(3) / "history.csv"):
            yield {"series": "", "position": trial[name], "seed": trial["seed"], **row}


def trained(claim: Claim, settings: Settings, out: Path) -> Iterator[Settings]:
    """A run that diverges counts, with no figures."""
    _, data = plan(None, settings.pop("data"), settings=settings)
    data = dataclasses.replace(data, test=None)
    runs = {
        out / f"{series}-{position}-{seed}".strip("-"): (series, position, seed, own)
        for seed in SEEDS
        for (series, position), own in (claim.variants or {}).items()
    }
    for folder, (_, _, seed, own) in runs.items():
        if not (folder / "metrics.json").exists() and not (folder / "diverged").exists():
            chosen = settings | own | {"seed": seed}
            recipe, _ = plan(chosen.pop("model"), data, settings=chosen)
            try:
                runner.run(recipe, data, folder, cache=StageCache(out / "cache"))
            except Diverged:
                (folder / "diverged").touch()
            except UserError as error:
                if "another process" not in str(error) and "finished run" not in str(error):
                    raise
    for folder, (series, position, seed, _) in runs.items():
        key = {"series": series, "position": position, "seed": seed}
        if (folder / "diverged").exists():
            yield key | {"stage": "diverged"}
        elif (folder / "metrics.json").exists():
            yield from (key | row for row in read(folder / "history.csv"))
        else:
            raise SystemExit(f"another process is training {folder}, and will report")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claim", choices=CLAIMS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", help="a copy of the claim's data set, in place of TFDS")
    parser.add_argument("--workers", type=int, default=1, help="for a claim that is a search")
    _options.add_set(parser, "a setting of every run")
    arguments = parser.parse_args()
    name, out = arguments.claim, arguments.out
    claim = CLAIMS[name]
    settings = claim.shared | {"split_by": "position"} | _options.settings(arguments, "data")
    if claim.variants:
        rows = list(trained(claim, settings, out))
    else:
        rows = list(searched(name, settings, out, arguments.workers))

    rows = [row for row in rows if row["stage"] in ("fit", "diverged")]
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with (out / "runs.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)

    from claim_figures import report

    print(report(name, out))


if __name__ == "__main__":
    main()
