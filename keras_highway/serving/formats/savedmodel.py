"""Writes the SavedModel: its signatures and the requests that warm a server up."""

import functools
import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2

from keras_highway.graph import topology
from keras_highway.layers._common import Tensor
from keras_highway.serving import protos
from keras_highway.serving.inputs import guards
from keras_highway.serving.inputs.images import decode
from keras_highway.serving.network import Network, Request
from keras_highway.serving.optimize import winograd

DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
WARM_UP = Path("assets.extra", "tf_serving_warmup_requests")
BATCH_SIZES = (1, 4, 16, 64)
"""The sizes that are warmed up, up to the largest that `saved_models/batching.config` allows."""
MAX_CONSTANTS = 8_000_000
"""Larger models use variables: TensorFlow keeps about ten copies of a constant as it serves."""


def write(network: Network, path: Path, precision: str, calibration: Sequence[np.ndarray]) -> None:
    """Write a SavedModel that computes in `precision`, behind float32 signatures."""
    folder, specs = path.parent, list(network.inputs.values())
    compute = functools.partial(network.predict, dtype=tf.as_dtype(precision))
    if any(len(weight.shape) > 2 for weight in network.model.weights):
        compute = functools.partial(guards.never_empty, compute)

    # Every signature calls this one function, so the file holds the weights once.
    @tf.function(input_signature=specs, autograph=False)
    def predict(*given: Tensor) -> dict[str, Tensor]:
        check = guards.columns if network.table.described else guards.shaped
        return compute(*check(given, specs))

    def outputs(found: dict[str, Tensor]) -> dict[str, Tensor]:
        if not network.gives_labels:
            return found
        ids = tf.argmax(found[network.task.output], axis=1)
        labels = tf.gather(tf.constant(network.names), ids)
        return {**found, "class_ids": ids, "labels": labels}

    def serve(*inputs: Tensor) -> dict[str, Tensor]:
        found = predict(*inputs)
        return outputs(guards.if_finite(inputs[0], found) if network.needs_finite else found)

    def serve_uint8(images: Tensor) -> dict[str, Tensor]:
        return outputs(predict(tf.cast(images, specs[0].dtype)))

    def serve_bytes(image_bytes: Tensor) -> dict[str, Tensor]:
        assert form is not None
        images = decode(image_bytes, form)
        first = network.spec.channels_first
        return serve_uint8(tf.transpose(images, (0, 3, 1, 2)) if first else images)

    signatures = {DEFAULT: tf.function(serve, specs, autograph=False)}
    if network.takes_images:
        spec = tf.TensorSpec(specs[0].shape, tf.uint8, "images")
        signatures["serve_uint8"] = tf.function(serve_uint8, [spec], autograph=False)
    if form := network.image_form:
        spec = tf.TensorSpec([None], tf.string, "image_bytes")
        signatures["serve_bytes"] = tf.function(serve_bytes, [spec], autograph=False)

    root = tf.Module()
    if network.model.count_params() > MAX_CONSTANTS:
        root.kernels = network.graph.use_variables(tf.as_dtype(precision))
    elif precision == "float32":
        network.graph = winograd.where_faster(network.graph, network.examples)
    layers = topology.sublayers(network.model)
    root.tables = [layer.lookup_table for layer in layers if hasattr(layer, "lookup_table")]
    tf.saved_model.save(root, str(folder), signatures)
    _restore_names(path, {spec.name: name for name, spec in network.inputs.items()})
    _write_warm_up(folder, network)


def requests(network: Network, arrays: Sequence[np.ndarray]) -> dict[str, Request]:
    """Return each signature's request for these inputs of the Keras model."""
    found = {DEFAULT: network.request(arrays)}
    if network.takes_images:
        pixels = arrays[0].astype("uint8")
        found["serve_uint8"] = {"images": pixels}
        if network.image_form:
            first = network.spec.channels_first
            files = [_png(np.moveaxis(image, 0, 2) if first else image) for image in pixels]
            found["serve_bytes"] = {"image_bytes": np.array(files, object)}
    return found


def read(folder: Path) -> Any:
    """Return the folder's `SavedModel` message."""
    return saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())


def read_warm_up(folder: Path) -> list[tuple[str, Request]]:
    """Return the signature and the inputs of each request that the server will replay."""
    calls = []
    for record in tf.data.TFRecordDataset(str(folder / WARM_UP)).as_numpy_iterator():
        request = protos.PredictionLog.FromString(record).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        calls.append((request.model_spec.signature_name, inputs))
    return calls


def _write_warm_up(folder: Path, network: Network) -> None:
    (folder / WARM_UP).parent.mkdir()
    blank = [np.full_like(x[:1], "" if x.dtype == object else 0) for x in network.examples]
    calls = itertools.product(BATCH_SIZES, requests(network, blank).items())
    with tf.io.TFRecordWriter(str(folder / WARM_UP)) as writer:
        for size, (signature, inputs) in calls:
            log: Any = protos.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, array in inputs.items():
                # A proto that holds one value stands for a tensor that is filled with it.
                tensor = tf.make_tensor_proto(array.flat[0], array.dtype, (size, *array.shape[1:]))
                log.predict_log.request.inputs[name].CopyFrom(tensor)
            writer.write(log.SerializeToString())


def _png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return file.getvalue()


def _restore_names(path: Path, names: dict[str, str]) -> None:
    """Give the inputs their real names, since a traced function's must be identifiers."""
    if all(identifier == name for identifier, name in names.items()):
        return
    saved = read(path.parent)
    signature = saved.meta_graphs[0].signature_def[DEFAULT]
    inputs = {names[key]: info.SerializeToString() for key, info in signature.inputs.items()}
    signature.ClearField("inputs")
    for name, info in inputs.items():
        signature.inputs[name].ParseFromString(info)
    for node in saved.meta_graphs[0].object_graph_def.nodes:  # These are for callers in Python.
        if {*(keywords := node.bare_concrete_function.argument_keywords)} == {*names}:
            keywords[:] = [names[keyword] for keyword in keywords]
    path.write_bytes(saved.SerializeToString())
    path.with_name("fingerprint.pb").unlink(missing_ok=True)  # It is optional, and now stale.
