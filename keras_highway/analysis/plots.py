"""Plots of training histories, and the look that every plot shares.

Figures are made without pyplot, so they need no display and change no global setting.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

Row = Mapping[str, Any]

BLUE, ORANGE, INK, FAINT = "#2563a8", "#d9730d", "#333a44", "#e3e6ea"
PANEL = (4.6, 3.2)
"""Inches."""


def plain(text: object, longest: int = 24) -> str:
    """A user's text as a label: shortened, and never read as mathematics."""
    text = str(text)
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def panels(
    count: int, columns: int, size: tuple[float, float] = PANEL
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` axes in rows of `columns`."""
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
    """Loss and accuracy by epoch, after a panel for each stage of pre-training.

    `history` has the rows of history.csv, as numbers or as text.
    """
    fit = fit_rows(history)
    stages: dict[str, list[Row]] = {}
    for row in history:
        if row.get("stage", "fit") != "fit":
            stages.setdefault(row["stage"], []).append(row)
    plots = [(plain(stage.replace(":", " "), 36), rows, "loss") for stage, rows in stages.items()]
    if fit or not plots:
        plots.append(("Loss", fit, "loss"))
    if any(len(_series(fit, key)[0]) for key in ("accuracy", "val_accuracy")):
        plots.append(("Accuracy", fit, "accuracy"))

    figure, axes = panels(len(plots), columns=2 if len(plots) in (2, 4) else 3)
    for ax, (name, rows, key) in zip(axes, plots, strict=True):
        title(ax, name if rows is fit else f"Loss, {name}")
        values = [
            *_curve(ax, rows, key, color=BLUE, label="training"),
            *_curve(ax, rows, f"val_{key}", color=ORANGE, label="validation"),
        ]
        if key == "accuracy":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        elif values and min(values) > 0 and max(values) > 30 * min(values):
            ax.set_yscale("log")
        if rows is fit and values:
            ax.legend(frameon=False, fontsize=9)
    return figure


def gate_curves(history: Sequence[Row]) -> Figure | None:
    """Each block's mean bias and openness by epoch, if the history has them."""
    rows = fit_rows(history)
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    blocks = [key.removesuffix("/openness") for key in keys if str(key).endswith("/openness")]
    if not blocks:
        return None
    figure, axes = panels(2, columns=2)
    depth = ScalarMappable(Normalize(1, max(len(blocks), 2)), "viridis")
    few = len(blocks) <= 6
    for ax, key in zip(axes, ("bias", "openness"), strict=True):
        title(ax, f"Mean {key}")
        for index, block in enumerate(blocks):
            color = matplotlib.color_sequences["tab10"][index] if few else depth.to_rgba(index + 1)
            _curve(ax, rows, f"{block}/{key}", color=color, label=plain(block))
    if few:
        axes[1].legend(frameon=False, fontsize=9)
    else:
        figure.colorbar(depth, ax=axes[1], label="block", ticks=MaxNLocator(integer=True))
    return figure


def fit_rows(history: Sequence[Row]) -> list[Row]:
    return [row for row in history if row.get("stage", "fit") == "fit"]


def _series(rows: Sequence[Row], key: str) -> tuple[np.ndarray, np.ndarray]:
    """The epochs that have a finite value under `key`, and those values."""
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
