"""KerasTuner's chief and workers, as real processes on loopback."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from keras_highway import UserError
from keras_highway.tuning import search, searching, workers

WITHOUT_UNIX = Path(__file__).parents[1] / "install" / "without_unix"


def wait_until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe and signals")
def test_two_workers_run_at_once_and_outlive_a_killed_one(source, tiny, tmp_path, monkeypatch):
    started = []

    def start(folder, environment, start=workers._start):
        started.append((environment["KERASTUNER_TUNER_ID"], start(folder, environment)))
        return started[-1][1]

    def kill_the_endless_trial():
        wait_until((tmp_path / "trials/002/trial.json").exists)
        ongoing = json.loads((tmp_path / "oracle.json").read_text())["ongoing_trials"]
        dict(started)[min(ongoing, key=ongoing.get)].kill()

    monkeypatch.setattr(workers, "_start", start)
    monkeypatch.syspath_prepend(WITHOUT_UNIX)  # The workers inherit the path.
    threading.Thread(target=kill_the_endless_trial, daemon=True).start()
    # One worker sleeps in trial 0, on a checkpoint that never arrives, so the other does the rest.
    space = {"learning_rate": [0.3, 1e-6, 0.03], "nesterov": [True]}
    real = workers.supervise

    def supervise(study, folder, count):
        folder.run(0).mkdir(parents=True)
        (folder.run(0) / "recipe.toml").write_text(
            study.recipe.updated({"learning_rate": 0.3, "nesterov": True}).to_toml()
        )
        os.mkfifo(folder.run(0) / "checkpoint.npz")
        real(study, folder, count)

    monkeypatch.setattr(searching, "supervise", supervise)
    result = search("zlin_higgs", source, tmp_path, space=space, oracle="grid", workers=2, **tiny)
    assert [trial["status"] for trial in result.trials] == ["failed", "completed", "completed"]
    assert "SIGKILL" in result.trials[0]["message"]
    assert result.settings == {"learning_rate": 0.03, "nesterov": True}
    assert (tmp_path / "best.keras").exists()
    assert len(started) == 4 and all(process.poll() is not None for _, process in started)


def test_a_killed_search_leaves_no_process_and_resumes(source, tiny, tmp_path, capsys):
    settings = tiny | {"trials": 4}
    command = [sys.executable, "-m", "keras_highway", "tune", "zlin_higgs", "--workers=2"]
    command += [f"--data={source}", f"--out={tmp_path}"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        try:
            assert any(" completed: " in line for line in parent.stderr)
        finally:
            parent.kill()
        parent.stderr.read()  # It ends when the chief and the workers, which share it, have gone.
    finished = {path: path.read_text() for path in tmp_path.glob("trials/*/trial.json")}
    assert 0 < len(finished) < 4

    trials = search("zlin_higgs", source, tmp_path, **settings).trials
    assert [(trial["trial"], trial["status"]) for trial in trials] == [
        (number, "completed") for number in range(4)
    ]
    assert len({trial["learning_rate"] for trial in trials}) == 4
    assert capsys.readouterr().err.count(" completed: ") == 4 - len(finished)
    assert finished == {path: path.read_text() for path in finished}


def test_half_of_kerastuners_settings_are_refused(source, tmp_path, monkeypatch):
    monkeypatch.setenv("KERASTUNER_ORACLE_IP", "127.0.0.1")
    with pytest.raises(UserError, match="KERASTUNER_TUNER_ID is not"):
        search("zlin_higgs", source, tmp_path)
