"""A vision transformer, with DINOv2's weights. Its sums can have gates."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from keras_highway._settings import Positive, Rate
from keras_highway.zoo.factory import Sizes, register
from keras_highway.zoo.families.highway import Gates, gate_space
from keras_highway.zoo.family import FIXED, Columns, Convolutional, Tensor
from keras_highway.zoo.weights import hub, pretrained

if TYPE_CHECKING:
    from keras_highway.zoo.convolutional import Stack

PATCH, HEADS, HEAD_SIZE = 14, 6, 64
POSITIONS = 37
"""DINOv2 stores position vectors for this many patches a side."""
SIZES = Sizes((112, 112, 3), 1000)
"""This size takes a quarter of the work of 224×224, and suits all but fine details."""


@dataclass(frozen=True)
class ViT(Gates, Convolutional):
    """A vision transformer (Dosovitskiy et al., 2021) as in DINOv2 (Oquab et al., 2023).

    n, m, max_norm: As in `HighwayGate`.
    gate_bias: By default 0. Whatever it is, each block starts as the plain sum.
    block: "residual" for plain sums, or "hwgc" to gate them.
    width: Multiplies the tokens' width.
    dropout: The rate before the classifier.
    """

    depth: int = field(default=12, metadata=FIXED)
    block: Literal["hwgc", "residual"] = "residual"
    width: Positive = 1.0
    dropout: Rate = 0.0

    def body(self, x: Tensor, model: str, columns: Columns) -> Tensor:
        from keras import layers

        from keras_highway.layers.transformer import Attention, Tokens
        from keras_highway.zoo.convolutional import Stack, standardise
        from keras_highway.zoo.features import patch_map

        stack = Stack(self.width, batch_norm=False)
        width = HEADS * stack.scaled(HEAD_SIZE)

        def norm(x: Tensor) -> Tensor:
            return layers.LayerNormalization(epsilon=1e-6, name=stack.name("norm"))(x)

        def dense(x: Tensor, units: int, activation: str | None = None) -> Tensor:
            return layers.Dense(units, activation, name=stack.name("dense"))(x)

        # The convolution pads a side that is no multiple of the patch's, so no pixel is lost.
        x = stack.conv(standardise(x, model, smallest=1), width, PATCH, PATCH)
        x = x if stack.axis == -1 else layers.Permute((2, 3, 1), name="channels_last")(x)
        x = Tokens(POSITIONS, name="tokens")(x)
        for _ in range(self.depth):
            mixed = Attention(HEADS, name=stack.name("attention"))(dense(norm(x), 3 * width))
            x = self._add(x, dense(mixed, width), stack)
            x = self._add(x, dense(dense(norm(x), 4 * width, "gelu"), width), stack)
        return patch_map(norm(x))

    def _add(self, x: Tensor, fx: Tensor, stack: "Stack") -> Tensor:
        from keras_highway.layers.transformer import LayerScale

        fx = LayerScale(name=stack.name("scale"))(fx)
        return self.residual(self.block, x, fx, stack.name("block"), "channels_last")

    def features(self, x: Tensor) -> Tensor:
        from keras_highway.layers.transformer import ClassToken
        from keras_highway.zoo.features import last_tokens

        return ClassToken(name="class_token")(last_tokens(x))

    def default_recipe(self, shape: tuple[int, ...]) -> str:
        return "default-transformer"

    def min_parameters(self) -> float:
        return 2e7 * self.width**2

    def search_space(self) -> dict[str, Any]:
        return gate_space(self.block)

    def accepts_any_size(self, include_top: bool) -> bool:
        return True


def _convert(tensors: dict[str, Any]) -> dict[str, list[Any]]:
    """Map timm's tensors to the layers of `ViT`."""

    def pair(name: str) -> list[Any]:
        return [tensors[f"{name}.weight"].T, tensors[f"{name}.bias"]]

    blocks = [f"blocks.{index}" for index in range(sum(".ls1." in key for key in tensors))]
    norms = [f"{block}.norm{n}" for block in blocks for n in (1, 2)] + ["norm"]
    parts = ("attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2")
    numbered = {
        "norm": [pair(name) for name in norms],
        "dense": [pair(f"{block}.{part}") for block in blocks for part in parts],
        "scale": [[tensors[f"{block}.ls{n}.gamma"]] for block in blocks for n in (1, 2)],
    }
    kernel, bias = pair("patch_embed.proj")
    token, positions = tensors["cls_token"][0, 0], tensors["pos_embed"][0]
    return {
        "conv1": [kernel.swapaxes(0, 1), bias],
        "tokens": [token + positions[0], positions[1:].reshape(POSITIONS, POSITIONS, -1)],
        **{f"{kind}{n}": x for kind, each in numbered.items() for n, x in enumerate(each, 1)},
    }


vit_small = register("vit_small", ViT(), SIZES)

# Meta's DINOv2 weights, as timm publishes them. They have no classifier.
pretrained.REGISTERED.append(
    hub.HubWeights(
        model="vit_small",
        name="dinov2",
        repository="timm/vit_small_patch14_dinov2.lvd142m",
        revision="4610ca143709d58a633b6397a74412c2c3842454",
        sha256="04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
        megabytes=88,
        convert=_convert,
        input_shape=SIZES.shape,
        class_names=(),
        architecture={},
        crop=1.0,
        licence="Apache-2.0",
    )
)
