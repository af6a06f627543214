"""What `auto` tried, as a table and as a plot."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from keras_highway._text import metric_title, score
from keras_highway.diagnostics.plots import BLUE, INK, ORANGE, panels, title
from keras_highway.training.auto.candidates import VIT, WEIGHTS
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
    points = [
        (t, c) for t, c in zip(times, choice.candidates, strict=True) if t and c.score is not None
    ]
    for model, colour, marker in zip(WEIGHTS, (ORANGE, BLUE, INK), "osD", strict=True):
        if own := [(time, c.score) for time, c in points if c.model == model]:
            ax.plot(*zip(*own, strict=True), marker=marker, color=colour, lw=0, label=model)
    for time, c in points:
        # The joined model lies just to the right of the transformer.
        offset, side = ((-9, 0), "right") if c.model == VIT else ((9, 0), "left")
        style = {"textcoords": "offset points", "ha": side, "va": "center", "fontsize": 8}
        ax.annotate(f"{c.size[0]} px", (time, c.score), offset, color=INK, **style)
        if c is choice.candidates[choice.frozen] and tuned is None:
            ax.plot(time, c.score, "o", color=INK, markersize=14, fillstyle="none", label="chosen")
    if tuned is not None and choice.student is not None:
        label = "fine-tuned, on the validation split"
        ax.plot(times[choice.student], tuned, "*", color=ORANGE, markersize=13, label=label)
    if choice.max_latency:
        ax.axvline(choice.max_latency, color=INK, linestyle=":", lw=1, label="budget")
    how = "on one thread of ONNX Runtime" if choice.max_latency else "in batches"
    ax.set(xscale="log", xlabel=f"milliseconds for a picture, {how}")
    ax.margins(0.15)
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
        loc="outside lower center", ncols=3 if choice.max_latency else 4, frameon=False, fontsize=9
    )
    return figure
