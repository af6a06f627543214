"""Classifies PNG or JPEG files through TF Serving's REST interface. It needs only Python."""

import argparse
import base64
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path


def classify(server: str, model: str, files: list[Path]) -> list[tuple[str, float]]:
    instances = [{"b64": base64.b64encode(file.read_bytes()).decode()} for file in files]
    request = urllib.request.Request(
        f"http://{server}/v1/models/{urllib.parse.quote(model)}:predict",
        json.dumps({"signature_name": "serve_bytes", "instances": instances}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        predictions = json.load(response)["predictions"]
    return [(one["labels"], max(one["probabilities"])) for one in predictions]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--server", default="localhost:8501")
    arguments = parser.parse_args()
    try:
        answers = classify(arguments.server, arguments.model, arguments.files)
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())
    except OSError as error:
        sys.exit(str(error))
    for file, (label, probability) in zip(arguments.files, answers, strict=True):
        print(f"{file}\t{label}\t{probability:.4f}")
