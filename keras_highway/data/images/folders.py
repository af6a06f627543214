"""Folders of image files, with a folder for each class."""

import collections
import functools
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_highway._text import warn
from keras_highway.data import labels
from keras_highway.data.images import files, layout
from keras_highway.data.parts import Parts
from keras_highway.errors import UserError

_UNREAD = (
    "heic",
    "heif",
    "hif",
    "jxl",
    "jp2",
    "dng",
    "cr2",
    "cr3",
    "nef",
    "arw",
    "raf",
    "psd",
    "dcm",
)
"""Suffixes of pictures that cannot be read, as opposed to files that are no pictures."""


class FolderPart(files.FilesPart):
    def __init__(self, folder: Path) -> None:
        self.name, self.paths = str(folder), []
        skipped: list[str] = []
        names, sizes = [], []
        for entry in files.entries(folder):
            others: list[str] = []
            found = files.image_files(entry.path, others) if files.is_folder(entry) else []
            _check_formats(entry.path, others, len(found))
            skipped += others
            if found:
                # macOS writes an accent as a character of its own; other systems do not.
                names.append(unicodedata.normalize("NFC", entry.name))
                sizes.append(len(found))
                self.paths += found
            else:
                skipped.append(entry.path)
        files.note_skipped(folder, skipped)
        if not self.paths:
            raise UserError(
                f"{folder} has no images in class folders; put each class's PNG or JPEG files in "
                f"a folder of its own, such as {folder / 'cat' / '1.jpg'}, or list the files and "
                "their labels in a CSV file and give that, with images=COLUMN"
            )
        self.labels = labels.from_names(names, np.repeat(np.arange(len(names)), sizes))


def find(folder: Path) -> Parts:
    splits = layout.splits(folder)
    return {split: functools.partial(FolderPart, path) for split, path in splits.items()}


def _check_formats(folder: str, skipped: Sequence[str], readable: int) -> None:
    suffixes = (Path(path).suffix[1:].lower() for path in skipped if Path(path).name[0] != ".")
    if not (unread := collections.Counter(suffix for suffix in suffixes if suffix in _UNREAD)):
        return
    cause = f"{unread.total():,} {' and '.join(unread).upper()} files, which cannot be read"
    if not readable:
        raise UserError(f"the class {folder} holds only {cause}; convert them to JPEG or PNG")
    warn(f"the class {folder} holds {cause}; convert them to JPEG or PNG to use them")
