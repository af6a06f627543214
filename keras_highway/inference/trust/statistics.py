"""The statistics that a trained model carries, and the outputs that come from them."""

import base64
import dataclasses
import io
import typing
from numbers import Real
from typing import Any, Self

import numpy as np

from keras_highway.errors import UserError
from keras_highway.graph import checksum
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.trust import reasons
from keras_highway.inference.trust.coverage import Scores, Spread
from keras_highway.inference.trust.novelty import LEAST_EXAMPLES, Gaussian, Scale
from keras_highway.inference.trust.vectors import Profile, Vectors, without_lone_words
from keras_highway.layers._common import Tensor
from keras_highway.tasks.multilabel import THRESHOLD

MOST_COLUMNS = 2000
_MOST_FOLDS = 5
_REFIT = "or train from its weights with `epochs=0` and validation data that is new to it"


class Evidence(typing.NamedTuple):
    """Examples as `Predictor.with_inputs` gives them. The last two arrays may be empty."""

    inputs: np.ndarray
    targets: np.ndarray
    predictions: np.ndarray
    folds: np.ndarray


class Table(typing.NamedTuple):
    """What a row's contributions are measured from."""

    background: np.ndarray


@dataclasses.dataclass(frozen=True)
class Statistics:
    """A part is None if it does not apply, or if training had no examples for it."""

    profile: Profile | None = None
    table: Table | None = None
    gaussian: Gaussian | None = None
    scale: Scale | None = None
    spread: Spread | None = None
    scores: Scores | None = None

    @classmethod
    def fit(cls, spec: ModelSpec, train: Evidence, held: Evidence | None, labelled: bool) -> Self:
        """Fit them to training examples and held-out ones, which are the same if they have folds.

        Args:
            labelled: Whether the held-out targets are the truth, and not a model's predictions.
        """
        task, by_features = spec.task, reads_features(spec)
        by_class = by_features and train.targets.ndim == 1
        classes = train.targets if by_class else np.zeros(len(train.inputs), int)
        references = without_lone_words(train.inputs, spec.columns)

        def density(rows: np.ndarray) -> tuple[Profile | None, Gaussian]:
            inputs = references[rows]
            profile = None if by_features else Profile.fit(inputs, spec.columns)
            return profile, Gaussian.fit(Vectors.of(np, profile, inputs).values, classes[rows])

        profile, gaussian = density(np.arange(len(classes)))
        table = None if by_features else Table(reasons.background(train.inputs, spec.columns))
        if held is None:
            return cls(table=table)
        vectors, scale, spread, scores = Vectors.of(np, profile, held.inputs), None, None, None
        distances = gaussian.distances(np, vectors)
        for fold in np.unique(folds := held.folds % _MOST_FOLDS):
            own = folds == fold
            others, fitted = density(np.flatnonzero(~own))
            distances[own] = fitted.distances(np, Vectors.of(np, others, references[own]))
        if len(distances) >= LEAST_EXAMPLES and (profile or spec.with_features):
            scale = Scale.fit(distances)
        if labelled and task.activation:
            scores = Scores.of_classes(held.predictions, held.targets)
        elif labelled:
            spread, expected = Spread.fit(gaussian, vectors, held.predictions, held.targets)
            scores = Scores.fit(np.abs(held.targets - held.predictions) / expected)
        return cls(profile, table, gaussian, scale, spread, scores)

    def pack(self, spec: ModelSpec) -> str:
        """Encode them for the model's description, as an `.npz` file in base 64."""
        parts = {name: part._asdict() for name, part in vars(self).items() if part}
        arrays = {f"{name}/{key}": x for name, part in parts.items() for key, x in part.items()}
        np.savez(file := io.BytesIO(), model=_identity(spec), **arrays)
        return base64.b64encode(file.getvalue()).decode()

    @classmethod
    def of(cls, spec: ModelSpec, asked: str, of_weights: bool = True) -> Self:
        """Read a model's statistics, or raise if it has none that fit it. `asked` needs them.

        Args:
            of_weights: Whether they must have been measured with the weights that it has now.
        """
        if not spec.description.statistics:
            raise UserError(
                f"`{asked}` needs statistics that training stores in a model, and this one has "
                f"none; train it with this release on {LEAST_EXAMPLES} or more examples, {_REFIT}"
            )
        with np.load(io.BytesIO(base64.b64decode(spec.description.statistics))) as file:
            if of_weights and file["model"].tolist() != _identity(spec):
                raise UserError(
                    f"`{asked}` needs statistics, and the model's weights or input size have "
                    f"changed since they were measured; train it again, {_REFIT}"
                )
            kinds = {
                field.name: typing.get_args(field.type)[0] for field in dataclasses.fields(cls)
            }
            stored = {key.partition("/")[0] for key in file.files} & kinds.keys()
            return cls(
                **{x: kinds[x](*(file[f"{x}/{k}"] for k in kinds[x]._fields)) for x in stored}
            )


def reads_features(spec: ModelSpec) -> bool:
    """Tell whether an input is judged by its head's features, and not by its own columns."""
    return len(spec.shape) > 1 or (spec.shape[0] or 0) > MOST_COLUMNS


def _identity(spec: ModelSpec) -> list[int]:
    return [checksum.of_weights(spec.model), *(side or 0 for side in spec.shape)]


def doubt(spec: ModelSpec, novelty: bool, coverage: float | None) -> "Doubt | None":
    return Doubt(spec, novelty, coverage) if novelty or coverage is not None else None


class Doubt:
    """Computes the outputs that `novelty` and `coverage` ask for, or refuses at once.

    Attributes:
        reads_features: Whether it must be given the head's inputs, and not the model's.
    """

    def __init__(self, spec: ModelSpec, novelty: bool, coverage: float | None) -> None:
        self.task, self.novelty, self.coverage = spec.task, novelty, coverage
        if coverage is not None:
            if not isinstance(coverage, Real) or not 0 < coverage < 1:
                raise UserError(f"`coverage` is a share below 1, such as 0.9, not {coverage!r}")
            if not self.task.has_head:
                raise UserError("an embedding has no label or value to cover; leave out `coverage`")
        self.statistics = found = Statistics.of(spec, "novelty" if novelty else "coverage")
        if novelty and not found.scale:
            raise UserError(
                f"`novelty` needs a model trained with {LEAST_EXAMPLES} or more validation "
                "examples and, for pictures, ends in a Dense head; train it again so"
            )
        if coverage is not None:
            if not found.scores:
                raise UserError(
                    "`coverage` is calibrated on labelled validation examples, and the model was "
                    "trained with none; train it again with some"
                )
            self._score: np.ndarray = found.scores.quantile(coverage)
        self._uses_vectors = novelty or found.spread is not None
        self.reads_features = self._uses_vectors and found.profile is None

    def __call__(self, xp: Any, inputs: Tensor, predictions: Tensor) -> dict[str, Tensor]:
        """Return those of `low` and `high`, `label_set` and `novelty` that apply."""
        found: Any = self.statistics
        vectors = Vectors.of(xp, found.profile, inputs) if self._uses_vectors else None
        outputs = {}
        if self.coverage and found.spread:
            outputs = found.spread.interval(xp, found.gaussian, vectors, predictions, self._score)
        elif self.coverage:
            outputs["label_set"] = self.label_set(xp, predictions)
        if self.novelty:
            outputs["novelty"] = found.scale.novelty(xp, found.gaussian.distances(xp, vectors))
        return outputs

    def label_set(self, xp: Any, probabilities: Tensor) -> Tensor:
        """Mark the classes that cannot be ruled out. They always include the predicted ones."""
        is_one = self.task.targets == "classes"
        predicted = xp.max(probabilities, axis=1, keepdims=True) if is_one else THRESHOLD
        return probabilities >= xp.minimum(predicted, -self._score)
