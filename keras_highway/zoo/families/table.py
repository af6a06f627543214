"""`zlin_table`, the model for tables."""

from dataclasses import dataclass
from typing import Any

from keras_highway._settings import Count, Rate, Whole
from keras_highway.zoo.factory import HIGGS, register
from keras_highway.zoo.family import Columns, Family, Tensor, multiples

RECIPE = "default-zlin-table"
MAX_BINS, MAX_DIMENSIONS = 2048, 512
"""Totals over all numeric columns, which bound the cost of a very wide table."""


@dataclass(frozen=True)
class ZLinTable(Family):
    """An ensemble of small Z-Lin networks on embedded columns, for tables.

    members: How many networks.
    units, bottleneck: The two widths of each.
    pairs: How many wide layers have a bottleneck after them. One more wide layer follows.
    dropout: The rate after each wide layer.
    bins, dimensions: The most quantile bins for a column of numbers, and the most dimensions of its
        embedding. A table of very many columns gets fewer.
    own_embeddings: Whether each member learns its own vectors for the columns.
    steps: The most thresholds that `train` finds for each member, where the target jumps.
    """

    members: Count = 8
    units: Count = 128
    bottleneck: Count = 48
    pairs: Whole = 1
    dropout: Rate = 0.0
    bins: Count = 96
    dimensions: Count = 4
    own_embeddings: bool = False
    steps: Whole = 0

    def body(self, x: Tensor, model: str, columns: Columns) -> Tensor:
        import keras

        from keras_highway.layers.ensemble import Fork, Join, StackedBottleneck, StackedZeroBiasReLU

        x = self._embed(x, columns)
        x = Fork(self.members, name="fork")(x)
        for index in range(self.pairs + 1):
            if index:
                x = StackedBottleneck(self.bottleneck, use_bias=True, name=f"bottleneck{index}")(x)
            x = StackedZeroBiasReLU(self.units, name=f"wide{index + 1}")(x)
            if self.dropout:  # The members' units are unrelated, so they can share one mask.
                mask = (1, None, self.units)
                x = keras.layers.Dropout(self.dropout, mask, name=f"wide{index + 1}_dropout")(x)
        return Join(name="join")(x)

    def _embed(self, x: Tensor, columns: Columns) -> Tensor:
        """Embed each column. For an image, each pixel is a column."""
        from keras_highway.layers.table_embedding import TableEmbedding
        from keras_highway.zoo import dense

        x = dense.flatten(x)
        numeric = max(x.shape[1] - sum(c.categories is not None for c in columns or ()), 1)
        bins = min(self.bins, max(MAX_BINS // numeric, 4))
        dimensions = min(self.dimensions, max(MAX_DIMENSIONS // numeric, 1))
        members = self.members if self.own_embeddings else None
        return TableEmbedding(columns, bins, dimensions, members, self.steps)(x)

    @property
    def top_dropout(self) -> float:
        return 0.0

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        return RECIPE

    def min_parameters(self) -> float:
        return self.members * self.units * (4 + 2 * self.pairs * self.bottleneck)

    def search_space(self) -> dict[str, Any]:
        return {
            "bottleneck": multiples(self.bottleneck, 0.25, 0.5, 1, 2),
            "units": multiples(self.units, 0.5, 1, 2),
        }


zlin_table = register("zlin_table", ZLinTable(), HIGGS)
