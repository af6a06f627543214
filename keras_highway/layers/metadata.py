"""The metadata in a model file, and the two layers that store it in their configs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras

from keras_highway import migrations
from keras_highway.layers._common import Shape, Tensor, register


@dataclasses.dataclass(frozen=True)
class Description:
    """What a model needs, besides its weights, to read input and to name its outputs."""

    class_names: Sequence[str] = ()
    """The name of each output, in order."""
    task: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The task's config. If it is empty and there are `class_names`, the model is a classifier."""
    model: str | None = None
    """The model's name in the zoo, if it has one."""
    architecture: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The keyword arguments that its factory was given."""
    crop: float | None = None
    """How an image file is resized to the input size. None stretches it. A fraction such as 0.875
    crops that much of the largest centred window with the input's proportions."""
    source_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """How the training table was read, such as its `target`."""
    pixels_as_stored: bool = False
    """Whether it was trained on image files without applying their colour profiles."""
    origins: Sequence[str] = ()
    """The published weights that it started or learnt from, such as `vit_small:dinov2`."""
    statistics: str = dataclasses.field(default="", repr=False)
    """What novelty, coverage and contributions need, packed by `inference.statistics`."""

    def of_input(self) -> "Description":
        """Return the part that says how to read input, which holds under any head."""
        return dataclasses.replace(
            self, class_names=(), task={}, model=None, architecture={}, statistics=""
        )


class Described(keras.layers.Layer):
    """A layer that also takes the fields of a `Description`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        names = [field.name for field in dataclasses.fields(Description)]
        description = Description(**{name: kwargs.pop(name) for name in names if name in kwargs})
        super().__init__(*args, **kwargs)
        self.description = description

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **dataclasses.asdict(self.description)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return super().from_config(migrations.description(config))


@register
class Dense(Described, keras.layers.Dense):
    """A trained model's head. It stores the class names, so replacing the head removes them.

    A `.weights.h5` file identifies a layer by its class name, so this class keeps Keras's name.
    """


@register
class Metadata(Described):
    """An identity layer that stores a `Description`.

    One follows the input, so that a model cut at its features still knows how to read its data.
    Another ends a model that has no `Dense` head.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"name": "metadata", "dtype": "float32", **kwargs})

    def call(self, x: Tensor) -> Tensor:
        return x

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
