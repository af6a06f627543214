"""The weights that ship in the package.

`weights/MODEL-DATA.npz` holds the arrays as `LAYER/INDEX`. The JSON file beside it holds their
SHA-256, the input shape, the class names and the factory's arguments.
"""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

from keras_highway.errors import UserError

FOLDER = Path(__file__).with_name("weights")


def available(model: str) -> list[str]:
    """The data sets for which `model` has weights."""
    return sorted(path.stem.partition("-")[2] for path in FOLDER.glob(f"{model}-*.json"))


def read(model: str, data: str) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The description, and each layer's arrays."""
    import numpy as np

    path = FOLDER / f"{model}-{data}.npz"
    description = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != description["sha256"]:
        raise UserError(f"{path} does not match its checksum; reinstall keras_highway")
    layers: dict[str, list[Any]] = {}
    with np.load(io.BytesIO(content)) as arrays:
        for key in arrays.files:
            layers.setdefault(key.partition("/")[0], []).append(arrays[key].astype("float32"))
    return description, layers
