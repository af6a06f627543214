"""Every default of `train`, `tune`, `compress` and the estimators, as one pure function.

The base values are the fields of `Recipe`, and the named tables are in recipes/default*.toml.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from keras_highway.training.config import recipe_files

Settings = dict[str, Any]

FAST_START_MODELS, FAST_START_EXAMPLES = ("hwcc19", "hwgc19"), 10_000
"""Fast initialisation was measured with these networks, on this many images or more."""
LEAST_SHIFTED_SIDE = 32
SMALL_TABLE, LARGE_TABLE = 8_000, 250_000
LENGTHS = {
    "default-convolutional": (13_500, 3, 30),
    "default-transformer": (50_000, 10, 100),
    "default-imagenet": (13_500, 3, 10),
    "default-mobilenet": (8_000, 2, 10),
    "default-student": (42_000, 2, 30),
    "default-dinov2": (5_000, 1, 5),
    "default-distillation": (50_000, 5, 100),
    "default-zlin": (500_000, 10, 30),
    "default-dense": (500_000, 10, 30),
    "default-recovery": (180_000, 1, 15),
    "default-recovery-dense": (500_000, 1, 15),
    "default-table": (30_000_000, 3, 100),
    "default-zlin-table": (350_000, 3, 24),
}
"""The examples that each default recipe aims to see, and its fewest and most epochs."""
FEATURE_WEIGHT = 4.0
HEAD_PRIORS = {"default-imagenet": 0.5, "default-mobilenet": 5.0, "default-dinov2": 50.0}
"""`head_penalty` times the number of examples. Larger features need a larger one."""


class ModelFacts(NamedTuple):
    """What the defaults need to know about the model, and about how it is to be trained."""

    name: str
    """Empty for the user's own Keras model."""
    recipe: str
    """The name of its family's default recipe."""
    is_built: bool = False
    is_trained: bool = False
    from_imagenet: bool = False
    tuning_recipe: str = "default-imagenet"
    """The name of the default recipe for its trained weights, if it is `from_imagenet`."""
    has_dense_head: bool = True
    drops_head: bool = False
    has_teacher: bool = False
    is_student: bool = False
    """Whether MobileNet is to be trained as with a teacher, even if it has none."""
    learns_features: bool = False
    """Whether it has a teacher whose features it can learn."""
    has_class_weight: bool = False
    has_muon_and_batch_norm: bool = True
    callback_sets_rate: bool = False
    uses_sgd: bool = False
    learning_rate: float = 0.0
    """The user's own, if they gave one."""
    tunes_learnt_filters: bool = True
    """Whether its first layer is trained or pre-trained, and no layer is frozen."""
    compressed: Literal["", "convolutional", "dense"] = ""


class DataFacts(NamedTuple):
    """What the defaults need to know about the training data."""

    examples: int
    shape: tuple[int, ...]
    targets: Literal["classes", "flags", "numbers"] = "classes"
    outputs: int = 2
    are_photographs: bool = False
    has_mirrored_classes: bool = False
    validates_on_predictions: bool = False


def defaults(model: ModelFacts, data: DataFacts) -> dict[str, tuple[Any, str]]:
    """Return the value of each key that has a default of its own here, with the reason for it."""
    return {
        key: (value, reason)
        for reason, settings in _rules(model, data)
        for key, value in settings.items()
        if not (model.is_built and key.startswith("architecture."))
    }


def _rules(model: ModelFacts, data: DataFacts) -> Iterator[tuple[str, Settings]]:
    """Yield a reason and its settings for each rule that applies. Later rules override."""
    size = f"{data.examples:,} examples"
    usual = _sized(model.recipe, data.examples)
    yield f"{model.recipe}, for {size}", usual
    if model.recipe == "default-zlin" and model.uses_sgd:
        yield "Z-Lin with SGD", {"learning_rate": 0.03, "weight_decay": 0.0}
    elif model.recipe == "default-zlin" and model.tunes_learnt_filters and not model.compressed:
        rate = float(f"{(model.learning_rate or usual['learning_rate']) / 10:.3g}")
        yield "learnt filters overfit first", {"first_layer_learning_rate": rate}
    if model.recipe == "default-table":
        yield f"a table of {size}", _for_dense_table(usual, data.examples)
    if model.recipe == "default-zlin-table":
        yield f"a table of {size}", _for_zlin_table(usual, model, data)
    if model.is_trained:
        yield "the model is already trained", {"pretrain_epochs": 0}

    if _starts_fast(model, data):
        fast = recipe_files.read("default-head-start")
        # A small shift keeps an image's class, but not a position that is measured in it.
        if data.targets != "classes" or min(data.shape[:2]) < LEAST_SHIFTED_SIDE:
            del fast["shift"]
        yield "fast initialisation", fast
    if model.from_imagenet:
        is_student = model.is_student or model.has_teacher
        is_student &= model.tuning_recipe == "default-mobilenet"
        name = "default-student" if is_student else model.tuning_recipe
        tuning = _sized(name, data.examples) | {"head_first": model.has_dense_head}
        # A fixed prior on the head counts for less with more data.
        prior = HEAD_PRIORS[model.tuning_recipe]
        tuning["head_penalty"] = float(f"{prior / data.examples:.2g}")
        yield "fine-tuning pretrained weights", _safely_augmented(tuning, model, data)
        needs_epochs = (
            is_student or model.has_teacher or model.drops_head or not model.has_dense_head
        )
        if model.tuning_recipe != "default-imagenet" and not needs_epochs:
            yield "a head on these frozen features is enough", {"epochs": 0}
    elif model.has_teacher and len(data.shape) == 3:
        distillation = _sized("default-distillation", data.examples)
        yield "learning from a teacher", _safely_augmented(distillation, model, data)
    if model.learns_features:
        yield "the teacher's features are computed once", {"feature_weight": FEATURE_WEIGHT}

    if model.compressed:
        yield "recovering from compression", _for_recovery(model, data)
    if model.callback_sets_rate:
        yield "a callback sets the learning rate", {"schedule": "constant", "warmup": 0.0}


def _sized(name: str, examples: int) -> Settings:
    """Read a default recipe. Few examples get more epochs, so that there are enough steps."""
    aim, fewest, most = LENGTHS[name]
    return recipe_files.read(name) | {"epochs": min(max(round(aim / examples), fewest), most)}


def _for_dense_table(usual: Settings, rows: int) -> Settings:
    # Decay acts in every step, so what suits a small table would erase what a large one teaches.
    return {
        "weight_decay": usual["weight_decay"] * min(round(6000 / rows, 4), 1),
        "batch_size": usual["batch_size"] * (4 if rows > 500_000 else 1),
    }


def _for_zlin_table(usual: Settings, model: ModelFacts, data: DataFacts) -> Settings:
    rows, columns = data.examples, math.prod(data.shape)
    share = min(2 ** round(math.log2(max(rows / 8, 16) / usual["batch_size"])), 1)
    batch_size = int(usual["batch_size"] * share) * (4 if rows > LARGE_TABLE else 1)
    gentler = 0.3 if model.is_trained else 1
    # Few rows of two classes hold little to learn, and much noise for more members to average out.
    has_few_bits = rows < SMALL_TABLE and data.targets == "classes" and data.outputs == 2
    narrow = {"architecture.members": 16, "architecture.units": 64, "architecture.bottleneck": 32}
    return {
        **(narrow if has_few_bits else {}),
        "batch_size": batch_size,
        "learning_rate": round(usual["learning_rate"] * math.sqrt(share) * gentler, 4),
        "weight_decay": round(usual["weight_decay"] * min(SMALL_TABLE / rows, 1), 4),
        "patience": max(usual["epochs"] // 4, 3),
        "ema": round(1 - 1 / min(max(rows // batch_size, 2), 200), 3),  # About an epoch.
        "folds": 0 if model.is_built else usual["folds"],
        "architecture.bins": min(max(rows // (10 * max(columns, 8)), 8), 256),
        "architecture.steps": min(max(rows // 500, 16), 64),
        "architecture.dimensions": 8 if columns <= 16 else 4,
        # Dropout's noise would limit how exactly a large table's targets can be fitted.
        "architecture.dropout": 0.15 if rows < SMALL_TABLE else 0.0,
    }


def _starts_fast(model: ModelFacts, data: DataFacts) -> bool:
    measured = model.name in FAST_START_MODELS and data.examples >= FAST_START_EXAMPLES
    return measured and model.has_muon_and_batch_norm and not (model.is_built or model.has_teacher)


def _safely_augmented(settings: Settings, model: ModelFacts, data: DataFacts) -> Settings:
    """Drop the augmentation that could change a target, or that the model may not take."""
    unsafe = {
        # A flip or a zoom could change what a digit means, or a count or a length.
        ("flip", "zoom", "train_scale"): not data.are_photographs or data.targets == "numbers",
        ("flip",): data.has_mirrored_classes,
        ("train_scale",): not model.name,  # The user's own model may take one size only.
    }
    dropped = {key for keys, applies in unsafe.items() if applies for key in keys}
    return {key: value for key, value in settings.items() if key not in dropped}


def _for_recovery(model: ModelFacts, data: DataFacts) -> Settings:
    convolves = model.compressed == "convolutional"
    settings = _sized("default-recovery" if convolves else "default-recovery-dense", data.examples)
    # The original sees the same changed picture, so its meaning may change. Dense layers would
    # spend their few weights on pixels in new places.
    if convolves and len(data.shape) == 3:
        settings |= {"flip": True, "shift": min(data.shape[:2]) // 16}
    if model.from_imagenet and model.tuning_recipe != "default-imagenet":
        # The usual steps would erase these weights.
        gentle = recipe_files.read(model.tuning_recipe)
        settings |= {key: gentle[key] for key in ("optimizer", "learning_rate")}
    if data.validates_on_predictions:  # Calibrating on those would make the model overconfident.
        settings["calibrate"] = False
    return settings
