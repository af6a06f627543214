"""Predictions for new examples, as rows or as a DataFrame."""

import collections
import functools
import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_highway.data import inputs as reading
from keras_highway.data import sources
from keras_highway.errors import UserError
from keras_highway.inference.predictor import finite
from keras_highway.inference.trust.extras import Extras
from keras_highway.tasks import Classification
from keras_highway.tasks.task import Columns
from keras_highway.zoo import loading


def predict(
    model: loading.ModelSource,
    inputs: Any,
    *,
    task: str | None = None,
    all: bool = False,
    top: int = 1,
    keep: str | Sequence[str] = (),
    novelty: bool = False,
    coverage: float | None = None,
    explain: bool | str | os.PathLike[str] = False,
    **options: Any,
) -> list[Any]:
    """Return the model's prediction for each input, in order, as named tuples.

    >>> for path, label, probability in keras_highway.predict("run", "photos/"): ...

    Args:
        model: A Keras model, a `.keras` file, a run folder or a name such as "hwcc19:cifar10".
        inputs: A path or a list of paths, of image files, folders of them, tables or `.npz`
            files; or a DataFrame; or an array of raw examples.
        task: For a model that does not record its own, as those from `train` do.
        all: Adds `probability_CLASS` for every class.
        top: Adds the next likeliest classes, as `label2`, `probability2` and so on.
        keep: Columns of a table to copy.
        novelty: Adds `novelty`: the share of held-out examples that look more ordinary.
        coverage: A share such as 0.9. Adds `low` and `high`, or `labels`, a tuple of the classes
            that cannot be ruled out. They hold the truth for that share of ordinary inputs.
        explain: For a table, adds `contribution_COLUMN`. For pictures, adds `heat_map`: an array
            or, if this is a folder, the path of a picture that is written there.
        **options: How to read them, such as `delimiter`. Those of training are the defaults.

    Returns:
        `input`, then: `label` and `probability` for classification, `probability_NAME` for each
        of several labels, `value` or `value_NAME` for regression, or `embedding_0` and so on.
    """
    spec, rows = loading.describe(model, task), list[Any]()
    extras = Extras(spec, novelty, coverage, explain)
    for _, columns in predictions(extras, inputs, all, top, keep, options):
        rows += map(_row_type(tuple(columns))._make, as_rows(columns))
    return rows


def predict_frame(
    model: loading.ModelSource,
    inputs: Any,
    *,
    task: str | None = None,
    top: int = 1,
    keep: str | Sequence[str] = (),
    novelty: bool = False,
    coverage: float | None = None,
    explain: bool | str | os.PathLike[str] = False,
    **options: Any,
) -> pd.DataFrame:
    """Return `predict(..., all=True)` as a DataFrame, with labels in their training type.

    If `inputs` is a DataFrame, the result has its index.

    >>> (keras_highway.predict_frame("run", frame)["label"] == frame["sold"]).mean()
    """
    spec, frames = loading.describe(model, task), []
    extras = Extras(spec, novelty, coverage, explain)
    for batch, columns in predictions(extras, inputs, True, top, keep, options):
        outputs = {name: values for name, values in columns.items() if name not in batch.kept}
        if (sets := outputs.pop("labels", None)) is not None:
            typed = (spec.task.typed({"label": np.array(x, object)})["label"] for x in sets)
            columns["labels"] = np.fromiter((tuple(x.tolist()) for x in typed), object)
        frames.append(pd.DataFrame(columns | spec.task.typed(outputs)))
    if not frames:
        raise UserError("there are no inputs; give some")
    frame = pd.concat(frames, ignore_index=True)
    return frame.set_axis(inputs.index) if isinstance(inputs, pd.DataFrame) else frame


def predictions(
    extras: Extras,
    inputs: Any,
    every: bool,
    top: int,
    keep: str | Sequence[str],
    options: dict[str, Any],
) -> Iterator[tuple[reading.Batch, Columns]]:
    """Yield each batch of inputs with its output columns, as soon as they are computed."""
    spec, predictor = extras.spec, extras.predictor
    keep = [keep] if isinstance(keep, str) else list(keep)
    if not isinstance(top, int) or top < 1:
        raise UserError(f"top must be a whole number of 1 or more, not {top!r}")
    if top > 1 and not isinstance(spec.task, Classification):
        raise UserError(f"top ranks classes, and this model is for {spec.task.name}; leave it out")
    source_options = sources.options_for(spec, options)
    batches = reading.batches(spec, inputs, source_options, predictor.batch_size, keep)
    for batch in batches:
        found, judged = predictor.with_inputs(batch.examples)
        outputs = spec.task.columns(finite(found), every, top) | extras(batch, found, judged)
        # A kept column may be called `label`, as the target often is.
        kept = {f"input_{k}" if k in ("input", *outputs) else k: v for k, v in batch.kept.items()}
        keys = np.array(batch.keys, object if isinstance(batch.keys[0], str) else None)
        yield batch._replace(kept=kept), {"input": keys, **kept, **outputs}


def as_rows(columns: Columns) -> Iterator[tuple[Any, ...]]:
    return zip(*(values.tolist() for values in columns.values()), strict=True)


@functools.cache
def _row_type(fields: tuple[str, ...]) -> Any:
    """Make a named tuple type whose fields may be any text, as class names are."""
    members: dict[str, Any] = {
        **{name: property(operator.itemgetter(index)) for index, name in enumerate(fields)},
        "__slots__": (),
        "_fields": fields,
        "__reduce__": lambda row: (_row, (fields, tuple(row))),
    }
    return type("Prediction", (collections.namedtuple("Row", fields, rename=True),), members)


def _row(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _row_type(fields)._make(values)
