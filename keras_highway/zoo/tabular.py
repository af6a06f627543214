"""The architecture of `zlin_table`. Nothing here imports Keras."""

from dataclasses import dataclass
from typing import Any

from keras_highway._settings import Count, Rate, Whole
from keras_highway.zoo.family import Columns, Family, multiples

RECIPE = "default-zlin-table"


@dataclass(frozen=True)
class ZLinTable(Family):
    """An ensemble of small Z-Lin networks on embedded columns, for tables.

    members: How many networks.
    units, bottleneck: The two widths of each.
    pairs: How many wide layers have a bottleneck after them. One more wide layer follows.
    dropout: The rate after each wide layer.
    bins, dimensions: The most quantile bins for a column of numbers, and the most dimensions of its
        embedding. A table of very many columns gets fewer.
    """

    members: Count = 8
    units: Count = 128
    bottleneck: Count = 48
    pairs: Whole = 1
    dropout: Rate = 0.0
    bins: Count = 96
    dimensions: Count = 4

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import dense

        return dense.ensemble(dense.embedded(x, self, columns), self)

    @property
    def top_dropout(self) -> float:
        return 0.0

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        return RECIPE

    def fewest_weights(self) -> float:
        return self.members * self.units * (4 + 2 * self.pairs * self.bottleneck)

    def search_space(self) -> dict[str, Any]:
        return {
            "bottleneck": multiples(self.bottleneck, 0.25, 0.5, 1, 2),
            "units": multiples(self.units, 0.5, 1, 2),
        }
