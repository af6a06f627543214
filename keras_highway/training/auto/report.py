"""What `auto` tried, as a table and as a plot."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from keras_highway._text import metric_title, score
from keras_highway.diagnostics.plots import BLUE, INK, ORANGE, panels, title
from keras_highway.training.auto import candidates
from keras_highway.training.auto.candidates import JOINED, WEIGHTS
from keras_highway.training.auto.choice import Choice


def table(choice: Choice) -> str:
    """Format a line for each candidate."""
    roles = {choice.frozen: "chosen", choice.teacher: "teacher", choice.student: "fine-tuned"}
    timed = ["ms in ONNX"] if choice.max_latency else []
    rows = [["frozen features", metric_title(choice.metric), "loss", "ms in batches", *timed, ""]]
    for place, c in enumerate(choice.candidates):
        single = [f"{c.latency_ms:.2f}" if c.latency_ms else "-"] * len(timed)
        figures = [score(choice.metric, c.score), f"{c.loss:.3f}", f"{c.batch_ms:.1f}", *single]
        rows.append([str(c), *figures, roles.get(place, "")])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), role]).rstrip()
        for name, *cells, role in rows
    )
    return "\n".join([f"auto: cross-validated on {choice.sample:,} pictures", *lines])


def plot(choice: Choice, tuned: float | None = None) -> Figure:
    """Plot the metric against time. `tuned` is the fine-tuned student's validation score."""
    figure, (ax,) = panels(1, columns=1, size=(7, 4.2))
    title(ax, f"Frozen features: {metric_title(choice.metric)} on {choice.sample:,} pictures")
    times = [c.latency_ms if choice.max_latency else c.batch_ms for c in choice.candidates]
    for model, colour, marker in zip(WEIGHTS, (ORANGE, BLUE, INK), "osD", strict=True):
        pairs = zip(times, choice.candidates, strict=True)
        own = [(t, c.score, c) for t, c in pairs if t and c.score is not None and c.model == model]
        for number, (time, value, candidate) in enumerate(own):
            ax.plot(time, value, marker, color=colour, label=None if number else model)
            # The joined model lies just to the right of the transformer.
            side, offset = ("left", 9) if model == JOINED else ("right", -9)
            style: dict[str, Any] = {"textcoords": "offset points", "ha": side, "va": "center"}
            ax.annotate(f"{candidate.size[0]} px", (time, value), (offset, 0), fontsize=8, **style)
            if candidate is choice.candidates[choice.frozen] and tuned is None:
                ax.plot(time, value, "o", color=INK, ms=14, fillstyle="none", label="chosen")
    if tuned is not None and choice.student is not None:
        label = "fine-tuned, on the validation split"
        ax.plot(times[choice.student] or 0, tuned, "*", color=ORANGE, markersize=13, label=label)
    if choice.max_latency:
        ax.axvline(choice.max_latency, color=INK, linestyle=":", lw=1, label="budget")
        leader = candidates.best(choice.candidates)
        if not leader.latency_ms and leader.score is not None:
            ax.axhline(leader.score, color=BLUE, linestyle="--", lw=1, label=f"{leader}, too slow")
    how = "on one thread of ONNX Runtime" if choice.max_latency else "in batches"
    ax.set(xscale="log", xlabel=f"milliseconds for a picture, {how}")
    ax.margins(0.15)
    low, high = ax.get_xlim()
    ax.set_xlim(low / 1.5, high * 1.5)
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    if choice.metric.endswith("accuracy"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_yticks(
            [
                tick
                for tick in ax.get_yticks()
                if ax.get_ylim()[0] <= tick <= min(ax.get_ylim()[1], 1.0001)
            ]
        )
    figure.legend(
        loc="outside lower center", ncols=2 if choice.max_latency else 4, frameon=False, fontsize=9
    )
    return figure
