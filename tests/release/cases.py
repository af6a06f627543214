"""What release 0.1.0 was asked to do, for the script that recorded it and the tests that repeat it.

Paths are relative to a folder that holds the contents of `format1`.
"""

import json
from pathlib import Path

import numpy as np

import keras_highway

FORMAT1 = Path(__file__).with_name("format1")
ARCHIVE = "stored.tar.xz"
PLACEHOLDER = "@FOLDER@"
"""Stands for that folder in recipes and searches, which record absolute paths."""

CLASSES = ["across", "down", "spot"]
CONV = {"width": 0.0625, "n": 0.3}
CONV_ENDS = {"input_shape": (16, 16, 3), "classes": 3}
ZLIN = {"units": 16, "bottleneck": 4, "components": 12}
PRETRAINING = {"pretrain_batch_size": 18, "head_iterations": 10}
TABLE = {"units": 16, "bottleneck": 4, "pairs": 1}
READING = {"target": "status", "delimiter": "^", "missing": ["-999", "unknown"], "exclude": ["id"]}
_STEPS = {"batch_size": 12, "precision": "float32", "validation": 12}

RUNS = {
    "conv": {
        "model": "hwcc19",
        "data": "photos",
        "epochs": 40,
        "image_size": 16,
        "crop": 0.8,
        **CONV,
        **_STEPS,
    },
    "zlin": {
        "model": "zlin",
        "data": "small.npz",
        "epochs": 2,
        "pretrain_epochs": 3,
        "head_penalty": 0.1,
        **ZLIN,
        **PRETRAINING,
        **_STEPS,
    },
    "table": {
        "model": "zlin_higgs",
        "data": "orders.txt",
        "epochs": 8,
        "learning_rate": 0.02,
        **TABLE,
        **READING,
        **_STEPS,
    },
}
OWN_RUN = {"data": "small.npz", "epochs": 6, "learning_rate": 0.01, **_STEPS}

STOPPED_RUNS = {
    "conv": RUNS["conv"]
    | {"epochs": 2, "learning_rate": 0.002, "dropout": 0.2, "flip": True, "shift": 1},
    "zlin": RUNS["zlin"],
    "table": RUNS["table"] | {"epochs": 5},
}
SEARCH = {key: value for key, value in RUNS["table"].items() if key != "learning_rate"} | {
    "epochs": 3,
    "space": {"learning_rate": {"min": 0.002, "max": 0.05, "log": True}, "dropout": [0.0, 0.2]},
    "trials": 3,
}

MODELS = {
    "runs/conv": "photos",
    "runs/zlin": "small.npz",
    "runs/table": "orders.txt",
    "runs/own": "small.npz",
    "untrained.keras": "large.npz",
    "stopped/search/best.keras": "orders.txt",
}
"""Each stored model, with data that it takes."""

EXPORTS = {
    "conv-savedmodel": ("runs/conv", "savedmodel"),
    "conv-onnx": ("runs/conv", "onnx"),
    "table-savedmodel": ("runs/table", "savedmodel"),
    "table-onnx": ("runs/table", "onnx"),
}


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def model_file(model):
    return model if model.endswith(".keras") else f"{model}/model.keras"


def raw_inputs(data):
    """A few examples of `data`, as the Keras model itself takes them."""
    if data == "orders.txt":
        return np.array([[3.5, 1, 2], [np.nan, 3, 0], [8, 0, np.nan], [1, 2, 4]], "float32")
    with np.load("large.npz" if data == "photos" else data) as arrays:
        return arrays["x_test"][:6].astype("float32")


def outputs(model, data):
    return model.predict_on_batch(raw_inputs(data)).tolist()


def predictions(model, data, **options):
    return [
        [Path(name).as_posix() if isinstance(name, str) else name, label, probability]
        for name, label, probability in keras_highway.predict(model, data, **options)
    ]


def _requests(data):
    if data == "orders.txt":
        columns = {
            "mass": np.array([3.5, np.nan, 8, 1], "float32"),
            "colour": np.array(["blue", "red", "", "mauve"], object),
            "items": np.array([2, 0, np.nan, 4], "float32"),
        }
        return {"serving_default": columns}
    images = raw_inputs(data)
    files = [Path("photos", name, "00.png").read_bytes() for name in CLASSES]
    return {
        "serving_default": {"images": images},
        "serve_uint8": {"images": images.astype("uint8")},
        "serve_bytes": {"image_bytes": np.array(files, object)},
    }


def signatures(version):
    """The type and shape of each input and output of an export, by signature."""
    if (path := Path(version, "model.onnx")).exists():
        session = _session(path)
        ends = {"inputs": session.get_inputs(), "outputs": session.get_outputs()}
        return {
            "onnx": {
                end: {
                    t.name: [t.type, [n if isinstance(n, int) else None for n in t.shape]]
                    for t in tensors
                }
                for end, tensors in ends.items()
            }
        }

    def described(specs):
        return {name: [spec.dtype.name, spec.shape.as_list()] for name, spec in specs.items()}

    return {
        name: {
            "inputs": described(function.structured_input_signature[1]),
            "outputs": described(function.structured_outputs),
        }
        for name, function in _saved_model(version).signatures.items()
    }


def served(version, data):
    """What an export answers to a few examples of `data`, by signature."""
    requests = _requests(data)
    if (path := Path(version, "model.onnx")).exists():
        session = _session(path)
        (probabilities,) = session.run(["probabilities"], requests["serving_default"])
        names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
        return {"probabilities": probabilities.tolist(), "class_names": names}

    import tensorflow as tf

    model, answers = _saved_model(version), {}
    for name, inputs in requests.items():
        answer = model.signatures[name](**{key: tf.constant(x) for key, x in inputs.items()})
        answers[name] = {
            "probabilities": answer["probabilities"].numpy().tolist(),
            "class_ids": answer["class_ids"].numpy().tolist(),
            "labels": [label.decode() for label in answer["labels"].numpy()],
        }
    return answers


def _session(path):
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def _saved_model(version):
    import tensorflow as tf

    return tf.saved_model.load(str(version))


def differences(now, released, tolerance=1e-4, place=""):
    """Where `now` departs from `released`. Its dictionaries may have more keys."""
    if isinstance(released, dict) and isinstance(now, dict):
        found = [f"{place}/{key} is gone" for key in released if key not in now]
        pairs = [(key, now[key], value) for key, value in released.items() if key in now]
    elif isinstance(released, list) and isinstance(now, list | tuple) and len(now) == len(released):
        found, pairs = [], [(index, now[index], value) for index, value in enumerate(released)]
    else:
        numbers = isinstance(released, float) and isinstance(now, int | float)
        same = abs(now - released) <= tolerance if numbers else now == released
        return [] if same else [f"{place} is {now!r}, and was {released!r}"]
    for key, new, old in pairs:
        found += differences(new, old, tolerance, f"{place}/{key}")
    return found


def assert_holds(now, released, tolerance=1e-4):
    found = differences(now, released, tolerance)
    assert not found, "\n".join(found[:20])
