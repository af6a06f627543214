"""Trained weights by name, each as a `Weights` record. Nothing here imports Keras.

For those in the package, `weights/MODEL-NAME.npz` holds the arrays as `LAYER/INDEX`, and the JSON
file beside it the record.
"""

import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_highway.errors import UserError

FOLDER = Path(__file__).parent


@dataclasses.dataclass(frozen=True)
class Weights:
    """Weights in the package. A subclass may keep its file elsewhere, and in another format."""

    model: str
    name: str
    sha256: str
    input_shape: Sequence[int]
    class_names: Sequence[str]
    architecture: Mapping[str, Any]
    """The factory's arguments."""
    crop: float | None = None
    licence: str = "MIT"
    accuracy: float | None = None
    """The accuracy on the whole test set."""

    @property
    def history(self) -> Path:
        """The history.csv of its training, which may not exist."""
        return FOLDER / f"{self.model}-{self.name}.csv"

    @property
    def origins(self) -> tuple[str, ...]:
        """The names of the published weights that these consist of."""
        return (f"{self.model}:{self.name}",)

    def arrays(self) -> dict[str, list[Any]]:
        """Return each layer's arrays, in float32."""
        import numpy as np

        content = (path := FOLDER / f"{self.model}-{self.name}.npz").read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise UserError(f"{path} does not match its checksum; reinstall keras_highway")
        layers: dict[str, list[Any]] = {}
        with np.load(io.BytesIO(content)) as arrays:
            for key in arrays.files:
                layers.setdefault(key.partition("/")[0], []).append(arrays[key].astype("float32"))
        return layers


REGISTERED: list[Weights] = []
"""The weights that are not in the package. Each family's file adds its own."""


def shipped(model: str) -> dict[str, Weights]:
    """Return the weights of `model` that are in the package, by name."""
    paths = {path.stem.partition("-")[2]: path for path in sorted(FOLDER.glob(f"{model}-*.json"))}
    return {
        name: Weights(model, name, **json.loads(path.read_text(encoding="utf-8")))
        for name, path in paths.items()
    }


def available(model: str) -> dict[str, Weights]:
    """Return all the weights of `model`, by name. Some may have to be downloaded."""
    return shipped(model) | {record.name: record for record in REGISTERED if record.model == model}


def parse(source: str | os.PathLike[str]) -> tuple[str, str] | None:
    """Split a name such as `hwcc19:cifar10` into model and weights; return None for a path."""
    model, colon, name = os.fspath(source).partition(":")
    return (model, name) if colon and model.isidentifier() and len(model) > 1 else None


def find(source: str | os.PathLike[str], model: str | None = None) -> Weights | None:
    """Find the record for `MODEL:NAME`, or for the bare name of weights of `model`."""
    owner, name = parse(source) or (model, os.fspath(source))
    return available(owner).get(name) if owner and model in (None, owner) else None
