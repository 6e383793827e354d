"""What the curves say: cliffs in a sweep, and where a long run levels off."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from .results import Measurement, Results
from .rows import axis

JUMP = 2.0
LEVEL_BAND = 0.1
SCALING_FROM_THREADS = 1 << 20
SCALING_ALLOWED = 1.25

Point = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    row: str
    metric: str
    allocator: str
    unit: str
    points: list[Point]  # by x; those with nulls or corrupt blocks are left out


@dataclass(frozen=True)
class Finding:
    row: str
    metric: str
    allocator: str
    kind: str  # jump, scaling or level
    x: float | None
    warning: bool
    text: str


def curves(results: Results) -> list[Curve]:
    points: defaultdict[tuple[str, str, str, str], list[Point]] = defaultdict(list)
    for m in results.measurements:
        if m.x is not None and m.median is not None and not m.faulty:
            points[m.row, m.metric, m.allocator, m.unit].append((m.x, m.median))
    return [Curve(*key, sorted(each)) for key, each in points.items()]


def _finding(curve: Curve, kind: str, x: float | None, warning: bool, text: str) -> Finding:
    return Finding(curve.row, curve.metric, curve.allocator, kind, x, warning, text)


def _jumps(curve: Curve) -> Iterator[Finding]:
    # While the launch is most of a kernel's time, twice the threads halve the time of a block.
    falls_count = curve.row != "sweep-threads"
    for (x0, before), (x1, after) in pairwise(curve.points):
        if min(before, after) <= 0:
            continue
        if after > JUMP * before or (falls_count and before > JUMP * after):
            change = f"{max(after / before, before / after):.1f} x"
            direction = "rises" if after > before else "falls"
            where = f"from {x0:,.0f} to {x1:,.0f} {axis(curve.row).label}"
            yield _finding(curve, "jump", x1, True, f"{direction} {change} {where}")


def _scaling(curve: Curve) -> Iterator[Finding]:
    start = dict(curve.points).get(SCALING_FROM_THREADS)
    threads, end = curve.points[-1]
    if start and threads > SCALING_FROM_THREADS:
        text = f"{end / start:.2f} x the time a block from 2^20 to {threads:,.0f} threads"
        yield _finding(curve, "scaling", threads, end / start > SCALING_ALLOWED, text)


def levels_off_at(points: Sequence[Point]) -> tuple[float, float] | None:
    """The x from which the curve stays near its final level, and that level.

    It has to stay there for the last half of the run: any slow climb is level for a while.
    """
    level = statistics.median(value for _, value in points[-max(len(points) // 4, 1) :])
    strays = [i for i, (_, value) in enumerate(points) if abs(value - level) > LEVEL_BAND * level]
    first = strays[-1] + 1 if strays else 0
    return (points[first][0], level) if first < len(points) / 2 else None


def _level(curve: Curve) -> Finding:
    if settled := levels_off_at(curve.points):
        x, level = settled
        text = f"levels off at {level:.3g} {curve.unit} by kernel {x:,.0f}"
        return _finding(curve, "level", x, False, text)
    return _finding(curve, "level", None, True, "does not level off")


def findings(results: Results) -> list[Finding]:
    found: list[Finding] = []
    emulated = results.machine and results.machine.emulated
    for curve in curves(results):
        # The emulator's times follow the load on the host.
        if curve.allocator == "floor" or (emulated and curve.unit in ("us", "ns")):
            continue
        if curve.row.startswith("sweep-"):
            found += _jumps(curve)
        if curve.row == "sweep-threads":
            found += _scaling(curve)
        if curve.row == "creep":
            found.append(_level(curve))
    return found


def floor_ratios(results: Results) -> list[float | None]:
    """One for each measurement."""
    floors = {m.key: m for m in results.measurements if m.allocator == "floor"}

    def ratio(m: Measurement) -> float | None:
        floor = floors.get((m.row, m.metric, "floor", m.x))
        return m.ratio_to(floor) if floor and floor is not m and m.row != "registers" else None

    return list(map(ratio, results.measurements))


def faults(results: Results) -> list[str]:
    """What makes a run fail. Another allocator's nulls do not: it may just not serve that size."""
    found = [f"{failure.allocator} failed on {failure.row}" for failure in results.failures]
    for m in results.measurements:
        if m.corrupt:
            found.append(f"{m.allocator} gave corrupt blocks on {m.row}")
        if m.nulls and m.allocator == "rocalloc":
            found.append(f"rocalloc gave null on {m.row}")
    return list(dict.fromkeys(found))
