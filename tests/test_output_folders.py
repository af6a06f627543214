"""No job replaces or removes a file that it did not write."""

import shutil

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_highway import UserError, _files, compress, train
from keras_highway.analysis import inspect
from keras_highway.training.engine import session
from keras_highway.tuning import search

X = np.random.default_rng(0).standard_normal((60, 8), "float32")
DATA = X, (X[:, 0] > 0).astype("int32")
TINY = {"units": 4, "depth": 1, "epochs": 2}
RUN = ["recipe.toml", "model.keras", "seen.npz", "history.csv", "curves.png", "checkpoint.npz"]
RUN += ["metrics.json", "model_card.md", "logs"]
SEARCH = ["search.json", "oracle.json", "trials.csv", "best.toml", "best.keras", "search.png"]
SEARCH += ["trials", ".search-cache"]


def model():
    layers = [keras.layers.Dense(32, "relu"), keras.layers.Dense(2, "softmax")]
    return keras.Sequential([keras.Input((8,)), *layers])


JOBS = {
    "train": (lambda out, **more: train("mlp", DATA, out, **TINY | more), RUN),
    "tune": (lambda out, **more: search("mlp", DATA, out, **TINY | {"trials": 1} | more), SEARCH),
    "compress": (
        lambda out: compress(model(), DATA, out),
        ["cut.keras", "compression.png", "compression.json", "recipe.toml", "model.keras"],
    ),
    "inspect": (
        lambda out: inspect(model(), DATA, out),
        ["report.html", "mistakes.csv", "doubtful_labels.csv"],
    ),
}


class Stop(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    out = tmp_path_factory.mktemp("stopped")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(session, "WORK_PER_SAVE", 0)
        train("mlp", DATA, out, callbacks=[Stop()], **TINY)
    return out


def plant(folder, *names):
    """Writes files of the user's, and returns a test of whether they are intact."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("# mine")
    return lambda: all((folder / name).read_text() == "# mine" for name in names)


@pytest.mark.parametrize("job", JOBS)
def test_a_file_or_a_link_with_an_outputs_name_is_refused(job, tmp_path):
    run, names = JOBS[job]
    for number, name in enumerate(names):
        intact = plant(out := tmp_path / str(number), name)
        with pytest.raises(UserError, match="another"):
            run(out)
        assert intact() and {path.name for path in out.iterdir()} <= {name, ".keras-highway"}
    (link := tmp_path / names[0]).symlink_to("nowhere")
    with pytest.raises(UserError, match=f"already holds {names[0]}"):
        run(tmp_path)
    assert link.is_symlink()


@pytest.mark.parametrize("job", JOBS)
def test_a_file_is_no_output_folder(job, tmp_path):
    intact = plant(tmp_path, "data.csv")
    with pytest.raises(UserError, match="is a file"):
        JOBS[job][0](tmp_path / "data.csv")
    assert intact()


def test_a_copied_recipe_gives_no_right_to_the_files_beside_it(stopped, tmp_path):
    recipe = "# My notes\n" + (stopped / "recipe.toml").read_text()
    (tmp_path / "recipe.toml").write_text(recipe)
    intact = plant(tmp_path, "logs/server.log", "logs/events.out.tfevents.1", ".partial-1", ".lock")
    kept = plant(tmp_path, "model.keras")
    with pytest.raises(UserError, match=r"already holds model\.keras"):
        train(data=DATA, recipe=tmp_path / "recipe.toml", out=tmp_path)
    assert kept()
    (tmp_path / "model.keras").unlink()
    train(data=DATA, recipe=tmp_path / "recipe.toml", out=tmp_path)
    assert intact() and (tmp_path / "recipe.toml").read_text() == recipe


@pytest.mark.parametrize("left_out", ["", ".*"])
def test_a_resumed_run_keeps_what_was_added_to_its_folder(stopped, tmp_path, left_out, capsys):
    shutil.copytree(stopped, out := tmp_path / "run", ignore=shutil.ignore_patterns(left_out))
    intact, kept = plant(out, "logs/train/mine.txt"), plant(out, "curves.png")
    with pytest.raises(UserError, match=r"already holds curves\.png"):
        train("mlp", DATA, out, **TINY)
    assert kept()
    (out / "curves.png").unlink()
    train("mlp", DATA, out, **TINY)
    assert intact() and "resuming after 1 epochs" in capsys.readouterr().err
    logged = EventAccumulator(str(out / "logs")).Reload().Tensors("fit/loss")
    assert [event.step for event in logged] == [1, 2]


def test_a_search_does_not_replace_an_edited_recipe(tmp_path):
    JOBS["tune"][0](tmp_path, epochs=0)
    intact = plant(tmp_path, "best.toml")
    with pytest.raises(UserError, match=r"already holds best\.toml"):
        JOBS["tune"][0](tmp_path, epochs=0, trials=2)
    assert intact()


def test_a_report_without_a_checksum_is_known_by_its_footer(tmp_path):
    (tmp_path / "report.html").write_text("<footer>keras_highway 0.2.0</footer>")
    assert "Confusion" in inspect(model(), DATA, tmp_path).read_text("utf-8")


def test_a_file_that_appears_during_a_job_is_kept(tmp_path):
    folder = _files.OutputFolder(tmp_path)
    with (
        folder.locked(),
        pytest.raises(UserError, match="already holds a"),
        folder.writing("a") as path,
    ):
        path.write_text("ours")
        intact = plant(tmp_path, "a")
    assert intact()


def test_a_kill_before_the_rename_leaves_the_old_version_ours(tmp_path, monkeypatch):
    def rename(source, target, real=_files.rename):
        if target.name == "a":
            raise KeyboardInterrupt
        real(source, target)

    folder = _files.OutputFolder(tmp_path)
    with folder.locked():
        folder.write_text("a", "old")
        monkeypatch.setattr(_files, "rename", rename)
        with pytest.raises(KeyboardInterrupt):
            folder.write_text("a", "new")
    assert folder.may_write("a") and (tmp_path / "a").read_text() == "old"
