"""`vit_small` and `mobilenet_v4`, cut short, with random weights in timm's format."""

import dataclasses
from unittest import mock

import huggingface_hub
import numpy as np
import safetensors.numpy

from keras_highway._files import checksum
from keras_highway.zoo import registry
from keras_highway.zoo.families.highway import Conv
from keras_highway.zoo.families.mobilenet import Inverted
from keras_highway.zoo.weights import pretrained

RANDOM = np.random.default_rng(0)
WEIGHTS = {"vit_small": "dinov2", "mobilenet_v4": "imagenet"}
LAYOUT = (Conv(128, 3, 2), Conv(128, 3, 2), Inverted(3, 256, 5, 192, 2), Inverted(3, 256, 0, 192))
SHORT = {
    "vit_small": {"depth": 2, "width": 1 / 32},
    "mobilenet_v4": {"layout": LAYOUT, "width": 1 / 32},
}


def vit_shapes():
    layers = {"patch_embed.proj": (12, 3, 14, 14), "norm": (12,)}
    shapes = {"cls_token": (1, 1, 12), "pos_embed": (1, 1370, 12)}
    for b in ("blocks.0", "blocks.1"):
        layers |= {f"{b}.norm1": (12,), f"{b}.attn.qkv": (36, 12), f"{b}.attn.proj": (12, 12)}
        layers |= {f"{b}.norm2": (12,), f"{b}.mlp.fc1": (48, 12), f"{b}.mlp.fc2": (12, 48)}
        shapes |= {f"{b}.ls1.gamma": (12,), f"{b}.ls2.gamma": (12,)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


UNITS = [  # The convolution, its normalisation, its kernel and stride, and whether a ReLU follows.
    ("conv_stem", "bn1", (4, 3, 3, 3), 2, True),
    ("blocks.0.0.conv", "blocks.0.0.bn1", (4, 4, 3, 3), 2, True),
    *(
        (f"blocks.1.{name}.conv", f"blocks.1.{name}.bn", *others)
        for name, *others in [
            ("0.dw_start", (4, 1, 3, 3), 1, False),
            ("0.pw_exp", (8, 4, 1, 1), 1, True),
            ("0.dw_mid", (8, 1, 5, 5), 2, True),
            ("0.pw_proj", (6, 8, 1, 1), 1, False),
            ("1.dw_start", (6, 1, 3, 3), 1, False),
            ("1.pw_exp", (8, 6, 1, 1), 1, True),
            ("1.pw_proj", (6, 8, 1, 1), 1, False),
        ]
    ),
    ("conv_head", "norm_head", (40, 6, 1, 1), 1, True),
]
NORM = ("weight", "bias", "running_mean", "running_var")


def mobilenet_shapes():
    shapes = {"classifier.weight": (1000, 40), "classifier.bias": (1000,)}
    for conv, norm, shape, *_ in UNITS:
        shapes |= {f"{conv}.weight": shape} | {f"{norm}.{part}": shape[:1] for part in NORM}
    return shapes


def made(shapes):
    def tensor(shape):
        if len(shape) == 1:
            return RANDOM.uniform(0.3, 1, shape)
        return RANDOM.normal(0, 1 if len(shape) == 3 else np.prod(shape[1:]) ** -0.5, shape)

    return {name: tensor(shape).astype("float32") for name, shape in shapes.items()}


TENSORS = {"vit_small": made(vit_shapes()), "mobilenet_v4": made(mobilenet_shapes())}


def install(tmp_path, monkeypatch):
    """The short models in the place of the whole ones, and a hub that has their weights."""
    paths, records = {}, [pretrained.available("vit_mobilenet")["dinov2_imagenet"]]
    for model, name in WEIGHTS.items():
        entry, real = registry.entry(model), pretrained.available(model)[name]
        short = dataclasses.replace(entry.architecture, **SHORT[model])
        monkeypatch.setitem(registry._ENTRIES, model, entry._replace(architecture=short))
        path = paths[model] = paths[real.repository] = str(tmp_path / f"{model}.safetensors")
        safetensors.numpy.save_file(TENSORS[model], path)
        small = {"sha256": checksum(path), "input_shape": (56, 56, 3)}
        records.append(dataclasses.replace(real, **small))
    monkeypatch.setattr(pretrained, "REGISTERED", records)
    download = mock.Mock(side_effect=lambda repository, *_, **__: paths[repository])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return paths
