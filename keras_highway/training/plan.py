"""Turns what a user asks for into a complete recipe and its data: `ask`, `load`, `decide`."""

import dataclasses
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_highway._text import note
from keras_highway.data import pixel_range, sources
from keras_highway.data.dataset import Dataset, Form, Indexed
from keras_highway.data.splitting import seen
from keras_highway.errors import UserError
from keras_highway.graph import heads, topology
from keras_highway.graph.spec import ModelSpec
from keras_highway.layers import ZeroBiasReLU
from keras_highway.layers.ensemble import Fork
from keras_highway.layers.transformer import Attention
from keras_highway.layers.whitening import check_width
from keras_highway.training import fine_tuning, mirroring
from keras_highway.training.config import recipe_files
from keras_highway.training.config.defaults import DataFacts, ModelFacts, defaults
from keras_highway.training.config.recipe import SOURCES, Recipe
from keras_highway.training.stages import building, teaching
from keras_highway.zoo import loading, registry, transfer
from keras_highway.zoo.weights import pretrained, timm_weights

Settings = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asked for, with the models that it names loaded."""

    settings: Settings
    origins: Mapping[str, str]
    objects: Settings
    """The model and the sources that were passed as objects, which a recipe cannot name."""
    start: ModelSpec | None
    """The user's own model, or the one whose weights the run starts from."""
    teacher: ModelSpec | None
    resumes: bool

    @property
    def draft(self) -> Recipe:
        """The recipe without its defaults."""
        return Recipe().updated(self.settings)


def plan(
    model: str | keras.Model | None,
    data: Any = None,
    recipe: str | os.PathLike[str] | None = None,
    settings: Settings | None = None,
    stopped: Settings | None = None,
    **facts: Any,
) -> tuple[Recipe, Dataset]:
    """Run all three steps."""
    request = ask(model, data, recipe, settings or {}, stopped)
    dataset = load(request)
    return decide(request, dataset, **facts), dataset


def ask(
    model: str | keras.Model | None,
    data: Any,
    recipe: str | os.PathLike[str] | None,
    settings: Settings,
    stopped: Settings | None = None,
) -> Request:
    """Take each key from the arguments, else from `recipe`, else from the job that `stopped`."""
    if keras.config.image_data_format() != "channels_last":
        raise UserError("train needs Keras's image_data_format to be channels_last")
    inputs = {"model": model, "data": data, **settings}
    named = {k: x for k in ("model", *SOURCES) if (x := inputs.pop(k, None)) is not None}
    objects = {key: x for key, x in named.items() if not isinstance(x, str | os.PathLike)}
    asked = recipe_files.merged(
        recipe_files.read(recipe) if recipe else {},
        inputs,
        {key: _name(value) for key, value in named.items()},
    )
    origins = {key.rpartition(".")[2]: "yours" for key in asked}
    if stopped and asked.get("model", stopped["model"]) != stopped["model"]:
        stopped = None  # It is another job's folder, which will refuse this one.
    asked = recipe_files.merged(stopped or {}, asked)

    start = _own(objects["model"]) if "model" in objects else None
    if start and asked.get("weights"):
        raise UserError("weights go with a model's name; load them into your model before training")
    if asked.get("weights"):
        start, asked = _with_weights(asked)
    teacher, asked = _with_teacher(asked)
    if crop := next((known.crop for known in (start, teacher) if known and known.crop), None):
        asked = recipe_files.merged({"crop": crop}, asked)
    origins = {key.rpartition(".")[2]: "from the trained model" for key in asked} | origins
    asked = {"model": "hwcc19", "data": "sample", **asked}
    for key in (*SOURCES, "image_root"):
        if asked.get(key) not in (None, "sample") and os.path.exists(str(asked[key])):
            asked[key] = _recordable(asked[key])
    for key in ("model", "data"):
        if not asked[key] and key not in objects:
            raise UserError(f"the recipe names no {key}; give it")
    return Request(asked, origins, objects, start, teacher, resumes=bool(stopped))


def load(request: Request) -> Dataset:
    """Read and split the data, in the form that the model takes."""
    draft, start, teacher = request.draft, request.start, request.teacher
    family = registry.entry(draft.model).configured(draft.architecture) if draft.model else None

    def settle(form: Form, natural: tuple[int, ...]) -> Form:
        if family and family.whitening() and len(form.shape) == 3:
            check_width(math.prod(form.shape))
        return fine_tuning.form_for(start, draft, form, natural) if start and family else form

    source, validation, test = (request.objects.get(k, getattr(draft, k) or None) for k in SOURCES)
    data = sources.load(source, test, draft.options, start, settle, validation)
    if draft.train_on_validation:
        data = _with_validation_in_training(data)
    for trained in filter(None, (start, teacher)):
        pixel_range.check_split(trained, data.train, draft.options)
    if draft.options.split_by == "content" and not isinstance(source, Dataset):
        for earlier in filter(None, (request.objects.get("model"), draft.weights, draft.teacher)):
            data = seen.inherited(data, earlier)
    return teaching.taught(data, teacher, draft) if teacher else data


def decide(request: Request, data: Dataset, **facts: Any) -> Recipe:
    """Complete the recipe with the defaults, and refuse one that does not suit the data.

    A job that resumes has all its settings already. `facts` are fields of `ModelFacts`.
    """
    found = {}
    if not request.resumes:
        model = _model_facts(request, data)._replace(**facts)
        found = defaults(
            model, _data_facts(data, may_flip=model.from_imagenet or model.has_teacher)
        )
    values = {key: value for key, (value, _) in found.items()}
    reasons = {key.rpartition(".")[2]: f"default: {why}" for key, (_, why) in found.items()}
    recipe = Recipe(origins=reasons | dict(request.origins))
    recipe = recipe.updated(recipe_files.merged(values, request.settings))
    recipe.chosen_metric(data.task)
    if recipe.class_weight:
        data.task.loss_weights(recipe.class_weight, data.train.targets())
    recipe.check_augmentation(data.shape)
    if recipe.feature_weight and not (teaching.has_features(data) and _has_dense_head(request)):
        raise UserError(
            "`feature_weight` needs pictures, and a teacher and a model that both end in Dense; "
            "set it to 0"
        )
    return recipe


def _with_validation_in_training(data: Dataset) -> Dataset:
    """Join the two splits again, unless the validation examples came from a source of their own."""
    train, held = data.train, data.validation
    if not (
        isinstance(train, Indexed) and isinstance(held, Indexed) and train.inputs is held.inputs
    ):
        return data
    note(f"The {len(held):,} validation examples are learnt from too")
    train = dataclasses.replace(train, rows=np.union1d(train.rows, held.rows))
    learnt = seen.record(train)
    data = dataclasses.replace(data, train=train, validation=None, reread=None, seen=learnt)
    return seen.guarded(data, learnt, "are also training examples")


def _model_facts(request: Request, data: Dataset) -> ModelFacts:
    draft, start = request.draft, request.start
    if draft.model:
        family = registry.entry(draft.model).configured(draft.architecture)
    else:
        family = registry.entry(_most_like(request.objects["model"])).architecture
    is_timms = draft.weights.endswith(".safetensors")
    from_imagenet = bool(start and (is_timms or timm_weights.is_imagenets(start.pixel_mean)))
    uses_muon = request.settings.get("optimizer", "muon") == "muon"
    is_trained = bool(draft.weights or (start and start.is_trained))
    is_frozen = draft.freeze != "none" or (
        start and not all(x.trainable for x in start.model.layers)
    )
    has_filters = is_trained or request.settings.get("pretrain_epochs") != 0
    return ModelFacts(
        name=draft.model,
        recipe=family.default_recipe(data.shape),
        is_built=bool(draft.weights or not draft.model),
        is_trained=is_trained,
        from_imagenet=from_imagenet,
        tuning_recipe=_tuning_recipe(start.model) if start else "default-imagenet",
        has_dense_head=bool(
            draft.model or not (start and from_imagenet) or heads.dense_head(start.model)
        ),
        drops_head=building.drops_head(draft),
        has_teacher=bool(draft.teacher),
        learns_features=teaching.has_features(data) and _has_dense_head(request),
        has_class_weight=bool(draft.class_weight),
        has_muon_and_batch_norm=uses_muon and draft.architecture.get("batch_norm", True),
        uses_sgd=request.settings.get("optimizer") == "sgd",
        learning_rate=draft.learning_rate if "learning_rate" in request.settings else 0.0,
        tunes_learnt_filters=has_filters and not is_frozen,
    )


def _has_dense_head(request: Request) -> bool:
    own = request.objects.get("model")
    return own is None or building.drops_head(request.draft) or bool(heads.dense_head(own))


def _data_facts(data: Dataset, may_flip: bool) -> DataFacts:
    photographs = fine_tuning.are_photographs(data.natural_shape or data.shape)
    mirrored = may_flip and photographs and data.task.targets == "classes"
    if mirrored := mirrored and mirroring.changes_classes(data.train):
        note("Left and right matter in these classes, so flip is off by default")
    return DataFacts(
        examples=len(data.train),
        shape=data.shape,
        targets=data.task.targets,
        outputs=len(data.task.names),
        are_photographs=photographs,
        has_mirrored_classes=mirrored,
        validates_on_predictions=data.agreement,
    )


def _most_like(model: keras.Model) -> str:
    """Name the zoo model whose defaults suit the user's own."""
    if topology.find_layer(model, Fork):
        return "zlin_table"
    convolves = any(len(weight.shape) > 2 for weight in model.trainable_weights)
    return "hwcc19" if convolves else "zlin" if topology.find_layer(model, ZeroBiasReLU) else "mlp"


def _tuning_recipe(model: keras.Model) -> str:
    """Name the default recipe for a pretrained backbone, which may be inside the user's model."""
    if topology.find_layer(model, Attention):
        return "default-dinov2"
    is_mobile = topology.find_layer(model, keras.layers.DepthwiseConv2D)
    return "default-mobilenet" if is_mobile else "default-imagenet"


def _own(model: Any) -> ModelSpec:
    if not (isinstance(model, keras.Model) and topology.has_graph(model)):
        raise UserError(
            "train takes a functional or Sequential model with one Input and one output"
        )
    return ModelSpec(model, loss=loading.compiled_loss(model))


def _recordable(path: Any) -> str:
    """Return an absolute path that a recipe file can hold."""
    absolute = os.path.abspath(str(path))
    if absolute != absolute.encode(errors="replace").decode():
        raise UserError(f"the path {absolute!a} is not UTF-8; rename it")
    return absolute


def _name(value: Any) -> str:
    """Return what a recipe records of a model or a source: nothing for an object in memory."""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else ""


def _with_weights(asked: dict[str, Any]) -> tuple[ModelSpec | None, dict[str, Any]]:
    """Load the model that a run starts from, and add its arguments to `asked` as defaults."""
    weights, model = _name(asked["weights"]), asked.get("model", "hwcc19")
    if weights in pretrained.available(model):  # Even if a folder of data has that name.
        weights = f"{model}:{weights}"
    elif Path(weights).exists():
        asked = {**asked, "weights": _recordable(weights)}
        if weights.endswith(".weights.h5"):
            return None, asked
    elif ":" not in weights and not weights.endswith((".keras", ".h5")):
        transfer.read(model, weights)  # Raises the error that lists what there is.
    is_timms = weights.endswith(".safetensors")
    start = registry.create_model(model, weights=weights) if is_timms else loading.load(weights)
    spec = ModelSpec(start)
    name = {"model": spec.description.model} if spec.description.model else {}
    return spec, recipe_files.merged({"architecture": spec.architecture}, name, asked)


def _with_teacher(asked: dict[str, Any]) -> tuple[ModelSpec | None, dict[str, Any]]:
    """Load the run's teacher, and make its paths in `asked` absolute."""
    teacher, unlabelled = asked.get("teacher"), asked.get("unlabelled")
    if unlabelled and not teacher:
        raise UserError("unlabelled pictures get their targets from a teacher; give one")
    if not teacher:
        return None, asked | {key: "" for key in ("teacher", "unlabelled") if key in asked}
    if not _name(teacher):
        raise UserError("teacher is a run folder or a .keras file; save the model, and give that")
    if unlabelled and not os.path.isdir(_name(unlabelled)):
        raise UserError("unlabelled must be a folder of pictures; check its path")
    paths = {key: asked.get(key) for key in ("teacher", "unlabelled")}
    found = {key: _recordable(path) for key, path in paths.items() if os.path.exists(_name(path))}
    return loading.describe(teacher), asked | found
