"""Our declarations of TF Serving's messages, against tensorflow-serving-api's."""

from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from keras_highway.serving import protos


def fields(message, path=()):
    """What the wire and the text format know of each field, at any depth."""
    found = set()
    for field in message.fields:
        values = field.enum_type and tuple((v.name, v.number) for v in field.enum_type.values)
        repeated = field.is_repeated if hasattr(field, "is_repeated") else field.label == 3
        found.add((*path, field.name, field.number, field.type, repeated, values))
        inside = field.message_type  # TensorFlow's own messages are shared, and some recurse.
        if inside and not inside.file.name.startswith("tensorflow/"):
            found |= fields(inside, (*path, field.name))
    return found


def test_every_setting_of_the_servers_config_is_known():
    assert fields(protos.ModelServerConfig.DESCRIPTOR) >= fields(ModelServerConfig.DESCRIPTOR)


def test_a_warm_up_record_has_only_the_servers_fields():
    ours = fields(protos.PredictionLog.DESCRIPTOR)
    assert len(ours) == 8
    assert ours <= fields(PredictionLog.DESCRIPTOR)
