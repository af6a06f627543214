"""Writes `model.tflite`, in float32 or int8."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_highway.serving.network import Network
from keras_highway.serving.optimize.graph import FLOAT32_SCOPE

# The gates' products stay in float32: their factors are small, and rounding them would show.
_INTEGER_OPERATIONS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "RELU"),
    *("MAX_POOL_2D", "PAD", "RESHAPE", "TRANSPOSE"),
}


def write(network: Network, path: Path, precision: str, calibration: Sequence[np.ndarray]) -> None:
    @tf.function(input_signature=list(network.inputs.values()), autograph=False)
    def predict(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return network.predict(*inputs)

    function = predict.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    int8 = precision == "int8"
    content = _quantized(converter, network, calibration) if int8 else converter.convert()
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    if not model.signatureDefs:  # The converter hides that failure, and goes on without names.
        raise OSError(f"nothing can be saved in {tempfile.gettempdir()}")
    _add_names(model, network)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _quantized(converter: Any, network: Network, calibration: Sequence[np.ndarray]) -> bytes:
    def feeds() -> Any:
        for batch in calibration:  # The calibrator takes one shape, so a short batch is filled up.
            request = network.request([np.resize(batch, calibration[0].shape)])
            yield {spec.name: request[name] for name, spec in network.inputs.items()}

    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = feeds
    # The debugger is the converter's one public way of leaving chosen operations in float32.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\s*Warning: tf.lite.Interpreter")  # Its own use of it.
        debugger = tf.lite.experimental.QuantizationDebugger(
            converter=converter, debug_dataset=feeds
        )
    debugger.options.denylisted_nodes = list(_kept_in_float32(debugger.calibrated_model))
    return debugger.get_nondebug_quantized_model()


def _kept_in_float32(content: bytes) -> Iterator[str]:
    """Yield the output names of the operations that must not be quantised."""
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    graph = model.subgraphs[0]
    for operation in graph.operators:
        kind = flatbuffer_utils.opcode_to_name(model, operation.opcodeIndex)
        for index in operation.outputs:
            name = graph.tensors[index].name.decode()
            if kind not in _INTEGER_OPERATIONS or FLOAT32_SCOPE in name or index in graph.outputs:
                yield name


def _add_names(model: Any, network: Network) -> None:
    """Give the inputs and the output the names that clients use, and add the metadata."""
    (signature,) = model.signatureDefs
    names = {spec.name.encode(): name.encode() for name, spec in network.inputs.items()}
    for port in signature.inputs:
        port.name = names[port.name]
    for port in (*signature.inputs, *signature.outputs):
        model.subgraphs[signature.subgraphIndex].tensors[port.tensorIndex].name = port.name
    for key, value in network.metadata.items():
        buffer, entry = schema.BufferT(), schema.MetadataT()
        buffer.data = np.frombuffer(json.dumps(value, ensure_ascii=False).encode(), "uint8")
        entry.name, entry.buffer = key.encode(), len(model.buffers)
        model.buffers.append(buffer)
        model.metadata = [*(model.metadata or ()), entry]
