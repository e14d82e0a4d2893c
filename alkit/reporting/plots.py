"""Figures. They are drawn without pyplot, so they need no display and leave no global state."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

Array = NDArray[Any]


def _canvas(x: str, y: str, size: tuple[float, float] = (6.4, 4.0)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, _styled(figure.subplots(), x, y)


def _styled(axes: Axes, x: str, y: str) -> Axes:
    axes.set(xlabel=x, ylabel=_plain(y))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_axisbelow(True)
    axes.grid(alpha=0.25)
    return axes


def _plain(name: str) -> str:
    """matplotlib reads $ as maths, and hides a legend entry that starts with _."""
    return name.replace("$", r"\$").lstrip("_")


def style(number: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](number % 10), "linestyle": ["-", "--", ":", "-."][number // 10 % 4]}


def learning_curve(strategy: str, rows: Sequence[Mapping[str, Any]]) -> Figure:
    figure, axes = _canvas("labels spent", "test accuracy (%)")
    spent = [row["labeled"] for row in rows]
    axes.plot(spent, [100 * row["accuracy"] for row in rows], "o-", label="member 0")
    if any(row["accuracy"] != row["ensemble_accuracy"] for row in rows):
        axes.plot(spent, [100 * row["ensemble_accuracy"] for row in rows], "s--", label="ensemble")
        axes.legend(frameon=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_title(_plain(strategy))
    return figure


def bands(curves: Mapping[str, tuple[Array, Array, Array]], order: Sequence[str], x: str, y: str) -> Figure:
    """A line with a band for each (x, mean, deviation). `order` keeps a name's colour the same everywhere."""
    return panels({"": curves}, order, x, y)


def panels(
    curves: Mapping[str, Mapping[str, tuple[Array, Array, Array]]], order: Sequence[str], x: str, y: str
) -> Figure:
    """As `bands`, once under each title, with one legend."""
    across = min(3, len(curves))
    down, lines = -(-len(curves) // across), {}
    figure = Figure(figsize=(8.4, 4.4) if across == 1 else (2 + 3.4 * across, 0.4 + 3 * down), layout="constrained")
    for place, (title, panel) in enumerate(curves.items()):
        axes = _styled(figure.add_subplot(down, across, place + 1), x, "" if place % across else y)
        axes.set_title(_plain(title), fontsize=10)
        for name, (where, mean, deviation) in panel.items():
            look = style(order.index(name))
            [lines[name]] = axes.plot(where, mean, marker="o", markersize=3, **look)
            axes.fill_between(where, mean - deviation, mean + deviation, color=look["color"], alpha=0.12, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    labels = [fill(_plain(name), 32) for name in lines]
    figure.legend(lines.values(), labels, loc="outside right upper", frameon=False, fontsize=9)
    return figure


def stacked_bars(values: Mapping[str, Mapping[str, float]], x: str) -> Figure:
    figure, axes = _canvas(x, "", (8.4, 1.6 + 0.28 * len(values)))
    left = np.zeros(len(values))
    for part in dict.fromkeys(part for parts in values.values() for part in parts):
        widths = [parts.get(part, 0.0) for parts in values.values()]
        axes.barh([_plain(name) for name in values], widths, left=left, label=_plain(part))
        left += widths
    axes.invert_yaxis()
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure


def weight_histograms(counts: Mapping[str, Sequence[int]]) -> Figure:
    figure, axes = _canvas("weight of a pseudo-label", "pool images", (4.2, 2.8))
    for name, heights in counts.items():
        axes.stairs(heights, np.linspace(0, 1, len(heights) + 1), fill=True, alpha=0.55, label=name)
    axes.legend(frameon=False)
    return figure


def set_map(points: Array, sets: Mapping[str, Array]) -> Figure:
    """Points [N, 2], coloured by masks [N]. The largest set is drawn first, so that it hides none."""
    figure, axes = _canvas("", "", (5.2, 4.0))
    for name, mask in sorted(sets.items(), key=lambda item: -item[1].sum()):
        colour = "0.75" if name == "candidates" else style(list(sets).index(name))["color"]
        axes.scatter(points[mask, 0], points[mask, 1], s=10, color=colour, linewidths=0, label=_plain(name))
    axes.set_axis_off()
    figure.legend(loc="outside lower center", ncols=len(sets), frameon=False, markerscale=2)
    return figure
