"""Greedy pre-training of a dense network, one layer at a time (Lin et al., 2015)."""

import contextlib
import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterator

import keras
import numpy as np

from keras_highway._text import note
from keras_highway.data.dataset import Indexed, Split
from keras_highway.errors import UserError
from keras_highway.graph.precision import with_policy
from keras_highway.graph.topology import layers_before
from keras_highway.inference import predictor
from keras_highway.layers import LinearBottleneck, ZeroBiasReLU
from keras_highway.layers.maxout import Maxout
from keras_highway.layers.whitening import PCAWhitening
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine import feed, loop
from keras_highway.training.engine.objectives import Autoencoder
from keras_highway.training.engine.session import Session
from keras_highway.training.stages import bottlenecks
from keras_highway.training.store.cache import StageCache

FEATURE_BYTES = 2**30
"""A layer's inputs are computed once if they fit in this, and in every step otherwise."""
START_SCALE = 0.01
_AUTOENCODER_KEYS = (
    *("seed", "momentum", "flip", "shift", "rotate", "rotate_distribution", "erase"),
    *("separate_deformations", "pretrain_start", "pretrain_threshold"),
    *("pretrain_input_dropout", "pretrain_code_dropout"),
)
"""The recipe keys that an autoencoder uses unchanged."""

Encoder = list[keras.layers.Layer]
_WEIGHTED = (ZeroBiasReLU, LinearBottleneck, keras.layers.Dense)
_FIRST_LAYERS = [PCAWhitening, ZeroBiasReLU]
_ACTIVATING = (keras.layers.BatchNormalization, keras.layers.ReLU, keras.layers.PReLU, Maxout)


def encoders(model: keras.Model) -> list[Encoder]:
    """List each hidden weight layer, with the layers that finish its activation."""
    found: list[Encoder] = []
    for before, layer in itertools.pairwise([None, *model.layers]):
        if isinstance(layer, _WEIGHTED) and len(layer.output.shape) == 2:
            found.append([layer])
        elif isinstance(layer, _ACTIVATING) and found and found[-1][-1] is before:
            found[-1].append(layer)
    if found and isinstance(found[-1][-1], keras.layers.Dense):  # The classifier.
        last_weights = [layer for layer in model.layers if layer.weights][-1]
        if found[-1][-1] is last_weights and last_weights.activation is not keras.activations.relu:
            found.pop()
    if not found:
        raise UserError(f"{model.name} has no dense hidden layers; set `pretrain_epochs=0`")
    return found


def features(lower: keras.Model, split: Split) -> Indexed:
    """Compute `lower`'s outputs for `split`, or for a sample that fits in `FEATURE_BYTES`."""
    width = lower.outputs[0].shape[-1]
    count = min(len(split), max(FEATURE_BYTES // (4 * width), 1))
    source = split if count == len(split) else sample(split, count, seed=0)
    x, done, targets = np.empty((count, width), "float32"), 0, []
    for outputs, labels in predictor.outputs(lower, source):
        x[done : done + len(labels)] = outputs
        done += len(labels)
        targets.append(labels)
    return Indexed(x, np.concatenate(targets), np.arange(count))


def sample(split: Split, count: int, seed: int) -> Indexed:
    """Draw `count` of the examples, or all of them if there are fewer."""
    x, y = next(iter(split.batches(count, seed)))
    return Indexed(x, y, np.arange(len(y)))


def pretrain_layers(session: Session, split: Split, cache: StageCache, key: object) -> None:
    """Train each hidden layer that is not frozen. `key` identifies the data in `cache`."""
    with _sparse_inputs(session.model, session.recipe):
        _pretrain_layers(session, split, cache, key)


@contextlib.contextmanager
def _sparse_inputs(model: keras.Model, recipe: Recipe) -> Iterator[None]:
    """Give the zero-bias layers the pre-training threshold, if `pretrain_sparse_inputs` is set."""
    wide = [x for x in model.layers if isinstance(x, ZeroBiasReLU) and x.trainable]
    thresholds = [layer.threshold for layer in wide]
    if recipe.pretrain_sparse_inputs:
        for layer in wide:
            layer.threshold = recipe.pretrain_threshold
    try:
        yield
    finally:
        for layer, threshold in zip(wide, thresholds, strict=True):
            layer.threshold = threshold


def _pretrain_layers(session: Session, split: Split, cache: StageCache, key: object) -> None:
    for depth, encoder in enumerate(encoders(session.model)):
        layer = encoder[0]
        stage = f"pretrain:{layer.name}"
        recipe = _stage_recipe(session.recipe, layer, first=depth == 0)
        lower = layers_before(session.model, layer)
        key = (key, recipe, _signature(lower, encoder), session.policy)
        if stage in session.state.finished or not layer.trainable:
            continue
        weights = [variable for x in encoder for variable in x.weights]
        if (arrays := cache.get(key)) is not None:
            note(f"{stage}: taken from an earlier trial")
            for variable, array in zip(weights, arrays, strict=True):
                variable.assign(array)
        elif isinstance(layer, LinearBottleneck) and recipe.bottleneck_method != "autoencoder":
            _solve(session.model, layer, recipe, split)
        else:
            _train(session, stage, encoder, recipe, split, first=depth == 0)
        session.finish(stage)
        if arrays is None:
            cache.put(key, [array for x in encoder for array in x.get_weights()])


def _signature(lower: keras.Model, encoder: Encoder) -> tuple[object, ...]:
    """Build a cache key from the layer's config and the configs and weights of those below it."""
    passive = (keras.layers.Dropout, keras.layers.Identity, keras.layers.InputLayer)
    configs = [x.get_config() for x in lower.layers + encoder if not isinstance(x, passive)]
    weights = hashlib.sha256(b"".join(array.tobytes() for array in lower.get_weights()))
    return configs, weights.hexdigest()


def _stage_recipe(recipe: Recipe, layer: keras.layers.Layer, first: bool) -> Recipe:
    """Build one autoencoder's recipe. It is a cache key, so it has only the relevant settings."""
    own = Recipe(
        epochs=math.ceil(recipe.pretrain_epochs * (1 if first else recipe.pretrain_later_share)),
        batch_size=recipe.pretrain_batch_size,
        optimizer=recipe.pretrain_optimizer,
        learning_rate=recipe.pretrain_learning_rate,
        warmup=0.02,
        **{name: getattr(recipe, name) for name in _AUTOENCODER_KEYS},
    )
    if not isinstance(layer, LinearBottleneck):
        return own
    return dataclasses.replace(
        own,
        learning_rate=recipe.bottleneck_learning_rate,
        bottleneck_method=recipe.bottleneck_method,
        bottleneck_penalty=recipe.bottleneck_penalty,
    )


def _solve(model: keras.Model, layer: LinearBottleneck, recipe: Recipe, split: Split) -> None:
    """Set a bottleneck's kernel in closed form. Only an overcomplete first layer can be pooled."""
    below = [x for x in layers_before(model, layer).layers if x.weights][-2:]
    codes, is_first = _inputs(model, layer, split), list(map(type, below)) == _FIRST_LAYERS
    if recipe.bottleneck_method == "pooling" and is_first and _is_overcomplete(below[1]):
        note(f"pretrain:{layer.name}: sums of units that respond together")
        axes = bottlenecks.pooling(codes, layer.units, below[1].kernel.numpy())
    else:
        note(f"pretrain:{layer.name}: principal components of its input")
        axes = bottlenecks.principal(codes, layer.units)
    seed = feed.derived_seed(recipe.seed, layer.name)
    layer.kernel.assign(bottlenecks.rotated(axes, layer.units, seed))


def _is_overcomplete(layer: ZeroBiasReLU) -> bool:
    return layer.units >= 2 * layer.kernel.shape[0]


def _inputs(model: keras.Model, layer: keras.layers.Layer, split: Split) -> Iterator[np.ndarray]:
    return (outputs for outputs, _ in predictor.outputs(layers_before(model, layer), split))


def _start(
    model: keras.Model, layer: keras.layers.Layer, recipe: Recipe, split: Split, first: bool
) -> np.ndarray:
    """Make the initial kernel: small multiples of examples, or small random numbers."""
    seed = feed.derived_seed(recipe.seed, layer.name)
    kernel = np.random.default_rng(seed).standard_normal(layer.kernel.shape, "float32")
    if isinstance(layer, ZeroBiasReLU) and (first or recipe.pretrain_start == "examples"):
        examples = np.concatenate(list(_inputs(model, layer, sample(split, layer.units, seed))))
        kernel[:, : len(examples)] = examples.T
        # With few features, 0.01 × an example would leave every unit below the threshold for good.
        squared_norm = max(float(np.square(examples).sum(1).mean()), 1)
        return kernel * max(START_SCALE, 4 * max(recipe.pretrain_threshold, 1) / squared_norm)
    return kernel * START_SCALE


def _train(
    session: Session, stage: str, encoder: Encoder, recipe: Recipe, split: Split, first: bool
) -> None:
    model, layer = session.model, encoder[0]
    layer.kernel.assign(_start(model, layer, recipe, split, first))
    lower = layers_before(model, layer)
    once = not recipe.augmentation and 4 * len(split) * layer.kernel.shape[0] <= FEATURE_BYTES
    if once:
        split = features(lower, split)
    with session.cluster.scope():
        copy = with_policy(keras.Model(model.inputs[0], encoder[-1].output), session.policy)
        trained = [copy.get_layer(x.name) for x in encoder]
        objective = Autoencoder(trained, None if once else layers_before(copy, trained[0]), recipe)
    loop.run_stage(session, stage, objective, recipe, split)
    for original, result in zip(encoder, trained, strict=True):
        original.set_weights(result.get_weights())
