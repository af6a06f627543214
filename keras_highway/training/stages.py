"""One run, from a complete recipe and its data to a trained model and its folder."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_highway._text import note
from keras_highway.data.dataset import Dataset
from keras_highway.errors import UserError
from keras_highway.layers import PCAWhitening
from keras_highway.training import building, hardware, results
from keras_highway.training.cache import StageCache
from keras_highway.training.checkpoint import Checkpoint
from keras_highway.training.cluster import Cluster
from keras_highway.training.fit import fit
from keras_highway.training.head import classifier, fit_head
from keras_highway.training.pretraining import encoders, pretrain_layers
from keras_highway.training.recipe import Recipe
from keras_highway.training.run_folder import RunFolder
from keras_highway.training.session import Session
from keras_highway.zoo import loading


@dataclasses.dataclass(frozen=True)
class Run:
    """What `train` returns: the contents of model.keras, metrics.json and history.csv."""

    model: keras.Model
    metrics: dict[str, Any]
    history: list[dict[str, Any]]


def run(
    recipe: Recipe,
    data: Dataset,
    out: Path | None = None,
    *,
    model: keras.Model | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    cluster: Cluster | None = None,
    cache: StageCache | None = None,
) -> Run:
    """Runs every stage that `out` has not finished.

    Args:
        model: Trained in place of the recipe's own.
        cluster: By default one device.
        cache: Shares whitening and pre-trained layers between runs of zoo models.
    """
    cluster = cluster or Cluster()
    cache = cache if cache and model is None and not recipe.weights else StageCache()
    key = (data.fingerprint, data.shape, len(data.train), sorted(recipe.source.items()))
    folder = RunFolder(out) if out and cluster.is_chief else None
    with contextlib.ExitStack() as stack:
        state = _resume(stack, folder, recipe, data, cluster)
        session = Session(recipe, state, cluster, folder)
        if model is not None:
            session.model = building.checked(model, data)
        if state.finished:
            _restore(session, data, built=model is not None)
        else:
            if model is None:
                session.model = building.initial_model(recipe, data, cache, key)
            else:
                building.adapt(session.model, data.train)
            whitening = loading.find_layer(session.model, PCAWhitening)
            state.components = whitening.components if whitening else None
            if recipe.pretrain_epochs:  # These can refuse the model, so they come before `begin`.
                encoders(session.model)
                if recipe.head_iterations:
                    classifier(session.model)
            if folder:
                folder.begin(recipe)
            session.finish("statistics")
        if cluster.is_chief:
            note(
                f"training {session.model.name} ({session.model.count_params():,} weights) on "
                f"{len(data.train):,} examples: {hardware.describe()}, {session.policy}"
                + f", {cluster.replicas} replicas"
                * (cluster.replicas > 1)
            )

        if recipe.pretrain_epochs:
            whitened = [recipe.architecture.get(name) for name in ("whiten", "variance")]
            pretrain_layers(session, data.train, cache, (key, whitened))
            fit_head(session, data)
        fit(session, data, callbacks)

        trained = _labelled(session, data)
        figures = results.collect(session, data)
        if folder:
            folder.finish(trained, state.history, figures)
    return Run(trained, figures, state.history)


def _resume(
    stack: contextlib.ExitStack,
    folder: RunFolder | None,
    recipe: Recipe,
    data: Dataset,
    cluster: Cluster,
) -> Checkpoint:
    """Claims the folder. Every worker gets its checkpoint or a new one, or the chief's refusal."""
    content = refusal = b""
    if folder:
        try:
            stack.enter_context(folder.claimed(recipe))
            content = folder.checkpoint.read_bytes() if folder.checkpoint.exists() else b""
        except (UserError, OSError) as error:
            refusal = str(error).encode(errors="replace")
    if refusal := cluster.from_chief(refusal):
        raise UserError(refusal.decode())
    if not (content := cluster.from_chief(content)):
        return Checkpoint(data.fingerprint)
    state = Checkpoint.from_bytes(content)
    if state.fingerprint != data.fingerprint:
        raise UserError(
            "the data has changed since this run began; restore it or choose another --out"
        )
    if cluster.is_chief:
        note(f"resuming after {len(state.history)} epochs and {state.position.step} steps")
    return state


def _restore(session: Session, data: Dataset, built: bool) -> None:
    state = session.state
    if not built:
        session.model = building.from_zoo(session.recipe, data, state.components)
    if [tuple(w.shape) for w in session.model.weights] != [array.shape for array in state.model]:
        raise UserError("this run began with another model; pass that one or choose another --out")
    session.model.set_weights(state.model)


def _labelled(session: Session, data: Dataset) -> keras.Model:
    recipe, components = session.recipe, session.state.components
    architecture = {**recipe.architecture, **({"components": components} if components else {})}
    return loading.labelled(
        session.model,
        data.class_names,
        recipe.model or None,
        architecture if recipe.model else {},
        recipe.options.crop,
        recipe.source if data.columns else {},
    )
