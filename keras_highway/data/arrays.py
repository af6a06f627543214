"""Sources that are arrays: NumPy's own, `.npz` and IDX files, and a `tf.data.Dataset`."""

import functools
import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_highway.data import labels, storage, targets
from keras_highway.data.dataset import Form, Indexed, Split
from keras_highway.data.images import conversion
from keras_highway.data.images.records import reading
from keras_highway.data.labels import Targets
from keras_highway.data.parts import Part, Parts
from keras_highway.data.splitting import digests, links
from keras_highway.errors import UserError

_NPZ_KEYS = {
    "train": ("_train", ""),
    "validation": ("_val", "_valid", "_validation"),
    "test": ("_test",),
}
_IDX_NAME = re.compile(r"(?!\.).*?(train|t10k|test)[-_.](images|labels)[-_.]idx\d[-_.]\w+(\.gz)?")
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class ArrayPart(Part):
    """Examples of one shape, as `examples` or `storage.collect` gives them."""

    def __init__(self, name: str, inputs: Any, labels: Targets) -> None:
        if len(inputs) != len(labels):
            raise UserError(
                f"{name} has {len(inputs):,} examples and {len(labels):,} labels; give one each"
            )
        self.name, self.inputs, self.labels = name, inputs, labels
        self.shape = inputs.shape[1:]

    def read(self, rows: np.ndarray, labels: np.ndarray, form: Form) -> Split:
        if self.shape == form.shape:
            return Indexed(self.inputs, labels, rows)
        chunks = storage.chunked(rows, max(self.shape, form.shape, key=math.prod))
        size = len(rows) * math.prod(form.shape) * self.inputs.dtype.itemsize
        inputs = storage.collect((in_form(self.inputs[c], form, self.name) for c in chunks), size)
        own = Indexed(self.inputs, labels, rows)
        originals = digests.of_values(own) if len(self.shape) == 3 and len(rows) else None
        return Indexed(inputs, labels[rows], np.arange(len(rows)), originals=originals)

    def find_copies(self, examples: Split, rows: np.ndarray, form: Form) -> links.Links:
        """Compare the examples before they are resized, so that every size gets one split."""
        return links.of_split(Indexed(self.inputs, np.zeros(len(self.inputs)), rows), self.shape)


def examples(values: Any, name: str) -> Any:
    """Return `values` as images (N, H, W, C) or vectors (N, D): uint8 if 8-bit, else float32."""
    array = as_array(values, name)
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3, 4) or not array.size:
        raise UserError(
            f"{name} has shape {array.shape} and type {array.dtype}; give numbers, as images "
            "(N, height, width[, channels]) or as vectors (N, features)"
        )
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[1] in (1, 3) and min(array.shape[2:]) > 4:
        raise UserError(
            f"{name} has shape {array.shape}, with channels first; give x.transpose(0, 2, 3, 1)"
        )
    whole = array.ndim == 4 and array.dtype.kind in "ui"
    eight_bit = whole and (array.dtype == np.uint8 or 0 <= array.min() <= array.max() <= 255)
    dtype = np.dtype("uint8" if eight_bit else "float32")
    if not isinstance(array, np.memmap):
        return _finite(array.astype(dtype, copy=False), name)
    chunks = storage.chunked(np.arange(len(array)), array.shape[1:])
    checked = (_finite(array[rows].astype(dtype), name, rows[0]) for rows in chunks)
    return storage.collect(checked, array.size * dtype.itemsize)


def in_form(batch: np.ndarray, form: Form, name: str) -> np.ndarray:
    """Reshape or resize a batch to `form`."""
    have, want = batch.shape[1:], form.shape
    if have == want or (1 in (len(have), len(want)) and math.prod(have) == math.prod(want)):
        return batch.reshape(-1, *want)
    if len(have) == len(want) == 3 and (have[2] == want[2] or {have[2], want[2]} == {1, 3}):
        return np.stack([conversion.convert(image, form) for image in batch])
    raise UserError(f"{name} has examples of shape {have}; give examples of shape {want}")


def from_python(source: Sequence[Any]) -> Parts:
    """Find the splits in `(x, y)`, or in two such pairs, as `keras.datasets` gives them."""
    if len(source) != 2:
        raise UserError("give arrays as (x, y), or as ((x, y), (x_test, y_test))")
    if all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in source) and (
        np.ndim(source[1][0]) > 1
    ):
        return {
            "train": functools.partial(_pair, "the training data", *source[0]),
            "test": functools.partial(_pair, "the test data", *source[1]),
        }
    return {"train": functools.partial(_pair, "the data", *source)}


def from_npz(path: Path) -> Parts:
    keys = npz_keys(path)

    def part(suffix: str) -> Part:
        x, y = (npz_array(path, f"{axis}{suffix}") for axis in "xy")
        found = _pair(f"{path} ({keys[f'x{suffix}']})", x, y)
        if "class_names" in keys:
            found.labels = found.labels.named(labels.text(npz_array(path, "class_names")))
        return found

    parts = {
        split: functools.partial(part, suffix)
        for split, suffixes in _NPZ_KEYS.items()
        for suffix in reversed(suffixes)
        if f"x{suffix}" in keys and f"y{suffix}" in keys
    }
    if not parts:
        raise UserError(
            f"{path} holds {labels.listed(list(keys.values())) or 'nothing'}; save x and y, or "
            "x_train, y_train, x_test and y_test"
        )
    return parts


def npz_keys(path: Path) -> dict[str, str]:
    """Return the names of a file's arrays by their lower case, since `X_train` is common too."""
    if not zipfile.is_zipfile(path):
        raise UserError(f"{path} is not a whole .npz file; write it with numpy.savez")
    with np.load(path) as file:
        return {key.lower(): key for key in file.files}


def npz_array(path: Path, key: str) -> np.ndarray:
    key = npz_keys(path)[key]
    try:
        with np.load(path) as file:
            return file[key]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"cannot read {key} in {path} ({error}); save it again, as an array of numbers or of "
            "text, not of objects"
        ) from error


def from_idx(folder: Path) -> Parts:
    """Find the splits in a folder of IDX files, as MNIST has. Any other folder has none."""
    files: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir(), reverse=True):  # A plain file replaces its .gz.
        if (match := _IDX_NAME.fullmatch(path.name)) and path.is_file():
            pair = files.setdefault("train" if match[1] == "train" else "test", {})
            if (other := pair.get(match[2])) and not other.name.startswith(path.name):
                raise UserError(f"{folder} holds both {path.name} and {other.name}; keep one set")
            pair[match[2]] = path
    for pair in files.values():
        if len(pair) == 1:
            ((kind, path),) = pair.items()
            missing = "labels" if kind == "images" else "images"
            raise UserError(f"{path} has no file of {missing} beside it; add that file")
    return {split: functools.partial(_idx_part, pair) for split, pair in files.items()}


def _idx_part(files: dict[str, Path]) -> Part:
    return _pair(str(files["images"]), _read_idx(files["images"]), _read_idx(files["labels"]))


def _read_idx(path: Path) -> np.ndarray:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read()
        dtype, rank = _IDX_TYPES[int.from_bytes(content[:3])], content[3]
        shape = np.frombuffer(content, ">u4", rank, offset=4)
        return np.frombuffer(content, dtype, offset=4 + 4 * rank).reshape(shape)
    except (KeyError, IndexError, ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is not a whole IDX file; fetch or unpack it again") from error


def from_tf_data(dataset: Any, name: str = "the tf.data.Dataset") -> ArrayPart:
    """Read a finite dataset of `(x, y)` once, so that its order no longer depends on it."""
    import tensorflow as tf

    spec = dataset.element_spec
    if not (
        isinstance(spec, tuple)
        and len(spec) == 2
        and all(isinstance(item, tf.TensorSpec) for item in spec)
    ):
        raise UserError(f"{name} must give pairs of tensors (x, y); use .map to make them")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError(f"{name} never ends; leave out .repeat()")
    with reading(name):
        first = next(iter(dataset.take(1).as_numpy_iterator()), None)
    if first is None:
        raise UserError(f"{name} is empty; give one with examples")
    class_names = getattr(dataset, "class_names", None)  # As image_dataset_from_directory sets it.
    if not _is_batch(np.asarray(first[0]), np.asarray(first[1]), spec[1].shape):
        dataset = dataset.batch(min(256, storage.chunk_rows(np.shape(first[0]))))
    inputs, values = drain(dataset, name)
    return ArrayPart(name, inputs, targets.from_array(values, name).named(class_names))


def drain(batches: Any, name: str) -> tuple[Any, np.ndarray]:
    """Read all the examples and labels of a batched `tf.data.Dataset`."""
    found = []

    def chunks() -> Iterator[np.ndarray]:
        shapes = set()
        for x, y in batches.prefetch(2).as_numpy_iterator():
            shapes.add(x.shape[1:])
            if len(shapes) > 1:
                raise UserError(f"{name} gives examples of shapes {sorted(shapes)}; resize them")
            found.append(y)
            # Wider integers become floats, or their type could change from batch to batch.
            wide = x.dtype.kind in "iu" and x.dtype != np.uint8
            yield examples(x.astype("float32") if wide else x, name)

    with reading(name):
        return storage.collect(chunks()), np.concatenate(found)


def _is_batch(x: np.ndarray, y: np.ndarray, label_shape: Any) -> bool:
    """Return whether `(x, y)` is a batch. One example's label is a scalar or has a fixed size."""
    if y.ndim != 1 or x.ndim in (1, 4):
        return y.ndim > 1 or x.ndim == 4
    if len(x) != len(y):
        return False
    one_hot = y.dtype.kind in "uif" and np.isin(y, (0, 1)).all() and y.sum() == 1
    return not (one_hot and label_shape.is_fully_defined() and x.shape[-1] in (1, 3))


def _pair(name: str, x: Any, y: Any) -> ArrayPart:
    inputs = examples(x, name)
    values, names = np.atleast_1d(as_array(y, name)), getattr(y, "columns", None)
    return ArrayPart(name, inputs, targets.from_array(values, name, names))


def as_array(values: Any, name: str) -> np.ndarray:
    try:
        return values if isinstance(values, np.memmap) else np.asarray(values)
    except ValueError as error:
        raise UserError(f"{name} has examples of several shapes; give them all one") from error


def _finite(array: np.ndarray, name: str, start: int = 0) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        row = start + np.isfinite(array).reshape(len(array), -1).all(1).argmin()
        raise UserError(f"example {row} of {name} holds NaN or infinity; replace or remove it")
    return array
