"""Compares two sets of results, measurement by measurement."""

from dataclasses import dataclass

from .results import Measurement, Results

SMALLEST_CHANGE = 0.05
# No amount of noise hides a loss of this much.
SUSPECT_LOSS = 0.1


@dataclass(frozen=True)
class Change:
    row: str
    metric: str
    allocator: str
    x: float | None
    unit: str
    old: float | None
    new: float | None
    ratio: float | None
    verdict: str


def _verdict(old: Measurement | None, new: Measurement | None) -> str:
    if old is None:
        return "added"
    if new is None:
        return "missing"
    if new.faulty:
        return "faulty"
    if old.faulty or (old.threads, old.unit) != (new.threads, new.unit):
        return "not comparable"
    if old.median is None or new.median is None:
        return "not comparable"
    # A share or a count is exact, so far less than a twentieth of it matters.
    least = SMALLEST_CHANGE / 10 if new.unit in ("%", "") else SMALLEST_CHANGE
    margin = max(least, (old.noise or 0) + (new.noise or 0)) * abs(old.median)
    gain = new.median - old.median if new.more_is_better else old.median - new.median
    if abs(gain) > margin:
        return "better" if gain > 0 else "worse"
    return "maybe worse" if gain < 0 and -gain >= SUSPECT_LOSS * abs(old.median) else "same"


def compare(old: Results, new: Results) -> list[Change]:
    before = {m.key: m for m in old.measurements}
    after = {m.key: m for m in new.measurements}
    changes = []
    for key, either in {**before, **after}.items():
        first, second = before.get(key), after.get(key)
        changes.append(
            Change(
                *key,
                unit=either.unit,
                old=first.median if first else None,
                new=second.median if second else None,
                ratio=second.ratio_to(first) if first and second else None,
                verdict=_verdict(first, second),
            )
        )
    return changes
