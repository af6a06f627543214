"""The zoo's models by name, and the one factory that they all share."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_highway import _settings
from keras_highway.errors import UserError, unknown
from keras_highway.zoo.architectures import CIFAR, Sizes
from keras_highway.zoo.family import MOST_WEIGHTS, Family

if TYPE_CHECKING:
    import keras

_DOC = """Builds {name}. {summary}

Args:
    include_top: Whether to end in the classifier.
    weights: None, a data set's name from `keras-highway list`, or the path of a run folder, a
        `.keras` file, timm's `.safetensors` file of a ResNet, or a `.weights.h5` file. All but the
        last also set the input shape, the classes and the arguments below. Trained models take raw
        input: pixels of 0 to 255.
    input_tensor: A Keras tensor to build on.
    input_shape: Of one example; by default {sizes.shape}.
    pooling: Without the top: None, "avg" or "max". Dense models have nothing to pool.
    classes: By default {sizes.classes}. Another number than the weights' gives a new head.
    classifier_activation: None gives logits. With trained weights, the default is their own.
    name: Of the model. If another is built on the same `input_tensor`, the layers' names get it
        as a prefix, so that the two can be joined.
{arguments}

>>> model = keras_highway.zoo.{name}(classes=5)
"""


class Entry(NamedTuple):
    """A model of the zoo, before any keyword arguments."""

    architecture: Family
    shape: tuple[int, ...]
    classes: int

    def configured(self, arguments: Mapping[str, Any]) -> Family:
        family = _settings.updated(self.architecture, arguments, "model argument")
        if (count := family.fewest_weights()) > MOST_WEIGHTS:
            given = ", ".join(f"{key}={value}" for key, value in arguments.items())
            raise UserError(
                f"{given} would take {count:.0e} weights or more, and the limit is "
                f"{MOST_WEIGHTS:.0e}; make the model smaller"
            )
        return family


_ENTRIES: dict[str, Entry] = {}
_FACTORIES: dict[str, Callable[..., "keras.Model"]] = {}


def factory(model: str, architecture: Family, sizes: Sizes = CIFAR) -> Callable[..., "keras.Model"]:
    """Registers a model, and returns the function that builds it."""

    def build(
        include_top: bool = True,
        weights: str | os.PathLike[str] | None = None,
        input_tensor: Any = None,
        input_shape: tuple[int | None, ...] | None = None,
        pooling: str | None = None,
        classes: int | None = None,
        classifier_activation: Any = "softmax",
        name: str | None = None,
        **arguments: Any,
    ) -> "keras.Model":
        from keras_highway.zoo import assembly

        interface = assembly.Interface(
            include_top, input_tensor, input_shape, pooling, classes, classifier_activation
        )
        return assembly.assemble(model, arguments, interface, weights, name)

    summary, _, own = inspect.cleandoc(architecture.__doc__ or "").partition("\n\n")
    own = "\n".join(f"    {line}" for line in own.splitlines())
    build.__doc__ = _DOC.format(name=model, summary=summary, sizes=sizes, arguments=own)
    build.__name__ = build.__qualname__ = model
    build.__module__ = "keras_highway.zoo"
    _ENTRIES[model], _FACTORIES[model] = Entry(architecture, *sizes), build
    return build


def entry(name: str) -> Entry:
    if name not in _ENTRIES:
        raise unknown("model", name, _ENTRIES)
    return _ENTRIES[name]


def list_models() -> list[str]:
    """The names that `create_model` takes."""
    return list(_ENTRIES)


def create_model(name: str, /, **kwargs: Any) -> "keras.Model":
    """Calls the factory called `name`.

    >>> model = create_model("hwcc19", classes=100)
    """
    entry(name)
    return _FACTORIES[name](**kwargs)
