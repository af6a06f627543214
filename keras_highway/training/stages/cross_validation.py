"""The supervised stage of a recipe with `folds`: each member of `zlin_table` leaves one fold out.

A member's weights, steps and target scale come from its own rows alone, so its predictions for its
fold are out of sample. Two numbers are chosen on all those predictions: the epoch and the
temperature.
"""

import concurrent.futures
import dataclasses
import functools
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import threadpoolctl
from scipy import special

from keras_highway._text import warn
from keras_highway.data.dataset import Dataset, Indexed
from keras_highway.data.splitting import folds
from keras_highway.errors import UserError
from keras_highway.graph import topology
from keras_highway.inference.table_network import TableNetwork
from keras_highway.layers.table_embedding import GAIN, STEPS
from keras_highway.tasks import Regression, Task
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine import feed
from keras_highway.training.engine.optimizers import Schedule
from keras_highway.training.engine.progress import Progress
from keras_highway.training.engine.session import Session
from keras_highway.training.engine.table_trainer import TableTrainer
from keras_highway.training.stages import calibration, held_out, thresholds
from keras_highway.training.stages.validation import Row, has_stalled
from keras_highway.training.store.checkpoint import Position

MOST_PREDICTED = 50_000
"""The out-of-fold predictions are for a sample of this many rows at most."""
_STEPS_A_CALL, _LEAST_THREADED_BATCH = 32, 256
_BEGUN = "folds drawn"
_OWN_RATES = ("first_layer_learning_rate", "head_learning_rate")
_UNSUPPORTED = ("weights", "teacher", "freeze", "head_first", *_OWN_RATES)
_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


def suits(session: Session, data: Dataset, has_callbacks: bool) -> bool:
    """Tell whether this stage can train the model as asked. If not, the backend must."""
    recipe, state = session.recipe, session.state
    if _BEGUN in state.finished and (has_callbacks or session.cluster.replicas > 1):
        raise UserError("this run began with no callbacks and on one device; resume it that way")
    if not recipe.folds or _BEGUN in state.finished:
        return bool(recipe.folds)
    network = TableNetwork.of(session.model)
    obstacles = {
        **{f"with `{key}`": getattr(recipe, key) != getattr(Recipe, key) for key in _UNSUPPORTED},
        "with callbacks": has_callbacks,
        "with SGD": recipe.optimizer == "sgd",
        "in mixed precision": session.policy != "float32",
        "on several devices": session.cluster.replicas > 1,
        "on streamed data": not isinstance(data.train, Indexed),
        "on this model": not (recipe.model and network and network.table.members),
        "in a run that began without them": bool(state.variables),
    }
    if found := [where for where, applies in obstacles.items() if applies]:
        session.note(f"`folds` are not used {found[0]}, so each member learns from every row")
    return not found


def fit(session: Session, data: Dataset, stage: str) -> None:
    """Train the members, give the model the best epoch's weights, and record their predictions."""
    recipe, state, task = session.recipe, session.state, data.task
    network = TableNetwork.of(session.model)
    assert network and isinstance(data.train, Indexed)
    state.finished += [_BEGUN] * (_BEGUN not in state.finished)
    members = _Members(network, data.train, task, recipe)
    dropout = topology.find_layer(session.model, keras.layers.Dropout)
    trainer = TableTrainer(network, recipe, dropout.rate if dropout else 0.0)
    for array, stored in zip(trainer.state, state.variables or trainer.state, strict=True):
        array[...] = stored
    judge = _Judge(members, data, recipe)
    batch_size = min(recipe.batch_size, len(data.train))
    steps = len(data.train) // batch_size
    schedule = Schedule(recipe, steps * recipe.epochs)
    progress = Progress(stage, recipe.epochs, steps, shown=True)

    with _thread_pools().select(user_api="blas").limit(limits=1) as limits:
        threads = limits.get_original_num_threads().get("blas") or 1
        threads = threads if batch_size >= _LEAST_THREADED_BATCH else 1
        while (epoch := state.position.epoch) < recipe.epochs:
            started = time.monotonic()
            order = data.train.order(feed.derived_seed(recipe.seed, stage, epoch))
            batches = order[: steps * batch_size].reshape(steps, batch_size)
            for done, loss in members.epoch(trainer, batches, epoch * steps, schedule, threads):
                if not np.isfinite(loss):
                    raise session.diverged()
                progress.step(epoch, done, loss)
            row: Row = {"stage": stage, "epoch": epoch + 1, "loss": loss}
            row["learning_rate"] = schedule.at((epoch + 1) * steps - 1)
            row |= judge.metrics(members.finished(trainer, trainer.average))
            stop = has_stalled(session, row, judge.metric, lambda: [trainer.average.copy()])
            state.history.append(row | {"seconds": time.monotonic() - started})
            progress.epoch(state.history[-1])
            state.position = Position(epoch=recipe.epochs if stop else epoch + 1)
            if state.position.epoch < recipe.epochs:
                session.save_if_due(lambda: trainer.state)

        best = members.finished(trainer, state.best[0] if state.best else trainer.average)
        predictions, factor = judge.predictions(best) if len(judge.scored) else (None, 1.0)
    for name in members.head:
        best.weights[name] *= factor
    best.store()
    if predictions is not None and not judge.split:
        found = members.fold[judge.rows]
        if not np.ptp(found):  # One member has one fold, and novelty compares parts with the rest.
            found = np.arange(len(found)) % recipe.folds
        held_out.record(session, held_out.OutOfFold(judge.positions, predictions, found))


class _Members:
    """What each member learns: its rows, its steps, its scale for the targets, and its loss."""

    def __init__(self, network: TableNetwork, split: Indexed, task: Task, recipe: Recipe) -> None:
        self.split, self.task, self.recipe = split, task, recipe
        count, outputs = network.fork.members, len(task.names)
        self.head = [f"{kind}{len(network.layers) - 1}" for kind in ("kernel", "bias")]
        self.fold = np.full(len(split.labels), -1)
        """Of each of the split's inputs."""
        unweighted = Indexed(split.inputs, split.labels, split.rows, clusters=split.clusters)
        self.fold[split.rows] = folds.assign(unweighted, recipe.folds, recipe.seed)
        found = self.fold.max() + 1
        self.left_out = np.arange(count) % found if found > 1 else np.full(count, -2)
        if found == 1:
            warn("all the training rows are one group, so no fold can be left out")
        self.class_weights = None
        if recipe.class_weight:
            self.class_weights = task.loss_weights(recipe.class_weight, split.targets())

        self.mean, self.deviation = np.zeros((2, count, outputs, 1), "float32")
        self.deviation += 1
        random, bias = np.random.default_rng(recipe.seed), np.zeros_like(self.mean)
        for member, fold in enumerate(self.left_out):
            own = dataclasses.replace(split, rows=split.rows[self.fold[split.rows] != fold])
            if STEPS[0] in network.weights:
                thresholds.place(network, member, own, random)
            y = own.targets()
            if isinstance(task, Regression):
                self.mean[member, :, 0] = y.mean(axis=0, dtype=float)
                self.deviation[member, :, 0] = y.std(axis=0, dtype=float)
            elif y.ndim == 2:
                bias[member, :, 0] = special.logit((y.sum(axis=0) + 1) / (len(y) + 2))
            else:
                bias[member, :, 0] = np.log((np.bincount(y, minlength=outputs) + 1) / len(y))
        self.deviation[self.deviation == 0] = 1
        kernel = random.normal(0, 0.04, network.weights[self.head[0]].shape).astype("float32")
        if "rises" in network.weights:  # One dimension starts as the number's quantile.
            network.weights["rises"][:, :, 0] += network.statistics.height / GAIN
        network.weights |= dict(zip(self.head, (kernel, bias), strict=True))

    def epoch(
        self, trainer: TableTrainer, batches: np.ndarray, first: int, rates: Schedule, threads: int
    ) -> Iterator[tuple[int, float]]:
        """Step through `batches` of row numbers. Yield the steps so far and their mean loss."""
        count, total = len(self.left_out), 0.0
        ends = np.linspace(0, count, min(threads, count) + 1).astype(int)

        def run(members: slice, steps: range) -> float:
            total = 0.0
            for step in steps:
                rows, number = batches[step], first + step
                loss = functools.partial(self._loss, members, rows)
                with np.errstate(all="ignore"):  # The caller reports a loss that is not finite.
                    x = self.split.inputs[rows]
                    total += trainer.step(number, rates.at(number), members, x, loss).sum()
            return float(total)

        with concurrent.futures.ThreadPoolExecutor(len(ends) - 1) as pool:
            for start in range(0, len(batches), _STEPS_A_CALL):
                steps = range(start, min(start + _STEPS_A_CALL, len(batches)))
                each = functools.partial(run, steps=steps)
                total += sum((pool.map if len(ends) > 2 else map)(each, map(slice, ends, ends[1:])))
                yield steps.stop, total / (count * steps.stop)

    def _loss(
        self, members: slice, rows: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each member's mean `Task.loss` on its own `rows`, and that loss's gradient."""
        y, smoothing, count = (
            self.split.labels[rows].T,
            self.recipe.label_smoothing,
            len(outputs[0]),
        )
        shares = (self.fold[rows] != self.left_out[members, None, None]).astype("float32")
        shares /= np.maximum(shares.sum(axis=2, keepdims=True), 1) * (count if y.ndim == 2 else 1)
        if isinstance(self.task, Regression):
            errors = outputs - (y - self.mean[members]) / self.deviation[members]
            # Errors grow with the prediction where a target has a long tail, so those rows count
            # for less. The weight does not depend on the row's target, so the mean stays the best.
            weights = shares / np.sqrt(1 + outputs**2)
            return (shares * errors**2).sum(axis=(1, 2)), 2 * weights * errors
        if y.ndim == 2:
            wanted = y * (1 - smoothing) + smoothing / 2
            losses, chances = np.logaddexp(0, outputs) - wanted * outputs, special.expit(outputs)
            if self.class_weights is not None:
                shares = shares * np.where(y, *self.class_weights[::-1, :, None])
        else:
            wanted = (y == np.arange(count)[:, None]) * np.float32(
                1 - smoothing
            ) + smoothing / count
            logits = np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30)
            logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
            losses, chances = -wanted * logits, np.exp(logits)
            if self.class_weights is not None:
                shares *= self.class_weights[y]
        return (shares * losses).sum(axis=(1, 2)), shares * (chances - wanted)

    def finished(self, trainer: TableTrainer, values: np.ndarray) -> TableNetwork:
        """Return the network of these values, whose members predict in the targets' units."""
        network, (kernel, bias) = trainer.network_of(values), self.head
        weights = network.weights
        weights[kernel] = weights[kernel] * self.deviation
        weights[bias] = weights[bias] * self.deviation + self.mean
        return network


class _Judge:
    """Scores a network on the folds, or on validation data that the user chose."""

    def __init__(self, members: _Members, data: Dataset, recipe: Recipe) -> None:
        self.members, self.task, self.calibrates = members, data.task, recipe.calibrate
        self.metric = recipe.chosen_metric(data.task) or "loss"
        train, held = members.split, data.validation
        is_drawn = isinstance(held, Indexed) and held.inputs is train.inputs
        is_chosen = not is_drawn or recipe.options.time or recipe.options.validation
        self.split = held if is_chosen else None
        if self.split:
            self.x, self.targets = next(iter(self.split.batches(MOST_PREDICTED, seed=0)))
            self.scored = np.arange(len(self.x))
            return
        positions = np.flatnonzero(np.isin(members.fold[train.rows], members.left_out))
        self.positions = positions[held_out.sample(len(positions), MOST_PREDICTED)]
        self.rows = train.rows[self.positions]
        self.x, self.targets = train.inputs[self.rows], train.labels[self.rows]
        turns = np.bincount(train.order(None), minlength=len(train.labels))[self.rows]
        self.scored = np.arange(len(turns)).repeat(turns)  # Weighted rows repeat, or are skipped.

    def metrics(self, network: TableNetwork) -> dict[str, Any]:
        if not len(self.scored):
            return {}
        task, predictions = self.task, self.predictions(network)[0]
        found = task.compute_metrics(task.outcomes(predictions, self.targets)[self.scored])
        shown = ("loss", task.running_metric, task.metrics[0], self.metric)
        return {f"val_{key}": found[key] for key in shown if found.get(key) is not None}

    def predictions(self, network: TableNetwork) -> tuple[np.ndarray, float]:
        """Return the calibrated predictions, and the factor for the logits that gave them."""
        outputs = network.linear_outputs(self.x) if self.split else self._out_of_fold(network)
        if not self.task.activation:
            return outputs, 1.0
        finish = special.expit
        if self.task.activation == "softmax":
            finish = functools.partial(special.softmax, axis=1)
        factor, few = 1.0, self.scored[held_out.sample(len(self.scored), calibration.MOST_EXAMPLES)]
        if self.calibrates:
            factor = calibration.best_factor(finish(outputs[few]), self.targets[few])
        return finish(outputs * factor), factor

    def _out_of_fold(self, network: TableNetwork) -> np.ndarray:
        left_out, fold = self.members.left_out, self.members.fold[self.rows]
        outputs = np.zeros((len(fold), len(self.task.names)), "float32")
        for member, own in enumerate(left_out):
            if (chosen := fold == own).any():
                alone = network.with_weights(network.weights, slice(member, member + 1))
                outputs[chosen] += alone.linear_outputs(self.x[chosen]) / (left_out == own).sum()
        return outputs
