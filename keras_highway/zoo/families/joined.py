"""`vit_small` and `mobilenet_v4` side by side, under one head."""

import dataclasses
from typing import Any

from keras_highway._settings import Positive, Rate
from keras_highway.zoo import registry
from keras_highway.zoo.factory import Sizes, register
from keras_highway.zoo.family import Columns, Convolutional, Tensor
from keras_highway.zoo.weights import pretrained

PARTS = (("vit_small", "dinov2", ""), ("mobilenet_v4", "imagenet", "mobilenet_"))
"""Each backbone, its weights, and the prefix of its layers' names."""
SIZES = Sizes((168, 168, 3), 1000)


@dataclasses.dataclass(frozen=True)
class Joined(Convolutional):
    """It joins the features of `vit_small`, good at shapes, and `mobilenet_v4`, good at colours.

    width: Multiplies the widths of both.
    dropout: The rate before the classifier.
    """

    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Tensor, model: str, columns: Columns) -> Tensor:
        import keras

        from keras_highway.graph import topology

        features, before = [], topology.lineage([x])
        for name, _, prefix in PARTS:
            family: Any = registry.entry(name).architecture
            family = dataclasses.replace(family, width=family.width * self.width)
            features.append(family.features(family.body(x, model, columns)))
            own = [t for key, t in topology.lineage(features[-1:]).items() if key not in before]
            for layer in {topology.producer(tensor)[0] for tensor in own}:
                layer.name = prefix + layer.name
        return keras.layers.Concatenate(name="joined")(features)

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        return "default-transformer"

    def min_parameters(self) -> float:
        return 2e7 * self.width**2

    def accepts_any_size(self, include_top: bool) -> bool:
        return True


class JoinedWeights(pretrained.Weights):
    """The weights of both backbones, without a classifier."""

    @property
    def origins(self) -> tuple[str, ...]:
        return tuple(f"{model}:{name}" for model, name, _ in PARTS)

    def arrays(self) -> dict[str, list[Any]]:
        return {
            prefix + layer: arrays
            for model, name, prefix in PARTS
            for layer, arrays in pretrained.available(model)[name].arrays().items()
            if layer != "predictions"
        }


vit_mobilenet = register("vit_mobilenet", Joined(), SIZES)

pretrained.REGISTERED.append(
    JoinedWeights("vit_mobilenet", "dinov2_imagenet", "", SIZES.shape, (), {}, 1.0, "Apache-2.0")
)
