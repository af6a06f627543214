"""Classifies PNG or JPEG files through TF Serving's gRPC interface, with tensorflow-serving-api."""

import argparse
import sys
from pathlib import Path

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc


def classify(server: str, model: str, files: list[Path]) -> list[tuple[str, float]]:
    request = predict_pb2.PredictRequest(
        model_spec={"name": model, "signature_name": "serve_bytes"},
        inputs={"image_bytes": tf.make_tensor_proto([file.read_bytes() for file in files])},
    )
    with grpc.insecure_channel(server) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        outputs = stub.Predict(request, timeout=30).outputs
    labels = [label.decode() for label in outputs["labels"].string_val]
    highest = tf.make_ndarray(outputs["probabilities"]).max(axis=1).tolist()
    return list(zip(labels, highest, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--server", default="localhost:8500")
    arguments = parser.parse_args()
    try:
        answers = classify(arguments.server, arguments.model, arguments.files)
    except grpc.RpcError as error:
        sys.exit(error.details())
    except OSError as error:
        sys.exit(str(error))
    for file, (label, probability) in zip(arguments.files, answers, strict=True):
        print(f"{file}\t{label}\t{probability:.4f}")
