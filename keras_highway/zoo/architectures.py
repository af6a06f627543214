"""Every architecture, as data. Nothing here imports Keras."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from keras_highway._settings import Count, Limit, Positive, Rate
from keras_highway.zoo.family import FIXED, Columns, Family, Whitening, multiples


class Conv(NamedTuple):
    """A convolution that keeps the map's size (at stride 1), batch normalisation, and a ReLU."""

    filters: int
    size: int
    stride: int = 1


class Pool(NamedTuple):
    """A max-pool with no padding."""

    size: int
    stride: int


class Gated(NamedTuple):
    """A block: its input is carried, and `transform` is F, which ends as wide as it began.

    HWCC compresses the two paths to `compression` filters. The other blocks add the paths, and put
    a plain 3×3 convolution in the compression's place, which keeps the depth and nearly the size.
    """

    transform: tuple[Conv, ...]
    compression: int | None = None
    gate_size: int = 1


Layout = tuple[Conv | Pool | Gated, ...]

# fmt: off
# Table 1 of Oyedotun et al. (2020). The comments give the size of the maps for a 32×32 image.
LAYERS_19: Layout = (
    Conv(64, 3), Conv(64, 1), Conv(64, 3), Conv(96, 1), Conv(96, 1), Pool(2, 2),             # 32
    Conv(96, 3), Conv(96, 1), Conv(128, 1), Conv(192, 3), Pool(3, 2),                        # 16
    Gated((Conv(128, 1), Conv(128, 3), Conv(192, 3),
           Conv(128, 1), Conv(128, 3), Conv(192, 3)), compression=128),                      # 7
    Conv(256, 1), Pool(3, 3),                                                                # 7
)

# For the deeper models the paper gives only depths and sizes. These layouts are ours.
LAYERS_32: Layout = (
    Conv(64, 3), Gated((Conv(64, 3), Conv(64, 1)) * 3, compression=64), Conv(96, 1), Pool(2, 2),
    Conv(128, 3), Gated((Conv(96, 1), Conv(96, 3), Conv(128, 1)) * 2, compression=128),
    Conv(192, 3), Pool(3, 2),
    Gated((Conv(128, 1), Conv(128, 3), Conv(192, 3)) * 2 + (Conv(192, 3),) * 2, compression=128),
    Conv(256, 1), Pool(3, 3),
)

LAYERS_34: Layout = (
    Conv(64, 7, stride=2), Pool(2, 2),
    Conv(64, 3), Conv(128, 3), Pool(2, 2),
    Conv(256, 3), Gated((Conv(256, 3),) * 6, compression=256), Pool(2, 2),
    Conv(512, 3),
    Gated((Conv(512, 3), Conv(512, 3), Conv(512, 1)) * 2 + (Conv(512, 3),), compression=384),
    Pool(2, 2),
    Conv(640, 3),
    Gated((Conv(640, 3), Conv(640, 1), Conv(640, 3)) * 2 + (Conv(640, 1),), compression=512),
    Conv(1024, 1),
)

LAYERS_50: Layout = (
    Conv(64, 7, stride=2), Pool(2, 2),
    Conv(128, 3), Gated((Conv(128, 3),) * 6, compression=128), Pool(2, 2),
    Conv(256, 3), Gated((Conv(256, 3),) * 8, compression=256), Pool(2, 2),
    Conv(512, 3),
    Gated((Conv(512, 3), Conv(512, 3), Conv(512, 1)) * 3 + (Conv(512, 3), Conv(512, 1)),
          compression=384),
    Pool(2, 2),
    Conv(640, 3),
    Gated((Conv(640, 3), Conv(640, 1), Conv(640, 3)) * 3 + (Conv(640, 1),), compression=512),
    Conv(1024, 1),
)

# Srivastava et al. (2015): a gate on every layer but the first of each stage.
ORIGINAL_19: Layout = (
    Conv(32, 3), *[Gated((Conv(32, 3),), gate_size=3)] * 4, Pool(2, 2),
    Conv(80, 3), *[Gated((Conv(80, 3),), gate_size=3)] * 5, Pool(2, 2),
    Conv(128, 3), *[Gated((Conv(128, 3),), gate_size=3)] * 5,
    Conv(100, 1),
)
# fmt: on

Block = Literal["hwcc", "hwgc", "highway", "residual", "none"]
Share = Annotated[float, Limit(lambda v: 0 < v <= 1, "above 0 and at most 1")]


def convolutions(layout: Layout) -> Iterator[Conv]:
    for step in layout:
        if isinstance(step, Gated):
            yield from step.transform
        elif isinstance(step, Conv):
            yield step


def gate_space(block: Block) -> dict[str, Any]:
    return {"n": {"min": 0.05, "max": 1.0, "log": True}} if block in ("hwcc", "hwgc") else {}


class Convolutional(Family):
    """What the networks of convolutions share."""

    width: float

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        return "default-convolutional"

    def fewest_weights(self) -> float:
        return 1e6 * self.width**2


@dataclass(frozen=True, kw_only=True)
class Gates:
    """The arguments that every gate of a model shares."""

    n: Share = 0.1
    m: Annotated[float, Limit(lambda v: v >= 1, "1 or more")] = 1.0
    gate_bias: float | None = None
    max_norm: Positive | None = 3.0


@dataclass(frozen=True)
class Highway(Gates, Convolutional):
    """A convolutional network with gated blocks.

    n, m, max_norm: As in `HighwayGate`. The original block has no powers and no bound.
    gate_bias: By default 3, or -2 for the original block.
    block: "hwcc", "hwgc", "highway" (the original), "residual" (a plain sum) or "none".
    width: Multiplies every layer's filters.
    compression: Filters of every compression layer, in place of the layout's.
    dropout: The rate before the classifier. Earlier layers get less, down to a tenth of it.
    batch_norm: Whether convolutions are batch normalised, or have biases.
    """

    layout: Layout = dataclasses.field(metadata=FIXED)
    block: Block = "hwcc"
    width: Positive = 1.0
    compression: Count | None = None
    dropout: Rate = 0.0
    batch_norm: bool = True

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import convolutional

        return convolutional.highway(x, self, model)

    def fewest_weights(self) -> float:
        own = sum((self.width * c.filters * c.size) ** 2 for c in convolutions(self.layout)) / 2
        return own + 1000 * self.width * (self.compression or 0)

    def search_space(self) -> dict[str, Any]:
        space = gate_space(self.block)
        if filters := max(getattr(step, "compression", 0) or 0 for step in self.layout):
            space["compression"] = multiples(filters * self.width, 0.25, 0.5, 1, 2)
        return space


@dataclass(frozen=True)
class ResNet(Convolutional):
    """A residual network for small images (He et al., 2016), with three stages of 18 blocks.

    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    bottlenecks: bool = dataclasses.field(metadata=FIXED)
    stages: tuple[int, ...] = dataclasses.field(default=(16, 32, 64), metadata=FIXED)
    blocks: int = dataclasses.field(default=18, metadata=FIXED)
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import convolutional

        return convolutional.resnet(x, self, model)


@dataclass(frozen=True)
class DenseNet(Convolutional):
    """A densely connected network (Huang et al., 2017): three stages of 12 layers, growth 12.

    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    stages: int = dataclasses.field(default=3, metadata=FIXED)
    layers: int = dataclasses.field(default=12, metadata=FIXED)
    growth: int = dataclasses.field(default=12, metadata=FIXED)
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import convolutional

        return convolutional.densenet(x, self, model)


@dataclass(frozen=True)
class ImageNetResNet(Gates, Convolutional):
    """A residual network for photographs (He et al., 2016), whose sums may be gated.

    n, m, max_norm: As in `HighwayGate`.
    gate_bias: By default 0. Whatever it is, each block starts as the plain sum.
    block: "hwgc", or "residual" for the plain ResNet.
    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    blocks: tuple[int, ...] = dataclasses.field(metadata=FIXED)
    bottlenecks: bool = dataclasses.field(metadata=FIXED)
    stages: tuple[int, ...] = dataclasses.field(default=(64, 128, 256, 512), metadata=FIXED)
    block: Literal["hwgc", "residual"] = "hwgc"
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import imagenet

        return imagenet.resnet(x, self, model)

    def fewest_weights(self) -> float:
        return 1e7 * self.width**2

    def search_space(self) -> dict[str, Any]:
        return gate_space(self.block)


# Table 1 of He et al. (2016).
RESNET_18 = ImageNetResNet((2, 2, 2, 2), bottlenecks=False)
RESNET_34 = ImageNetResNet((3, 4, 6, 3), bottlenecks=False)
RESNET_50 = ImageNetResNet((3, 4, 6, 3), bottlenecks=True)
RESNET_101 = ImageNetResNet((3, 4, 23, 3), bottlenecks=True, block="residual")
RESNET_152 = ImageNetResNet((3, 8, 36, 3), bottlenecks=True, block="residual")


@dataclass(frozen=True)
class ImageNetDenseNet(Convolutional):
    """A densely connected network for photographs (Huang et al., 2017), with growth 48.

    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    layers: tuple[int, ...] = dataclasses.field(default=(6, 12, 36, 24), metadata=FIXED)
    growth: int = dataclasses.field(default=48, metadata=FIXED)
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import imagenet

        return imagenet.densenet(x, self, model)

    def fewest_weights(self) -> float:
        return 2e7 * self.width**2


@dataclass(frozen=True, kw_only=True)
class Dense(Family):
    """The arguments that every dense model has."""

    units: Count = 4000
    dropout: Rate = 0.0
    whiten: bool = True
    variance: Share = 0.99
    components: Count | None = None

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        return "default-table" if len(shape) == 1 else "default-dense"

    def search_space(self) -> dict[str, Any]:
        return {"units": multiples(self.units, 0.25, 0.5, 1)}

    def whitening(self) -> Whitening | None:
        return Whitening(self.variance, self.components) if self.whiten else None


@dataclass(frozen=True)
class ZLin(Dense):
    """A dense network of wide rectified layers and linear bottlenecks (Lin et al., 2015).

    units, bottleneck: The two widths.
    pairs: How many wide layers have a bottleneck after them.
    dropout: The rate before every weight layer.
    normalize: Whether each example is contrast normalised between hidden layers.
    whiten, variance, components: Whether the input goes through `PCAWhitening`, and its arguments.
    """

    bottleneck: Count = 1000
    pairs: Annotated[int, Limit(lambda v: v >= 0, "0 or more")] = 1
    normalize: bool = True
    zero_bias: bool = dataclasses.field(default=True, metadata=FIXED)
    ends_wide: bool = dataclasses.field(default=True, metadata=FIXED)
    bottleneck_bias: bool = dataclasses.field(default=False, metadata=FIXED)

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import dense

        return dense.zlin(dense.prepared(x, self, columns), self)

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        pretrains = self.zero_bias and len(shape) > 1
        return "default-zlin" if pretrains else super().default_recipe(shape)

    def fewest_weights(self) -> float:
        return self.units * (4 + self.bottleneck * max(2 * self.pairs - 1, 0))

    def search_space(self) -> dict[str, Any]:
        return {"bottleneck": multiples(self.bottleneck, 0.25, 0.5, 1, 2), **super().search_space()}


# 27-800-100-800-100-2. With normalisation, or with no bias at all, the network could not tell a row
# from a multiple of it. That suits contrast-normalised images, and no table.
ZLIN_HIGGS = ZLin(
    units=800, bottleneck=100, pairs=2, normalize=False, ends_wide=False, bottleneck_bias=True
)


@dataclass(frozen=True)
class MLP(Dense, Gates):
    """An ordinary dense network: Z-Lin's rivals, and thin deep networks with or without gates.

    units, depth: The width and the number of hidden layers.
    activation: "relu", "prelu", "maxout", or "batch_norm" (which comes before a ReLU).
    block: What merges each layer but the first with its input; as for `hwcc19`, with its gate
        arguments.
    dropout: The rate before every weight layer.
    whiten, variance, components: Whether the input goes through `PCAWhitening`, and its arguments.
    """

    depth: Count = 2
    activation: Literal["relu", "prelu", "maxout", "batch_norm"] = "relu"
    block: Block = "none"

    def body(self, x: Any, model: str, columns: Columns) -> Any:
        from keras_highway.zoo import dense

        return dense.mlp(dense.prepared(x, self, columns), self)

    def fewest_weights(self) -> float:
        return self.units * (4 + self.units * (self.depth - 1))

    def search_space(self) -> dict[str, Any]:
        return super().search_space() | gate_space(self.block)


class Sizes(NamedTuple):
    """The input shape (channels last) and the classes that a model has unless told otherwise."""

    shape: tuple[int, ...]
    classes: int


CIFAR = Sizes((32, 32, 3), 10)
IMAGENET = Sizes((224, 224, 3), 1000)
HIGGS = Sizes((28,), 2)
