"""Computes what each section of the report shows.

Each function returns the arguments of a macro in sections.html, or None if the section does not
apply to the model or would show nothing.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from keras_highway._text import csv_line
from keras_highway.analysis import mistakes
from keras_highway.analysis.doubtful_labels import Doubtful
from keras_highway.analysis.survey import COVERAGE, SHOWN_EXAMPLES, Survey, has_classes
from keras_highway.data.dataset import Split
from keras_highway.diagnostics import plots
from keras_highway.diagnostics.activations import activation_statistics
from keras_highway.diagnostics.gates import gate_statistics, gate_values
from keras_highway.inference.trust import extras, reasons
from keras_highway.layers.table import Column
from keras_highway.tasks.embedding import unit_vectors

T = TypeVar("T")
Section = dict[str, Any] | None

MAX_TABLE_CLASSES = 20
"""With more classes than this, the confusion matrix is a heat map."""
MAX_HEAT_MAP_SIDE = 250
"""With more cells than this on a side, a cell would be smaller than a few pixels."""
MAX_TARGETS = 6
MAX_FEATURES = 40
MAX_MISTAKES = 24
MAX_HEAT_MAPS = 8
MAX_EXPLAINED_ROWS, MAX_EXPLAINED_CELLS = 200, 6000
REASONS = 3
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
NOVEL = 0.95
LEAST_VARIATION = 1e-3
"""Gates that vary less than this are constant, and are not drawn."""
MAX_HISTOGRAMS = 12
MAX_MAPPED_BLOCKS = 4
MAX_MAPPED_UNITS = 12
NEIGHBOURS = 6
RANKING_IMAGES = 10


def learning_curves(history: Sequence[plots.Row]) -> Section:
    return {"curves": plots.learning_curves(history)} if len(history) > 1 else None


def confusion_matrix(survey: Survey) -> Section:
    if not has_classes(survey.spec.task):
        return None
    names = survey.spec.task.names
    outcomes = survey.outcomes[:, :2].astype("int64")
    pairs, sizes = np.unique(outcomes, axis=0, return_counts=True)
    counts = Counter(dict(zip(map(tuple, pairs.tolist()), sizes.tolist(), strict=True)))
    totals = np.bincount(outcomes[:, 0], minlength=len(names)).tolist()
    section = {"names": names, "counts": counts, "totals": totals}
    if len(names) <= MAX_TABLE_CLASSES:
        return section

    group = -(-len(names) // MAX_HEAT_MAP_SIDE)
    side = -(-len(names) // group)
    cells = np.zeros((side, side))
    np.add.at(cells, tuple(pairs.T // group), sizes)
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    return section | {
        "heat_map": plots.confusion_map(shares, side * group),
        "group": group,
        "confusions": [(a, b, count) for (a, b), count in counts.most_common() if a != b],
        "recalls": sorted((counts[i, i] / total, i) for i, total in enumerate(totals) if total),
    }


def confusion_csv(section: dict[str, Any]) -> str:
    """Tabulate the matrix, with a row for each label and a column for each prediction."""
    names, counts = section["names"], section["counts"]
    rows = ([name, *(counts[i, j] for j in range(len(names)))] for i, name in enumerate(names))
    return "".join(map(csv_line, [["label", *names], *rows]))


def scores(survey: Survey) -> Section:
    """List the metrics of each label or target. Classes have theirs in the confusion matrix."""
    rows = survey.metrics.get("per_class") or survey.metrics.get("per_target")
    return {"rows": rows} if len(rows or ()) > 1 and not has_classes(survey.spec.task) else None


def residuals(survey: Survey) -> Section:
    task, sample = survey.spec.task, survey.sample
    if task.targets != "numbers":
        return None
    names = task.names[:MAX_TARGETS]
    return {"names": names, "figure": plots.residuals(names, sample.predictions, sample.targets)}


def embeddings(survey: Survey) -> Section:
    if survey.spec.task.has_head:
        return None
    vectors = unit_vectors(survey.sample.predictions)
    left, lengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    points = np.pad(left * lengths, [(0, 0), (0, 1)])[:, :2]
    neighbours = []
    if survey.has_images:
        for row in np.unique(np.linspace(0, len(vectors) - 1, SHOWN_EXAMPLES).astype(int)):
            nearest = [i for i in np.argsort(-vectors @ vectors[row], kind="stable") if i != row]
            neighbours.append([row, *nearest[:NEIGHBOURS]])
    names = [mistakes.name_of(survey.split, position) for position in survey.sample.positions]
    figure = plots.scatter(points, survey.sample.targets)
    return {"figure": figure, "neighbours": neighbours, "names": names}


def calibration(survey: Survey) -> Section:
    counts, predicted, observed = survey.calibration[:, survey.calibration[0] > 0]
    if not len(counts):
        return None
    return {
        "gap": np.abs(predicted - observed).sum() / counts.sum(),
        "figure": plots.calibration(predicted / counts, observed / counts, counts),
    }


def when_to_answer(survey: Survey) -> Section:
    """Show what is gained by answering only the surest inputs."""
    trust, is_interval = survey.trust, not survey.spec.task.activation
    if "sureness" not in trust or not np.ptp(sureness := trust["sureness"]):
        return None
    order = np.argsort(-sureness, kind="stable")
    counts = np.arange(1, len(order) + 1)
    means = np.cumsum(trust["score"][order], dtype="float64") / counts
    # A threshold cannot part equals, and the mean of the first few is mere noise.
    drawn = np.append(np.diff(sureness[order]) < 0, True) & (counts >= len(order) / 20)
    limits = [float(f"{x:.2g}") for x in np.quantile(sureness, [0.1, 0.25, 0.5, 0.75, 0.9])]
    rows = {}
    for limit in limits if is_interval else THRESHOLDS:
        if 0 < (count := int((sureness >= limit).sum())) < len(order):
            rows[count] = (abs(limit), count / len(order), means[count - 1].item())
    return {
        "figure": plots.answered(counts[drawn] / len(order), means[drawn], is_interval),
        "rows": [(None, 1.0, means[-1].item()), *rows.values()],
        "coverage": COVERAGE,
        "novel": np.mean(trust["novelty"] >= NOVEL) if "novelty" in trust else None,
        "limit": NOVEL,
    }


def explainer(survey: Survey) -> reasons.Contributions | None:
    """Explain rows as `predict` does or, if the model has no background, against the sample's."""
    spec = survey.spec
    if survey.has_images or not spec.task.has_head or spec.shape[0] > reasons.MOST_COLUMNS:
        return None
    if spec.description.statistics:
        return extras.contributions(spec)
    background = reasons.background(survey.sample.examples, spec.columns)
    return reasons.Contributions(survey.predictor, background)


def columns_that_matter(survey: Survey, explain: reasons.Contributions | None) -> Section:
    if explain is None:
        return None
    count = min(max(MAX_EXPLAINED_CELLS // len(explain.names), 10), MAX_EXPLAINED_ROWS)
    rows = np.random.default_rng(0).permutation(survey.sample.examples)[:count]
    sizes = np.abs(_of_prediction(survey, explain, rows)).mean(axis=0).tolist()
    return {
        "rows": len(rows),
        "sizes": sorted(zip(sizes, explain.names, strict=True), reverse=True),
    }


def _of_prediction(survey: Survey, explain: reasons.Contributions, rows: np.ndarray) -> np.ndarray:
    """Return the contributions to each row's likeliest label, or to its first target."""
    shares = explain(rows, predictions := survey.predictor(rows))
    chosen = predictions.argmax(axis=1) if survey.spec.task.targets == "flags" else 0
    return shares[np.arange(len(rows)), :, chosen]


def worst_mistakes(survey: Survey, explain: reasons.Contributions | None) -> Section:
    if not survey.mistakes:
        return None
    section = _listed(survey, survey.split, survey.mistakes)
    examples = [example for *_, example, _ in section["mistakes"]]
    if survey.has_images:
        pictures = map(np.atleast_3d, examples[:MAX_HEAT_MAPS])
        return section | {
            "maps": [reasons.overlaid(x, reasons.heat_map(survey.predictor, x)) for x in pictures]
        }
    if explain is None:
        return section
    found = _of_prediction(survey, explain, np.stack(examples)).tolist()
    named = (zip(explain.names, shares, strict=True) for shares in found)
    return section | {"reasons": [sorted(x, key=lambda y: -abs(y[1]))[:REASONS] for x in named]}


def doubtful_labels(survey: Survey, doubtful: Doubtful | None) -> Section:
    if not (doubtful and doubtful.suspects):
        return None
    return _listed(survey, doubtful.split, doubtful.suspects) | {"doubtful": doubtful}


def _listed(survey: Survey, split: Split, found: Sequence[mistakes.Mistake]) -> dict[str, Any]:
    columns: Sequence[Column] = ()
    if not survey.has_images:
        width = survey.sample.examples.shape[1]
        columns = survey.spec.columns or [Column(str(index)) for index in range(width)]
    shown, worst = columns[:MAX_FEATURES], found[:MAX_MISTAKES]
    listed = [
        (
            mistakes.name_of(split, m.position),
            m.texts(survey.spec.task),
            x,
            list(map(_cell, shown, x)),
        )
        for m, x in zip(worst, mistakes.examples_of(split, worst), strict=True)
    ]
    return {"mistakes": listed, "columns": shown, "truncated": len(shown) < len(columns)}


def _cell(column: Column, value: float) -> str:
    if column.categories is None:
        return "missing" if np.isnan(value) else f"{value:.6g}"
    return column.categories[int(value) - 1] if value >= 1 else "unknown"


def gates(survey: Survey, history: Sequence[plots.Row]) -> Section:
    """Follow Figure 3 of Oyedotun et al. (2020), and add the means during training."""
    statistics = gate_statistics(survey.spec.model, survey.inputs)
    if all(np.ptp(s.unit_openness) < LEAST_VARIATION for s in statistics.values()):
        return None
    first_example = [g[0] for g in gate_values(survey.spec.model, survey.inputs[:2]).values()]
    by_unit = plots.gate_units(
        list(statistics),
        [s.unit_bias for s in statistics.values()],
        [s.unit_openness for s in statistics.values()],
        [g.reshape(-1, g.shape[-1]).mean(axis=0) for g in first_example],
    )
    return {"statistics": statistics, "by_unit": by_unit, "curves": plots.gate_curves(history)}


def gate_maps(survey: Survey) -> Section:
    """Follow Figure 9 of Oyedotun et al. (2020), with the units that vary most within an image."""
    spec, images = survey.spec, list(survey.exemplars.values())

    def gates_of(images: Sequence[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        # Two or three images at a time, since all the maps of a large model would fill the memory.
        for batch in np.array_split(np.stack(images), max(len(images) // 2, 1)):
            gates = gate_values(spec.model, spec.in_layout(batch))
            yield from ({name: g[row] for name, g in gates.items()} for row in range(len(batch)))

    variation: dict[str, np.ndarray] = {}
    for gates in gates_of(_spread(images, RANKING_IMAGES)):
        for name in _spread([name for name, g in gates.items() if g.ndim == 3], MAX_MAPPED_BLOCKS):
            variation[name] = variation.get(name, 0) + gates[name].std(axis=(0, 1))
    least = LEAST_VARIATION * min(len(images), RANKING_IMAGES)
    if not (variation := {name: v for name, v in variation.items() if v.max() >= least}):
        return None
    top = {name: np.argsort(-v, kind="stable")[:MAX_MAPPED_UNITS] for name, v in variation.items()}
    kept = [{name: gates[name][..., top[name]] for name in top} for gates in gates_of(images)]
    blocks = []
    for name, units in top.items():
        g = np.stack([gates[name] for gates in kept])
        # Gates stay near their bias, so the full range of 0 to 1 would show almost nothing.
        low, high = np.percentile(g, [0.5, 99.5])
        grey = np.round(255 * np.clip((g - low) / (high - low or 1), 0, 1)).astype(np.uint8)
        maps = np.moveaxis(grey, -1, 1)[..., None]  # (example, unit, height, width, 1)
        blocks.append((name, units, len(variation[name]), maps, low, high))
    return {"blocks": blocks}


def hidden_layers(survey: Survey) -> Section:
    """Follow Metrics 1 and 2 of Lin et al. (2015)."""
    statistics = activation_statistics(survey.spec.model, survey.inputs)
    if not statistics:
        return None
    drawn = _spread(list(statistics), MAX_HISTOGRAMS)
    figure = plots.histograms({n: (statistics[n].counts, statistics[n].edges) for n in drawn})
    return {"statistics": statistics, "drawn": drawn, "figure": figure}


def _spread(items: Sequence[T], count: int) -> list[T]:
    """Pick at most `count` items, evenly spaced from the first to the last."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(count, len(items)))]
