"""Why a prediction was made: Shapley values for a row, and an occlusion map for a picture.

Both need only the model's predictions, so they suit every family and backend.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from keras_highway.errors import UserError
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.layers.table import Column
from keras_highway.tasks import Regression, Task

BACKGROUND_ROWS = 16
MOST_EXACT, MOST_COLUMNS = 6, 500
"""Up to the first, every subset of the columns is tried. Past the second, none is explained."""
GRID = 7
"""A heat map has this many cells a side."""
_FADE = 0.75
"""Its window is two cells a side, and fades over this many more, since an edge is a feature too."""
_TINY = 1e-37


def background(rows: np.ndarray, columns: Sequence[Column] | None) -> np.ndarray:
    """Make up rows that have each column's distribution, and that are no one's rows.

    Each cell stands for an equal share of its sorted column, and each column is shuffled apart.
    """
    random, made = np.random.default_rng(0), []
    rows = np.sort(np.repeat(rows, -(-BACKGROUND_ROWS // len(rows)), axis=0), axis=0)
    plain = [c.categories is None and not c.date for c in columns or [Column("")]]
    for part in np.array_split(rows, BACKGROUND_ROWS):
        middle = part[len(part) // 2]
        mean = np.where(np.isnan(part), middle, part).mean(axis=0, dtype="float64")
        made.append(np.where(plain, mean, middle))
    return random.permuted(np.array(made, "float32"), axis=0)


class Contributions:
    """Shares out the gap between a row's prediction and the background's mean among its columns.

    The same subsets of columns are tried for every row, so a row's result depends on no other.

    Attributes:
        names: The table's columns. The parts of a date count as one.
    """

    def __init__(self, predictor: Predictor, background: np.ndarray) -> None:
        self.predictor, sources = predictor, column_names(predictor.spec)
        self.names = list(dict.fromkeys(sources))
        design = _every_subset if len(self.names) <= MOST_EXACT else _random_orders
        subsets, weights = zip(
            *(design(len(self.names), n) for n in range(len(background))), strict=True
        )
        self._own = np.concatenate(subsets)[:, [self.names.index(name) for name in sources]]
        self._others = np.repeat(background, len(subsets[0]), axis=0)
        self._weights = np.concatenate(weights).T / len(background)

    def __call__(self, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return an array of (row, column, output). A classifier's one output is its label."""
        task, found = self.predictor.spec.task, []
        step = max(self.predictor.batch_size // len(self._own), 1)
        for start in range(0, len(rows), step):
            mixed = np.where(self._own, rows[start : start + step, None], self._others)
            outputs = np.split(self.predictor(np.concatenate(mixed)), len(mixed))
            found += [
                self._weights @ _scores(task, *x)
                for x in zip(outputs, predictions[start:], strict=False)
            ]
        return np.stack(found)


def check_width(spec: ModelSpec) -> None:
    if (count := len(column_names(spec))) > MOST_COLUMNS:
        raise UserError(
            f"`explain` takes up to {MOST_COLUMNS} columns, and the model has {count:,}"
        )


def column_names(spec: ModelSpec) -> list[str]:
    """Name the column that each feature comes from. An array's columns are numbered from 0."""
    return [c.source for c in spec.columns or ()] or list(map(str, range(spec.shape[0] or 0)))


def _every_subset(count: int, _: int) -> tuple[np.ndarray, np.ndarray]:
    """Return subsets of the columns, and each one's weight in each column's Shapley value."""
    subsets = np.array(list(itertools.product([False, True], repeat=count)))
    shares = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)] + [0])
    sizes = subsets.sum(axis=1, keepdims=True)
    return subsets, np.where(subsets, shares[sizes - 1], -shares[sizes])


def _random_orders(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Add the columns in random orders and in their reverses, which is exact for pairs of them."""
    random, steps = np.random.default_rng(seed), np.arange(count + 1)[:, None]
    turns = [random.permutation(count) for _ in range(max(32 // count, 1))]
    turns += [count - 1 - turn for turn in turns]
    weights = [(steps == turn + 1) * 1.0 - (steps == turn) for turn in turns]
    return np.concatenate([turn < steps for turn in turns]), np.concatenate(weights) / len(turns)


def _scores(task: Task, predictions: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Convert probabilities to log-odds, which still move when a model is sure.

    Of a classifier's, only those of the label in its `original` prediction are returned.
    """
    own = finite(predictions).astype("float64")
    if task.has_head and task.targets == "classes":  # The others hold more digits than 1 - p does.
        own, rest = own[:, [original.argmax()]], np.delete(own, original.argmax(), axis=1)
        return np.log(own + _TINY) - np.log(rest.sum(axis=1, keepdims=True) + _TINY)
    return np.log(own + _TINY) - np.log(np.maximum(1 - own, 1e-7)) if task.activation else own


def heat_map(predictor: Predictor, picture: np.ndarray) -> np.ndarray:
    """Return, for each pixel, what hiding it costs (Zeiler and Fergus, 2014).

    A window in the picture's median colour slides over it. The cost is the fall in the log-odds of
    the likeliest label or, for other tasks, how far the outputs move.
    """
    task, (height, width) = predictor.spec.task, picture.shape[:2]
    places = ((np.arange(side, dtype="float32") + 0.5) * GRID / side for side in (height, width))
    gaps = (np.abs(x - np.arange(GRID + 1, dtype="float32")[:, None]) for x in places)
    down, across = (np.clip((1 + _FADE - gap) / _FADE, 0, 1) for gap in gaps)
    hidden = (down[:, None, :, None] * across[:, None]).reshape(-1, height, width, 1)
    copies = picture + hidden * (np.median(picture, axis=(0, 1)).astype("float32") - picture)
    predictions = predictor(np.concatenate([picture[None], copies]))
    scores = _scores(task, predictions, predictions[0])
    falls = (scores[0] - scores[1:]) / (task.deviation if isinstance(task, Regression) else 1)
    costs = falls[:, scores[0].argmax()] if task.activation else np.linalg.norm(falls, axis=1)
    windows = np.lib.stride_tricks.sliding_window_view(costs.reshape(GRID + 1, -1), (2, 2))
    coarse = Image.fromarray(windows.mean(axis=(2, 3)).astype("float32"))
    return np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))


def overlaid(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Draw the picture in dim grey where it did not matter, and tinted red where it did most."""
    pixels = picture.astype("float32")
    if picture.dtype != np.uint8:
        pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    grey = pixels.mean(axis=2, keepdims=True)
    share = (heat.clip(0) / max(heat.max(), _TINY))[..., None]
    hot = 0.55 * grey + 0.45 * np.array([255, 0, 0]) + np.array([60, 0, 0])
    return ((1 - share) * 0.7 * grey + share * hot).clip(0, 255).astype("uint8")
