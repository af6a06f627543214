"""Plots of histories, predictions, gates and activations, in a common style.

The figures are made without pyplot, so they need no display and change no global setting.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from keras_highway._text import metric_title
from keras_highway.tasks import TASKS

Row = Mapping[str, Any]

BLUE, ORANGE, INK, FAINT = "#2563a8", "#d9730d", "#333a44", "#e3e6ea"
PANEL = (4.6, 3.2)
"""The size of one panel, in inches."""


def plain(text: object, longest: int = 24) -> str:
    """Shorten a user's text for a label, and stop Matplotlib from reading it as mathematics."""
    text = str(text)
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def panels(
    count: int, columns: int, size: tuple[float, float] = PANEL
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` axes in rows of `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns, size[1] * rows), dpi=130, layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color("#aab1bb")
        ax.tick_params(which="both", labelsize=9, color="#aab1bb", labelcolor=INK)
        ax.grid(color=FAINT, linewidth=0.7)
        ax.set_axisbelow(True)
    return figure, axes


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize=11, color=INK)


def learning_curves(history: Sequence[Row]) -> Figure:
    """Plot the loss of each pre-training stage, and then the loss and metrics by epoch.

    `history` has the rows of history.csv, as numbers or as text.
    """
    fit = _fit_rows(history)
    stages: dict[str, list[Row]] = {}
    for row in history:
        if row.get("stage", "fit") != "fit":
            stages.setdefault(row["stage"], []).append(row)
    plots = [(plain(stage.replace(":", " "), 36), rows, "loss") for stage, rows in stages.items()]
    if fit or not plots:
        plots.append(("Loss", fit, "loss"))
    for metric in dict.fromkeys(name for task in TASKS for name in task.metrics if name != "loss"):
        if any(len(_series(fit, key)[0]) for key in (metric, f"val_{metric}")):
            heading = metric_title(metric)
            plots.append((heading[0].upper() + heading[1:], fit, metric))

    figure, axes = panels(len(plots), columns=2 if len(plots) in (2, 4) else 3)
    for ax, (name, rows, key) in zip(axes, plots, strict=True):
        title(ax, name if rows is fit else f"Loss, {name}")
        values = [
            *_curve(ax, rows, key, color=BLUE, label="training"),
            *_curve(ax, rows, f"val_{key}", color=ORANGE, label="validation"),
        ]
        if key.endswith("accuracy"):
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        elif values and min(values) > 0 and max(values) > 30 * min(values):
            ax.set_yscale("log")
        if rows is fit and values:
            ax.legend(frameon=False, fontsize=9)
    return figure


def gate_curves(history: Sequence[Row]) -> Figure | None:
    """Plot each block's mean bias and openness by epoch, if the history has them."""
    rows = _fit_rows(history)
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    blocks = [key.removesuffix("/openness") for key in keys if str(key).endswith("/openness")]
    if not blocks:
        return None
    figure, axes = panels(2, columns=2)
    depth = ScalarMappable(Normalize(1, max(len(blocks), 2)), "viridis")
    shades = depth.to_rgba(np.arange(len(blocks)) + 1)
    few = len(blocks) <= 6
    for ax, key in zip(axes, ("bias", "openness"), strict=True):
        title(ax, f"Mean {key}")
        for index, block in enumerate(blocks):
            color = matplotlib.color_sequences["tab10"][index] if few else shades[index]
            _curve(ax, rows, f"{block}/{key}", color=color, label=plain(block))
    if few:
        axes[1].legend(frameon=False, fontsize=9)
    else:
        figure.colorbar(depth, ax=axes[1], label="block", ticks=MaxNLocator(integer=True))
    return figure


def gate_units(
    blocks: Sequence[str],
    biases: Sequence[np.ndarray],
    means: Sequence[np.ndarray],
    single: Sequence[np.ndarray],
) -> Figure:
    """Plot three heat maps with a row for each block and a column for each unit."""
    figure, axes = panels(3, columns=3, size=(3.4, min(1.5 + 0.22 * len(blocks), 6)))
    views = {"Bias": biases, "Mean openness": means, "Openness for one example": single}
    widths = {len(row) for row in biases}
    for ax, (name, rows) in zip(axes, views.items(), strict=True):
        title(ax, name)
        values = np.concatenate(rows)
        scale = Normalize(values.min(), values.max()) if rows is biases else Normalize(0, 1)
        cells = np.full((len(rows), max(widths)), np.nan)
        for padded, row in zip(cells, rows, strict=True):
            padded[: len(row)] = row
        image = ax.imshow(cells, "viridis", scale, aspect="auto", interpolation="nearest")
        bar = figure.colorbar(image, ax=ax, location="bottom", fraction=0.2, shrink=0.85)
        bar.ax.tick_params(labelsize=8)
        bar.locator = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10])
        labelled = range(0, len(blocks), -(-len(blocks) // 20)) if ax is axes[0] else range(0)
        ax.set_yticks(labelled, [plain(blocks[index], 18) for index in labelled])
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        ax.set_xlabel("unit", fontsize=9, color=INK)
        ax.grid(False)
    return figure


def histograms(layers: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot a panel for each layer's (counts, edges)."""
    figure, axes = panels(
        len(layers), columns=3 if len(layers) in (3, 5, 6) else 4, size=(2.9, 2.1)
    )
    for ax, (name, (counts, edges)) in zip(axes, layers.items(), strict=True):
        title(ax, plain(name))
        ax.stairs(counts, edges, fill=True, color=BLUE)
        ax.set_ylim(0.7, 2 * max(counts.max(), 10))
        ax.set_yscale("log")
        ax.minorticks_off()
    return figure


def confusion_map(shares: np.ndarray, classes: int) -> Figure:
    """Plot a large confusion matrix as a heat map, from each cell's share of its row."""
    figure, (ax,) = panels(1, columns=1, size=(7.6, 6.6))
    image = ax.imshow(
        shares,
        "Blues",
        PowerNorm(0.4, 0, 1),  # So that small shares show.
        extent=(-0.5, classes - 0.5, classes - 0.5, -0.5),
        interpolation="nearest",
    )
    ticks = [0, 0.01, 0.05, 0.1, 0.25, 0.5, 1]
    figure.colorbar(image, ticks=ticks, format=PercentFormatter(1), label="share of the row")
    ax.set(xlabel="predicted", ylabel="label")
    ax.grid(False)
    return figure


def calibration(predicted: np.ndarray, observed: np.ndarray, counts: np.ndarray) -> Figure:
    """Plot each bin's predicted probability against its observed frequency, and its size."""
    figure, (curve, sizes) = panels(2, columns=2)
    title(curve, "Share that came true")
    curve.axline((0, 0), slope=1, color=INK, linewidth=0.8, linestyle="--")
    curve.plot(predicted, observed, "o-", color=BLUE, clip_on=False)
    curve.set_ylim(0, 1)
    curve.yaxis.set_major_formatter(PercentFormatter(1))
    title(sizes, "Predictions in each bin")
    sizes.bar(np.minimum(predicted * 10 // 1, 9) / 10 + 0.05, counts, width=0.09, color=BLUE)
    sizes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for ax in (curve, sizes):
        ax.set_xlim(0, 1)
        ax.set_xlabel("probability", fontsize=9, color=INK)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def answered(shares: np.ndarray, scores: np.ndarray, is_error: bool) -> Figure:
    """Plot the accuracy or the mean error of the surest inputs, against their share of all."""
    figure, (ax,) = panels(1, columns=1, size=(5.4, 3.4))
    title(ax, "Mean error of those answered" if is_error else "Accuracy of those answered")
    ax.plot(shares, scores, color=BLUE, marker="o" if len(shares) < 30 else None, clip_on=False)
    ax.set_xlim(0, 1)
    ax.set_xlabel("share of inputs answered", fontsize=9, color=INK)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if not is_error:
        ax.set_ylim(min(ax.get_ylim()[0], 0.99), 1.001)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def residuals(names: Sequence[str], predictions: np.ndarray, targets: np.ndarray) -> Figure:
    """Plot each target and its residuals against the predictions, and a residual histogram."""
    figure, axes = panels(3 * len(names), columns=3, size=(3.4, 3.0))
    dots = _dots(len(predictions))
    line: dict[str, Any] = {"color": ORANGE, "linewidth": 1}
    for index, name in enumerate(names):
        fit, trend, spread = axes[3 * index : 3 * index + 3]
        predicted, target = predictions[:, index], targets[:, index]
        title(fit, plain(name) if len(names) > 1 else "Target")
        fit.scatter(predicted, target, color=BLUE, **dots)
        fit.axline((target.mean(), target.mean()), slope=1, **line)
        title(trend, "Residual")
        trend.scatter(predicted, target - predicted, color=BLUE, **dots)
        trend.axhline(0, **line)
        title(spread, "Examples")
        spread.hist((target - predicted).astype("float64"), 40, color=BLUE)
        spread.axvline(0, **line)
        for ax, label in ((fit, "predicted"), (trend, "predicted"), (spread, "residual")):
            ax.set_xlabel(label, fontsize=9, color=INK)
            ax.locator_params(nbins=4)
    return figure


def scatter(points: np.ndarray, classes: np.ndarray) -> Figure:
    figure, (ax,) = panels(1, columns=1, size=(6.4, 4.8))
    colours = np.array(matplotlib.color_sequences["tab10" if classes.max() < 10 else "tab20"])
    ax.scatter(points[:, 0], points[:, 1], c=colours[classes % len(colours)], **_dots(len(points)))
    return figure


def _dots(count: int) -> dict[str, Any]:
    return {"s": 14 if count < 1000 else 5, "alpha": 0.7 if count < 1000 else 0.3, "linewidths": 0}


def _fit_rows(history: Sequence[Row]) -> list[Row]:
    return [row for row in history if row.get("stage", "fit") == "fit"]


def _series(rows: Sequence[Row], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the epochs that have a finite value under `key`, and those values."""
    points = [(row["epoch"], row[key]) for row in rows if row.get(key) not in (None, "")]
    epochs, values = np.array(points, float).reshape(-1, 2).T
    return epochs[np.isfinite(values)], values[np.isfinite(values)]


def _curve(ax: Axes, rows: Sequence[Row], key: str, **style: Any) -> list[float]:
    epochs, values = _series(rows, key)
    if len(values):
        ax.plot(epochs, values, marker="o" if len(values) <= 30 else None, markersize=3.5, **style)
    ax.set_xlabel("epoch", fontsize=9, color=INK)
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    return values.tolist()
