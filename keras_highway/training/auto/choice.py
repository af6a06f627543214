"""What `auto` decides to train, as auto.json records it."""

import dataclasses
import json
import math
from collections.abc import Mapping

import keras

from keras_highway.data.dataset import Dataset
from keras_highway.training import fine_tuning
from keras_highway.training.auto import candidates, latency
from keras_highway.training.auto.candidates import MOBILENET, WEIGHTS, Candidate
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.store.features import FeatureCache

GAIN_TO_ENLARGE = 0.1
"""A larger size is tried only if the last one lowered the loss by this much."""
LEAST_TO_DISTIL = 500
"""With fewer pictures, the validation split is too small to tell whether fine-tuning helped."""
LEAST_TO_ADAPT, LEAST_A_CLASS, POOR_LOSS = 1000, 100, 0.3
"""Without a teacher, fine-tuning needs many pictures on which frozen features do badly."""


@dataclasses.dataclass
class Choice:
    """The candidates, and the places among them of those that are trained."""

    job: str
    """A digest of the data and the settings."""
    max_latency: float | None
    metric: str
    sample: int
    """The number of pictures that the candidates were compared on."""
    candidates: list[Candidate]
    frozen: int
    """The best within the budget."""
    student: int | None = None
    """The MobileNet to fine-tune, if that is likely to pay."""
    teacher: int | None = None

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Choice":
        values = json.loads(text)
        found = [Candidate(**row | {"size": tuple(row["size"])}) for row in values["candidates"]]
        return cls(**values | {"candidates": found})


def choose(
    job: str,
    data: Dataset,
    backbones: Mapping[str, keras.Model],
    recipe: Recipe,
    budget: float | None,
    epochs: int | None,
    cache: FeatureCache,
) -> Choice:
    """Compare the candidates, and decide. `epochs` are the user's, who then decides on tuning."""
    natural, outputs = data.natural_shape or data.shape, len(data.task.names)
    tried: list[Candidate] = []
    if budget:
        sides = latency.STUDENT_SIDES[0 if fine_tuning.are_photographs(natural) else 7 :]
        tried = [latency.student(candidates.sizes(natural, recipe, sides), outputs, budget)]
        candidates.compare(tried, backbones, data, recipe, cache)
    least = math.inf
    for size in candidates.sizes(natural, recipe):
        new = [Candidate(model, size) for model in WEIGHTS if not (budget and model == MOBILENET)]
        sample = candidates.compare(new, backbones, data, recipe, cache)
        tried, before, least = tried + new, least, min(c.loss for c in new)
        if before - least < GAIN_TO_ENLARGE:
            break
    student = next(c for c in reversed(tried) if c.model == MOBILENET)
    best = frozen = candidates.best(tried)
    if budget:
        better = [c for c in tried if c.loss < student.loss]
        frozen = candidates.best([student, *latency.fitting(better, student, outputs, budget)])

    count, metric = len(data.train), candidates.metric(data, recipe)
    choice = Choice(job, budget, metric, sample, tried, tried.index(frozen))
    has_teacher = frozen is student and best is not student
    if has_teacher:
        pays = count >= LEAST_TO_DISTIL or bool(recipe.unlabelled)
    else:
        pays = count >= max(LEAST_TO_ADAPT, LEAST_A_CLASS * outputs) and frozen.loss > POOR_LOSS
    if epochs or (epochs is None and pays and data.validation):
        choice.student = tried.index(student)
        choice.teacher = tried.index(best) if has_teacher else None
    return choice
