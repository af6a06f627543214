"""The report's confusion matrix."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from keras_highway.analysis import markup, plots
from keras_highway.analysis.markup import Html, tag
from keras_highway.analysis.survey import Survey, has_classes

TABULATED_CLASSES = 20
"""With more classes than this, the confusion matrix is a picture."""
_CELLS = 250
"""The picture has at most this many cells a side, so that each gets whole pixels."""
_LISTED = 15

Confusion = Counter[tuple[int, int]]
"""Examples by (label, prediction)."""


def confusion(found: Survey) -> Html | None:
    if not has_classes(found.spec.task):
        return None
    names = found.spec.task.names
    pairs, sizes = np.unique(found.outcomes[:, :2].astype("int64"), axis=0, return_counts=True)
    counts = Confusion(
        {(a, b): n for (a, b), n in zip(pairs.tolist(), sizes.tolist(), strict=True)}
    )
    totals: Counter[int] = Counter()
    for (label, _), count in counts.items():
        totals[label] += count
    if len(names) <= TABULATED_CLASSES:
        caption = "Rows are labels and columns are predictions. Shading is the share of the row."
        return markup.join([tag("p", caption), _matrix(counts, names, totals)])

    wrong = [(pair, n) for pair, n in counts.most_common() if pair[0] != pair[1]]
    confused = [
        (names[a], names[b], f"{n:,}", f"{n / totals[a]:.0%}") for (a, b), n in wrong[:_LISTED]
    ]
    recalls = sorted((counts[label, label] / n, label) for label, n in totals.items())
    hardest = [(names[i], f"{totals[i]:,}", f"{recall:.1%}") for recall, i in recalls[:_LISTED]]
    tables = {
        "Commonest confusions": markup.table(
            ("Label", "Predicted", "Count", "Of label"), confused, 2
        ),
        "Hardest classes": markup.table(("Class", "Examples", "Recall"), hardest),
    }
    beside = (tag("div", tag("h3", heading), table) for heading, table in tables.items())
    return markup.join([_heat_map(counts, len(names)), tag("div", *beside, class_="beside")])


def _matrix(counts: Confusion, names: Sequence[str], totals: Counter[int]) -> Html:
    def cell(label: int, predicted: int) -> Html:
        count = counts[label, predicted]
        if not count:
            return tag("td", "·", class_="none")
        depth = (count / totals[label]) ** 0.5  # So that small shares show.
        colour = plots.BLUE if label == predicted else plots.ORANGE
        ink = "; color: white" if depth > 0.75 else ""
        style = f"background: {colour}{round(255 * depth):02x}{ink}"
        return tag("td", f"{count:,}", style=style, title=f"{names[label]} → {names[predicted]}")

    def row(label: int) -> Html:
        recall = f"{counts[label, label] / totals[label]:.1%}" if totals[label] else "–"
        cells = (cell(label, predicted) for predicted in range(len(names)))
        name = tag("th", names[label], title=names[label])
        return tag("tr", name, *cells, tag("td", recall, class_="recall"))

    turned = "turned" if len(names) > 4 and max(map(len, names)) > 5 else "level"
    heads = (tag("th", tag("span", name, class_=turned), title=name) for name in names)
    head = tag("thead", tag("tr", tag("th"), *heads, tag("th", "Recall", class_="recall")))
    body = tag("tbody", *map(row, range(len(names))))
    return tag("div", tag("table", head, body, class_="matrix"), class_="wide")


def _heat_map(counts: Confusion, classes: int) -> Html:
    group = -(-classes // _CELLS)
    side = -(-classes // group)
    cells = np.zeros((side, side))
    for (label, predicted), count in counts.items():
        cells[label // group, predicted // group] += count
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    caption = "Classes are numbered in the model's order. "
    caption += f"Each cell pools {group} by {group} of them. " if group > 1 else ""
    figure = plots.confusion_map(shares, side * group)
    return markup.join([tag("p", caption), markup.plot(figure, "Confusion matrix")])
