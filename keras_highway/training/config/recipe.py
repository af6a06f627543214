"""A recipe: everything that decides what a run produces."""

import dataclasses
import math
import os
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tomli_w

from keras_highway import _settings, migrations
from keras_highway._settings import Count, Limit, NonNegative, Parser, Positive, Rate, Whole
from keras_highway.data.options import SourceOptions
from keras_highway.errors import UserError, unknown
from keras_highway.zoo import registry

if TYPE_CHECKING:
    from keras_highway.tasks import Task

Optimizer = Literal["adamw", "muon", "sgd"]
_TABLE = {"fixed": True}
_AUGMENTATION = ("flip", "shift", "rotate", "erase", "zoom", "color_jitter", "mixup", "train_scale")
SOURCES = ("data", "validation_data", "test_data")
_TABLES = ("architecture", "source")


def _class_weight(key: str, value: Any) -> str | dict[str, float]:
    if value is None or (isinstance(value, str) and value in ("", "balanced")):
        return value or ""
    if isinstance(value, Mapping) and all(
        isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in value.values()
    ):
        return {str(name): float(weight) for name, weight in value.items()}
    raise UserError(f"{key} must be balanced, or a table such as {{yes = 5}}, not {value!r}")


def _jit_compile(key: str, value: Any) -> bool | str:
    if isinstance(value, bool) or value == "auto":
        return value
    raise UserError(f"{key} must be auto, true or false, not {value!r}")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The keys of a recipe file, with their base values. `defaults` overrides many of those.

    A new key's base value must leave training as it was, since stored recipes lack the key.
    """

    model: str = ""
    """The zoo model's name. Empty for a model that was passed as an object."""
    data: str = ""
    """The source to train on. Empty for data that was passed as an object."""
    validation_data: str = ""
    """A source to validate on, in place of a part of `data`."""
    test_data: str = ""
    """A source to report on, in place of the test split of `data`."""
    weights: str = ""
    """What to fine-tune: the name of shipped weights, a run folder or a model file."""
    teacher: str = ""
    """A run folder or `.keras` file that the model learns from, besides the labels."""
    unlabelled: str = ""
    """A folder of more pictures, which the teacher labels."""
    feature_weight: NonNegative = 0.0
    """The weight of the loss against the teacher's features, which are computed once. With 0 the
    model learns the teacher's predictions, and the teacher runs in every step."""
    seed: Annotated[int, Limit(lambda v: 0 <= v < 2**31, "from 0 to 2147483647")] = 0
    """Decides the initial weights, the order of the examples and the augmentation."""
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "auto"
    """`auto` is mixed precision where the hardware makes that faster."""
    jit_compile: Annotated[Any, Parser(_jit_compile)] = "auto"
    """`auto`, `true` or `false`: whether TensorFlow compiles the step with XLA."""

    epochs: Whole = 3
    """Passes over the training data. Each is shuffled anew, and omits its last, short batch."""
    batch_size: Count = 128
    """Examples in a step, over all replicas."""
    optimizer: Optimizer = "adamw"
    """`muon` orthogonalises the steps of convolution and ensemble kernels, and is AdamW for the
    rest."""
    learning_rate: Positive = 1e-3
    """The peak rate."""
    gate_learning_rate: NonNegative = 0.0
    """The gates' own peak rate, on the same schedule. With 0 they get `learning_rate`."""
    first_layer_learning_rate: NonNegative = 0.0
    """The rate of the first layer with trainable weights, and of a bottleneck right after it; 0
    means `learning_rate`."""
    head_learning_rate: NonNegative = 0.0
    """The rate of the last layer with weights; 0 means `learning_rate`."""
    bias_boost: Positive = 1.0
    """The biases of batch normalisation learn at this multiple of the rate."""
    final_learning_rate: NonNegative = 0.0
    """The rate in the last step."""
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    """How the rate goes from its peak to `final_learning_rate`."""
    warmup: Rate = 0.0
    """The share of the steps over which the rate rises to its peak."""
    momentum: Rate = 0.9
    """For AdamW and Muon this is β₁, and β₂ is 0.99."""
    nesterov: bool = False
    """Whether SGD uses Nesterov's momentum."""
    weight_decay: NonNegative = 0.0
    """Of kernels only. It is decoupled for AdamW and Muon, and an L2 term for SGD."""
    label_smoothing: Rate = 0.0
    """The share of each label that is spread over all classes."""
    class_weight: Annotated[Any, Parser(_class_weight)] = ""
    """`balanced`, or a table of weights such as `{fraud = 20}`. Weights shift the probabilities."""
    patience: Whole = 0
    """Stop after this many epochs with no better validation `metric`, and keep the best. 0 never
    stops."""
    metric: str = ""
    """The validation metric for early stopping and `tune`. By default they use the loss and the
    task's first metric, or `balanced_accuracy` with `class_weight`."""
    ema: Rate = 0.0
    """The share that a running average of the weights keeps in each step. That average is validated
    and saved. It spans about 1 / (1 − `ema`) steps, so keep that well under the run's."""
    calibrate: bool = False
    """Whether to scale a classifier's logits down to their least validation loss."""
    folds: Annotated[int, Limit(lambda v: v == 0 or v >= 2, "0, or 2 or more")] = 0
    """`zlin_table`'s members each leave out one of this many folds, whose predictions decide when
    to stop. With 0, all of them learn from every training row."""
    freeze: Literal["none", "early", "body", "all_but_gates"] = "none"
    """What does not learn: `early` is all but the last two stages, `body` all but the head, and
    `all_but_gates` all but the gates and the head."""
    freeze_batch_norm: bool = False
    """Whether every batch normalisation keeps its statistics, scale and bias."""
    head_first: bool = False
    """Whether to fit the head on frozen features first, and keep that model if the epochs do worse
    on validation data."""
    whiten_patches: bool = False
    """Whether the first convolution starts as the principal components of the images' patches, and
    does not learn. One from `weights` keeps its values."""
    identity_start: bool = False
    """Whether each later convolution starts by passing its input on, with 0.3 of its random kernel
    added. Grouped and frozen ones, and those from `weights`, keep their values."""

    flip: bool = False
    """Whether to mirror half of the images."""
    shift: Whole = 0
    """The most pixels by which an image is moved, with reflection at its edges."""
    rotate: Annotated[float, Limit(lambda v: 0 <= v <= 180, "from 0 to 180 degrees")] = 0.0
    """The most degrees by which an image is turned, with reflection at its edges."""
    rotate_distribution: Literal["uniform", "von_mises"] = "uniform"
    """With `von_mises`, `rotate` is the standard deviation of the angles and not their limit."""
    separate_deformations: bool = False
    """Whether each image gets only one of `flip`, `shift` and `rotate`, or none, equally often."""
    erase: Whole = 0
    """The side of a square that is blanked in each image."""
    zoom: Rate = 0.0
    """Each image is cut to a random window, with sides down to 1 − `zoom` of its own."""
    color_jitter: Rate = 0.0
    """Brightness, contrast and saturation are each multiplied by up to 1 ± this."""
    mixup: NonNegative = 0.0
    """Pairs of images, and their losses, are blended in shares from Beta(`mixup`, `mixup`)."""
    train_scale: Annotated[float, Limit(lambda v: 0.25 <= v <= 1, "from 0.25 to 1")] = 1.0
    """Training images are shrunk by this factor. Validation and the saved model keep the full
    size."""

    pretrain_epochs: Whole = 0
    """The epochs of the first layer's autoencoder. With 0 there is no pre-training."""
    pretrain_later_share: Positive = 1.0
    """Each later autoencoder gets this share of `pretrain_epochs`."""
    pretrain_batch_size: Count = 250
    """The autoencoders' batch size."""
    pretrain_optimizer: Optimizer = "adamw"
    """The autoencoders' optimiser."""
    pretrain_learning_rate: Positive = 2e-3
    """The peak rate of the wide layers' autoencoders."""
    pretrain_input_dropout: Rate = 0.2
    """The dropout rate of an autoencoder's input. It is not rescaled, and the target is clean."""
    pretrain_code_dropout: Rate = 0.5
    """The dropout rate of an autoencoder's code."""
    pretrain_threshold: NonNegative = 1.0
    """A zero-bias unit is silent below this in pre-training. A higher one makes the code
    sparser."""
    pretrain_sparse_inputs: bool = False
    """Whether later layers learn from codes at `pretrain_threshold`, and not at 0."""
    pretrain_start: Literal["examples", "random"] = "examples"
    """What later wide layers start from. The first always starts from small multiples of
    examples."""
    bottleneck_method: Literal["pca", "pooling", "autoencoder"] = "pca"
    """A bottleneck is its input's leading principal subspace, or a tied linear autoencoder. With
    `pooling`, the first one sums units that respond together, and the others are as with `pca`."""
    bottleneck_learning_rate: Positive = 1e-4
    """The peak rate of a bottleneck's autoencoder."""
    bottleneck_penalty: NonNegative = 1e-3
    """The weight of ΣW² in the loss of a bottleneck's autoencoder."""
    head_iterations: Whole = 100
    """Conjugate-gradient steps for the head, after pre-training or with `head_first`."""
    head_penalty: NonNegative = 1e-3
    """The weight of ΣW² in the loss of that head."""
    head_folds: Annotated[int, Limit(lambda v: v == 0 or v > 1, "0, or 2 or more")] = 0
    """With `head_first`, the folds of a cross-validation that replaces `head_penalty`, and that
    calibrates and scores the head."""
    train_on_validation: bool = False
    """Whether the examples that would be held out of `data` are learnt from too. Unlike
    `validation=0`, it keeps their groups for `head_folds`."""

    architecture: Mapping[str, Any] = dataclasses.field(default_factory=dict, metadata=_TABLE)
    """Keyword arguments of the model's factory."""
    source: Mapping[str, Any] = dataclasses.field(default_factory=dict, metadata=_TABLE)
    """Fields of `SourceOptions`."""
    origins: Mapping[str, str] = dataclasses.field(
        default_factory=dict, compare=False, repr=False, metadata=_TABLE
    )
    """For each key that has no base value: "yours", or why its default was chosen."""

    def updated(self, settings: Mapping[str, Any]) -> "Recipe":
        """Return a checked copy with `settings`.

        A key of `architecture` or `source` may be bare (`n`), dotted (`architecture.n`) or nested.
        """
        flat = flatten(settings)
        model = _settings.updated(self, {"model": flat.get("model", self.model)}).model
        entry = registry.entry(model) if model else None
        homes = {
            "": _settings.names(self),
            "architecture": _settings.names(entry.architecture) if entry else [],
            "source": _settings.names(SourceOptions),
        }
        changes: dict[str, dict[str, Any]] = {home: {} for home in homes}
        for key, value in flat.items():
            table, _, bare = key.rpartition(".")
            home = next((h for h in homes if bare in homes[h] and table in ("", h)), None)
            if home is None:
                known = homes[table] if table and homes.get(table) else sum(homes.values(), [])  # noqa: RUF017
                raise unknown(f"{model} setting".strip(), bare if table in homes else key, known)
            changes[home][bare] = value

        arguments = {**self.architecture, **changes["architecture"]}
        architecture = entry.configured(arguments) if entry else None
        source = {**self.source, **changes["source"]}
        options = _settings.updated(SourceOptions(), source)
        return dataclasses.replace(
            _settings.updated(self, changes[""]),
            architecture={key: getattr(architecture, key) for key in arguments},
            source={k: getattr(options, k) for k in source if getattr(options, k) is not None},
        )

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(**self.source)

    @property
    def augmentation(self) -> dict[str, Any]:
        """The keys that change the training images, with their values."""
        values = {key: getattr(self, key) for key in _AUGMENTATION}
        return {key: value for key, value in values.items() if value != getattr(Recipe, key)}

    def check_augmentation(self, shape: tuple[int | None, ...]) -> None:
        """Refuse augmentation for examples that are not images."""
        if self.augmentation and len(shape) != 3:
            raise UserError(f"{', '.join(self.augmentation)}: these are for images; leave them out")

    def chosen_metric(self, task: "Task") -> str | None:
        """Return the metric for early stopping and `tune`, or None if each uses its default."""
        if self.metric and self.metric not in task.metrics:
            raise unknown(f"{task.name} metric", self.metric, task.metrics)
        # The loss and the accuracy of validation would undo what the weights are for.
        return self.metric or ("balanced_accuracy" if self.class_weight else None)

    def settings(self) -> dict[str, Any]:
        """Return every key's value, with `architecture` and `source` as tables."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key != "origins"}

    def to_toml(self) -> str:
        """Write every key, with a comment that says where its value came from."""
        values = self.settings()
        values["architecture"] = {
            key: _settings.NONE if value is None else value
            for key, value in self.architecture.items()
        }
        lines, table = [], ""
        for line in tomli_w.dumps(values).split("\n"):
            table = line[1:-1] if line.startswith("[") else table
            key = line.strip("[]").partition(" = ")[0]
            is_key = " = " in line and line[0] != " " and table in ("", *_TABLES)
            if self.origins and (is_key or line == "[class_weight]"):
                line += f"  # {self.origins.get(key, 'default')}"
            lines.append(line)
        return "\n".join([f"format = {migrations.FORMAT}", *lines])

    def differences(self, other: "Recipe") -> list[str]:
        """List the keys whose values differ, each as "KEY is MINE, not THEIRS".

        Paths of data do not count, since data is known by its fingerprint. Nor does `jit_compile`,
        so that a run that XLA could not compile can resume without it.
        """
        mine, theirs = (flatten(r.settings() | {"source": vars(r.options)}) for r in (self, other))
        return [
            f"{key} is {mine.get(key, 'unset')!r}, not {theirs.get(key, 'unset')!r}"
            for key in {**mine, **theirs}
            if mine.get(key) != theirs.get(key)
            and key not in (*SOURCES, "jit_compile")
            and not _moved(mine.get(key), theirs.get(key))
        ]


def _moved(old: Any, new: Any) -> bool:
    paths = all(isinstance(path, str) and os.path.isabs(path) for path in (old, new))
    return paths and not os.path.exists(old) and os.path.basename(old) == os.path.basename(new)


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with dotted keys in place of nested tables."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key in _TABLES and isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            flat[key] = value
    return flat
