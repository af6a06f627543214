"""The report's sections on what a model gets wrong."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from keras_highway.analysis import markup, plots
from keras_highway.analysis.markup import Html, tag
from keras_highway.analysis.survey import Mistake, Survey
from keras_highway.layers.table import Column

TABULATED_CLASSES = 20
"""With more classes than this, the confusion matrix is a picture."""
_CELLS = 250
"""The picture has at most this many cells a side, so that each gets whole pixels."""
_LISTED = 15
_FEATURES = 40


def confusion(found: Survey, names: Sequence[str]) -> Html:
    totals: Counter[int] = Counter()
    for (label, _), count in found.confusion.items():
        totals[label] += count
    if len(names) <= TABULATED_CLASSES:
        caption = "Rows are labels and columns are predictions. Shading is the share of the row."
        return markup.join([tag("p", caption), _matrix(found, names, totals)])

    pairs = [(pair, n) for pair, n in found.confusion.most_common() if pair[0] != pair[1]]
    confused = [
        (names[a], names[b], f"{n:,}", f"{n / totals[a]:.0%}") for (a, b), n in pairs[:_LISTED]
    ]
    recalls = sorted((found.confusion[label, label] / n, label) for label, n in totals.items())
    hardest = [(names[i], f"{totals[i]:,}", f"{recall:.1%}") for recall, i in recalls[:_LISTED]]
    tables = {
        "Commonest confusions": markup.table(
            ("Label", "Predicted", "Count", "Of label"), confused, 2
        ),
        "Hardest classes": markup.table(("Class", "Examples", "Recall"), hardest),
    }
    beside = (tag("div", tag("h3", heading), table) for heading, table in tables.items())
    return markup.join([_heat_map(found, len(names)), tag("div", *beside, class_="beside")])


def _matrix(found: Survey, names: Sequence[str], totals: Counter[int]) -> Html:
    def cell(label: int, predicted: int) -> Html:
        count = found.confusion[label, predicted]
        if not count:
            return tag("td", "·", class_="none")
        depth = (count / totals[label]) ** 0.5  # So that small shares show.
        colour = plots.BLUE if label == predicted else plots.ORANGE
        ink = "; color: white" if depth > 0.75 else ""
        style = f"background: {colour}{round(255 * depth):02x}{ink}"
        return tag("td", f"{count:,}", style=style, title=f"{names[label]} → {names[predicted]}")

    def row(label: int) -> Html:
        recall = f"{found.confusion[label, label] / totals[label]:.1%}" if totals[label] else "–"
        cells = (cell(label, predicted) for predicted in range(len(names)))
        name = tag("th", names[label], title=names[label])
        return tag("tr", name, *cells, tag("td", recall, class_="recall"))

    turned = "turned" if len(names) > 4 and max(map(len, names)) > 5 else "level"
    heads = (tag("th", tag("span", name, class_=turned), title=name) for name in names)
    head = tag("thead", tag("tr", tag("th"), *heads, tag("th", "Recall", class_="recall")))
    body = tag("tbody", *map(row, range(len(names))))
    return tag("div", tag("table", head, body, class_="matrix"), class_="wide")


def _heat_map(found: Survey, classes: int) -> Html:
    group = -(-classes // _CELLS)
    side = -(-classes // group)
    cells = np.zeros((side, side))
    for (label, predicted), count in found.confusion.items():
        cells[label // group, predicted // group] += count
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    caption = "Classes are numbered in the model's order. "
    caption += f"Each cell pools {group} by {group} of them. " if group > 1 else ""
    figure = plots.confusion_map(shares, side * group)
    return markup.join([tag("p", caption), markup.plot(figure, "Confusion matrix")])


def mistakes(found: Survey, names: Sequence[str], columns: Sequence[Column] | None) -> Html:
    if not found.mistakes:
        return tag("p", "The model got every example right.")
    caption = (
        f"The {len(found.mistakes)} of {found.examples - found.correct:,} mistakes in which the "
        "prediction most outweighed the label. Wrong labels tend to turn up here. "
        "Examples are numbered from 1, in the order in which they were read."
    )
    if found.of_images:
        shown = tag("div", *(_card(mistake, names) for mistake in found.mistakes), class_="cards")
    else:
        width = found.mistakes[0].example.size
        caption += f" The first {_FEATURES} features are shown." if width > _FEATURES else ""
        features = (columns or [Column(str(index)) for index in range(width)])[:_FEATURES]
        head = ("Example", "Label", "Predicted", "Probability", *(c.name for c in features))
        shown = markup.table(head, (_row(m, names, features) for m in found.mistakes), words=3)
    return markup.join([tag("p", caption), shown])


def _card(mistake: Mistake, names: Sequence[str]) -> Html:
    label, predicted = names[mistake.label], names[mistake.predicted]
    return tag(
        "figure",
        markup.photograph(mistake.example, label),
        tag(
            "figcaption",
            tag("b", label, title=label),
            tag("span", "→ ", predicted, class_="wrong", title=predicted),
            tag("span", f"{mistake.confidence:.1%} · no. {mistake.position + 1:,}"),
        ),
    )


def _row(mistake: Mistake, names: Sequence[str], columns: Sequence[Column]) -> list[str]:
    def cell(column: Column, value: float) -> str:
        if column.categories is None:
            return "missing" if np.isnan(value) else f"{value:.6g}"
        return column.categories[int(value) - 1] if value >= 1 else "unknown"

    outcome = (names[mistake.label], names[mistake.predicted], f"{mistake.confidence:.1%}")
    return [f"{mistake.position + 1:,}", *outcome, *map(cell, columns, mistake.example.ravel())]
