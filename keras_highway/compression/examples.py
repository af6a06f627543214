"""The data that a model is compressed on, which needs no labels."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from keras_highway._text import note
from keras_highway.data import sources, splitting, storage
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.options import SourceOptions
from keras_highway.data.parts import MOST_VALIDATION_IMAGES
from keras_highway.errors import UserError
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.tasks.multilabel import THRESHOLD
from keras_highway.training import unlabelled
from keras_highway.zoo.spec import ModelSpec


def load(
    spec: ModelSpec, source: Any, test_data: Any, options: SourceOptions
) -> tuple[Dataset, bool]:
    """The data in the model's terms, and whether its labels are its own and not the model's."""
    try:
        data = sources.load(source, test_data, options, spec)
        splits = [name for name in ("train", "validation", "test") if getattr(data, name)]
        matched = {name: sources.load_for(spec, data, split=name) for name in splits}
        return dataclasses.replace(data, task=spec.task, **matched), True  # type: ignore[arg-type]
    except UserError as error:
        if test_data is not None:
            raise
        found = unlabelled.load(spec, source, options)
        cause = "" if isinstance(source, np.ndarray) else f" ({error})"
        note(f"No labels are used, so scores are against the original's answers{cause}")

    predictor, digest, answers = Predictor(spec), hashlib.blake2b(digest_size=16), []
    inputs = storage.collect(x for x, _ in found.batches(predictor.batch_size))
    none = np.zeros(len(inputs), "int32")
    rows, held = splitting.carve(
        none, options.validation, options.split_seed, MOST_VALIDATION_IMAGES
    )
    rows = splitting.subset(none, rows, options.limit, options.split_seed)
    for x, _ in Indexed(inputs, none, np.arange(len(inputs))).batches(predictor.batch_size):
        digest.update(x.tobytes())
        given = finite(predictor(x))
        if spec.task.targets == "classes":
            given = given.argmax(axis=1).astype("int32")
        answers.append(
            (given > THRESHOLD).astype("float32") if spec.task.targets == "flags" else given
        )
    train, validation = (Indexed(inputs, np.concatenate(answers), part) for part in (rows, held))
    shape, fingerprint = inputs.shape[1:], digest.hexdigest()
    return Dataset(
        train, validation or None, None, spec.task, shape, fingerprint, spec.columns
    ), False
