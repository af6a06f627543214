import sys

import keras
import numpy as np
import pytest

from keras_highway import UserError, cli, serving, zoo


@pytest.fixture
def command(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny.save("tiny.keras")

    def command(line):
        status = cli.main(["export", *line.split()])
        return status, *capsys.readouterr()

    return command


def test_it_prints_the_version(command):
    assert command("tiny.keras --out base")[:2] == (0, "base/1\n")
    for line, message in {
        "--out base/1": "itself a version",
        "--out base --format onnx": "holds SavedModels",
    }.items():
        status, _, error = command(f"tiny.keras {line}")
        assert status == 2 and message in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.keras --out base", "does not exist"),
        ("tiny.keras --out tiny.keras", "is a file"),
        ("tiny.keras --out base --precision int8 --data sample", "--format onnx or litert"),
        ("tiny.keras --out base --format onnx --precision float16", "--format savedmodel"),
        ("tiny.keras --out base --format onnx --precision int8", "--data"),
        ("tiny.keras --out base --format onnx --precision int8 --data ./absent", "does not exist"),
        ("tiny.keras --out base --data sample", "only int8 needs data"),
        ("tiny.keras --out base --target label", "target is for reading --data"),
        ("tiny.keras --out base --set delimeter=;", "did you mean 'delimiter'"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, line, message, tmp_path):
    status, out, error = command(line)
    assert (status, out) == (2, "") and message in error and error.count("\n") == 1
    assert not (tmp_path / "base").exists()


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.delitem(sys.modules, "keras_highway.serving.onnx_format", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    status, _, error = command("tiny.keras --out base --format onnx")
    assert status == 2 and "needs onnx" in error and "[onnx]" in error


def test_what_is_not_a_sound_classifier_is_refused(tmp_path):
    with pytest.raises(UserError, match="one output of shape"):
        serving.export(zoo.hwcc19(include_top=False, width=0.125), tmp_path)
    with pytest.raises(UserError, match="has no graph"):
        serving.export(keras.Sequential([keras.layers.Dense(2)]), tmp_path)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    model.set_weights([np.full((2, 2), np.nan), np.zeros(2)])
    with pytest.raises(UserError, match="NaN"):
        serving.export(model, tmp_path)
    with pytest.raises(UserError, match="did you mean 'litert'"):
        serving.export(model, tmp_path, "lite_rt")
