"""Whether the folders in a folder are classes, or splits that hold classes."""

import re
from pathlib import Path

from keras_highway._text import note, warn
from keras_highway.data import labels
from keras_highway.data.images import files
from keras_highway.errors import UserError

_WORDS = {"train": "train(ing)?", "validation": "val(id|idation)?|dev", "test": "test(ing)?"}
_PLAIN = ("train", "training", "val", "valid", "validation", "test", "testing")


def splits(folder: Path) -> dict[str, Path]:
    """The folder of class folders for each split. One without splits is itself for training."""
    inside = files.folders_in(folder)
    named = {path: split for path in inside if (split := _split(path.name))}
    classes = {path: _names(_unwrapped(path)) for path in inside}
    # A class may be called train or test_tube too. Splits hold folders, of the same names.
    chosen = [
        path
        for path in named
        if classes[path]
        and (
            path.name.lower() in _PLAIN
            or len(inside) == 1
            or any(classes[path] & classes[other] for other in named if named[other] != named[path])
        )
    ]
    if not chosen:
        _check_are_classes(folder, named, classes)
        return {"train": folder}
    # Beside `train` and `test`, a folder such as `train_old` is left out.
    plain = {named[path] for path in chosen if path.name.lower() in _PLAIN}
    chosen = [path for path in chosen if path.name.lower() in _PLAIN or named[path] not in plain]
    found: dict[str, Path] = {}
    for path in chosen:
        if (other := found.setdefault(named[path], path)) != path:
            raise UserError(f"{folder} holds both {other.name} and {path.name}; keep one")
    if unused := [path.name for path in inside if path not in chosen]:
        note(f"Left out of {folder}, as not splits of class folders: {labels.listed(unused)}")
    return {split: _unwrapped(path) for split, path in found.items()}


def _split(name: str) -> str | None:
    """The split that a name such as `seg_train`, `TestSet` or `val2017` stands for."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = [
        split
        for split, pattern in _WORDS.items()
        if any(re.fullmatch(f"({pattern})(set|data)?", word.lower()) for word in words)
    ]
    return found[0] if len(found) == 1 else None


def _unwrapped(split: Path) -> Path:
    """An archive often unpacks to `seg_train/seg_train/`."""
    inner = files.folders_in(split)
    twice = [path.name for path in inner] == [split.name] and files.folders_in(inner[0])
    return inner[0] if twice else split


def _names(folder: Path) -> set[str]:
    return {path.name for path in files.folders_in(folder)}


def _check_are_classes(folder: Path, named: dict[Path, str], classes: dict[Path, set[str]]) -> None:
    remedy = (
        "put each class in a folder of its own inside train and test, or list the files and their "
        "labels in a CSV file and give that, with images=COLUMN"
    )
    if "train" in named.values() and len(set(named.values())) > 1:
        names = labels.listed([path.name for path in named])
        if len(named) == len(classes):
            raise UserError(
                f"{folder} holds {names}, which look like splits and not classes; {remedy}"
            )
        warn(f"{names} in {folder} are taken as classes; if they are splits, {remedy}")
    elif len(classes) > 1 and len(shared := set.intersection(*classes.values())) > 1:
        warn(
            f"{labels.listed([path.name for path in classes])} in {folder} are taken as classes, "
            f"though each holds {labels.listed(sorted(shared))}; if those are the classes, call "
            "the outer folders train and test"
        )
