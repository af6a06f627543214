"""What a user can say about how a table is read and split."""

import dataclasses
from typing import Annotated, Literal

from keras_highway._settings import Count, Limit, NonNegative, Whole

Character = Annotated[str, Limit(lambda v: len(v) == 1, "one character")]
Delimiter = Annotated[
    str, Limit(lambda v: len(v) == 1 or v in ("tab", "space"), "one character, tab or space")
]


@dataclasses.dataclass(frozen=True)
class TableOptions:
    """Each field is set with `--set KEY=VALUE` or a Python keyword. `None` means the default."""

    target: str | None = None
    """The column of labels: its name, or its position from 0."""
    validation: NonNegative | None = None
    """Held out of training: a share below 1, a count of 1 or more, or 0 for none. Default: 10%."""
    split_seed: Whole = 0
    """Chooses the validation examples, and those that `limit` keeps."""
    limit: Count | None = None
    """Train on a stratified subset of this many examples."""

    header: bool | None = None
    """Whether the first row holds the columns' names."""
    delimiter: Delimiter | None = None
    """Between cells. `space` stands for any run of spaces and tabs."""
    decimal: Literal[".", ","] | None = None
    thousands: Character | None = None
    encoding: str | None = None
    skip_rows: Whole = 0
    """Lines above the header, such as a title."""
    missing: tuple[str, ...] = ()
    """Further spellings of a missing value."""
    exclude: tuple[str, ...] = ()
    """Columns to leave out."""
    categorical: tuple[str, ...] = ()
    """Columns to take as words, whatever they look like."""
