"""The features of `vit_small` and `mobilenet_v4` against timm's, on real pictures.

    python benchmarks/timm_features.py reference PICTURES features.npz   # needs timm
    python benchmarks/timm_features.py compare PICTURES features.npz     # needs keras_highway
    python benchmarks/timm_features.py speed PICTURES features.npz --timm PYTHON

The steps may run in different environments, and give their networks the same pixels. `compare`
fails if any feature differs by 1e-3 or more. `speed` times both in float32, taking turns, and
`--timm` is the command that runs Python where timm is installed.
"""

import argparse
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

MODELS = {
    "vit_small": ("dinov2", "vit_small_patch14_dinov2.lvd142m", {"dynamic_img_size": True}),
    "mobilenet_v4": ("imagenet", "mobilenetv4_conv_small.e2400_r224_in1k", {}),
}
SIZES = {"168×168": (168, 168), "224×126": (224, 126)}
TOLERANCE = 1e-3


def reference(folder: Path, out: Path) -> None:
    import timm
    import torch
    from PIL import Image, ImageOps

    files = sorted(p for p in folder.iterdir() if p.suffix.lower() in (".jpg", ".jpeg"))
    arrays = {
        name: np.stack([ImageOps.fit(Image.open(file).convert("RGB"), size) for file in files])
        for name, size in SIZES.items()
    }
    for name, (_, theirs, arguments) in MODELS.items():
        model = timm.create_model(theirs, pretrained=True, num_classes=0, **arguments).eval()
        for size in SIZES:
            x = (arrays[size] / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
            with torch.no_grad():
                arrays[name + size] = model(torch.tensor(x).float().permute(0, 3, 1, 2)).numpy()
    np.savez(out, **arrays)


def compare(_: Path, stored: Path) -> None:
    from keras_highway import zoo

    arrays, found = np.load(stored), []
    print(f"| model | block | {' | '.join(SIZES)} |\n" + "| --- " * (2 + len(SIZES)) + "|")
    for name, (weights, *_others) in MODELS.items():
        for block in ("residual", "hwgc"):
            model = zoo.create_model(
                name, weights=weights, include_top=False, pooling="avg", block=block
            )
            errors = [
                np.abs(model(arrays[size].astype("float32")) - arrays[name + size]).max()
                for size in SIZES
            ]
            print(f"| {name} | {block} | {' | '.join(f'{error:.1e}' for error in errors)} |")
            found += errors
    if not np.max(found) < TOLERANCE:
        raise SystemExit(f"a feature differs by {np.max(found):.1e}")


def timm_speed(_: Path, stored: Path) -> None:
    """Answer each line on stdin, which names a model, with its time for a picture."""
    import timm
    import torch

    x = torch.tensor(np.load(stored)["168×168"][:8] / 255).float().permute(0, 3, 1, 2)
    models = {
        name: timm.create_model(theirs, pretrained=True, num_classes=0, **arguments).eval()
        for name, (_, theirs, arguments) in MODELS.items()
    }
    for line in sys.stdin:
        model = models[line.strip()].to(memory_format=torch.channels_last)
        with torch.inference_mode():
            print(_milliseconds(model, x), flush=True)


def speed(pictures: Path, stored: Path, python: str) -> None:
    from keras_highway import zoo
    from keras_highway.graph.spec import ModelSpec
    from keras_highway.inference.predictor import Predictor

    command = [*shlex.split(python), __file__, "timm_speed", str(pictures), str(stored)]
    x = np.load(stored)["168×168"][:8]
    print("| model | our CPU ms | timm's | ours is as fast, times |\n" + "| --- " * 4 + "|")
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1) as peer:
        assert peer.stdin and peer.stdout
        for name, (weights, *_) in MODELS.items():
            model = zoo.create_model(
                name, weights=weights, include_top=False, pooling="avg", input_shape=x.shape[1:]
            )
            ours, rounds = Predictor(ModelSpec(model), raw=True), []
            for _ in range(7):
                print(name, file=peer.stdin)
                theirs = float(peer.stdout.readline())
                rounds.append((_milliseconds(ours, x), theirs))
            a, b = np.median(rounds, axis=0)
            print(f"| {name} | {a:.1f} | {b:.1f} | {b / a:.2f} |")


def _milliseconds(model: Callable[..., object], x: np.ndarray) -> float:
    """Return the processor time for a picture, in batches of 4, as `train` takes on one core."""
    started = time.process_time()
    for start in range(0, len(x), 4):
        model(x[start : start + 4])
    return 1000 * (time.process_time() - started) / len(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    steps = {step.__name__: step for step in (reference, compare, timm_speed)}
    parser.add_argument("step", choices=[*steps, "speed"])
    parser.add_argument("pictures", type=Path, help="a folder of JPEG files")
    parser.add_argument("features", type=Path, help="the .npz file that the steps share")
    parser.add_argument("--timm", default=sys.executable, metavar="PYTHON")
    arguments = parser.parse_args()
    if arguments.step == "speed":
        speed(arguments.pictures, arguments.features, arguments.timm)
    else:
        steps[arguments.step](arguments.pictures, arguments.features)


if __name__ == "__main__":
    main()
