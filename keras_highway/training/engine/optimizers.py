"""A recipe's optimiser and learning-rate schedule."""

import functools
import math
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.layers import BatchNormalization

from keras_highway.graph import topology
from keras_highway.layers import LinearBottleneck
from keras_highway.layers._common import Tensor
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine.adam import Adam
from keras_highway.training.engine.freezing import gates
from keras_highway.training.engine.muon import Muon
from keras_highway.training.engine.objectives import Objective

# `Adam` decays weights as `AdamW` does, and can also skip that pass over them.
_RULES: dict[str, Any] = {"sgd": keras.optimizers.SGD, "adamw": Adam, "muon": Muon}


class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warm-up over the `warmup` fraction of the steps, then a decay to the final rate."""

    def __init__(self, recipe: Recipe, steps: int) -> None:
        self.recipe, self.steps = recipe, steps

    def __call__(self, step: Tensor) -> Tensor:
        return self._rate(ops.cast(step, "float32"), ops)

    def at(self, step: int) -> float:
        """Compute the rate as a Python float, without the backend."""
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
    schedule: Schedule, objective: Objective, policy: str, settable: bool = False
) -> keras.optimizers.Optimizer:
    """Build the optimiser of the schedule's recipe for the variables that `objective` trains.

    With `settable` its rate is a variable, which the caller must set from the schedule.
    """
    recipe, variables = schedule.recipe, objective.trainable
    rate = recipe.learning_rate if settable else schedule
    rule = _RULES[recipe.optimizer]
    if objective.model and (shares := _own_shares(objective.model, recipe)):
        rule = _with_shares(rule, [shares.get(id(v), 1.0) for v in variables])
    average = {"use_ema": True, "ema_momentum": recipe.ema} if recipe.ema else {}
    if recipe.optimizer == "sgd":
        optimizer = rule(rate, recipe.momentum, recipe.nesterov, **average)
    else:
        if recipe.optimizer == "muon":
            rough = "bfloat16" if policy == "mixed_bfloat16" else "float32"
            rule = functools.partial(rule, orthogonal_dtype=rough)
        decay = recipe.weight_decay or None
        optimizer = rule(rate, recipe.momentum, 0.99, weight_decay=decay, **average)
        optimizer.exclude_from_weight_decay([v for v in variables if len(v.shape) < 2])
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(variables)
    return optimizer


def _own_shares(model: keras.Model, recipe: Recipe) -> dict[int, float]:
    """Map the id of each weight that has its own learning rate to that rate's multiplier."""
    shares: dict[int, float] = {}
    if recipe.bias_boost != 1:
        norms = (x for x in topology.with_parts(model) if isinstance(x, BatchNormalization))
        shares |= {id(norm.beta): recipe.bias_boost for norm in norms if norm.center}
    if recipe.gate_learning_rate:
        share = recipe.gate_learning_rate / recipe.learning_rate
        shares |= {id(weight): share for gate in gates(model) for weight in gate.weights}
    if recipe.head_learning_rate:
        share = recipe.head_learning_rate / recipe.learning_rate
        *_, last = (layer for layer in topology.layers(model) if layer.weights)
        shares |= {id(weight): share for weight in last.weights}
    if recipe.first_layer_learning_rate:
        share = recipe.first_layer_learning_rate / recipe.learning_rate
        first, *later = (layer for layer in topology.layers(model) if layer.trainable_weights)
        slow = [first, *(layer for layer in later[:1] if isinstance(layer, LinearBottleneck))]
        shares |= {id(weight): share for layer in slow for weight in layer.weights}
    return shares


def _with_shares(rule: Any, shares: list[float]) -> Any:
    """Subclass the optimiser `rule` to multiply each variable's learning rate by its share."""

    class WithShares(rule):
        def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
            share = shares[topology.variable_index(self, variable)]
            super().update_step(gradient, variable, learning_rate * share)

    return WithShares
