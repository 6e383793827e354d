"""Results and comparisons, for a person to read."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from .compare import Change
from .findings import findings, floor_ratios
from .results import Key, Measurement, Results
from .rows import ROWS, axis

_LONGEST_SWEEP_SHOWN_WHOLE = 24
_VERDICT_STYLES = {
    "better": "green",
    "worse": "red",
    "maybe worse": "yellow",
    "faulty": "bold red",
    "missing": "yellow",
}


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def _labelled(metric: str, unit: str) -> str:
    return f"{metric} ({unit.replace('us', 'µs')})" if unit else metric


def _cell(m: Measurement, ratio: float | None) -> Text:
    cell = Text(_number(m.median) + ("*" if m.note else ""))
    if m.noise is not None:
        cell.append(f" ±{m.noise:.0%}", "dim")
    if ratio is not None:
        cell.append(f" {_number(ratio)}x", "bold cyan")
    if m.nulls:
        cell.append(f" {m.nulls:,} nulls", "bold red")
    if m.corrupt:
        cell.append(f" {m.corrupt:,} corrupt", "bold red")
    return cell


def _table(labels: Iterable[str], figures: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for label in labels:
        table.add_column(Text(label), overflow="fold")
    for label in figures:
        table.add_column(Text(label), justify="right", overflow="fold")
    return table


def _allocators(measurements: Iterable[Measurement]) -> list[str]:
    return sorted(dict.fromkeys(m.allocator for m in measurements), key=lambda n: n != "rocalloc")


def _rows_table(measurements: Sequence[Measurement], cells: dict[Key, Text]) -> Table:
    allocators = _allocators(measurements)
    table = _table(["row", "metric"], allocators)
    previous = None
    for row, metric, unit in dict.fromkeys((m.row, m.metric, m.unit) for m in measurements):
        figures = (cells.get((row, metric, name, None)) for name in allocators)
        table.add_row(Text("" if row == previous else row), Text(_labelled(metric, unit)), *figures)
        previous = row
    return table


def _sweep_table(row: str, measurements: Sequence[Measurement], cells: dict[Key, Text]) -> Group:
    title = f"{row}: {axis(row).title}"
    places = sorted({m.x for m in measurements if m.x is not None})
    if len(places) > _LONGEST_SWEEP_SHOWN_WHOLE:
        faulty = {m.x for m in measurements if m.faulty}
        places = [x for x in places if math.frexp(x)[0] == 0.5 or x in faulty]
        title += " (powers of two only)"
    columns = [
        (metric, unit, allocator)
        for metric, unit in dict.fromkeys((m.metric, m.unit) for m in measurements)
        for allocator in _allocators(m for m in measurements if m.metric == metric)
    ]
    headings = (f"{_labelled(metric, unit)}\n{name}" for metric, unit, name in columns)
    table = _table([], [axis(row).label, *headings])
    for x in places:
        table.add_row(f"{x:,.0f}", *(cells.get((row, m, name, x)) for m, _, name in columns))
    return Group(Text(title, "bold"), table)


def describe_machine(results: Results) -> str:
    if not (machine := results.machine):
        return "device not recorded"
    return f"{machine.device} ({machine.backend} back end, {machine.wave_size} lanes a wave)"


def show_results(results: Results) -> Iterator[RenderableType]:
    yield Text(describe_machine(results), "bold")
    if results.machine and results.machine.emulated:
        yield Text("The rows are scaled down, and the times are the emulator's.", "yellow")
    yield Text("Each cell: median, ±noise (interquartile range), ratio to the floor.", "dim")

    ratios = zip(results.measurements, floor_ratios(results), strict=True)
    cells = {m.key: _cell(m, ratio) for m, ratio in ratios}
    order = {row: place for place, row in enumerate(ROWS)}
    measurements = sorted(results.measurements, key=lambda m: order.get(m.row, len(order)))
    if plain := [m for m in measurements if m.x is None]:
        yield _rows_table(plain, cells)
    swept = [m for m in measurements if m.x is not None]
    for row in dict.fromkeys(m.row for m in swept):
        yield _sweep_table(row, [m for m in swept if m.row == row], cells)

    noted: dict[tuple[str, str], dict[str, None]] = {}
    for m in measurements:
        if m.note:
            noted.setdefault((m.allocator, m.note), {})[m.row] = None
    for (allocator, note), rows in noted.items():
        yield Text(f"* {allocator}, {note}: {', '.join(rows)}", "dim")
    for found in findings(results):
        text = f"{found.row}, {found.allocator}, {found.metric}: {found.text}"
        yield Text(text, "yellow" if found.warning else "")
    for failure in results.failures:
        yield Text(f"{failure.row}, {failure.allocator}: {failure.error}", "red")


def show_changes(old: Results, new: Results, changes: Sequence[Change]) -> Iterator[RenderableType]:
    yield Text(f"old: {describe_machine(old)}\nnew: {describe_machine(new)}")
    if old.machine != new.machine:
        yield Text("The two were measured on different devices.", "yellow")
    table = _table(["row", "metric", "allocator"], ["old", "new", "change", "verdict"])
    for change in changes:
        if change.x is None or change.verdict != "same":
            table.add_row(
                Text(change.row if change.x is None else f"{change.row} at {change.x:,.0f}"),
                Text(_labelled(change.metric, change.unit)),
                Text(change.allocator),
                _number(change.old),
                _number(change.new),
                "" if change.ratio is None else f"{change.ratio - 1:+.1%}",
                Text(change.verdict, _VERDICT_STYLES.get(change.verdict, "dim")),
            )
    yield table
    counts = Counter(change.verdict for change in changes)
    yield Text(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
