"""A run's whole state in one file, which is renamed into place.

The file is an `.npz`: `state` holds JSON, and `GROUP/INDEX` the arrays. Shuffling and augmentation
are functions of the seed and the step, and dropout's seeds are variables, so that is all of it.
"""

import dataclasses
import io
import json
import zipfile
from typing import IO, Any

import numpy as np

from keras_highway.errors import UserError

FORMAT = 1
_GROUPS = ("model", "variables", "best", "out_of_fold")


@dataclasses.dataclass
class Position:
    """How far the unfinished stage has come."""

    epoch: int = 0
    step: int = 0
    loss: float = 0.0
    """This and the next two are sums over the epoch so far."""
    right: float = 0.0
    seconds: float = 0.0


@dataclasses.dataclass
class Checkpoint:
    fingerprint: str
    """Of the data."""
    finished: list[str] = dataclasses.field(default_factory=list)
    """The stages that are done."""
    position: Position = dataclasses.field(default_factory=Position)
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    seconds: float = 0.0
    components: int | None = None
    """The width of the whitening, which is needed to build the model."""
    rate: float | None = None
    """The learning rate, once a callback has set it."""
    model: list[np.ndarray] = dataclasses.field(default_factory=list)
    """The model's weights after the finished stages."""
    variables: list[np.ndarray] = dataclasses.field(default_factory=list)
    """The unfinished stage's variables, with its optimiser's."""
    best: list[np.ndarray] = dataclasses.field(default_factory=list)
    """The weights of the best epoch, for early stopping."""
    out_of_fold: list[np.ndarray] = dataclasses.field(default_factory=list)
    """What `stages.held_out.record` was given."""

    def write(self, file: IO[bytes]) -> None:
        state = {key: value for key, value in vars(self).items() if key not in _GROUPS}
        state |= {"format": FORMAT, "position": vars(self.position)}
        arrays: dict[str, Any] = {
            f"{group}/{index}": array
            for group in _GROUPS
            for index, array in enumerate(getattr(self, group))
        }
        np.savez(file, state=np.frombuffer(json.dumps(state).encode(), "uint8"), **arrays)

    def to_bytes(self) -> bytes:
        self.write(buffer := io.BytesIO())
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        try:
            with np.load(io.BytesIO(content)) as file:
                state = json.loads(file["state"].tobytes())
                for group in _GROUPS:
                    state[group] = [file[key] for key in file.files if key.startswith(f"{group}/")]
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise UserError(
                "checkpoint.npz is damaged, or is not from a run; move it away to start again"
            ) from error
        if state.pop("format") != FORMAT:
            raise UserError("checkpoint.npz is from a newer release; upgrade keras_highway")
        return cls(**{**state, "position": Position(**state["position"])})
