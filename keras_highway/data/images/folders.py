"""Folders of image files, with a folder for each class."""

import dataclasses
import functools
import hashlib
import math
import os
import time
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_highway._text import note
from keras_highway.data import labels, storage
from keras_highway.data.dataset import Batch, Indexed, Split
from keras_highway.data.images import conversion, decoding
from keras_highway.data.images.conversion import Form
from keras_highway.data.parts import Part, Parts
from keras_highway.errors import UserError

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CLUTTER = ("__MACOSX", "@eaDir", "__pycache__")
_THREADS_FROM = 8192
"""Bytes a file. Smaller ones are read mostly in Python, where threads only hinder one another."""
_SECONDS_BETWEEN_NOTES = 10


class Files:
    """Image files that an array of indices can index. They are decoded each time."""

    def __init__(self, paths: Sequence[str], form: Form) -> None:
        self.paths, self.form = paths, form
        self.shape, self.dtype = (len(paths), *form.shape), np.dtype("uint8")
        sizes = [os.path.getsize(path) for path in _sample(paths) if os.path.exists(path)]
        self._threads = sum(sizes) > _THREADS_FROM * len(sizes)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        pixels, faults = self._decode(indices)
        if faults:
            raise decoding.BrokenFiles([(self.paths[indices[i]], why) for i, why in faults.items()])
        return pixels

    def chunks(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The indices and pixels of every sound image. Broken files are named together, last."""
        faults: list[tuple[str, str]] = []
        noted = time.monotonic()
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            with decoding.without_size_warning():
                pixels, found = self._decode(rows)
            faults += [(self.paths[rows[position]], cause) for position, cause in found.items()]
            if time.monotonic() - noted > _SECONDS_BETWEEN_NOTES:
                note(f"Read {rows[-1] + 1:,} of {len(self):,} images")
                noted = time.monotonic()
            if len(found) < len(rows):
                yield np.delete(rows, list(found)), np.delete(pixels, list(found), axis=0)
            if len(faults) > decoding.MOST_NAMED:
                break
        if faults:
            raise decoding.BrokenFiles(faults)

    def _decode(self, indices: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
        return decoding.decode([self.paths[index] for index in indices], self.form, self._threads)


@dataclasses.dataclass(frozen=True, eq=False)
class Uncached(Indexed):
    """Files that are decoded again in each epoch, since the disk has no room for their pixels."""

    digest: bytes

    def batches(self, size: int, seed: int | None = None) -> Iterator[Batch]:
        return decoding.ahead(super().batches(size, seed))


class FolderPart(Part):
    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self.paths: list[str] = []
        skipped: list[str] = []
        names, sizes = [], []
        for entry in _entries(folder):
            found = image_files(entry.path, skipped) if _is_folder(entry) else []
            if found:
                # macOS writes an accent as a character of its own; other systems do not.
                names.append(unicodedata.normalize("NFC", entry.name))
                sizes.append(len(found))
                self.paths += found
            else:
                skipped.append(entry.path)
        note_skipped(folder, skipped)
        if not self.paths:
            raise UserError(
                f"{folder} has no images in class folders; put each class's PNG or JPEG files in "
                f"a folder of its own, such as {folder / 'cat' / '1.jpg'}"
            )
        self.labels = labels.from_names(names, np.repeat(np.arange(len(names)), sizes))

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return usual_shape(self.paths)

    def read(self, rows: np.ndarray, labels: np.ndarray, form: Form) -> Split:
        files = Files([self.paths[row] for row in rows], form)
        labels, rows, size = labels[rows], np.arange(len(rows)), math.prod(files.shape)
        chunks = (pixels for _, pixels in files.chunks(storage.chunk_rows(form.shape)))
        if storage.has_room(size):
            return Indexed(storage.collect(chunks, size), labels, rows)
        note(
            f"No room for {size / 1e9:.1f} GB of decoded images, so each epoch decodes them again; "
            "a TMPDIR with twice that room is faster"
        )
        digest = hashlib.blake2b(labels.tobytes())
        for chunk in chunks:
            digest.update(chunk.data)
        return Uncached(files, labels, rows, digest.digest())


def find(folder: Path) -> Parts:
    """The splits in `folder`; or, if it holds class folders, itself as the training split."""
    inside = [Path(entry.path) for entry in _entries(folder) if _is_folder(entry)]
    splits = [path for path in inside if path.name.lower() in _SPLITS]
    # A class may be called train too, but a split has folders of its own.
    labelled = [path for path in splits if any(map(_is_folder, _entries(path)))]
    if not labelled:
        return {"train": functools.partial(FolderPart, folder)}
    parts: dict[str, Path] = {}
    for path in labelled:
        if (other := parts.setdefault(_SPLITS[path.name.lower()], path)) != path:
            raise UserError(f"{folder} holds both {other.name} and {path.name}; keep one")
    if unused := [path.name for path in inside if path not in labelled]:
        note(f"Left out of {folder}, as not splits of class folders: {labels.listed(unused)}")
    return {split: functools.partial(FolderPart, path) for split, path in parts.items()}


def image_files(folder: str, skipped: list[str], above: tuple[str, ...] = ()) -> list[str]:
    """The images at any depth in `folder`, in order. All else is added to `skipped`."""
    real = os.path.realpath(folder)
    if real in above:  # A link leads back to here.
        return []
    found = []
    for entry in _entries(folder):
        if _is_folder(entry):
            found += image_files(entry.path, skipped, (*above, real))
        elif _is_image(entry):
            found.append(entry.path)
        else:
            skipped.append(entry.path)
    return found


def note_skipped(folder: str | Path, skipped: Sequence[str]) -> None:
    if skipped:
        examples = labels.listed([os.path.relpath(path, folder) for path in skipped], 3)
        note(f"Skipped {len(skipped):,} in {folder}, as neither examples nor classes: {examples}")


def usual_shape(paths: Sequence[str]) -> tuple[int, ...]:
    with decoding.without_size_warning():
        return conversion.usual_shape(_sample(paths))


def _sample(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: math.ceil(len(paths) / decoding.SAMPLED)]


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and not entry.name.startswith(".") and entry.name not in _CLUTTER


def _is_image(entry: os.DirEntry[str]) -> bool:
    named = entry.name.lower().endswith(conversion.SUFFIXES) and not entry.name.startswith(".")
    return named and (entry.is_file() or entry.is_symlink())  # A broken link is to be named.
