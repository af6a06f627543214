"""The report's sections that show single examples. Each is None where it does not apply."""

from collections.abc import Sequence

import numpy as np

from keras_highway.analysis import markup, plots
from keras_highway.analysis.markup import Html, tag
from keras_highway.analysis.mistakes import judge
from keras_highway.analysis.survey import PICTURED_EXAMPLES, Mistake, Survey
from keras_highway.layers.table import Column
from keras_highway.tasks.embedding import unit_vectors

_FEATURES = 40
_NEIGHBOURS = 6


def mistakes(found: Survey) -> Html | None:
    task = found.spec.task
    if not (judged := judge(task)):
        return None
    if not found.mistakes:
        return tag("p", "The model got every example right.")
    caption = (
        f"The {len(found.mistakes)} of {found.wrong:,} mistakes {judged.order}. Wrong labels tend "
        "to turn up here. Examples that are not files are numbered from 1, in the order in which "
        "they were read."
    )
    described = [(m, judged.words(task.names, m.answer, m.target)) for m in found.mistakes]
    if found.of_images:
        cards = (_card(m, *words, found.split.name_of(m.position)) for m, words in described)
        return markup.join([tag("p", caption), tag("div", *cards, class_="cards")])

    width = found.mistakes[0].example.size
    caption += f" The first {_FEATURES} features are shown." if width > _FEATURES else ""
    columns = (found.spec.columns or [Column(str(index)) for index in range(width)])[:_FEATURES]
    head = ("Example", *judged.headings, *(column.name for column in columns))
    rows = ([f"{m.position + 1:,}", *words, *_cells(m.example, columns)] for m, words in described)
    return markup.join([tag("p", caption), markup.table(head, rows, words=3)])


def _card(mistake: Mistake, truth: str, answer: str, figure: str, name: str) -> Html:
    return tag(
        "figure",
        markup.photograph(mistake.example, truth),
        tag(
            "figcaption",
            tag("b", truth, title=truth),
            tag("span", "→ ", answer, class_="wrong", title=answer),
            tag("span", figure, title=figure),
            tag("span", name, title=name),
        ),
    )


def _cells(row: np.ndarray, columns: Sequence[Column]) -> list[str]:
    def cell(column: Column, value: float) -> str:
        if column.categories is None:
            return "missing" if np.isnan(value) else f"{value:.6g}"
        return column.categories[int(value) - 1] if value >= 1 else "unknown"

    return list(map(cell, columns, row.ravel()))


def embeddings(found: Survey) -> Html | None:
    """A map of the sample, and for images the nearest ones to a few of them."""
    if found.spec.task.has_head:
        return None
    sample = found.sample
    units = unit_vectors(sample.answers)
    left, lengths, _ = np.linalg.svd(units - units.mean(axis=0), full_matrices=False)
    points = np.pad(left * lengths, [(0, 0), (0, 1)])[:, :2]
    caption = (
        f"{len(units):,} embeddings, scaled to length 1, on their first two principal components. "
        "Examples of one class share a colour."
    )
    parts = [tag("p", caption), markup.plot(plots.scatter(points, sample.targets), "Embeddings")]
    if found.of_images:
        rows = []
        for row in np.unique(np.linspace(0, len(units) - 1, PICTURED_EXAMPLES).astype(int)):
            nearest = [i for i in np.argsort(-units @ units[row], kind="stable") if i != row]
            pictures = (
                markup.photograph(sample.examples[i], found.split.name_of(sample.positions[i]))
                for i in (row, *nearest[:_NEIGHBOURS])
            )
            rows.append(tag("tr", tag("th"), *(tag("td", picture) for picture in pictures)))
        parts += [
            tag("h3", "Nearest neighbours"),
            tag("p", "Each row has an example, and then the nearest ones to it, by cosine."),
            tag("table", *rows, class_="maps"),
        ]
    return markup.join(parts)
