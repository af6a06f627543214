"""How a source of data is read. This module imports nothing heavy."""

import dataclasses
from typing import Annotated

from keras_highway._settings import Limit
from keras_highway.data.tables.options import TableOptions

Channels = Annotated[int, Limit(lambda v: v in (1, 3), "1 (grey) or 3 (colour)")]
Crop = Annotated[float, Limit(lambda v: 0 < v <= 1, "above 0 and at most 1")]
Side = Annotated[int, Limit(lambda v: 1 <= v <= 4096, "from 1 to 4096")]


@dataclasses.dataclass(frozen=True)
class SourceOptions(TableOptions):
    """The options of every source. None always means the default."""

    task: str | None = None
    """What the targets are read for. By default they decide."""
    image_size: Side | None = None
    """The side of the square that images are brought to."""
    channels: Channels | None = None
    crop: Crop | None = None
    """None stretches an image. A share takes that much of the largest centred window."""
    class_names: tuple[str, ...] | None = None
    """Names for the labels 0, 1, 2 and so on, or the order of classes that have names."""
