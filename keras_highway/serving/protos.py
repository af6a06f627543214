"""The messages of TF Serving that an export writes: warm-up records and `models.config`.

They are declared here because pip replaces a user's TensorFlow in order to install the newest
tensorflow-serving-api. The tests compare them with that package's.
"""

from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory
from tensorflow.core.framework import tensor_pb2

_Field = descriptor_pb2.FieldDescriptorProto
_PACKAGE = "keras_highway.serving"
_ANY = ".google.protobuf.Any"

# Each field is (number, type). A type in a list is repeated, and one in a dict is a map's value.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "PredictionLog": {"predict_log": (6, "PredictLog")},
    "PredictLog": {"request": (1, "PredictRequest")},
    "PredictRequest": {
        "model_spec": (1, "ModelSpec"),
        "inputs": (2, {"string": ".tensorflow.TensorProto"}),
    },
    "ModelSpec": {"name": (1, "string"), "signature_name": (3, "string")},
    "ModelServerConfig": {
        "model_config_list": (1, "ModelConfigList"),
        "custom_model_config": (2, _ANY),
    },
    "ModelConfigList": {"config": (1, ["ModelConfig"])},
    "ModelConfig": {
        "name": (1, "string"),
        "base_path": (2, "string"),
        "model_type": (3, "ModelType"),
        "model_platform": (4, "string"),
        "logging_config": (6, "LoggingConfig"),
        "model_version_policy": (7, "VersionPolicy"),
        "version_labels": (8, {"string": "int64"}),
    },
    "VersionPolicy": {
        "latest": (100, "Latest"),
        "all": (101, "All"),
        "specific": (102, "Specific"),
    },
    "Latest": {"num_versions": (1, "uint32")},
    "All": {},
    "Specific": {"versions": (1, ["int64"])},
    "LoggingConfig": {
        "log_collector_config": (1, "LogCollectorConfig"),
        "sampling_config": (2, "SamplingConfig"),
        "custom_logging_config": (3, _ANY),
    },
    "LogCollectorConfig": {"type": (1, "string"), "filename_prefix": (2, "string")},
    "SamplingConfig": {
        "sampling_rate": (1, "double"),
        "attributes": (2, "int32"),
        "per_task_sampling_configs": (3, ["PerTaskSamplingConfig"]),
    },
    "PerTaskSamplingConfig": {
        "dc": (1, "string"),
        "task_index": (2, "int32"),
        "sampling_rate": (3, "double"),
    },
}
_MODEL_TYPES = ("MODEL_TYPE_UNSPECIFIED", "TENSORFLOW", "OTHER")


def _add_field(message: Any, name: str, number: int, kind: Any) -> None:
    label = _Field.LABEL_OPTIONAL if isinstance(kind, str) else _Field.LABEL_REPEATED
    if isinstance(kind, dict):  # A map is a list of entries.
        ((key, value),) = kind.items()
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, key)
        _add_field(entry, "value", 2, value)
        kind = entry.name
    elif isinstance(kind, list):
        (kind,) = kind
    field = message.field.add(name=name, number=number, label=label)
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type_name = kind


def _declare() -> Any:
    file = descriptor_pb2.FileDescriptorProto(
        name="keras_highway/serving.proto",
        package=_PACKAGE,
        dependency=[any_pb2.DESCRIPTOR.name, tensor_pb2.DESCRIPTOR.name],
    )
    values = [{"name": name, "number": number} for number, name in enumerate(_MODEL_TYPES)]
    file.enum_type.add(name="ModelType", value=values)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            _add_field(message, field, number, kind)
    return descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


_TYPES = _declare().message_types_by_name
PredictionLog, ModelServerConfig, ModelConfig = (
    message_factory.GetMessageClass(_TYPES[name])
    for name in ("PredictionLog", "ModelServerConfig", "ModelConfig")
)
