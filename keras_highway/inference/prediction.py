"""A model's classes for new examples."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_highway.data import arrays, labels, shapes, sources
from keras_highway.data.images import conversion, folders
from keras_highway.data.options import SourceOptions
from keras_highway.errors import UserError
from keras_highway.inference import predictor
from keras_highway.zoo import loading

Batches = Iterator[tuple[Sequence[str | int], np.ndarray]]


class Prediction(NamedTuple):
    input: str | int
    """A file's path, a table row's number from 1, or an index into an array."""
    label: str
    probability: float


def predict(model: loading.ModelSource, inputs: Any, **options: Any) -> list[Prediction]:
    """The most probable class of each input, in order.

    >>> for path, label, probability in keras_highway.predict("run", "photos/"): ...

    Args:
        model: A Keras model, a `.keras` file, a run folder or a name such as "hwcc19:cifar10".
        inputs: A path or a list of paths, of image files, folders of them, tables or `.npz`
            files; or a DataFrame; or an array of raw examples.
        **options: How to read them, such as `delimiter`. Those of training are the defaults.
    """
    return list(predictions(model, inputs, **options))


def predictions(model: loading.ModelSource, inputs: Any, **options: Any) -> Iterator[Prediction]:
    """What `predict` returns, as it is computed."""
    network = loading.load(model)
    predictor.count_classes(network)
    names = loading.metadata(network).class_names
    batches = _batches(network, inputs, sources.options_for(network, options))
    for number, (keys, batch) in enumerate(batches):
        if number == 0:
            shapes.note_scale(network, batch)
        scores = predictor.finite(predictor.of_batch(network, batch))
        best = (names[index] for index in scores.argmax(1))
        yield from map(Prediction, keys, best, scores.max(1).tolist())


def _batches(model: keras.Model, inputs: Any, options: SourceOptions) -> Batches:
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        yield from (_of_table if sources.is_table(inputs) else _of_array)(model, inputs, options)
        return
    paths = [os.fspath(item) for item in items]
    if missing := [path for path in paths if path != "sample" and not os.path.exists(path)]:
        raise UserError(
            f"{labels.listed(missing)} does not exist; give image files, folders, tables or .npz"
        )
    for reader, group in itertools.groupby(paths, _reader):
        if reader is None:
            yield from _of_images(model, list(group), options)
            continue
        for path in group:
            for keys, batch in reader(model, path, options):
                yield (keys if len(paths) == 1 else [f"{path}:{key}" for key in keys]), batch


def _reader(path: str) -> Any:
    """The function that reads a file of many examples; None for an image or a folder."""
    if path.lower().endswith(".npz") or not os.path.exists(path):
        return _of_npz
    is_image = path.lower().endswith(conversion.SUFFIXES)  # Spares images the import of pandas.
    return _of_table if not is_image and sources.is_table(path) else None


def _of_images(model: keras.Model, inputs: Sequence[str], options: SourceOptions) -> Batches:
    if loading.columns(model):
        raise UserError(f"the model was trained on a table, and {inputs[0]} is not one; give one")
    paths = []
    for path in inputs:
        skipped: list[str] = []
        found = folders.image_files(path, skipped) if os.path.isdir(path) else [path]
        if not found:
            raise UserError(f"{path} holds no images; give a folder that does")
        folders.note_skipped(path, skipped)
        paths += found
    shape: Any = shapes.example_shape(model)
    natural = folders.usual_shape(paths) if None in shape else shape
    files = folders.Files(paths, shapes.for_model(model, natural, options))
    for rows, pixels in files.chunks(predictor.batch_size(model)):
        yield [paths[row] for row in rows], pixels


def _of_table(model: keras.Model, table: Any, options: SourceOptions) -> Batches:
    from keras_highway.data.tables import reading

    rows = reading.read_rows(table, options, shapes.columns(model, table))
    size = predictor.batch_size(model)
    for start in range(0, len(rows), size):
        yield range(1, len(rows) + 1)[start : start + size], rows[start : start + size]


def _of_npz(model: keras.Model, name: str, options: SourceOptions) -> Batches:
    path = Path(name) if os.path.exists(name) else sources.SAMPLE
    keys = list(arrays.npz_keys(path))
    usable = [key for key in ("x_test", "x") if key in keys] if len(keys) != 1 else keys
    if not usable:
        raise UserError(f"{path} holds {labels.listed(keys)}; save the examples as x or x_test")
    return _of_array(model, arrays.npz_array(path, usable[0]), options, name)


def _of_array(
    model: keras.Model, values: Any, options: SourceOptions, name: str = "the array"
) -> Batches:
    shapes.check_takes_numbers(model)
    array, wanted = arrays.as_array(values, name), shapes.example_shape(model)
    if _is_one_example(array.shape, wanted):
        array = array[None]
    if loading.columns(model) and array.dtype.kind == "f":  # NaN is a missing cell.
        examples = array
    else:
        examples = arrays.examples(array, name)
    form, size = shapes.for_model(model, examples.shape[1:], options), predictor.batch_size(model)
    for start in range(0, len(examples), size):
        rows = range(len(examples))[start : start + size]
        yield rows, arrays.in_form(examples[np.array(rows)], form, name)


def _is_one_example(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> bool:
    if len(shape) == 1 or len(wanted) == 1:
        return len(shape) == 1
    if len(shape) == 2:  # One grey image, unless its rows are whole images, flattened.
        return None in wanted or shape[1] != np.prod(wanted)
    return len(shape) == 3 and shape[2] <= 4
