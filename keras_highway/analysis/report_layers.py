"""The report's sections on what goes on inside a model. Each is None where it does not apply."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from keras_highway.analysis import markup, plots
from keras_highway.analysis.activations import activation_statistics
from keras_highway.analysis.gates import gate_statistics, gate_values
from keras_highway.analysis.markup import Html, tag
from keras_highway.analysis.survey import Survey, has_classes

T = TypeVar("T")

MAPPED_BLOCKS = 4
MAPPED_UNITS = 12
HISTOGRAMS = 12
_RANKING_IMAGES = 10


def gates(found: Survey, history: Sequence[plots.Row]) -> Html | None:
    """Figure 3 of Oyedotun et al. (2020), and the same means during training."""
    model = found.spec.model
    statistics = gate_statistics(model, found.inputs)
    if not statistics:
        return None
    rows = [
        (name, len(s.unit_bias), *(f"{v:.3f}" for v in (s.bias, s.openness, s.transform, s.carry)))
        for name, s in statistics.items()
    ]
    single = [g[0] for g in gate_values(model, found.inputs[:2]).values()]
    by_unit = plots.gate_units(
        list(statistics),
        [s.unit_bias for s in statistics.values()],
        [s.unit_openness for s in statistics.values()],
        [g.reshape(-1, g.shape[-1]).mean(axis=0) for g in single],
    )
    curves = plots.gate_curves(history)
    caption = (
        f"Means over {len(found.inputs):,} examples. Openness is the gate's output G, from 0 to 1. "
        "An open gate carries its input on, except in the original highway block, where it "
        "transforms it. The last two columns are the weights that the two paths really get."
    )
    return markup.join(
        [
            tag("p", caption),
            markup.table(("Block", "Units", "Bias", "Openness", "Transform", "Carry"), rows),
            tag("h3", "By unit"),
            markup.plot(by_unit, "Bias and openness of each unit of each gate"),
            tag("h3", "During training"),
            markup.plot(curves, "Mean bias and openness by epoch")
            if curves
            else tag("p", "No history of the gates was found. GateLogger records one."),
        ]
    )


def gate_maps(found: Survey) -> Html | None:
    """Figure 9 of Oyedotun et al. (2020)."""
    spec = found.spec

    def values(images: Sequence[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        # Two or three images at a time, since every map of a large model would fill the memory.
        for few in np.array_split(np.stack(images), max(len(images) // 2, 1)):
            gates = gate_values(spec.model, spec.in_layout(few))
            yield from ({name: g[row] for name, g in gates.items()} for row in range(len(few)))

    variation: dict[str, np.ndarray] = {}
    for gates in values(_spread(list(found.exemplars.values()), _RANKING_IMAGES)):
        for name in _spread([name for name, g in gates.items() if g.ndim == 3], MAPPED_BLOCKS):
            variation[name] = variation.get(name, 0) + gates[name].std(axis=(0, 1))
    if not variation:
        return None
    units = {name: np.argsort(-v, kind="stable")[:MAPPED_UNITS] for name, v in variation.items()}
    kept = [
        {name: gates[name][..., chosen] for name, chosen in units.items()}
        for gates in values(list(found.exemplars.values()))
    ]
    which = f"{len(kept)} of the images"
    if has_classes(spec.task):
        every = len(kept) == len(spec.task.names)
        which = f"the first image of {'each class' if every else f'{len(kept)} of the classes'}"
    parts = [tag("p", f"G for {which}, in the units that vary most within one.")]
    for index, (name, chosen) in enumerate(units.items()):
        g = np.stack([gates[name] for gates in kept])
        # Gates stay near their bias, so the whole range of 0 to 1 would show next to nothing.
        low, high = np.percentile(g, [0.5, 99.5])
        grey = np.round(255 * np.clip((g - low) / (high - low or 1), 0, 1)).astype(np.uint8)
        summary = (
            f"{name}: {len(chosen)} of {len(variation[name])} maps of {g.shape[1]}×{g.shape[2]}, "
            f"from {low:.2f} (black) to {high:.2f} (white)"
        )
        content = (tag("summary", summary), _maps(grey, chosen, found))
        parts.append(tag("details", *content) if index else tag("details", *content, open=""))
    return markup.join(parts)


def _maps(grey: np.ndarray, units: np.ndarray, found: Survey) -> Html:
    rows = [tag("tr", tag("th"), tag("th", "input"), *(tag("th", unit) for unit in units))]
    for (name, image), maps in zip(found.exemplars.items(), grey, strict=True):
        pictures = [markup.picture(maps[..., i], f"unit {unit}") for i, unit in enumerate(units)]
        cells = (tag("td", p) for p in (markup.photograph(image, name), *pictures))
        rows.append(tag("tr", tag("th", name, title=name, class_="name"), *cells))
    return markup.scrolling(tag("table", *rows, class_="maps"))


def hidden_layers(found: Survey) -> Html | None:
    """Figures 1 and 2 of Lin et al. (2015)."""
    statistics = activation_statistics(found.spec.model, found.inputs)
    if not statistics:
        return None
    rows = [
        (name, f"{s.units:,}", f"{s.dead_units:,}", _bar(s.dead_units / s.units), _bar(s.sparsity))
        for name, s in statistics.items()
    ]
    drawn = _spread(list(statistics), HISTOGRAMS)
    figure = plots.histograms({n: (statistics[n].counts, statistics[n].edges) for n in drawn})
    caption = (
        f"Over {len(found.inputs):,} examples. Sparsity is the share of outputs that are zero, and "
        "a dead unit gave zero for all of these examples."
    )
    some = f" These are {len(drawn)} of the {len(rows)} layers." if len(drawn) < len(rows) else ""
    return markup.join(
        [
            tag("p", caption),
            markup.table(("Layer", "Units", "Dead", "Share dead", "Sparsity"), rows),
            tag("h3", "Activations"),
            tag("p", f"Counts of the outputs that are not zero, on a logarithmic scale.{some}"),
            markup.plot(figure, "A histogram of each layer's outputs"),
        ]
    )


def _bar(share: float) -> Html:
    return markup.bar(f"{share:.1%}", share)


def _spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced from the first to the last."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(count, len(items)))]
