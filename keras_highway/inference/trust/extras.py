"""The columns that `novelty`, `coverage` and `explain` add to predictions."""

import itertools
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from keras_highway._files import OutputFolder
from keras_highway.data.inputs import Batch
from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor
from keras_highway.inference.trust import reasons
from keras_highway.inference.trust.statistics import Statistics, doubt
from keras_highway.tasks.task import Columns

_LEAST_SIDE = 320


class Extras:
    """Takes the arguments of `predict`, and refuses at once what the model cannot give."""

    def __init__(
        self,
        spec: ModelSpec,
        novelty: bool = False,
        coverage: float | None = None,
        explain: bool | str | os.PathLike[str] = False,
    ) -> None:
        self.spec, self.explain, self._count = spec, explain, 0
        self.doubt = doubt(spec, novelty, coverage)
        self.predictor = Predictor(spec, features=bool(self.doubt and self.doubt.reads_features))
        self.contributions = None
        if explain and len(spec.shape) == 1:
            if explain is not True:
                raise UserError("a table's contributions are columns; give `explain` no folder")
            if not spec.task.has_head:
                raise UserError(
                    "an embedding has no label or value to explain; leave out `explain`"
                )
            self.contributions = contributions(spec)

    def __call__(self, batch: Batch, predictions: np.ndarray, inputs: np.ndarray) -> Columns:
        """Return the further columns, given what `Predictor.with_inputs` returned."""
        names, columns = self.spec.task.names, {}
        suffixes = [""] if len(names) == 1 else [f"_{name}" for name in names]
        for key, found in (self.doubt(np, inputs, predictions) if self.doubt else {}).items():
            if key == "label_set":
                ranked = np.argsort(-predictions, axis=1, kind="stable")
                sets = map(itertools.islice, np.array(names, object)[ranked], found.sum(1).tolist())
                columns["labels"] = np.fromiter(map(tuple, sets), object)
            elif key == "novelty":
                columns[key] = found
            else:
                columns |= {key + end: x for end, x in zip(suffixes, found.T, strict=True)}
        if self.contributions:
            shares = self.contributions(batch.examples, predictions)
            suffixes = suffixes if shares.shape[2] > 1 else [""]
            places = itertools.product(enumerate(suffixes), enumerate(self.contributions.names))
            columns |= {f"contribution{end}_{x}": shares[:, i, j] for (j, end), (i, x) in places}
        elif self.explain:
            columns["heat_map"] = np.fromiter(
                map(self._heat_map, batch.keys, batch.examples), object
            )
        return columns

    def _heat_map(self, key: str | int, picture: np.ndarray) -> np.ndarray | str:
        picture = np.atleast_3d(picture)
        heat = reasons.heat_map(self.predictor, picture)
        if isinstance(self.explain, bool):
            return heat
        self._count += 1  # Files in different folders may have one name.
        stem = Path(key).stem[:40] if isinstance(key, str) else "picture"
        folder, name = OutputFolder(Path(self.explain)), f"{self._count}-{stem}.png"
        drawn = Image.fromarray(reasons.overlaid(picture, heat))
        with folder.locked(), folder.writing(name) as path:
            ImageOps.scale(drawn, max(_LEAST_SIDE / max(drawn.size), 1)).save(path)
        return str(folder.path / name)


def contributions(spec: ModelSpec) -> reasons.Contributions:
    """Explain a trained model's rows against the background that it stores."""
    reasons.check_width(spec)
    table = Statistics.of(spec, "explain", of_weights=False).table
    assert table is not None
    return reasons.Contributions(Predictor(spec), table.background)
