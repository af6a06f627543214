"""Loads whatever a user gives as data: a `Dataset` to train on, or a `Split` for a model."""

import dataclasses
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_highway._settings import names, updated
from keras_highway._text import note, warn
from keras_highway.data import arrays, listing, shapes, storage, targets, tfds
from keras_highway.data.dataset import Dataset, Form, Indexed, Split
from keras_highway.data.images import decoding, files, folders, records
from keras_highway.data.labels import Labels, Numbers
from keras_highway.data.options import SourceOptions
from keras_highway.data.parts import Part, Parts, open_part
from keras_highway.data.splitting import seen
from keras_highway.data.table_options import TableOptions
from keras_highway.data.tables import formats
from keras_highway.data.tables import sources as tables
from keras_highway.errors import UserError, unknown
from keras_highway.graph.spec import ModelSpec
from keras_highway.tasks import Task

SAMPLE = Path(__file__).with_name("sample.npz")
_DEFAULTS = SourceOptions()
_KINDS = "sample, a TFDS name, an image or IDX folder, an .npz file, or a table"
_COLUMNS = ["target", "images", "group", "time"]
_SYNTAX = ["header", "delimiter", "decimal", "thousands", "encoding", "skip_rows", "missing"]
_SYNTAX += ["day_first", "first_year"]
AdjustForm = Callable[[Form, tuple[int, ...]], Form]


def load(
    source: Any,
    test_data: Any = None,
    options: SourceOptions = _DEFAULTS,
    spec: ModelSpec | None = None,
    settle: AdjustForm = lambda form, natural: form,
    validation_data: Any = None,
) -> Dataset:
    """Read and split `source`. `test_data` and `validation_data` replace its own such splits.

    Args:
        spec: A model that is to be trained further. Images get its shape and crop, and tables
            its columns.
        settle: Called with the examples' form and their own shape before any is decoded. It may
            return another form, or raise.
    """
    given = {"validation": validation_data, "test": test_data}
    given = {name: data for name, data in given.items() if data is not None}
    if isinstance(source, Dataset):
        if given:
            raise UserError(f"a Dataset has its own splits; leave out {min(given)}_data")
        return source
    if options.split_by == "position" and (options.group or options.time):
        raise UserError("`split_by='position'` knows no `group` or `time`; leave one of them out")
    if "validation" in given and options.validation:
        raise UserError("`validation` takes examples from the data; omit it with `validation_data`")
    if "validation" in given:
        options = dataclasses.replace(options, validation=0)

    as_table = _reads_as_table(source, options, spec if spec and spec.is_trained else None)
    if as_table:
        _warn_of_unused(options, source, as_table)
        data = _load_table(source, given, options, spec)
    else:
        data = _load_parts(source, given, options, spec, settle)
        _warn_of_unused(options, source, as_table)
    if odd := [name for name in data.task.names if name != name.encode(errors="replace").decode()]:
        raise UserError(f"the class name {odd[0]!a} is not UTF-8; rename it")

    found = data.train.targets()
    note(targets.summary(data.task, found))
    data = dataclasses.replace(data, task=data.task.fitted(found), seen=seen.record(data.train))
    if options.split_by == "position" or not data.seen:
        return data
    return seen.guarded(data, data.seen, "are also training examples")


def _load_table(
    source: Any, given: Mapping[str, Any], options: SourceOptions, spec: ModelSpec | None
) -> Dataset:
    for name, data in given.items():
        if not _reads_as_table(data, options):
            raise UserError(
                f"the {name} data is missing or not a table; give one like the training data"
            )
    options = dataclasses.replace(options, task=options.task or _task_of_numbers(spec))
    return tables.load(source, given, options, spec)


def _load_parts(
    source: Any,
    given: Mapping[str, Any],
    options: SourceOptions,
    spec: ModelSpec | None,
    settle: AdjustForm,
) -> Dataset:
    """Load images or arrays. Every label is checked before any pixel is read."""
    asked = options.task or _task_of_numbers(spec)
    parts = _find_parts(source, dataclasses.replace(options, task=asked))
    train = open_part(parts, "train")
    found = train.labels.named(options.class_names)
    if isinstance(train, folders.FolderPart) and len(train.labels.names) < 2:
        raise UserError(
            f"{train.name} has one class only, {train.labels.names[0]!r}; add more, or give the "
            "folder that holds them"
        )
    task = targets.choose_task(found, asked if found.numbers else options.task, train.name)

    opened = {"train": train}
    for name in ("validation", "test"):
        if name in given:
            opened[name] = open_part(_find_parts(given[name], options, task), name)
        elif name in parts and (name == "test" or options.validation is None):
            opened[name] = parts[name]()
    if "validation" in opened:
        options = dataclasses.replace(options, validation=0)
    codes = {name: _encode(part, task, options) for name, part in opened.items()}

    form = settle(shapes.for_training(train.shape, options, spec), train.shape)
    if isinstance(train, files.FilesPart | records.EncodedPart) and not options.image_size:
        if not spec and form.shape[:2] == train.shape[:2]:
            size = "×".join(map(str, form.shape))
            note(f"Reading images as {size}; the options image_size and channels change that")
        if isinstance(train, files.FilesPart):
            shapes.check_proportions(train.usual.size, form)

    splits: dict[str, Any] = {}
    faults: list[tuple[str, str]] = []  # One error names the broken files of all splits.
    for name, part in opened.items():
        try:
            if part is train:
                rows, splits = part.read_split(codes[name], task, form, options)
            else:
                splits[name] = part.read_all(codes[name], form)
        except decoding.BrokenFiles as broken:
            faults += broken.faults
    if faults:
        raise decoding.BrokenFiles(faults)
    return Dataset(
        splits["train"],
        splits.get("validation"),
        splits.get("test"),
        task,
        form.shape,
        _fingerprint(splits, task.names, form.shape),
        reread=lambda form, some: train.read(
            rows if some is None else rows[some], codes["train"], form
        ),
        natural_shape=train.shape,
    )


def load_for(
    spec: ModelSpec, source: Any, options: SourceOptions = _DEFAULTS, split: str = "test"
) -> Split:
    """Read labelled examples with the model's shape, crop, columns and class names.

    "test" is the source's test split, or else its own validation split, or else all of it.
    "train" and "validation" are as `load` gives them.
    """
    if split not in ("train", "validation", "test"):
        raise unknown("split", split, ["train", "validation", "test"])
    if isinstance(source, Dataset):
        return _relabel(_choose(vars(source), split), source.task, spec.task)
    as_table = _reads_as_table(source, options, spec)
    if as_table or not (spec.columns or options.images):  # A model brings its table's options.
        _warn_of_unused(options, source, as_table)
    if as_table:
        shapes.columns(spec, source)
        target = options.target or spec.description.source_options.get("target")
        options = dataclasses.replace(options, target=target, task=spec.task.name)
        if split == "test":
            return tables.test_split(spec, source, options)
        return load_for(spec, tables.load(source, {}, options, spec), split=split)

    shapes.check_takes_numbers(spec)
    parts = _find_parts(source, options, spec.task)
    if has_validation := "validation" in parts and options.validation is None:
        options = dataclasses.replace(options, validation=0)
    is_whole = split == "test" or (split == "validation" and has_validation)
    part = open_part(parts, split if is_whole else "train")
    codes, form = _encode(part, spec.task, options), shapes.for_model(spec, part.shape, options)
    if is_whole:
        return part.read_all(codes, form)
    return _choose(part.read_split(codes, spec.task, form, options)[1], split)


def options_for(spec: ModelSpec, given: Mapping[str, Any]) -> SourceOptions:
    """Return the options that the model's training table was read with, updated by `given`."""
    given = {key: value for key, value in given.items() if value is not None}
    stored = spec.description.source_options
    kept = {key: stored[key] for key in _COLUMNS + _SYNTAX if key in stored.keys() - given}
    options = updated(_DEFAULTS, kept)
    if notable := [key for key in _SYNTAX if _is_set(options, key)]:
        note(f"Reading as in training: {', '.join(f'{key}={kept[key]!r}' for key in notable)}")
    return updated(options, given, "option")


def is_table(source: Any) -> bool:
    """Return whether `source` is a table: a file, a frame or a TFDS name."""
    if not isinstance(source, str | os.PathLike):
        return formats.is_frame(source)
    if source == "sample" or not os.path.exists(source):
        return tfds.is_table(source)
    return formats.holds_table(Path(source))


def _reads_as_table(source: Any, options: SourceOptions, trained: ModelSpec | None = None) -> bool:
    """Return whether the examples are the rows of a table."""
    if options.images or not formats.is_pair(source):
        return not options.images and is_table(source)
    # A model that learnt from arrays knows no column names, so a frame of numbers is an array.
    return not (trained and not trained.columns and tables.has_only_numbers(source))


def _find_parts(source: Any, options: SourceOptions, known: Task | None = None) -> Parts:
    """Find the splits of images or arrays. `known` is the task, if it has been decided."""
    if options.images and is_table(source):
        return {"train": functools.partial(listing.ListedPart, source, options, known)}
    if isinstance(source, tuple | list):
        return arrays.from_python(source)
    if "tensorflow" in sys.modules and isinstance(source, sys.modules["tensorflow"].data.Dataset):
        return {"train": functools.partial(arrays.from_tf_data, source)}
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            f"cannot use a {type(source).__name__} as data; give (x, y), a tf.data.Dataset, "
            f"a DataFrame, {_KINDS}"
        )
    if source == "sample":
        if os.path.exists(source):
            note("Using the embedded sample; the one in this folder is ./sample")
        return arrays.from_npz(SAMPLE)
    path = Path(source)
    if os.path.isdir(source):
        classes = known.names if known else ()
        return arrays.from_idx(path) or folders.find(path, options.class_level, classes)
    if path.is_file() and path.suffix.lower() == ".npz":
        return arrays.from_npz(path)
    if path.is_file():
        raise UserError(f"{path} is not labelled data of this kind; give {_KINDS}")
    if isinstance(source, str) and tfds.could_be_name(source):
        return tfds.find(source)
    raise UserError(f"{os.fspath(source)!r} does not exist; give {_KINDS}")


def _task_of_numbers(spec: ModelSpec | None) -> str | None:
    """Return the task that numeric targets are for, if the model to be trained says so."""
    if not (spec and (task := spec.stated_task)):
        return None
    if task.targets != "classes":
        return task.name if spec.is_trained or spec.model.outputs[0].shape[-1] == 1 else None
    many = len(spec.task.names) > targets.FEW_CLASSES
    return task.name if many and all(map(str.isdecimal, spec.task.names)) else None


def _encode(part: Part, task: Task, options: SourceOptions) -> np.ndarray:
    return targets.encode(part.labels.named(options.class_names), task, part.name)


def _choose(splits: Mapping[str, Any], name: str) -> Split:
    if name == "test":
        return splits["test"] or splits["validation"] or splits["train"]
    if splits.get(name) is None:
        raise UserError("there are no validation examples; set validation above 0")
    return splits[name]


def _relabel(split: Split, own: Task, wanted: Task) -> Split:
    """Convert the targets of `split` from its `own` classes to a model's."""
    if wanted.names == own.names or not wanted.has_head:
        return split
    if not isinstance(split, Indexed):
        raise UserError("the Dataset's classes are not the model's; give the data's source instead")
    kind = Labels if own.targets == "classes" else Numbers
    encoded = targets.encode(kind(own.names, split.targets()), wanted, "the data")
    codes = np.zeros((len(split.labels), *encoded.shape[1:]), encoded.dtype)
    codes[split.rows] = encoded
    return Indexed(split.inputs, codes, split.rows)


def _warn_of_unused(options: SourceOptions, source: Any, as_table: bool) -> None:
    if options.images and is_table(source):  # A table that lists images uses both kinds.
        return
    exempt = {"task", "validation", "split_seed", "split_by", "limit"}
    exempt |= {"percent", "pixels_as_stored", "class_level"}  # Migrations set them for any source.
    exempt |= {"class_names"} if formats.is_pair(source) else set()
    for_tables = {*names(TableOptions), "images", "image_root"}
    kinds = ("tables", "images and arrays")
    for key in names(options):
        if _is_set(options, key) and key not in exempt and (key in for_tables) != as_table:
            warn(f"{key} is for {kinds[as_table]}, so it has no effect on {kinds[not as_table]}")


def _is_set(options: SourceOptions, key: str) -> bool:
    return getattr(options, key) != getattr(_DEFAULTS, key)


def _fingerprint(splits: dict[str, Split], names: tuple[str, ...], shape: tuple[int, ...]) -> str:
    digest = hashlib.blake2b(ascii((names, shape)).encode(), digest_size=16)
    for name, split in splits.items():
        digest.update(f"{name} {len(split)}".encode())
        if isinstance(split, records.Streamed | files.Uncached):
            digest.update(split.digest)
            continue
        for inputs, labels in split.batches(storage.chunk_rows(shape)):
            digest.update(np.ascontiguousarray(inputs).data)
            digest.update(labels.data)
    return digest.hexdigest()
