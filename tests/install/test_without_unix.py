"""The commands, with no module that only Unix has and a locale that is not UTF-8."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

COMMANDS = """
import sys
from keras_highway.cli import main
from keras_highway.data import storage

assert sys.modules["fcntl"] is sys.modules["resource"] is None
storage.MEMORY_LIMIT = 0  # The rows are read back from a file.
data = ["--data", "my rows.csv", "--target", "kind"]
small = ["--set", "units=16", "--set", "epochs=8", "--set", "batch_size=16"]
small += ["--set", "learning_rate=0.03"]
for command in (
    ["train", "mlp", *data, "--out", "my run", *small],
    ["tune", "mlp", *data, "--out", "my search", "--space", "space.toml", "--trials", "1", *small],
    ["export", "my run", "--out", "my models/kinds"],
    ["inspect", "my run", "--data", "my rows.csv", "--out", "my report"],
    ["predict", "my search/best.keras", "my rows.csv"],
):
    assert main(command) == 0, command
"""


def test_train_tune_export_and_inspect_run(tmp_path):
    sizes = np.random.default_rng(0).uniform(1, 2, 100) * np.tile([1, -1], 50)
    kinds = np.where(sizes > 0, "łoś", "żółw")
    rows = [f"{size:.3f},{'éü'[i % 3 == 0]},{kinds[i]}" for i, size in enumerate(sizes)]
    (tmp_path / "my rows.csv").write_text("\r\n".join(["größe,ort,kind", *rows]), "utf-8")
    (tmp_path / "space.toml").write_text("dropout = [0.0, 0.1]  # ±", "utf-8")
    path = os.pathsep.join([str(Path(__file__).with_name("without_unix")), *sys.path])
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = os.environ | ascii_only | {"PYTHONPATH": path, "PYTHONWARNDEFAULTENCODING": "1"}

    command = [sys.executable, "-c", COMMANDS]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    predictions = result.stdout.decode().splitlines()[-100:]
    assert [line.split(",")[1] for line in predictions] == kinds.tolist()
    assert "żółw" in (tmp_path / "my report" / "report.html").read_text("utf-8")
    assert (tmp_path / "my models" / "kinds" / "1" / "saved_model.pb").exists()
