"""Draws the sweeps. Importing this needs matplotlib."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ..errors import InputError
from .findings import JUMP, Curve, Finding, curves, findings
from .results import Results
from .rows import ROWS, axis
from .tables import describe_machine

_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_OWN_COLOURS = {"rocalloc": "#0072b2", "floor": "#888888"}
_RING: dict[str, Any] = {"marker": "o", "markersize": 8, "fillstyle": "none", "color": "red"}
_UNIT_NAMES = {"us": "µs a kernel", "ns": "ns a block", "x": "ratio"}


def _binary(value: float, _position: object) -> str:
    for power, suffix in ((30, "G"), (20, "M"), (10, "K")):
        if value >= 2**power:
            return f"{value / 2**power:g}{suffix}"
    return f"{value:g}"


def _draw(
    panel: Axes, lines: Sequence[Curve], colours: dict[str, str], jumps: Sequence[Finding]
) -> None:
    row, metric, unit = lines[0].row, lines[0].metric, lines[0].unit
    for line in lines:
        own = line.allocator == "rocalloc"
        panel.plot(
            *zip(*line.points, strict=True),
            color=colours[line.allocator],
            linewidth=2.2 if own else 1.3,
            zorder=3 if own else 2,
            marker="." if len(line.points) < 30 else "",
        )
        key = (row, metric, line.allocator)
        flagged = {jump.x for jump in jumps if (jump.row, jump.metric, jump.allocator) == key}
        for x, value in line.points:
            if x in flagged:
                panel.plot(x, value, **_RING)
    if axis(row).logarithmic:
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter(FuncFormatter(_binary))
    values = [value for line in lines for _, value in line.points]
    if min(values) > 0 and max(values) > 10 * min(values):
        panel.set_yscale("log")
        wide = max(values) > 1000 * min(values)
        panel.yaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5)))
        panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
    elif min(values) > 0:
        panel.set_ylim(0, 1.1 * max(values))
    panel.set_title(f"{axis(row).title}: {metric}", fontsize="medium")
    panel.set(xlabel=axis(row).label, ylabel=_UNIT_NAMES.get(unit, unit))
    panel.grid(alpha=0.25)
    panel.spines[["top", "right"]].set_visible(False)


def plot(results: Results, path: Path) -> None:
    """One panel for each sweep and metric. A red ring marks a jump."""
    panels: dict[tuple[str, str], list[Curve]] = {}
    order = {row: place for place, row in enumerate(ROWS)}
    for curve in sorted(curves(results), key=lambda curve: order.get(curve.row, len(order))):
        panels.setdefault((curve.row, curve.metric), []).append(curve)
    if not panels:
        raise InputError("there is nothing to plot: the results hold no sweep")
    names = list(dict.fromkeys(curve.allocator for lines in panels.values() for curve in lines))
    others = [name for name in names if name not in _OWN_COLOURS]
    colours = _OWN_COLOURS | {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(others)}
    jumps = [found for found in findings(results) if found.kind == "jump"]

    # An even number keeps a sweep's two kernels side by side.
    columns = min(len(panels), 2 if len(panels) <= 6 else 4)
    lines = math.ceil(len(panels) / columns)
    title = describe_machine(results)
    if results.machine and results.machine.emulated:
        title += "\nThe times are the emulator's."
    # An allocator's name is text, even if it holds dollar signs.
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(max(5.5 * columns, 8), 3.8 * lines + 0.7), layout="constrained")
        figure.suptitle(title, fontsize="medium")
        for place, panel_curves in enumerate(panels.values(), 1):
            _draw(figure.add_subplot(lines, columns, place), panel_curves, colours, jumps)
        keys = [Line2D([], [], color=colours[name], linewidth=2.2) for name in names]
        if jumps:
            keys.append(Line2D([], [], linestyle="", **_RING))
            names.append(f"jump of over {JUMP:g} x")
        figure.legend(keys, names, loc="outside lower center", ncols=6, frameon=False)
        try:
            figure.savefig(path, dpi=120)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
