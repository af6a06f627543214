"""A recipe's optimiser and learning-rate schedule."""

import functools
import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_highway.layers._common import Tensor
from keras_highway.training.muon import Muon
from keras_highway.training.recipe import Recipe


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear rise over the `warmup` share of the steps, then the way down to the final rate."""

    def __init__(self, recipe: Recipe, steps: int) -> None:
        self.recipe, self.steps = recipe, steps

    def __call__(self, step: Tensor) -> Tensor:
        return self._rate(ops.cast(step, "float32"), ops)

    def at(self, step: int) -> float:
        """The rate as a number, computed without the backend."""
        return float(self._rate(step, np))

    def _rate(self, step: Tensor, lib: Any) -> Tensor:
        recipe = self.recipe
        rising = recipe.warmup * self.steps
        done = lib.clip((step - rising) / max(self.steps - rising, 1), 0.0, 1.0)
        left = {"linear": 1 - done, "cosine": (1 + lib.cos(math.pi * done)) / 2, "constant": 1.0}
        span = recipe.learning_rate - recipe.final_learning_rate
        rate = recipe.final_learning_rate + span * left[recipe.schedule]
        return rate * lib.minimum((step + 1) / max(rising, 1), 1.0)


def make_optimizer(
    schedule: Schedule, variables: list[keras.Variable], policy: str, settable: bool = False
) -> keras.optimizers.Optimizer:
    """The optimiser of the schedule's recipe, built for `variables`.

    With `settable` its rate is a variable, and following the schedule is left to the caller.
    """
    recipe = schedule.recipe
    rate = recipe.learning_rate if settable else schedule
    if recipe.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(rate, recipe.momentum, recipe.nesterov)
    else:
        # `Adam` decays weights as `AdamW` does, and can also skip that pass over them.
        decay = recipe.weight_decay or None
        rough = "bfloat16" if policy == "mixed_bfloat16" else "float32"
        muon = functools.partial(Muon, orthogonal_dtype=rough)
        rule = muon if recipe.optimizer == "muon" else keras.optimizers.Adam
        optimizer = rule(rate, recipe.momentum, 0.99, weight_decay=decay)
        optimizer.exclude_from_weight_decay([v for v in variables if len(v.shape) < 2])
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(variables)
    return optimizer
