"""Computes a model's metrics on labelled examples."""

import dataclasses
from typing import Any

from keras_highway._text import warn
from keras_highway.data import pixel_range, sources
from keras_highway.data.dataset import Indexed, Split
from keras_highway.data.options import SourceOptions
from keras_highway.data.splitting import seen
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor
from keras_highway.tasks import Classification, MultiLabel
from keras_highway.zoo import loading


def evaluate(
    model: loading.ModelSource,
    data: Any,
    *,
    task: str | None = None,
    include_training: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Score a model on the test split of `data`, or on all of `data` if it is not split.

    Examples that the model learnt from are left out, if its run folder records them.

    >>> keras_highway.evaluate("run", "sample")["accuracy"]

    Args:
        model: A Keras model, a `.keras` file, a run folder or a name such as "hwcc19:cifar10".
        data: Anything that `train` takes as data.
        task: For a model that does not record its own, as those from `train` do.
        include_training: Whether to score every example, even those that the model learnt from.
        **options: How to read the data, such as `target`. Those of training are the defaults.

    Returns:
        `examples`; `left_out`, which is None if the training examples are not known; and the
        task's metrics, each None where it is undefined.
        Classification: `accuracy`, `balanced_accuracy`, `f1` and `loss` (cross-entropy);
        `top5_accuracy` for more than five classes; `roc_auc` for two; and `per_class`, which has
        the `examples`, `precision`, `recall` and `f1` of each class by name.
        Multi-label: the same, with `binary_accuracy`. Regression: `rmse`, `mae`, `r2`, `loss`
        and `per_target`. Embedding: `neighbour_accuracy`.
    """
    predictor, split, left_out = prepare(model, data, task, options, "test", include_training)
    metrics = predictor.compute_metrics(split)
    if warning := predictor.spec.task.warning(metrics):
        warn(warning)
    return {"examples": len(split), "left_out": left_out} | metrics


def prepare(
    model: loading.ModelSource,
    data: Any,
    task: str | None,
    options: dict[str, Any],
    split: str,
    include_training: bool,
    or_training: bool = False,
) -> tuple[Predictor, Split, int | None]:
    """Return a model's predictor, the examples to score, and how many were left out, if known.

    Args:
        or_training: Whether to warn, and keep every example, if the model learnt from them all.
    """
    predictor = Predictor(spec := loading.describe(model, task))
    source_options = sources.options_for(spec, options)
    examples = None
    if split == "validation" and not options.keys() & {"validation", "split_seed"}:
        examples = _held_out(model, spec, data, source_options)
    examples = examples or sources.load_for(spec, data, source_options, split)
    # Sigmoid units may as well be a classifier's. One class for each example shows that.
    guessed = isinstance(spec.task, MultiLabel) and not spec.is_declared
    if guessed and isinstance(examples, Indexed) and (examples.targets().sum(axis=1) == 1).all():
        predictor = Predictor(ModelSpec(spec.model, Classification.name))
        examples = dataclasses.replace(examples, labels=examples.labels.argmax(1).astype("int32"))
    pixel_range.check_split(spec, examples, source_options)
    if include_training:
        return predictor, examples, 0
    unseen = seen.unseen(model, examples)
    if unseen.split is None and or_training:
        warn("the model learnt from all of these examples, so they are kept, and they flatter it")
        return predictor, examples, None
    if unseen.split is None:
        raise UserError(
            f"the model learnt from all {len(examples):,} of these examples; give others, or score "
            "them all the same with `include_training=True`"
        )
    return predictor, unseen.split, unseen.left_out if unseen.known else None


def _held_out(
    model: loading.ModelSource, spec: ModelSpec, data: Any, options: SourceOptions
) -> Split | None:
    """Find the examples that the run held out of the training split of `data`, if it knows them."""
    if (record := seen.record_of(model)) is None:
        return None
    everything = sources.load_for(spec, data, dataclasses.replace(options, validation=0), "train")
    rest = seen.without(record, everything)
    return None if rest is everything else rest
