"""Flags that several commands share. A flag that is left out takes the library's default."""

import argparse
import tomllib
from typing import Any

SOURCE_HELP = "sample, a TFDS name, an image or IDX folder, an .npz file, or a table"
MODEL_FILE_HELP = "a .keras file, a run folder, or a pretrained name such as hwcc19:fashion_mnist"
_SHARED: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL_FILE", "help": MODEL_FILE_HELP},
    "--data": {"required": True, "metavar": "SRC", "help": SOURCE_HELP},
    "--validation-data": {"metavar": "SRC", "help": "a source to validate on"},
    "--test-data": {"metavar": "SRC", "help": "a source to report on"},
    "--target": {
        "action": "append",
        "metavar": "COLUMN",
        "help": "a table's column to predict; may be repeated",
    },
    "--task": {"help": "classification, multilabel, regression or embedding (default: inferred)"},
    "--include-training": {"action": "store_true", "help": "also score the training examples"},
    "--json": {"action": "store_true", "help": "print the results as JSON"},
}
_LISTS = ("exclude", "categorical", "numeric", "dates", "target", "missing", "class_names")
"""Setting one of these again adds to it."""


def add_shared(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, **_SHARED[name])


def add_set(parser: argparse.ArgumentParser, what: str = "an option for reading the data") -> None:
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "KEY=VALUE"}
    parser.add_argument("--set", type=assignment, help=f"{what}; may be repeated", **repeated)


def add_training(parser: argparse.ArgumentParser, folder: str) -> None:
    """Add the arguments that `train` and `tune` share."""
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a name from `list` (default: hwcc19)")
    add("--data", metavar="SRC", help=f"{SOURCE_HELP} (default: sample)")
    add("--out", required=True, metavar="DIR", help=f"the {folder} folder")
    add("--recipe", metavar="NAME|FILE", help="a name from `list --recipes`, or a TOML file")
    add("--epochs", type=int, metavar="N", help="passes over the training examples")
    add("--batch-size", type=int, metavar="N", help="examples in each step")
    add("--seed", type=int, metavar="N", help="of every random choice but the split")
    add(
        "--weights", metavar="NAME|FILE", help="fine-tune these: dinov2, imagenet, cifar10 or a run"
    )
    add("--teacher", metavar="RUN", help="learn from this model, besides the labels")
    add_shared(parser, "--target", "--task", "--validation-data")
    add_set(parser, "a recipe key, a model argument or an option for reading the data")


def settings(arguments: argparse.Namespace, *flags: str) -> dict[str, Any]:
    """Collect what `--set` gave, and those of `flags` that were given."""
    given = {flag: getattr(arguments, flag) for flag in flags}
    values: dict[str, Any] = {}
    for key, value in arguments.set:
        if key in values and key.rpartition(".")[2] in _LISTS:
            parts = (x if isinstance(x, list) else [x] for x in (values[key], value))
            value = [item for part in parts for item in part]
        values[key] = value
    return values | {key: value for key, value in given.items() if value is not None}


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Turn a command's arguments into those of the library function behind it."""
    return settings(arguments, *(k for k in vars(arguments) if k not in ("command", "set", "json")))


def assignment(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE. The value is read as TOML if it is TOML, and as text otherwise."""
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value
