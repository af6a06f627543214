"""`inspect`: an HTML report on a trained model and labelled data."""

import csv
import os
from pathlib import Path
from typing import Any

import keras

from keras_highway._files import OutputFolder
from keras_highway._text import metric_title, note, score, warn
from keras_highway._version import __version__
from keras_highway.analysis import doubtful_labels, mistakes, rendering, sections
from keras_highway.analysis.survey import Survey, has_classes, survey
from keras_highway.data import sources
from keras_highway.diagnostics import cost, plots
from keras_highway.errors import UserError
from keras_highway.inference import evaluation
from keras_highway.training.stages import held_out
from keras_highway.zoo import loading
from keras_highway.zoo.weights import pretrained

_TABLES = ("mistakes.csv", "confusion.csv", "doubtful_labels.csv")


def inspect(
    model: loading.ModelSource,
    data: Any,
    out: str | os.PathLike[str],
    *,
    split: str = "test",
    task: str | None = None,
    include_training: bool = False,
    check_labels: int | None = None,
    **options: Any,
) -> Path:
    """Write `out/report.html`, which needs no other file, and return its path.

    Beside it go `mistakes.csv`, `confusion.csv` and `doubtful_labels.csv`, where they apply.

    Args:
        model: A model, a `.keras` file, a run folder, or a name such as "hwcc19:cifar10".
        data: Labelled examples, from any source that `evaluate` takes.
        out: A folder. An earlier report in it is replaced, and no other file.
        split: "test" (all of a source that has no test split), "validation" or "train".
        task: For a model that does not record its own, as those from `train` do.
        include_training: Whether to keep examples that the model learnt from, as "train" does.
        check_labels: How many of the training examples in `data` to search for wrong labels: by
            default 5,000 pictures or 100,000 rows. 0 skips the search.
        **options: How to read the source, such as `target="species"`.

    >>> inspect("run", "sample", "run/report")
    """
    if check_labels is not None and (not isinstance(check_labels, int) or check_labels < 0):
        raise UserError(f"`check_labels` is a number of examples, or 0, not {check_labels!r}")
    keep_all = include_training or split == "train"
    predictor, examples, left_out = evaluation.prepare(
        model, data, task, options, split, keep_all, or_training=True
    )
    folder, path = OutputFolder(Path(out)), Path(out) / "report.html"
    with folder.locked():
        if folder.is_unrecorded(path.name) and b"<footer>keras_highway " in path.read_bytes():
            folder.adopt(path.name)
        folder.require(path.name, *_TABLES)
    note(f"Inspecting {predictor.spec.model.name} on {len(examples):,} examples")

    found, history = survey(predictor.spec, examples), _history(model)
    doubtful = _doubtful(model, found, data, options, check_labels)
    explain = sections.explainer(found)
    computed = {
        "Learning curves": sections.learning_curves(history),
        "Confusion matrix": sections.confusion_matrix(found),
        "Scores": sections.scores(found),
        "Residuals": sections.residuals(found),
        "Embeddings": sections.embeddings(found),
        "Columns that matter": sections.columns_that_matter(found, explain),
        "Calibration": sections.calibration(found),
        "When to answer": sections.when_to_answer(found),
        "Worst mistakes": sections.worst_mistakes(found, explain),
        "Doubtful labels": sections.doubtful_labels(found, doubtful),
        "Gates": sections.gates(found, history),
        "Gate maps": sections.gate_maps(found),
        "Hidden layers": sections.hidden_layers(found),
    }
    subtitle = f"{_name(model, 'A model in memory')}, on {_name(data, 'data in memory')}"
    subtitle += "" if split == "test" else f" ({split} split)"
    if left_out:
        subtitle += f". {left_out:,} examples that the model learnt from are left out"
    elif keep_all or left_out is None:
        subtitle += ". The model may have learnt from these examples, which would flatter it"
    if warning := predictor.spec.task.warning(found.metrics):
        subtitle += f". Warning: {warning}."
    page = rendering.render(
        "report.html",
        survey=found,
        subtitle=subtitle,
        headlines=_headlines(found),
        sections={heading: body for heading, body in computed.items() if body},
        version=__version__,
    )
    kind, matrix = found.spec.task, computed["Confusion matrix"]
    tables = (
        kind.has_head and mistakes.as_csv(kind, examples, found.mistakes, "predicted"),
        matrix and sections.confusion_csv(matrix),
        doubtful and mistakes.as_csv(kind, doubtful.split, doubtful.suspects, "suggested"),
    )
    with folder.locked():
        for name, table in zip(_TABLES, tables, strict=True):
            if isinstance(table, str):
                folder.write_text(name, table)
            elif folder.may_write(name):  # An earlier report's would seem to be this one's.
                (folder.path / name).unlink(missing_ok=True)
        folder.write_text(path.name, page)
    return path


def _doubtful(
    model: loading.ModelSource, found: Survey, data: Any, options: dict[str, Any], most: int | None
) -> doubtful_labels.Doubtful | None:
    """Check the labels of the training split of `data`, with any that validated."""
    if most == 0 or not found.spec.task.has_head:
        return None
    most = most or (
        doubtful_labels.MOST_PICTURES if found.has_images else doubtful_labels.MOST_ROWS
    )
    # `limit` saves decoding every file, but would lose the indices of an array.
    limit = {"limit": most} if getattr(found.split, "files", ()) else {}
    reading = sources.options_for(found.spec, limit | options | {"validation": 0})
    try:
        split = sources.load_for(found.spec, data, reading, "train")
    except UserError as error:  # Data that can be scored may still be no data to train on.
        warn(f"the labels are not checked: {error}")
        return None
    if len(split) >= most:
        split = split.subset(held_out.sample(len(split), most))
        note(f"Only {most:,} labels are checked; `check_labels` raises that")
    return doubtful_labels.find(model, found.predictor, split)


def _name(source: Any, otherwise: str) -> str:
    # A file's name may hold bytes that are not UTF-8.
    is_path = isinstance(source, str | os.PathLike)
    return os.fsencode(source).decode(errors="replace") if is_path else otherwise


def _history(model: loading.ModelSource) -> list[plots.Row]:
    """Read the history.csv beside a model, as `train` or Keras's `CSVLogger` writes it."""
    if isinstance(model, keras.Model):
        return []
    path = Path(model if os.path.isdir(model) else os.path.dirname(model), "history.csv")
    if not os.path.exists(model) and (weights := pretrained.find(model)):
        path = weights.history or Path()
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
    rows = (
        {key: value for key, cell in cells.items() if (value := _number(cell)) is not None}
        | {"stage": cells.get("stage") or "fit"}
        for cells in csv.DictReader(lines)
    )
    return [row for row in rows if "epoch" in row]


def _number(cell: Any) -> float | None:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


def _headlines(found: Survey) -> dict[str, str]:
    model, task = found.spec.model, found.spec.task
    metrics = [name for name in task.metrics[:3] if name != "loss"]
    outputs = {"classes": "dimensions", "flags": "labels", "numbers": "targets"}[task.targets]
    outputs = "classes" if has_classes(task) else outputs
    return {
        **{metric_title(name): score(name, found.metrics[name]) for name in metrics},
        "examples": f"{len(found.outcomes):,}",
        **({outputs: f"{len(task.names):,}"} if len(task.names) > 1 else {}),
        "parameters": f"{cost.parameters(model):,}",
        "multiply-adds": f"{cost.multiply_adds(model, found.inputs):,}",
    }
