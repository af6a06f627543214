"""`zlin_table` with scikit-learn's interface.

>>> cross_val_score(ZLinClassifier(), frame.drop(columns="sold"), frame["sold"])
"""

import contextlib
import dataclasses
import itertools
import logging
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, validation
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from keras_highway._text import logger
from keras_highway.data import sources
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.options import SourceOptions
from keras_highway.data.tables.plain_rows import MOST_ROWS, PlainRows
from keras_highway.data.tables.reading import read_inputs
from keras_highway.data.weighted import Weighted
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.prediction import predict_frame
from keras_highway.inference.predictor import finite
from keras_highway.inference.table_network import TableNetwork
from keras_highway.tasks.multilabel import THRESHOLD
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.train import train

__all__ = ["ZLinClassifier", "ZLinRegressor"]

_MODEL = "zlin_table"
_FEW_CODES = 20
_LOCK = threading.Lock()
_LEVELS: list[int] = []
"""The logger's own level, once for each call that is silencing it."""


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class _ZLin(BaseEstimator):
    members: int | None = None
    units: int | None = None
    bottleneck: int | None = None
    pairs: int | None = None
    dropout: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    patience: int | None = None
    validation: float | None = None
    group: str | None = None
    time: str | None = None
    split_by: str | None = None
    random_state: Any = None
    verbose: bool = False

    @property
    def model_(self) -> keras.Model:
        """The trained model, which `keras_highway.export` and `keras_highway.predict` take."""
        return self._trained.model

    def novelty(self, X: Any) -> np.ndarray:
        """Return, for each row, the share of held-out rows that look more ordinary."""
        return self._predicted(X, novelty=True)["novelty"].to_numpy("float64")

    def contributions(self, X: Any) -> pd.DataFrame:
        """Return each column's Shapley value in each row's prediction, or in its label's log-odds.

        With several targets or labels, the columns are named `TARGET_COLUMN`.
        """
        found = self._predicted(X, explain=True).filter(regex="^contribution_")
        found = found.rename(columns=lambda name: name.removeprefix("contribution_"))
        return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        """Check `X` as scikit-learn does, and name its columns as the model does."""
        if hasattr(X, "to_pandas"):  # An Arrow table or a Polars frame keeps its column types.
            X = X.to_pandas()
        if not isinstance(X, pd.DataFrame):
            X = _as_frame(X)
        validation.validate_data(self, X, reset=fitting, skip_check_array=True)
        return X.set_axis(self._names(), axis=1).reset_index(drop=True)

    def _names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_.tolist()
        return [f"x{i}" for i in range(self.n_features_in_)]

    def _training_frame(self, X: Any, y: Any) -> pd.DataFrame:
        self.__dict__.pop("_trained", None)
        if y is None:
            raise UserError("fit requires y to be passed, but the target y is None")
        return _with_codes_as_categories(self._frame(X, fitting=True))

    def _fit(
        self, frame: pd.DataFrame, y: Any, weights: np.ndarray, task: str, groups: Any, held: Any
    ) -> Self:
        """Train on checked arguments. `held` is the user's own validation pair, or None."""
        check_consistent_length(frame, y, groups)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        own = ("random_state", "verbose", "class_weight")
        settings = {k: v for k, v in self.get_params().items() if v is not None and k not in own}
        seed = int(seed) % 2**31
        settings |= {"task": task, "seed": seed, "split_seed": seed}
        if self.validation is None and self.time is None:  # The folds decide when to stop.
            settings["validation"] = 0
        if groups is not None:
            if self.group is not None:
                raise UserError("give either `groups` or `group`, not both")
            settings["group"] = name = "groups" + "_" * ("groups" in frame)
            frame = frame.assign(**{name: pd.Series(np.ravel(groups), dtype="category")})
        options = Recipe().updated({"model": _MODEL, **settings}).options
        if not weights.all():
            frame, y, weights = frame[weights > 0], y[weights > 0], weights[weights > 0]

        with self._reporting():
            held = held and (self._frame(held[0], fitting=False), held[1])
            data = sources.load((frame, y), None, options, validation_data=held)
            if weights.min() < weights.max():
                data = _weighted(data, weights, own_validation=held is not None)
            run = train(_MODEL, data, **settings)
        self._trained, self.history_ = _Trained(run.model), run.history
        return self

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """Report as scikit-learn does: through `warnings`, and naming only its own arguments."""
        thread, caught = threading.get_ident(), list[str]()

        def divert(record: logging.LogRecord) -> bool:
            if ours := record.levelno == logging.WARNING and record.thread == thread:
                caught.append(record.getMessage().removeprefix("Warning: "))
            return not ours

        logger.addFilter(divert)
        try:
            with contextlib.nullcontext() if self.verbose else _silence():
                yield
        except UserError as error:
            error.args = (self._reworded(str(error)),)
            raise
        finally:
            logger.removeFilter(divert)
        for message in caught:
            warnings.warn(self._reworded(message), stacklevel=5)

    def _reworded(self, message: str) -> str:
        """Drop each remedy that names an argument which the estimator lacks."""
        message = message.replace("`validation_data`", "`X_val` and `y_val`")
        own = "|".join(["X_val", "y_val", *self.get_params()])
        foreign = rf"(`\b|\b(?=[a-z_]+=))(?!({own})\b)"
        # A remedy follows a semicolon, and ends at the next one or at the next numbered problem.
        shorter = re.sub(rf"; [^;]*?{foreign}.*?(?=; |\. \(\d+\) |$)", "", message)
        if shorter != message and "column" in shorter:
            shorter += "; in X, give a column the dtype that it should be read as, or drop it"
        return shorter

    def _predicted(self, X: Any, **asked: Any) -> pd.DataFrame:
        validation.check_is_fitted(self)
        with self._reporting():
            return predict_frame(self.model_, self._frame(X, fitting=False), **asked)

    def _outputs(self, X: Any) -> np.ndarray:
        validation.check_is_fitted(self)
        if (rows := self._plain_rows(X)) is None:
            with self._reporting():
                frame = self._frame(X, fitting=False)
                rows = read_inputs(frame, SourceOptions(), self._trained.columns)[0]
        return self._trained(rows)

    def _plain_rows(self, X: Any) -> np.ndarray | None:
        """Encode a few rows at once, if they have just the form of the training rows."""
        trained, names = self._trained, self._names()
        if hasattr(self, "feature_names_in_"):
            alike = isinstance(X, pd.DataFrame) and X.columns.tolist() == names
        else:
            alike = type(X) is np.ndarray and X.shape[1:] == (len(names),)
        if not alike or len(X) > MOST_ROWS:
            return None
        trained.plain_rows = trained.plain_rows or PlainRows(trained.columns, names)
        return trained.plain_rows(X.to_numpy(object) if isinstance(X, pd.DataFrame) else X)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class ZLinClassifier(ClassifierMixin, _ZLin):
    """`zlin_table` for classes, or for several labels as columns of 0 and 1.

    `X` is an array or a DataFrame, which may hold words, dates and missing values.

    Args:
        members, units, bottleneck, pairs, dropout: As for `zoo.zlin_table`.
        epochs, batch_size, learning_rate, weight_decay, patience: As in a recipe. For these and
            the above, None is the default for the size of the table.
        validation: A share of the rows that only decides when to stop. By default there is none:
            each member leaves out one fold, and their predictions for those decide.
        group: A column of `X` whose rows stay in one fold. It is no feature.
        time: A column of `X`. The latest rows validate, by default a tenth.
        split_by: "position" for a plain draw, which looks for no copies, groups or counters.
        class_weight: "balanced", or a weight for each class. Weights shift `predict_proba` as well
            as `predict`; divide it by them, and normalise each row, for true probabilities.
        random_state: Decides the initial weights, the folds and the order of the rows.
        verbose: Whether to show how each column was read, and the progress.

    Attributes:
        classes_: In the order of `predict_proba`'s columns.
        model_: The Keras model.
        history_: The metrics of each epoch.
    """

    class_weight: str | Mapping[Any, float] | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train the model, drawing rows in proportion to `sample_weight`.

        Rows with one value in `groups` stay in one fold. If `X_val` and `y_val` are given, they
        decide when to stop.
        """
        frame = self._training_frame(X, y)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        weights = _weights(sample_weight, len(y))
        self._flags = y.dtype if type_of_target(y) == "multilabel-indicator" else None
        if self._flags is None:
            y = validation.column_or_1d(y, warn=True)
        if self.class_weight is not None:
            weights = _weights(weights * compute_sample_weight(self.class_weight, y), len(y))

        held = _held(X_val, y_val)
        if self._flags is not None:
            self.classes_ = np.arange(y.shape[1])
            return self._fit(frame, y.astype("int64"), weights, "multilabel", groups, held)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._taught = np.unique(codes[weights > 0])
        if len(self._taught) < 2:
            raise UserError("there is only one class to learn from; give rows of two or more")
        if held:
            if len(new := np.setdiff1d(held[1], self.classes_[self._taught])):
                raise UserError(f"y_val has the class {new.tolist()[0]!r}, which y lacks")
            held = X_val, np.searchsorted(self.classes_, held[1].ravel())
        return self._fit(frame, codes, weights, "classification", groups, held)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities, with a column for each of `classes_`."""
        outputs = self._outputs(X)
        if self._flags is not None:
            return outputs
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        probabilities[:, self._taught] = outputs / outputs.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest class of each row, or its labels."""
        probabilities = self.predict_proba(X)
        if self._flags is not None:
            return (probabilities > THRESHOLD).astype(self._flags)
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Mark those of `classes_` that cannot be ruled out, so as to hold the truth that often."""
        sets = self._predicted(X, coverage=coverage)["labels"]
        names = ModelSpec(self.model_).task.names
        marked = np.zeros((len(sets), len(self.classes_)), bool)
        known = self._taught if self._flags is None else slice(None)
        marked[:, known] = [np.isin(names, list(map(str, labels))) for labels in sets]
        return marked

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ZLinRegressor(RegressorMixin, _ZLin):
    """`zlin_table` for one number or several.

    It has the arguments and attributes of `ZLinClassifier`, but for those about classes.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train the model. The arguments are those of `ZLinClassifier.fit`."""
        frame = self._training_frame(X, y)
        y = check_array(y, ensure_2d=False, dtype="float64", input_name="y")
        self._target_shape = y.shape[1:]
        weights = _weights(sample_weight, len(y))
        return self._fit(frame, y, weights, "regression", groups, _held(X_val, y_val))

    def predict(self, X: Any) -> np.ndarray:
        """Return the predictions, in the shape and the units of `y`."""
        return self._outputs(X).reshape(-1, *self._target_shape)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Return intervals that hold the truth that often: `predict`'s shape, then low and high."""
        found = self._predicted(X, coverage=coverage)
        ends = [found.filter(regex=f"^{end}").to_numpy("float64") for end in ("low", "high")]
        return np.stack(ends, axis=-1).reshape(-1, *self._target_shape, 2)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class _Trained:
    """A model, with the copy of it that predicts. Only the model is pickled."""

    def __init__(self, model: keras.Model) -> None:
        self.model, self.columns = model, ModelSpec(model).columns or ()
        # In float32, rounding would make a row's prediction depend on its place in the batch.
        self._network = TableNetwork.of(model, "float64")
        self.plain_rows: PlainRows | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        assert self._network
        return finite(self._network(rows).astype("float32")).astype("float64")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Trained, (self.model,)


def _as_frame(X: Any) -> pd.DataFrame:
    """Convert anything like an array. Each column of objects gets the type of its own cells."""
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # NumPy would make text of the numbers beside a word.
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if array.dtype == object:
        for cell in itertools.filterfalse(pd.api.types.is_scalar, array.flat):
            raise TypeError(
                "each cell of the argument must be a string, a number or a date, not a "
                + type(cell).__name__
            )
    # A frame of another library may have names too.
    return pd.DataFrame(array, columns=getattr(X, "columns", None)).infer_objects()


def _with_codes_as_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """Make categories of text codes such as "12" and "A7", even where these rows have only digits.

    Otherwise one fold of a cross-validation would learn numbers, and refuse the next fold's codes.
    """
    codes = []
    for name, cells in frame.items():
        if pd.api.types.infer_dtype(cells.dropna()) != "string":
            continue
        words = pd.Series(cells.dropna().unique(), dtype=object)
        digits, numbers = words.str.isdecimal(), pd.to_numeric(words, errors="coerce").notna()
        repeated = len(words) <= max(_FEW_CODES, len(cells) / 2)
        if repeated and digits.any() and not (numbers & ~digits).any():
            codes.append(name)
            if digits.mean() > 0.5:
                warnings.warn(
                    f"column {name!r} of X is text, so it is taken as categories; convert it with "
                    "pd.to_numeric if it is a quantity, or to the dtype category if not",
                    stacklevel=4,
                )
    return frame.astype(dict.fromkeys(codes, "category"))


def _held(X_val: Any, y_val: Any) -> tuple[Any, np.ndarray] | None:
    if (X_val is None) != (y_val is None):
        raise UserError("X_val and y_val go together; give both, or neither")
    return None if X_val is None else (X_val, check_array(y_val, ensure_2d=False, dtype=None))


def _weighted(data: Dataset, weights: np.ndarray, own_validation: bool) -> Dataset:
    """Weigh the rows. Those of the user's own validation set get the mean weight of their class."""
    train, held = data.train, data.validation
    assert isinstance(train, Indexed)
    weighted = Weighted(**vars(train), weights=weights)
    if isinstance(held, Indexed) and (not own_validation or held.labels.ndim == 1):
        if own_validation:
            weights = (np.bincount(train.labels, weights) / np.bincount(train.labels))[held.labels]
        held = Weighted(**vars(held), weights=weights)
    return dataclasses.replace(data, train=weighted, validation=held)


def _weights(given: Any, rows: int) -> np.ndarray:
    if given is None or np.isscalar(given):
        given = np.full(rows, 1 if given is None else given)
    weights = check_array(given, ensure_2d=False, dtype="float64", input_name="sample_weight")
    if weights.shape != (rows,):
        raise UserError(f"sample_weight has shape {weights.shape}; give {rows} weights")
    if weights.min() < 0 or not weights.any():
        raise UserError("weights must not be negative, nor all zero; give some above zero")
    return weights


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Hide the package's progress messages until the last thread has left this block."""
    with _LOCK:
        _LEVELS.append(_LEVELS[0] if _LEVELS else logger.level)
        logger.setLevel(max(logging.WARNING, _LEVELS[0]))
    try:
        yield
    finally:
        with _LOCK:
            level = _LEVELS.pop()
            if not _LEVELS:
                logger.setLevel(level)
