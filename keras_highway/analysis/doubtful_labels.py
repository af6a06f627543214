"""Ranks the examples whose label is probably wrong, by predictions that were made without it.

A model has learnt its training labels by heart, wrong ones included, and so have its features.
So those examples get a cross-validation of a simple model, on features that never saw a label.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import optimize, special
from sklearn import ensemble, linear_model

from keras_highway._text import note, warn
from keras_highway.analysis import mistakes
from keras_highway.data.dataset import Split
from keras_highway.data.splitting import folds, seen
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.tasks import Task
from keras_highway.tasks.embedding import unit_vectors
from keras_highway.tasks.task import Metrics
from keras_highway.zoo import registry

FOLDS, LEAST_EXAMPLES = 5, 20
MOST_PICTURES, MOST_ROWS = 5000, 100_000
"""By default, a sample of this many is checked."""
MOST_TREE_COLUMNS = 500
_MOST_BOOSTED_CLASSES = 10
"""Boosting grows trees for each class, so more classes get a forest."""
_LEAST_PHOTOGRAPHS, _LEAST_SIDE = 100, 32
"""Fewer or smaller pictures are judged by their pixels, which needs no download."""
_SUSPECT_SHARE = 0.05
"""Every prediction of a number is somewhat off, so only this share of them is listed."""


class Doubtful(NamedTuple):
    split: Split
    suspects: list[mistakes.Mistake]
    """The most doubtful first."""
    judge: str
    """What made the predictions."""
    metrics: Metrics
    """Of those predictions. A weak judge doubts many good labels."""


def find(model: Any, predictor: Predictor, split: Split) -> Doubtful | None:
    """Check the labels of `split`. `model` is the user's, and may know what it has seen."""
    spec, record = predictor.spec, seen.record_of(model)
    if record and seen.without(record, split) is split:
        judge = "the model, which did not learn from them"
        predictions, targets = map(np.concatenate, zip(*predictor.over(split), strict=True))
    elif len(split) >= LEAST_EXAMPLES and (fold := folds.assign(split, FOLDS)).any():
        note(f"Checking {len(split):,} labels by cross-validation; `check_labels=0` skips that")
        judge, features = _features(spec, split)
        judge, targets = f"a cross-validation of {judge}", split.ordered_targets()
        predictions = _cross_validated(spec, features, targets, fold)
    else:
        return None
    task = spec.task
    suspects = sorted(mistakes.find(task, finite(predictions), targets), reverse=True)
    most = None if task.activation else max(round(_SUSPECT_SHARE * len(split)), 1)
    metrics = task.compute_metrics(task.outcomes(predictions, targets))
    return Doubtful(split, suspects[:most], judge, metrics)


def _features(spec: ModelSpec, split: Split) -> tuple[str, np.ndarray]:
    """Return a description of the judge, and its input for each example."""
    first = next(split.batches(1))[0][0]
    batches = (x for x, _ in split.batches(32 if first.ndim > 1 else 4096))
    if _suits_trees(spec):
        return "an ensemble of trees", np.concatenate(list(batches))
    is_photograph = first.dtype == np.uint8 and first.ndim == 3 and first.shape[2] in (1, 3)
    if is_photograph and min(first.shape[:2]) >= _LEAST_SIDE and len(split) >= _LEAST_PHOTOGRAPHS:
        side = int(np.clip(max(first.shape[:2]) // 14 * 14, 112, 168))
        headless = {"include_top": False, "pooling": "avg", "input_shape": (side, side, 3)}
        try:
            body = registry.create_model("vit_small", weights="dinov2", **headless)
        except UserError as error:
            warn(f"labels are judged by pixels alone, which is far weaker than DINOv2: {error}")
        else:
            encode = Predictor(ModelSpec(body), raw=True)
            features = [encode(np.stack([_resized(x, side) for x in batch])) for batch in batches]
            return "a linear model on DINOv2's features", _centred(features)
    step = -(-max(first.shape[:2]) // _LEAST_SIDE)
    pixels = [(x[:, ::step, ::step] if x.ndim > 2 else x).reshape(len(x), -1) for x in batches]
    return "a linear model on the raw values", _centred(pixels, standardise=first.ndim == 1)


def _suits_trees(spec: ModelSpec) -> bool:
    return len(spec.shape) == 1 and (spec.shape[0] or 0) <= MOST_TREE_COLUMNS


def _resized(picture: np.ndarray, side: int) -> np.ndarray:
    image = Image.fromarray(picture if picture.shape[2] == 3 else picture[..., 0]).convert("RGB")
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def _centred(batches: list[np.ndarray], standardise: bool = False) -> np.ndarray:
    x = np.ma.masked_invalid(np.concatenate(batches, dtype="float32"))
    return unit_vectors(((x - x.mean(axis=0)) / (x.std(axis=0) if standardise else 1)).filled(0))


def _cross_validated(
    spec: ModelSpec, x: np.ndarray, targets: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    task, predictions = spec.task, []
    for y in targets.reshape(len(targets), -1).T:
        classes = len(task.names) if task.targets == "classes" else 2
        y = y.round().astype(int) if task.activation else y
        found = np.eye(classes)[y] if task.activation else np.zeros((len(y), 1))
        for own in fold == np.unique(fold)[:, None]:
            # A class that no other fold has cannot be judged, so its examples keep their label.
            judged = own & np.isin(y, y[~own]) if task.activation else own
            if not judged.any() or (task.activation and len(np.unique(y[~own])) < 2):
                continue
            # Trees refuse a column with no values.
            columns = ~np.isnan(x[~own]).all(axis=0)
            with warnings.catch_warnings(
                action="ignore", category=UserWarning
            ):  # They are no news to a user.
                fitted = _judge(spec, task, classes, columns).fit(x[~own][:, columns], y[~own])
            if task.activation:
                found[np.ix_(judged, fitted.classes_)] = fitted.predict_proba(x[judged][:, columns])
            else:
                found[judged, 0] = fitted.predict(x[judged][:, columns])
        found = _calibrated(found, y) if task.activation else found
        predictions.append(found[:, 1:] if task.targets == "flags" else found)
    return np.hstack(predictions).astype("float32")


def _judge(spec: ModelSpec, task: Task, classes: int, columns: np.ndarray) -> Any:
    """Build a model that is held back enough not to learn the wrong labels itself."""
    if not _suits_trees(spec):
        strength = max(classes / 5, 1)
        return (
            linear_model.LogisticRegression(C=strength) if task.activation else linear_model.Ridge()
        )
    if task.activation and classes > _MOST_BOOSTED_CLASSES:
        return ensemble.RandomForestClassifier(
            50, min_samples_leaf=3, max_leaf_nodes=2000, random_state=0
        )
    words = np.array([0 < len(c.categories or ()) < 255 for c in spec.columns or ()], bool)
    trees = ensemble.HistGradientBoostingClassifier
    return (trees if task.activation else ensemble.HistGradientBoostingRegressor)(
        max_iter=60,
        min_samples_leaf=10,
        l2_regularization=3,
        categorical_features=words[columns] if words.any() else None,
        early_stopping=False,
        random_state=0,
    )


def _calibrated(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Scale the logits so that the probabilities can be taken at their word. No rank changes."""
    logits = np.log(probabilities.clip(1e-9))

    def loss(factor: float) -> float:
        return -special.log_softmax(factor * logits, axis=1)[np.arange(len(y)), y].mean()

    return special.softmax(optimize.minimize_scalar(loss, bounds=(0.1, 10)).x * logits, axis=1)
