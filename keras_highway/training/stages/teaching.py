"""The data of a run that has a teacher."""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_highway._text import note
from keras_highway.data import storage
from keras_highway.data.dataset import Dataset, Form, Indexed, Split
from keras_highway.data.images import conversion, files
from keras_highway.data.splitting import digests, seen
from keras_highway.errors import UserError
from keras_highway.graph import heads
from keras_highway.graph.spec import ModelSpec
from keras_highway.training import probe
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.store.features import FeatureCache

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaughtDataset(Dataset):
    teacher: ModelSpec
    lessons: Split
    """The training examples, in enough detail for both models, and the unlabelled ones.

    Their targets are -1 or NaN.
    """
    lesson_shape: Shape
    read_lessons: Callable[[Shape], Split]
    """Reads the same examples in another shape."""

    @property
    def teacher_shape(self) -> Shape:
        """The teacher's input shape, with the sides of `lesson_shape` where it takes any size."""
        return tuple(a or b for a, b in zip(self.teacher.shape, self.lesson_shape, strict=True))


def taught(data: Dataset, teacher: ModelSpec, recipe: Recipe) -> TaughtDataset:
    """Add the teacher and any unlabelled pictures to `data`, or refuse a teacher of other data."""
    _check(data, teacher)
    paths = _unlabelled_files(recipe, data) if recipe.unlabelled else []
    read = functools.partial(_read_lessons, data, paths, recipe)
    shape = (
        _lesson_shape(data.shape, teacher) if data.reread and len(data.shape) == 3 else data.shape
    )
    lessons = read(shape)
    digest = hashlib.blake2b(data.fingerprint.encode(), digest_size=16)
    for array in teacher.model.get_weights():
        digest.update(array.tobytes())
    for x, _ in lessons.batches(storage.chunk_rows(shape)) if paths else ():
        digest.update(x.tobytes())
    fields: dict[str, Any] = vars(data) | {"fingerprint": digest.hexdigest()}
    if paths:  # The student learns from these too.
        learnt = data.seen or seen.record(data.train)
        more = digests.of_bytes(Path(path).read_bytes() for path in paths)
        fields["seen"] = learnt._replace(distinctive=np.union1d(learnt.distinctive, more))
    return TaughtDataset(
        **fields, teacher=teacher, lessons=lessons, lesson_shape=shape, read_lessons=read
    )


def has_features(data: Dataset) -> bool:
    """Tell whether `data` holds pictures, and a teacher whose features lie under a `Dense` head."""
    return (
        isinstance(data, TaughtDataset)
        and len(data.shape) == 3
        and bool(heads.dense_head(data.teacher.model))
    )


def with_features(data: Dataset, cache: FeatureCache, policy: str) -> TaughtDataset:
    """Append the teacher's standardised features to each lesson's targets, and fill the blanks."""
    assert isinstance(data, TaughtDataset)
    note("teacher: computing its features")
    shape, lessons, head = data.teacher_shape, data.lessons, heads.dense_head(data.teacher.model)
    assert head
    pictures = lessons if shape == data.lesson_shape else data.read_lessons(shape)
    blocks = cache.of(heads.without_head(data.teacher.model), pictures, policy)
    features, targets = np.hstack(blocks), lessons.ordered_targets()

    kernel, *bias = head.get_weights()
    logits = features @ kernel + sum(bias)
    logits = np.hstack([-logits, logits]) if head.units < len(data.task.names) else logits
    logits = logits[:, [data.teacher.task.names.index(name) for name in data.task.names]]
    if data.task.targets == "classes":
        targets = np.where(targets < 0, logits.argmax(axis=1), targets)
    else:
        targets = np.where(
            np.isnan(targets), logits > 0 if data.task.activation else logits, targets
        )

    features -= features.mean(axis=0)
    features *= probe.scales(blocks)
    if not isinstance(lessons, Indexed):
        inputs = storage.collect(digests.inputs_of(lessons))
        lessons = Indexed(inputs, targets, np.arange(len(targets)))
    targets = targets.reshape(len(targets), -1)
    columns = targets.shape[1]
    labels = np.zeros((len(lessons.labels), columns + features.shape[1]), "float32")
    labels[lessons.rows, :columns], labels[lessons.rows, columns:] = targets, features
    return dataclasses.replace(data, lessons=dataclasses.replace(lessons, labels=labels))


def _read_lessons(data: Dataset, unlabelled: list[str], recipe: Recipe, shape: Shape) -> Split:
    form = _form(shape, recipe)
    lessons = data.train if shape == data.shape else in_form(data, form)
    return _with_unlabelled(lessons, unlabelled, form) if unlabelled else lessons


def in_form(data: Dataset, form: Form, positions: np.ndarray | None = None) -> Split:
    """Read the training pictures, or those at `positions`, from their source if it is known."""
    if data.reread:
        return data.reread(form, positions)
    split = data.train if positions is None else data.train.subset(positions)
    chunks = (np.stack([conversion.convert(p, form) for p in x]) for x in digests.inputs_of(split))
    return Indexed(storage.collect(chunks), split.ordered_targets(), np.arange(len(split)))


def _form(shape: Shape, recipe: Recipe) -> Form:
    return Form(shape, recipe.options.crop, bool(recipe.options.pixels_as_stored))


def _check(data: Dataset, teacher: ModelSpec) -> None:
    theirs, ours = teacher.task, data.task
    if type(theirs) is not type(ours):
        raise UserError(f"the teacher is for {theirs.name}, not {ours.name}; train it on this data")
    for one, other, wording in ((ours, theirs, "lacks"), (theirs, ours, "also has")):
        if odd := [name for name in one.names if name not in other.names]:
            raise UserError(
                f"the teacher's classes are not the data's: it {wording} {odd[0]!r}; train the "
                "teacher on this data first"
            )
    images = len(data.shape) == len(teacher.shape) == 3 and not teacher.channels_first
    if teacher.columns != data.columns or not (images or teacher.takes(data.shape)):
        raise UserError("the teacher takes other inputs than this data's; train it on this data")


def _lesson_shape(shape: Shape, teacher: ModelSpec) -> Shape:
    """Scale the student's shape up to as many pixels and channels as either model takes."""
    height, width, channels = (a or b for a, b in zip(teacher.shape, shape, strict=True))
    ratio = max(math.sqrt(height * width / (shape[0] * shape[1])), 1)
    return round(shape[0] * ratio), round(shape[1] * ratio), max(channels, shape[2])


def _unlabelled_files(recipe: Recipe, data: Dataset) -> list[str]:
    """List the unlabelled pictures, less any that are validation or test examples."""
    skipped: list[str] = []
    paths = files.image_files(recipe.unlabelled, skipped) if len(data.shape) == 3 else []
    files.note_skipped(recipe.unlabelled, skipped)
    guarded = (data.validation, data.test) if recipe.options.split_by == "content" else ()
    for split in filter(None, guarded):
        if (held := digests.of_files(split)) is not None:
            own = digests.of_bytes(Path(path).read_bytes() for path in paths)
            paths = list(itertools.compress(paths, ~np.isin(own, held)))
    if not paths:
        raise UserError("unlabelled must be a folder with images in it, and the data images too")
    return paths


def _with_unlabelled(labelled: Split, paths: list[str], form: Form) -> Split:
    note(f"Reading {len(paths):,} unlabelled images")
    others = files.Files(paths, form)
    size, targets = storage.chunk_rows(form.shape), []

    def chunks() -> Iterator[np.ndarray]:
        for x, y in labelled.batches(size):
            targets.append(y)
            yield x
        blank = np.full((len(paths), *y.shape[1:]), -1 if y.ndim == 1 else np.nan, y.dtype)
        targets.append(blank)
        yield from (pixels.astype(x.dtype) for _, pixels in others.chunks(size))

    inputs = storage.collect(chunks())
    return Indexed(inputs, np.concatenate(targets), np.arange(len(inputs)))
