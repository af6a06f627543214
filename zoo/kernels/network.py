"""The body of an hwcc19, forward and back, through the kernels beside this file."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_highway.layers import HWCCBlock

LOSS_SCALE = 2.0**13
"""It keeps the gradients within the range of float16."""
LEVELS, TILES = 4095, 128
Arrays = dict[int, np.ndarray]
"""By the id of a variable."""
Back = Callable[[Arrays], None]


def _compiled() -> ctypes.CDLL:
    flags = "-std=c++20 -O3 -march=native -fopenmp -fno-signed-zeros -ffp-contract=fast -fPIC"
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("kernels.cpp"), Path(folder, "kernels.so")
        command = ["g++", *flags.split(), "-shared", str(source), "-o", str(library), "-lmvec"]
        subprocess.run(command, check=True)
        return ctypes.CDLL(str(library))


_LIBRARY = _compiled()
PANEL = _LIBRARY.panel_width()


def _call(name: str, *arguments: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, Map):
            arrays = (array.ctypes.data for array in (value.z, value.dy, value.terms, value.sums))
            fields = (*value.z.shape[:2], value.z.shape[3], *arrays)
            return (ctypes.c_long * 10)(*fields, value.relu, value.add, value.wanted)
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_long(value)

    getattr(_LIBRARY, name)(*map(plain, arguments))


def _aligned(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, "uint8")
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Map:
    """See maps.h."""

    def __init__(self, images: int, side: int, channels: int) -> None:
        self.z, self.dy = (_aligned((images, side, side, channels), "float16") for _ in range(2))
        self.terms, self.sums = _aligned((5, channels), "float32"), np.zeros((2, channels))
        self.terms[[0, 2]] = 1
        self.relu = self.add = self.wanted = False


def _panels(kernel: np.ndarray) -> np.ndarray:
    *size, inputs, outputs = kernel.shape
    packed = _aligned((*size, outputs // PANEL, inputs, PANEL), "float32")
    packed[...] = kernel.reshape(*size, inputs, -1, PANEL).swapaxes(-2, -3)
    return packed


def _integers(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    units = np.abs(matrix).max(axis=0) / LEVELS + np.float32(1e-20)
    packed = _aligned((matrix.shape[1] // PANEL, len(matrix) // 2, PANEL, 2), "int16")
    packed[...] = (
        np.rint(matrix / units).reshape(len(matrix) // 2, 2, -1, PANEL).transpose(2, 0, 3, 1)
    )
    return packed, units


class Body:
    """The layers from the first convolution to the last pool. Frozen ones must come first."""

    def __init__(self, model: keras.Model) -> None:
        names = [layer.name for layer in model.layers]
        self.layers = model.layers[names.index("conv1") : names.index("avg_pool")]
        self.weights = [weight for layer in self.layers for weight in layer.weights]
        self.moving = [w for x in self.layers if x.trainable for w in x.non_trainable_weights]
        self.trainable = [weight for layer in self.layers for weight in layer.trainable_weights]
        self._maps: dict[Any, Map] = {}

    def _map(self, key: Any, *shape: int) -> Map:
        if (key, shape) not in self._maps:
            self._maps[key, shape] = Map(*shape)
        found = self._maps[key, shape]
        found.add, found.sums[:] = False, 0
        return found

    def forward(self, images: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
        """The features, and then the new values of `moving`."""
        self._values = dict(zip(map(id, self.weights), weights, strict=True))
        self._tape: list[Back] = []
        count, side, _, channels = images.shape
        if count % 128 or channels > 3:
            raise ValueError("the kernels take batches of a multiple of 128 grey or RGB images")
        x = self._map("patches", count, side, 32)
        _call("patches", np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)]), channels, x)
        made = {id(self.layers[0].input): x}
        for layer in self.layers:
            inputs = [made[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
            made[id(layer.output)] = x = self._layer(layer, *inputs)
        self._last = x
        self._features = np.maximum(x.z * x.terms[0] + x.terms[1], 0)
        return [self._features, *(self._values[id(weight)] for weight in self.moving)]

    def backward(self, gradient: np.ndarray) -> list[np.ndarray]:
        """The gradients of `trainable`, from that of the features."""
        last, dy = self._last, gradient * (self._features > 0) * LOSS_SCALE
        last.dy[:], last.sums[:] = dy, [part.sum((0, 1, 2)) for part in (dy, dy * last.z)]
        found: Arrays = {}
        for back in reversed(self._tape):
            back(found)
        return [(found[id(w)] / LOSS_SCALE).astype("float32") for w in self.trainable]

    def _layer(self, layer: keras.Layer, x: Map, *others: Map) -> Map:
        if isinstance(layer, keras.layers.Conv2D) and not layer.use_bias:
            return self._convolve(x, layer.kernel)
        if isinstance(layer, keras.layers.BatchNormalization):
            return self._normalise(x, layer)
        if isinstance(layer, keras.layers.MaxPooling2D):
            return self._pool(x, layer.name, layer.pool_size[0], layer.strides[0])
        if isinstance(layer, HWCCBlock) and layer.gate.m == 1:
            return self._block(x, others[0], layer)
        if isinstance(layer, keras.layers.ReLU):
            x.relu = True
            return x
        raise ValueError(f"there is no kernel for {layer.name}")

    def _convolve(self, x: Map, variable: keras.Variable, bias: Any = None) -> Map:
        kernel, (count, side, _, channels) = self._values[id(variable)], x.z.shape
        size, filters = len(kernel), kernel.shape[-1]
        y = self._map(id(variable), count, side, filters)
        y.wanted, y.terms[1] = variable.trainable, 0 if bias is None else self._values[id(bias)]
        if pointwise := size == 1 or kernel.shape[2] != channels:
            matrix = kernel.reshape(-1, filters)
            rows, matrix = len(matrix), np.pad(matrix, [(0, channels - len(matrix)), (0, 0)])
            _call("pointwise", x, y, *_integers(matrix))
        else:
            tile = next(tile for tile in (8, 7, 6) if side % tile == 0)
            tiles = TILES if channels * filters > 10_000 else TILES // 2
            plan = tile, size, tiles // (side // tile) ** 2
            _call("winograd", x, y, *plan, _panels(kernel), 0)

        def back(found: Arrays) -> None:
            x.sums[:] = 0
            if pointwise:
                gradient = _aligned((filters // PANEL, channels, PANEL), "float32")
                _call("pointwise_back", x, y, *_integers(matrix.T), gradient)
                gradient = gradient[:, :rows]
            else:
                gradient = _aligned((size, size, filters // PANEL, channels, PANEL), "float32")
                _call("winograd", x, y, *plan, _panels(kernel.swapaxes(2, 3)), gradient)
            x.add, found[id(variable)] = True, gradient.swapaxes(-2, -3).reshape(kernel.shape)
            if bias is not None:
                found[id(bias)] = y.sums[0] * (not y.relu)  # Normalisation undoes a bias.

        self._tape += [back] * y.wanted
        return y

    def _normalise(self, x: Map, layer: keras.layers.BatchNormalization) -> Map:
        gamma, beta, old_mean, old_variance = (self._values[id(w)] for w in layer.weights)
        count, bias = x.z[..., 0].size, x.terms[1].copy()
        mean, variance = old_mean - bias, old_variance
        if layer.trainable:
            mean = x.sums[0] / count
            variance = np.maximum(x.sums[1] / count - mean**2, 0)
            for weight, new in zip(layer.weights[2:], (mean + bias, variance), strict=True):
                moved = layer.momentum * self._values[id(weight)] + (1 - layer.momentum) * new
                self._values[id(weight)] = moved.astype("float32")
        inverse = (variance + layer.epsilon) ** -0.5
        x.terms[:2] = (scale := gamma * inverse), beta - scale * mean

        def back(found: Arrays) -> None:
            d_beta, d_gamma = x.sums[0].copy(), (x.sums[1] - mean * x.sums[0]) * inverse
            slope = -scale * inverse * d_gamma / count
            x.terms[2:] = scale, slope, -scale * d_beta / count - slope * mean
            found[id(layer.gamma)], found[id(layer.beta)] = d_gamma, d_beta

        self._tape += [back] * layer.trainable
        return x

    def _pool(self, x: Map, name: str, size: int, stride: int) -> Map:
        count, side, _, channels = x.z.shape
        shape = count, (side - size) // stride + 1, channels
        y, places = self._map(name, *shape), self._map((name, "places"), *shape).z
        y.terms[:], y.relu, y.wanted = x.terms, x.relu, x.wanted
        _call("pool", x, y, size, stride, places)

        def back(found: Arrays) -> None:
            _call("pool_back", x, y, size, stride, places)
            x.sums[:] = y.sums

        self._tape += [back] * y.wanted
        return y

    def _block(self, x: Map, fx: Map, layer: HWCCBlock) -> Map:
        logits = self._convolve(x, layer.gate.kernel, layer.gate.bias)
        both = self._map(layer.name, *x.z.shape[:2], 2 * x.z.shape[3])
        both.wanted = True
        _call("gate", x, fx, logits, both, layer.gate.n, 0)

        def back(found: Arrays) -> None:
            x.sums[:] = fx.sums[:] = logits.sums[:] = 0
            _call("gate", x, fx, logits, both, layer.gate.n, 1)
            x.add = True

        self._tape.append(back)
        return self._convolve(both, layer.kernel, layer.bias)
