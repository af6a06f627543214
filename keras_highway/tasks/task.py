"""What training, prediction, evaluation and export ask of a task."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np

from keras_highway.errors import UserError
from keras_highway.layers._common import Tensor

Activation = Literal["softmax", "sigmoid"] | None
"""What a model has applied to its outputs. None leaves logits, values or features."""
ClassWeight = str | Mapping[str, float]
Figures = dict[str, Any]
Columns = dict[str, np.ndarray]

LOWER_IS_BETTER = ("loss", "rmse", "mae")


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """The meaning of a model's outputs. Its *answers* are those outputs as users get them.

    `answers`, `loss` and `running_score` use `keras.ops`, so they run in any graph.
    """

    names: tuple[str, ...]
    """One for each answer: a class, a label or a target."""

    name: ClassVar[str]
    targets: ClassVar[Literal["classes", "flags", "numbers"]]
    """Classes are int32 indices of `names`. The others are float32 rows, as wide as `names`."""
    activation: ClassVar[Activation] = None
    """Of a new head."""
    has_head: ClassVar[bool] = True
    output: ClassVar[str]
    """What an export calls the answers."""
    metrics: ClassVar[tuple[str, ...]]
    """The figures that a recipe's `metric` may name. `tune` goes by the first unless told."""
    running_metric: ClassVar[str] = ""
    """The figure that is the mean of `running_score`."""

    def config(self) -> dict[str, Any]:
        """All but the names, as plain values."""
        return {"name": self.name, **{k: v for k, v in vars(self).items() if k != "names"}}

    def fitted(self, targets: np.ndarray) -> Self:
        """With what it needs to know of the training targets."""
        return self

    def answers(self, outputs: Tensor, activation: Activation) -> Tensor:
        return outputs

    def loss_weights(self, class_weight: ClassWeight, targets: np.ndarray) -> np.ndarray:
        """What `loss` takes for a recipe's `class_weight`."""
        raise UserError(f"{self.name} has no classes; leave out class_weight")

    def loss(
        self,
        outputs: Tensor,
        targets: Tensor,
        activation: Activation,
        smoothing: float = 0.0,
        weights: np.ndarray | None = None,
    ) -> Tensor:
        """Of each example."""
        raise NotImplementedError

    def running_score(self, answers: Tensor, targets: Tensor) -> Tensor:
        """Of each example, for the figure that training shows beside its loss."""
        raise NotImplementedError

    def outcomes(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A row for each example, with as much as `figures` needs of it."""
        return np.column_stack([answers, targets]).astype("float32")

    @abc.abstractmethod
    def figures(self, outcomes: np.ndarray) -> Figures:
        """What `evaluate` returns. A figure that is undefined is None."""

    def warning(self, figures: Figures) -> str | None:
        """Why these figures may flatter the model."""
        return None

    @abc.abstractmethod
    def columns(self, answers: np.ndarray, every: bool = False, top: int = 1) -> Columns:
        """What `predict` prints. `every` and `top` are for tasks that would print one class."""

    def typed(self, columns: Columns) -> Columns:
        """`columns`, with labels in the type that training saw."""
        return columns

    def _by_name(self, prefix: str, answers: np.ndarray) -> Columns:
        return {
            f"{prefix}_{name}": values for name, values in zip(self.names, answers.T, strict=True)
        }

    def _listed_weights(self, class_weight: Mapping[str, float]) -> np.ndarray:
        if strange := sorted(class_weight.keys() - set(self.names)):
            known = ", ".join(map(repr, self.names[:10]))
            raise UserError(f"class_weight names {strange[0]!r}; the classes include {known}")
        return np.array([class_weight.get(name, 1.0) for name in self.names], "float32")


def positions(count: int) -> tuple[str, ...]:
    """The names of outputs that have none."""
    return tuple(map(str, range(count)))


def direction(metric: str) -> int:
    """1 if more of `metric` is better, and -1 if less is."""
    return -1 if metric in LOWER_IS_BETTER else 1
