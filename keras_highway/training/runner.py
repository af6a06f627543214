"""One run, from a complete recipe and its data to a trained model and its folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_highway.data.dataset import Dataset
from keras_highway.data.splitting import seen
from keras_highway.graph import topology
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference import hardware
from keras_highway.inference.trust.statistics import Statistics
from keras_highway.layers.metadata import Described
from keras_highway.training import model_card, results
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine.cluster import Cluster
from keras_highway.training.engine.session import Session, open_session
from keras_highway.training.stages import (
    building,
    head,
    held_out,
    initialisation,
    pretraining,
    supervised,
    teaching,
)
from keras_highway.training.store.cache import StageCache
from keras_highway.training.store.features import FeatureCache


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
    features: FeatureCache | None = None,
) -> Run:
    """Build the model, run every stage that `out` has not finished, and save the result.

    Args:
        model: Trained in place of the recipe's own.
        cluster: By default one device.
        cache: Shares whitening and pre-trained layers between runs of zoo models.
        features: Shares frozen features between runs. By default the run has its own until it ends.
    """
    cluster = cluster or Cluster()
    cache = cache if cache and model is None and not recipe.weights else StageCache()
    with open_session(recipe, data.fingerprint, out, cluster) as session:
        own = FeatureCache(session.folder.features if session.folder else None)

        # Build.
        initialisation.initialise(session, data, model, cache)
        replicas = f", {cluster.replicas} replicas" if cluster.replicas > 1 else ""
        session.note(
            f"training {session.model.name} ({session.model.count_params():,} weights) on "
            f"{len(data.train):,} examples: {hardware.describe()}, {session.policy}{replicas}"
        )

        # Run the stages. Each skips itself if the checkpoint says that it is done.
        if recipe.pretrain_epochs:
            pretraining.pretrain_layers(session, data.train, cache, building.data_key(recipe, data))
        if recipe.pretrain_epochs or recipe.head_first:
            head.fit_head(session, data, features or own)
        if (
            recipe.feature_weight
            and recipe.epochs
            and supervised.STAGE not in session.state.finished
        ):
            data = teaching.with_features(data, features or own, session.policy)
        supervised.fit(session, data, callbacks)

        # Save.
        examiner = held_out.Examiner(session, data)
        metrics, statistics = results.collect(session, data, examiner), examiner.statistics()
        spec = _stamp(trained := building.finished(session, data), session, data, statistics)
        learnt = data.seen or seen.record(data.train)
        for holder in filter(None, (trained, model)):  # The user's model shares the weights.
            seen.remember(holder, learnt)
        if session.folder:
            card = model_card.render(examiner, spec, statistics, metrics)
            session.folder.finish(trained, learnt, session.state.history, metrics, card)
        own.clear()
    return Run(trained, metrics, session.state.history)


def _stamp(
    model: keras.Model, session: Session, data: Dataset, statistics: Statistics | None
) -> ModelSpec:
    """Add the statistics and the origins to the description of a finished model."""
    *_, last = (layer for layer in topology.layers(model) if isinstance(layer, Described))
    last.description = dataclasses.replace(
        last.description,
        origins=model_card.origins(session.recipe, data, session.model),
        statistics=statistics.pack(ModelSpec(model)) if statistics else "",
    )
    return ModelSpec(model)
