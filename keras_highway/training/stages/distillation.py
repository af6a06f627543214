"""The two losses of a student: against its teacher's features, or against its predictions."""

import dataclasses

import keras
import numpy as np
from keras import ops

from keras_highway.graph import heads, topology
from keras_highway.graph.precision import with_policy
from keras_highway.graph.spec import ModelSpec
from keras_highway.layers._common import Tensor
from keras_highway.layers.any_size import AnySizeModel
from keras_highway.tasks.scores import TINY
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine import augmentation
from keras_highway.training.engine.objectives import Supervised, any_size, takes_size
from keras_highway.training.stages.head import classifier
from keras_highway.training.stages.teaching import TaughtDataset

TEMPERATURE = 4.0
TEACHER_SHARE = 0.9
"""Of the loss. The labels have the rest."""
_MAP_GAIN = 10.0
"""Multiplies the map to the teacher's features, which starts at 0 and so must learn faster."""


def objective(spec: ModelSpec, recipe: Recipe, data: TaughtDataset, policy: str) -> Supervised:
    """Build the loss that the recipe asks for."""
    if recipe.feature_weight:
        return FeatureDistillation(spec, recipe, data)
    return Distillation(spec, recipe, data, policy)


class FeatureDistillation(Supervised):
    """The labels' loss, plus the error of a linear map to the teacher's features (Romero, 2015).

    The lessons come from `teaching.with_features`, so the teacher does not run. The map is dropped
    afterwards.
    """

    def __init__(self, spec: ModelSpec, recipe: Recipe, data: TaughtDataset) -> None:
        super().__init__(spec, recipe, data.train)
        flat = topology.inlined(self.model)
        features = topology.input_of(flat, classifier(flat))
        self.network = AnySizeModel(flat.inputs[0], [features, flat.outputs[0]])
        self.columns = 1 if self.task.targets == "classes" else len(self.task.names)
        self.width = next(iter(data.lessons.batches(1)))[1].shape[1] - self.columns
        shapes = (features.shape[-1], self.width), (self.width,)
        self.map = [keras.Variable("zeros", shape, "float32", name="map") for shape in shapes]
        self.variables, self.trainable = self.variables + self.map, self.trainable + self.map
        self.shape = augmentation.scaled(data.shape, recipe.train_scale)
        self.augmenting = _for_lessons(recipe, data, self.shape[0] / data.lesson_shape[0])

    def __call__(self, x: Tensor, y: Tensor, randoms: Tensor) -> tuple[Tensor, Tensor]:
        y, wanted = y[:, : self.columns], y[:, self.columns :]
        y = ops.cast(y[:, 0], "int32") if self.task.targets == "classes" else y
        x = augmentation.augment(ops.cast(x, "float32"), randoms, self.augmenting)
        x, share = augmentation.mixup(
            augmentation.resized(x, self.shape), randoms, self.recipe.mixup
        )
        if share is not None:
            wanted = share[:, None] * wanted + (1 - share[:, None]) * augmentation.partners(wanted)
        features, outputs = (ops.cast(t, "float32") for t in self.network(x, training=True))
        given = (ops.matmul(features, self.map[0]) + self.map[1]) * (_MAP_GAIN / self.width**0.5)
        imitation = self.recipe.feature_weight * ops.sum(ops.square(given - wanted), axis=-1)
        score = self.task.running_score(self.spec.predictions(outputs), y)
        return self.loss(outputs, y, share) + imitation, score


class Distillation(Supervised):
    """The loss against the teacher's predictions (Hinton and others, 2015), and the labels'.

    Teacher and student see the same augmented picture, each at its own size (Beyer and others,
    2022). The teacher's prediction also stands in for a missing label.
    """

    def __init__(self, spec: ModelSpec, recipe: Recipe, data: TaughtDataset, policy: str) -> None:
        super().__init__(spec, recipe, data.train)
        self.data, head = data, heads.dense_head(data.teacher.model)
        self.teacher = with_policy(data.teacher.model, policy, [head.name] if head else [])
        self.teacher.trainable = False
        # The student's, and the teacher's. `train_scale` shrinks both, if the teacher allows it.
        self.shapes = data.shape, data.teacher_shape
        if recipe.train_scale != 1:
            own, theirs = (augmentation.scaled(s, recipe.train_scale) for s in self.shapes)
            if takes_size(self.teacher, theirs):
                self.teacher, self.shapes = any_size(self.teacher), (own, theirs)
            else:
                self.shapes = own, data.teacher_shape
        self.order = np.array([data.teacher.task.names.index(name) for name in self.task.names])
        scale = 1.0 if self.shapes[1] == data.teacher_shape else recipe.train_scale
        self.augmenting = _for_lessons(recipe, data, scale)

    def __call__(self, x: Tensor, y: Tensor, randoms: Tensor) -> tuple[Tensor, Tensor]:
        x = augmentation.augment(ops.cast(x, "float32"), randoms, self.augmenting)
        x, share = augmentation.mixup(x, randoms, self.recipe.mixup)
        own, theirs = (augmentation.resized(x, s) if len(s) == 3 else x for s in self.shapes)
        taught = self.data.teacher.predictions(self.teacher(theirs, training=False))
        taught = ops.stop_gradient(ops.take(taught, self.order, axis=1))
        outputs = ops.cast(self.network(own, training=True), "float32")
        predictions = self.spec.predictions(outputs)

        if self.task.targets == "classes":
            y = ops.where(y < 0, ops.cast(ops.argmax(taught, axis=-1), y.dtype), y)
            wanted, given = _softened(taught), _softened(predictions)
            imitation = TEMPERATURE**2 * ops.sum(ops.exp(wanted) * (wanted - given), axis=-1)
            imitation *= 1 if self.weights is None else ops.take(self.weights, y)
        else:
            y = ops.where(ops.isnan(y), taught, y)
            imitation = self.task.loss(outputs, taught, self.activation, weights=self.weights)
        loss = TEACHER_SHARE * imitation + (1 - TEACHER_SHARE) * self.loss(outputs, y, share)
        return loss, self.task.running_score(predictions, y)


def _for_lessons(recipe: Recipe, data: TaughtDataset, scale: float) -> Recipe:
    """Convert the augmentation from the student's pixels to the lessons', which may be larger."""
    ratio = data.lesson_shape[0] / data.shape[0]
    shift, erase = round(recipe.shift * ratio), round(recipe.erase * ratio)
    return dataclasses.replace(recipe, shift=shift, erase=erase, train_scale=scale)


def _softened(probabilities: Tensor) -> Tensor:
    return ops.log_softmax(ops.log(probabilities + TINY) / TEMPERATURE)
