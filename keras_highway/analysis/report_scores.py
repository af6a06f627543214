"""The report's sections on how far answers can be trusted. Each is None where it does not apply."""

import numpy as np

from keras_highway._text import figure, metric_title
from keras_highway.analysis import markup, plots
from keras_highway.analysis.markup import Html, tag
from keras_highway.analysis.survey import Survey, has_classes

PLOTTED_TARGETS = 6


def by_output(found: Survey) -> Html | None:
    """The figures of each label or target. Those of classes are in the confusion matrix."""
    tables = (value for value in found.figures.values() if isinstance(value, dict))
    rows = next(tables, None)
    if rows is None or has_classes(found.spec.task):
        return None
    head = ("Name", *map(metric_title, next(iter(rows.values()))))
    return markup.table(head, ([name, *map(figure, row.values())] for name, row in rows.items()))


def calibration(found: Survey) -> Html | None:
    task = found.spec.task
    counts, claimed, true = found.calibration[:, found.calibration[0] > 0]
    if not len(counts):
        return None
    if not has_classes(task):
        what = "Every label's probability"
    elif len(task.names) == 2:
        what = f"The probability of {task.names[1]}"
    else:
        what = "The probability of the likeliest class"
    gap = np.abs(claimed - true).sum() / counts.sum()
    caption = (
        f"{what}, in ten bins, against how often it came true. On the diagonal, a probability can "
        f"be taken at its word. The mean gap is {gap:.1%}."
    )
    drawn = plots.calibration(claimed / counts, true / counts, counts)
    return markup.join([tag("p", caption), markup.plot(drawn, "Calibration")])


def residuals(found: Survey) -> Html | None:
    task, sample = found.spec.task, found.sample
    if task.targets != "numbers":
        return None
    names = task.names[:PLOTTED_TARGETS]
    caption = (
        f"For {len(sample.answers):,} examples. A residual is the target less the prediction. "
        "A sound model leaves them around zero, with no trend."
    )
    caption += f" These are the first {len(names)} targets." if names != task.names else ""
    drawn = plots.residuals(names, sample.answers, sample.targets)
    return markup.join([tag("p", caption), markup.plot(drawn, "Residuals")])
