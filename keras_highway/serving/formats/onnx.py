"""Writes `model.onnx`, in float32 or int8."""

import json
import tempfile
import types
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from keras_highway.serving.formats import onnx_tables
from keras_highway.serving.network import Network
from keras_highway.serving.optimize.graph import FLOAT32_SCOPE

OPSET = 17
# The gates' products stay in float32, which costs no more than quantising their factors would.
_INTEGER_OPERATIONS = ["Conv", "Gemm", "MatMul", "Relu", "MaxPool", "Add"]


def write(network: Network, path: Path, precision: str, calibration: Sequence[np.ndarray]) -> None:
    if network.task.output in network.inputs:
        raise ValueError(f"an input is called {network.task.output!r}, as the output is")
    inputs = network.inputs
    if network.table.described:
        rows = tf.TensorSpec([None, len(network.table.columns)], tf.float32, "rows")
        inputs = {onnx_tables.ROWS: rows}
    specs = list(inputs.values())
    function = tf.function(lambda *rows: network.outputs(*rows), specs, autograph=False)
    model, _ = tf2onnx.convert.from_function(function, specs, opset=OPSET)
    _rename_inputs(model, list(inputs))
    if precision == "int8":
        model = _quantized(model, calibration)
    if network.table.described:
        onnx_tables.take_columns(model, network.table)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    names = {key: json.dumps(value, ensure_ascii=False) for key, value in network.metadata.items()}
    onnx.helper.set_model_props(model, names)
    path.write_bytes(model.SerializeToString())


def _rename_inputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    renamed = {value.name: name for value, name in zip(model.graph.input, names, strict=True)}
    for value in model.graph.input:
        value.name = renamed[value.name]
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]


def _quantized(model: onnx.ModelProto, calibration: Sequence[np.ndarray]) -> onnx.ModelProto:
    from onnxruntime import quantization  # Only once `runtimes.onnx` has turned telemetry off.

    feeds = ({model.graph.input[0].name: batch} for batch in calibration)
    # This says that the graph is already simplified, as ours is.
    onnx.helper.set_model_props(model, {"onnx.quant.pre_process": "onnxruntime.quant"})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(model, path)
        quantization.quantize_static(
            path,
            path,
            types.SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=_INTEGER_OPERATIONS,
            nodes_to_exclude=[node.name for node in model.graph.node if FLOAT32_SCOPE in node.name],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
            # With 7 bits, the accuracy that is measured here holds on every CPU.
            reduce_range=True,
        )
        return _shield_float32_layers(onnx.load(path))


def _shield_float32_layers(model: onnx.ModelProto) -> onnx.ModelProto:
    """Put a sum of one term, which changes nothing, before each layer that stays in float32.

    As it loads a model, ONNX Runtime quantises any layer that lies directly between integer ones,
    and does so with one scale for the whole kernel.
    """
    nodes = []
    for node in model.graph.node:
        if node.op_type in ("Conv", "Gemm") and FLOAT32_SCOPE in node.name:
            nodes.append(onnx.helper.make_node("Sum", node.input[:1], [f"{node.name}/input"]))
            node.input[0] = nodes[-1].output[0]
        nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model
