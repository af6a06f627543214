"""Residual networks for small images and for ImageNet. The latter can have gates."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from keras_highway._settings import Positive, Rate
from keras_highway.zoo.factory import IMAGENET, register
from keras_highway.zoo.families.highway import Gates, gate_space
from keras_highway.zoo.family import FIXED, Columns, Convolutional, Tensor
from keras_highway.zoo.weights import hub, pretrained

if TYPE_CHECKING:
    from keras_highway.zoo.convolutional import Stack


@dataclass(frozen=True)
class ResNet(Convolutional):
    """A residual network for small images (He et al., 2016), with three stages of 18 blocks.

    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    bottlenecks: bool = field(metadata=FIXED)
    stages: tuple[int, ...] = field(default=(16, 32, 64), metadata=FIXED)
    blocks: int = field(default=18, metadata=FIXED)
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Tensor, model: str, columns: Columns) -> Tensor:
        from keras_highway.zoo.convolutional import Stack, standardise

        stack = Stack(self.width)
        block = _preactivated_bottleneck if self.bottlenecks else _basic_block
        x = stack.conv(standardise(x, model, smallest=4), stack.scaled(self.stages[0]), 3)
        x = x if self.bottlenecks else stack.activate(x)
        for stage, filters in enumerate(self.stages):
            for index in range(self.blocks):
                x = block(x, stack, stack.scaled(filters), 2 if stage > 0 and index == 0 else 1)
        return stack.activate(x) if self.bottlenecks else x


def _basic_block(x: Tensor, stack: "Stack", filters: int, stride: int) -> Tensor:
    fx = stack.activate(stack.conv(x, filters, 3, stride))
    fx = stack.norm(stack.conv(fx, filters, 3))
    if stride > 1:
        x = stack.norm(stack.conv(x, filters, 1, stride))
    return stack.relu(stack.add(x, fx))


def _preactivated_bottleneck(x: Tensor, stack: "Stack", filters: int, stride: int) -> Tensor:
    active = stack.activate(x)
    fx = stack.activate(stack.conv(active, filters, 1))
    fx = stack.activate(stack.conv(fx, filters, 3, stride))
    fx = stack.conv(fx, 4 * filters, 1)
    if stride > 1 or x.shape[stack.axis] != 4 * filters:
        x = stack.conv(active, 4 * filters, 1, stride)
    return stack.add(x, fx)


@dataclass(frozen=True)
class ImageNetResNet(Gates, Convolutional):
    """A residual network for photographs (He et al., 2016), whose sums may be gated.

    n, m, max_norm: As in `HighwayGate`.
    gate_bias: By default 0. Whatever it is, each block starts as the plain sum.
    block: "hwgc", or "residual" for the plain ResNet.
    width: Multiplies every layer's filters.
    dropout: The rate before the classifier.
    """

    blocks: tuple[int, ...] = field(metadata=FIXED)
    bottlenecks: bool = field(metadata=FIXED)
    stages: tuple[int, ...] = field(default=(64, 128, 256, 512), metadata=FIXED)
    block: Literal["hwgc", "residual"] = "hwgc"
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Tensor, model: str, columns: Columns) -> Tensor:
        from keras_highway.zoo.convolutional import Stack, standardise

        stack = Stack(self.width)
        x = stack.imagenet_stem(standardise(x, model, smallest=1), stack.scaled(self.stages[0]))
        for stage, (filters, blocks) in enumerate(zip(self.stages, self.blocks, strict=True)):
            for index in range(blocks):
                stride = 2 if stage > 0 and index == 0 else 1
                x = self._block(x, stack, stack.scaled(filters), stride)
        return x

    def _block(self, x: Tensor, stack: "Stack", filters: int, stride: int) -> Tensor:
        fx = stack.activate(stack.conv(x, filters, 1)) if self.bottlenecks else x
        fx = stack.activate(stack.centred_conv(fx, filters, 3, stride))
        outputs, size = (4 * filters, 1) if self.bottlenecks else (filters, 3)
        fx = stack.norm(stack.conv(fx, outputs, size))
        if stride > 1 or x.shape[stack.axis] != outputs:
            x = stack.norm(stack.conv(x, outputs, 1, stride))
        return stack.relu(self.residual(self.block, x, fx, stack.name("block")))

    def min_parameters(self) -> float:
        return 1e7 * self.width**2

    def search_space(self) -> dict[str, Any]:
        return gate_space(self.block)

    def accepts_any_size(self, include_top: bool) -> bool:
        return True


# Table 1 of He et al. (2016).
RESNET_18 = ImageNetResNet((2, 2, 2, 2), bottlenecks=False)
RESNET_34 = ImageNetResNet((3, 4, 6, 3), bottlenecks=False)
RESNET_50 = ImageNetResNet((3, 4, 6, 3), bottlenecks=True)
RESNET_101 = ImageNetResNet((3, 4, 23, 3), bottlenecks=True, block="residual")
RESNET_152 = ImageNetResNet((3, 8, 36, 3), bottlenecks=True, block="residual")

resnet110 = register("resnet110", ResNet(bottlenecks=False))
resnet164 = register("resnet164", ResNet(bottlenecks=True))
hwgc_resnet18 = register("hwgc_resnet18", RESNET_18, IMAGENET)
hwgc_resnet34 = register("hwgc_resnet34", RESNET_34, IMAGENET)
hwgc_resnet50 = register("hwgc_resnet50", RESNET_50, IMAGENET)
resnet101 = register("resnet101", RESNET_101, IMAGENET)
resnet152 = register("resnet152", RESNET_152, IMAGENET)

# timm's `a1` weights (Wightman, Touvron and Jégou, 2021), by depth: the commit and the checksum.
IMAGENET_WEIGHTS = {
    18: (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    34: (
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
    50: (
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
}
pretrained.REGISTERED += [
    hub.HubWeights(
        model=f"hwgc_resnet{depth}",
        name="imagenet",
        repository=f"timm/resnet{depth}.a1_in1k",
        revision=revision,
        sha256=sha256,
        megabytes={18: 47, 34: 87, 50: 102}[depth],
        input_shape=IMAGENET.shape,
        class_names=hub.CLASS_NAMES,
        architecture={},
        crop=0.95,
        licence="Apache-2.0",
    )
    for depth, (revision, sha256) in IMAGENET_WEIGHTS.items()
]
