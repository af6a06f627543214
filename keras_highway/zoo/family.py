"""What the zoo, training and tuning ask of a kind of model. Nothing here imports Keras."""

import abc
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from keras_highway.layers.table import Column

MOST_WEIGHTS = 2 * 10**9
"""Training this many takes over 30 GB."""
FIXED = {"fixed": True}
"""Marks a field that defines a model, where the others are keyword arguments of its factory."""

Columns = tuple["Column", ...] | None


class Whitening(NamedTuple):
    """The arguments of `PCAWhitening`."""

    variance: float
    components: int | None


class Family(abc.ABC):
    """The base of frozen dataclasses, whose docstring and fields become their factories'."""

    dropout: float

    @abc.abstractmethod
    def body(self, x: Any, model: str, columns: Columns) -> Any:
        """The layers from raw input `x` to the features. It imports Keras only when called."""

    @abc.abstractmethod
    def default_recipe(self, shape: tuple[int, ...]) -> str:
        """The name of the shipped recipe for examples of `shape`."""

    @abc.abstractmethod
    def fewest_weights(self) -> float:
        """A rough count, by which an absurd size is refused before any memory is taken."""

    @property
    def top_dropout(self) -> float:
        """The rate between the features and the head."""
        return self.dropout

    def search_space(self) -> dict[str, Any]:
        """The arguments that `tune` varies by default, as in a space file."""
        return {}

    def whitening(self) -> Whitening | None:
        """Whitening decides the first layer's width, so `train` fits it before it builds."""
        return None


def multiples(width: float, *factors: float) -> list[int]:
    """Widths are searched as lists, so that trials meet one again and share pre-trained layers."""
    return [max(round(width * factor), 1) for factor in factors]
