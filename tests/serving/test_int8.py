"""What int8 may cost, and on which examples that is measured."""

import json

import keras
import numpy as np
import pytest

from keras_highway import UserError, serving, train
from keras_highway.data.dataset import Indexed
from keras_highway.data.splitting import seen
from keras_highway.serving import formats, int8
from keras_highway.serving.runtimes import version_folder

for kind in formats.FORMATS.values():
    for package in kind.packages:
        pytest.importorskip(package)

pytestmark = pytest.mark.usefixtures("verified_here")

X = np.random.default_rng(0).normal(size=(400, 2)).astype("float32")
X[:, 0] += np.sign(X[:, 0])
Y = (X[:, 0] > 0).astype(int)


def classifier(*kernels):
    """The class is the sign of the first feature, which the first layer splits over two units."""
    stack = [keras.layers.Dense(3, "relu", use_bias=False) for _ in kernels]
    model = keras.Sequential([keras.Input((2,)), *stack, keras.layers.Dense(2, "softmax")])
    model.set_weights([*kernels, np.eye(3, 2), np.zeros(2)])
    return model


SPLIT = np.array([[-1.0, 1, 0], [0, 0, 1]])
STRETCH = np.diag([1, 1, 2e3])
"""Beside a unit this large, the two that decide the class round to zero."""


def exported(model, folder, format="onnx", **options):
    version = serving.export(model, folder, format, "int8", (X, Y), **options)
    return json.loads((version / "export.json").read_bytes()), version_folder.load_runner(version)


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_only_the_sensitive_layers_stay_in_float32(format, tmp_path):
    model = classifier(SPLIT, np.eye(3), STRETCH, np.linalg.inv(STRETCH), np.eye(3))
    record, run = exported(model, tmp_path, format, max_drop=100)
    assert record["layers"]["float32"] == 0 and np.mean(run(X).argmax(1) == Y) < 0.7
    everything = record["agreement"]["examples"]
    record, run = exported(model, tmp_path, format)
    assert record["layers"] == {"int8": 3, "float32": 2}
    assert record["agreement"]["examples"] == everything // 2, "the other half chose the layers"
    assert np.mean(run(X).argmax(1) == Y) == 1
    assert np.abs(run(X) - model(X)).max() > 1e-4, "the other layers are rounded"


def test_int8_that_no_choice_of_layers_can_save_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"int8 loses \d\d\.\d\d points, and `max_drop` allows 1\."):
        exported(classifier(SPLIT @ STRETCH), tmp_path)
    assert not (tmp_path / "1").exists()


@pytest.mark.parametrize("trained_on", [None, 400, 300, 1])
def test_no_score_counts_a_training_or_a_calibration_example(
    trained_on, tmp_path, monkeypatch, capsys
):
    model, made = classifier(SPLIT), []
    if trained_on:
        seen.remember(model, seen.record(Indexed(X, Y, np.arange(trained_on))))

    class Watched(int8.Quantization):
        def search(self, *arguments):
            made.append(self)
            return super().search(*arguments)

    monkeypatch.setattr(int8, "Quantization", Watched)
    record, _ = exported(model, tmp_path)
    checked = {*next(made[0].test.batches(400))[0][:, 0]}
    calibrated = {*np.concatenate(made[0].calibration)[:, 0]}
    assert len(checked) >= 100 and len(calibrated) >= 32 and not checked & calibrated
    assert record["training_examples_left_out"] == trained_on
    assert ("accuracy" in record) == (trained_on != 400)
    by_agreement = "Agreement with the float32 model" in capsys.readouterr().err
    assert by_agreement == (trained_on in (None, 400))
    assert by_agreement or not checked & {*X[:trained_on, 0]}


def test_a_run_folder_is_checked_on_the_examples_that_it_did_not_learn_from(tmp_path, capsys):
    x = np.random.default_rng(1).normal(size=X.shape).astype("float32")
    y = (x[:, 0] > 0).astype(int)
    y[360:] = 1 - y[360:]  # So the accuracy shows which examples were counted.
    settings = {"units": 8, "epochs": 10, "learning_rate": 0.03, "validation": 0}
    model = train("mlp", (x[:300], y[:300]), tmp_path / "run", **settings).model
    right = model(x).numpy().argmax(1) == y
    assert right[:300].mean() > right[300:].mean() + 0.2

    version = serving.export(tmp_path / "run", tmp_path / "out", "onnx", "int8", (x, y), max_drop=5)
    record = json.loads((version / "export.json").read_bytes())
    assert (record["training_examples_left_out"], record["accuracy"]["examples"]) == (300, 100)
    assert record["accuracy"]["float32"] == pytest.approx(right[300:].mean())
    served = version_folder.load_runner(version)(x[300:]).argmax(1)
    assert record["accuracy"]["int8"] == pytest.approx(np.mean(served == y[300:]))
    assert "Left out 300 of 400 examples" in capsys.readouterr().err


def convolutions(*kernels):
    stack = [keras.layers.Conv2D(3, 1, activation="relu", use_bias=False) for _ in kernels]
    stack += [keras.layers.Flatten(), keras.layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input((1, 1, 3)), *stack])
    model.set_weights([*(kernel[None, None] for kernel in kernels), np.eye(3, 2), np.zeros(2)])
    return model


def test_onnx_runtime_leaves_a_float32_convolution_between_integer_ones_alone(tmp_path):
    import onnx
    import onnxruntime

    # The middle layer's large weight reads a unit that is always zero, and drowns the others.
    drowned = np.array([[1.0, 0, 0], [0, 1, 0], [1e3, 1e3, 0]])
    model = convolutions(np.diag([1.0, 1, 0]), drowned, np.eye(3))
    x = np.random.default_rng(0).integers(256, size=(200, 1, 1, 3), dtype="uint8")
    x[:, 0, 0, 0] = x[:, 0, 0, 1] + 128
    y = x[:, 0, 0, :2].argmax(1)
    version = serving.export(model, tmp_path, "onnx", "int8", (x, y))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    onnxruntime.InferenceSession(version / "model.onnx", options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node]
    assert [kind == "QLinearConv" for kind in kinds if "Conv" in kind] == [True, False, True]


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_the_mean_error_of_rounded_kernels_is_cancelled(format, tmp_path):
    """The small weights round to zero, but their inputs are nearly constant."""
    x = np.random.default_rng(0).normal(1, 0.01, (200, 400)).astype("float32")
    x[:, 0] = np.linspace(0, 1, 200)
    model = keras.Sequential([keras.Input((400,)), keras.layers.Dense(3, "relu", use_bias=False)])
    model.add(keras.layers.Dense(1, use_bias=False))
    model.set_weights([np.r_[1, np.full(399, 0.003)][:, None].repeat(3, 1), np.eye(3, 1)])
    version = serving.export(model, tmp_path, format, "int8", (x, x[:, 0]), task="regression")
    assert np.abs(version_folder.load_runner(version)(x) - model(x)).mean() < 0.02
