"""MobileNetV4, with weights for ImageNet. Its sums can have gates."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from keras_highway._settings import Positive, Rate
from keras_highway.zoo.factory import IMAGENET, register
from keras_highway.zoo.families.highway import Conv, Gates, gate_space
from keras_highway.zoo.family import FIXED, TOP, Columns, Convolutional, Tensor
from keras_highway.zoo.weights import hub, pretrained

if TYPE_CHECKING:
    from keras_highway.zoo.convolutional import Stack


class Inverted(NamedTuple):
    """A wide layer and a linear bottleneck, with a carried path if the shape stays the same.

    `before` and `after` are the sizes of the depthwise convolutions round the wide layer, or 0.
    """

    before: int
    wide: int
    after: int
    filters: int
    stride: int = 1


# fmt: off
# MNv4-Conv-S of Qin et al. (2024).
SMALL: tuple[Conv | Inverted, ...] = (
    Conv(32, 3, stride=2),
    Conv(32, 3, stride=2), Conv(32, 1),
    Conv(96, 3, stride=2), Conv(64, 1),
    Inverted(5, 192, 5, 96, stride=2), *[Inverted(0, 192, 3, 96)] * 4, Inverted(3, 384, 0, 96),
    Inverted(3, 576, 3, 128, stride=2), Inverted(5, 512, 5, 128), Inverted(0, 512, 5, 128),
    Inverted(0, 384, 5, 128), *[Inverted(0, 512, 3, 128)] * 2, Conv(960, 1),
)
# fmt: on
FEATURES = 1280


@dataclass(frozen=True)
class MobileNet(Gates, Convolutional):
    """The small convolutional MobileNetV4 (Qin et al., 2024), for photographs at a low latency.

    n, m, max_norm: As in `HighwayGate`.
    gate_bias: By default 0. Whatever it is, each block starts as the plain sum.
    block: "residual" for plain sums, or "hwgc" to gate them.
    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    layout: tuple[Conv | Inverted, ...] = field(default=SMALL, metadata=FIXED)
    block: Literal["hwgc", "residual"] = "residual"
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Tensor, model: str, columns: Columns) -> Tensor:
        from keras_highway.zoo.convolutional import Stack, standardise

        stack = Stack(self.width)
        x = standardise(x, model, smallest=1)
        for step in self.layout:
            if isinstance(step, Inverted):
                x = self._block(x, stack, step)
            else:
                filters = stack.scaled(step.filters)
                x = stack.activate(stack.centred_conv(x, filters, step.size, step.stride))
        return x

    def _block(self, x: Tensor, stack: "Stack", step: Inverted) -> Tensor:
        fx = stack.norm(stack.depthwise(x, step.before, 1)) if step.before else x
        fx = stack.activate(stack.conv(fx, stack.scaled(step.wide), 1))
        fx = stack.activate(stack.depthwise(fx, step.after, step.stride)) if step.after else fx
        fx = stack.norm(stack.conv(fx, stack.scaled(step.filters), 1))
        return fx if step.stride > 1 else self.residual(self.block, x, fx, stack.name("block"))

    def features(self, x: Tensor) -> Tensor:
        from keras import layers

        units = max(1, round(FEATURES * self.width))
        x = layers.Dense(units, use_bias=False, name=f"{TOP}dense")(super().features(x))
        x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{TOP}bn")(x)
        return layers.ReLU(name=f"{TOP}relu")(x)

    def search_space(self) -> dict[str, Any]:
        return gate_space(self.block)

    def accepts_any_size(self, include_top: bool) -> bool:
        return True


def _convert(tensors: dict[str, Any]) -> dict[str, list[Any]]:
    """Map timm's tensors to the layers of `MobileNet`, which numbers its convolutions in order."""

    def norm(name: str) -> list[Any]:
        return [tensors[f"{name}.{x}"] for x in ("weight", "bias", "running_mean", "running_var")]

    units = [("conv_stem", "bn1")]
    for block in sorted(
        {found[0] for key in tensors if (found := re.match(r"blocks\.\d\.\d", key))}
    ):
        parts = (f"{block}.{part}" for part in ("dw_start", "pw_exp", "dw_mid", "pw_proj"))
        possible = [(f"{block}.conv", f"{block}.bn1"), *((f"{x}.conv", f"{x}.bn") for x in parts)]
        units += [unit for unit in possible if f"{unit[0]}.weight" in tensors]
    layers = {
        f"{TOP}dense": [tensors["conv_head.weight"][:, :, 0, 0].T],
        f"{TOP}bn": norm("norm_head"),
        "predictions": [tensors["classifier.weight"].T, tensors["classifier.bias"]],
    }
    for number, (conv, bn) in enumerate(units, 1):
        axes = (2, 3, 0, 1) if ".dw_" in conv else (2, 3, 1, 0)
        layers[f"conv{number}"] = [tensors[f"{conv}.weight"].transpose(axes)]
        layers[f"bn{number}"] = norm(bn)
    return layers


mobilenet_v4 = register("mobilenet_v4", MobileNet(), IMAGENET)

# Trained by Ross Wightman, for timm.
pretrained.REGISTERED.append(
    hub.HubWeights(
        model="mobilenet_v4",
        name="imagenet",
        repository="timm/mobilenetv4_conv_small.e2400_r224_in1k",
        revision="331fb803779522b685cf942e15f914fb6741c1eb",
        sha256="7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        megabytes=15,
        convert=_convert,
        input_shape=IMAGENET.shape,
        class_names=hub.CLASS_NAMES,
        architecture={},
        crop=0.95,
        licence="Apache-2.0",
    )
)
