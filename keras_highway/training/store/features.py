"""The features of frozen networks, computed once for each picture."""

import contextlib
import logging
import sys
import time
import zipfile
from pathlib import Path

import keras
import numpy as np
from tqdm import tqdm

from keras_highway import _files, _machine
from keras_highway._text import logger, note
from keras_highway.data.dataset import Split
from keras_highway.data.splitting import digests
from keras_highway.graph import checksum, topology
from keras_highway.graph.precision import with_policy
from keras_highway.graph.spec import ModelSpec
from keras_highway.inference import hardware
from keras_highway.inference.predictor import Predictor, finite
from keras_highway.layers.any_size import AnySizeModel

SECONDS_BETWEEN_SAVES = 20


class FeatureCache:
    """Features by network and pixels. With a folder they outlast the process, so a run resumes."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._known: dict[str, dict[int, np.ndarray]] = {}
        self._milliseconds: dict[str, float] = {}

    def of(self, body: keras.Model, split: Split, policy: str = "float32") -> list[np.ndarray]:
        """Return the outputs of each of the `branches` of `body`, in the split's stored order."""
        keys = digests.of_values(split)
        return [self._of_branch(branch, split, keys, policy) for branch in branches(body)]

    def milliseconds(self, branch: keras.Model, size: tuple[int, ...], policy: str) -> float:
        """Return the usual time that a picture took, for features that `of` has returned."""
        return self._milliseconds[_name(branch, size, policy)]

    def clear(self) -> None:
        """Delete the files, once the run that needed them has finished."""
        if self.folder and self.folder.is_dir():
            for path in self.folder.glob("*.npz"):
                path.unlink()
            with contextlib.suppress(OSError):
                self.folder.rmdir()

    def _of_branch(
        self, model: keras.Model, split: Split, keys: np.ndarray, policy: str
    ) -> np.ndarray:
        shape = next(iter(split.batches(1)))[0].shape[1:]
        name = _name(model, shape, policy)
        if name not in self._known:
            self._known[name] = self._read(name)
        known = self._known[name]
        missing = np.flatnonzero([key not in known for key in keys.tolist()])
        if len(missing):
            model = model if policy == "float32" else with_policy(model, policy)
            if isinstance(model, AnySizeModel):
                model = keras.Model(images := keras.Input(shape), model(images))
            self._compute(name, model, split.subset(missing), keys[missing].tolist())
        return np.stack([known[key] for key in keys.tolist()])

    def _compute(self, name: str, model: keras.Model, split: Split, keys: list[int]) -> None:
        predictor = Predictor(ModelSpec(model), raw=True)
        size = predictor.batch_size
        if not hardware.gpu():  # A core is fastest when a batch's activations fit in its cache.
            size = max(min(size, size * _machine.cores() // 4), 4)
        shown = logger.isEnabledFor(logging.INFO) and sys.stderr.isatty()
        started = saved = time.monotonic()
        known, done, stored, times = self._known[name], 0, 0, []
        with tqdm(desc="features", total=len(keys), leave=False, disable=not shown) as bar:
            for x, _ in split.batches(size):
                before = time.monotonic()
                # With one batch size, a picture's features do not depend on where a run stopped.
                found = finite(predictor(np.resize(x, (size, *x.shape[1:]))))
                known.update(zip(keys[done : done + len(x)], found, strict=False))
                done, now = done + len(x), time.monotonic()
                times.append(1000 * (now - before) / size)
                bar.update(len(x))
                if done == len(keys) or now - saved > SECONDS_BETWEEN_SAVES:
                    self._milliseconds.setdefault(name, float(np.median(times[1:] or times)))
                    self._write(name, keys[stored:done])
                    saved, stored = now, done
                    if done < len(keys) and not shown:
                        left = tqdm.format_interval((now - started) * (len(keys) / done - 1))
                        note(f"features: {done:,} of {len(keys):,} pictures, {left} left")

    def _write(self, name: str, keys: list[int]) -> None:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            features = np.stack([self._known[name][key] for key in keys])
            with _files.replacing(self.folder / f"{name}-{keys[0]:x}.npz") as temporary:
                np.savez(
                    temporary,
                    keys=np.array(keys, "uint64"),
                    features=features,
                    ms=self._milliseconds[name],
                )

    def _read(self, name: str) -> dict[int, np.ndarray]:
        known: dict[int, np.ndarray] = {}
        for path in self.folder.glob(f"{name}-*.npz") if self.folder else ():
            damage = (zipfile.BadZipFile, ValueError, KeyError, EOFError)
            with contextlib.suppress(*damage), np.load(path) as file:
                known.update(zip(file["keys"].tolist(), file["features"], strict=True))
                self._milliseconds[name] = float(file["ms"])
        return known


def _name(branch: keras.Model, shape: tuple[int, ...], policy: str) -> str:
    return f"{checksum.of_weights(branch):x}-{shape[0]}x{shape[1]}-{policy}"


def branches(body: keras.Model) -> list[keras.Model]:
    """Divide a model of joined features into its backbones, which are cached and scaled apart."""
    output = body.outputs[0]
    while isinstance(topology.producer(output)[0], keras.layers.Identity | keras.layers.Dropout):
        output = topology.producer(output)[1][0]
    layer, inputs = topology.producer(output)
    if isinstance(layer, keras.layers.Concatenate) and layer.name == "joined":
        return [topology.ending_in(body, tensor) for tensor in inputs]
    return [body]
