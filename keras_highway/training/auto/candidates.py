"""The backbones and sizes that `auto` tries, compared by cross-validation on frozen features."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import keras
import numpy as np

from keras_highway._text import note
from keras_highway.data.dataset import Dataset, Form
from keras_highway.data.splitting import folds, holdout
from keras_highway.inference import hardware
from keras_highway.training import fine_tuning, probe
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.stages import teaching
from keras_highway.training.store.features import FeatureCache

MOBILENET, VIT, JOINED = "mobilenet_v4", "vit_small", "vit_mobilenet"
WEIGHTS = {MOBILENET: "imagenet", VIT: "dinov2", JOINED: "dinov2_imagenet"}
PARTS = {MOBILENET: [MOBILENET], VIT: [VIT], JOINED: [VIT, MOBILENET]}
SIDES, SMALL_SIDES = (112, 168, 224), (70, 112)
"""The sizes to compare, for photographs and for small pictures."""
FOLDS = 5
SAMPLE, SAMPLE_A_CLASS, LARGEST_SAMPLE = 300, 6, 2000
LEAST_GAIN = 0.005
"""A slower candidate must lower the loss by this much."""

Size = tuple[int, int]


@dataclasses.dataclass
class Candidate:
    """A model at a size, with what was measured of it."""

    model: str
    size: Size
    score: float | None = None
    """The task's metric, cross-validated on the sample."""
    loss: float = math.inf
    batch_ms: float = 0.0
    """The time for a picture while its features were computed, in batches."""
    latency_ms: float | None = None
    """The time for a single picture in ONNX Runtime, if there is a budget."""

    def __str__(self) -> str:
        return f"{self.model} at {self.size[0]}×{self.size[1]}"


def sizes(natural: tuple[int, ...], recipe: Recipe, sides: Sequence[int] = ()) -> list[Size]:
    """List the sizes to try, in the pictures' proportions. The user's own is the only one."""
    if recipe.options.size:
        return [recipe.options.size]
    sides = sides or (SIDES if fine_tuning.are_photographs(natural) else SMALL_SIDES)
    ratio = math.sqrt(natural[0] / natural[1])
    return [(round(side * ratio), round(side / ratio)) for side in sides]


def form(size: Size, recipe: Recipe) -> Form:
    return Form((*size, 3), recipe.options.crop, bool(recipe.options.pixels_as_stored))


def compare(
    candidates: Sequence[Candidate],
    backbones: Mapping[str, keras.Model],
    data: Dataset,
    recipe: Recipe,
    cache: FeatureCache,
) -> int:
    """Score candidates of one size on a sample of the training pictures, and return its count."""
    task, targets = data.task, data.train.ordered_targets()
    count = min(max(SAMPLE, SAMPLE_A_CLASS * len(task.names)), LARGEST_SAMPLE)
    count = max(count, 3 * len(task.names))
    strata = targets if task.targets == "classes" else np.zeros(len(targets), int)
    rows = holdout.sample(strata, count, recipe.seed)
    sample, targets = data.train.subset(rows), targets[rows]
    fold, policy = folds.assign(sample, FOLDS, recipe.seed), hardware.policy(recipe.precision)
    weighting = task.loss_weights(recipe.class_weight, targets) if recipe.class_weight else None
    problem = probe.Problem(task, targets, len(task.names), task.activation, weighting)

    size = candidates[0].size
    note(f"auto: comparing frozen features of {len(rows):,} pictures at {size[0]}×{size[1]}")
    is_loaded = size == data.shape[:2]
    pictures = sample if is_loaded else teaching.in_form(data, form(size, recipe), rows)
    for candidate in candidates:
        bodies = [backbones[name] for name in PARTS[candidate.model]]
        blocks = [x for body in bodies for x in cache.of(body, pictures, policy)]
        found = probe.cross_validate(blocks, problem, fold)
        metrics = task.compute_metrics(task.outcomes(found.predictions, targets))
        candidate.score, candidate.loss = metrics[metric(data, recipe)], found.loss
        candidate.batch_ms = sum(cache.milliseconds(body, size, policy) for body in bodies)
    return len(rows)


def metric(data: Dataset, recipe: Recipe) -> str:
    return recipe.chosen_metric(data.task) or data.task.metrics[0]


def best(candidates: Sequence[Candidate]) -> Candidate:
    """Return the cheapest candidate whose loss is about the least.

    On a sample, the loss tells candidates apart far better than the accuracy does.
    """
    least = min(candidate.loss for candidate in candidates)
    return min((c for c in candidates if c.loss <= least + LEAST_GAIN), key=work)


def work(candidate: Candidate) -> int:
    """Rank candidates by cost without a clock, so that a run can be repeated."""
    return math.prod(candidate.size) * {MOBILENET: 1, VIT: 15, JOINED: 16}[candidate.model]
