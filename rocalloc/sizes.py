"""Sizes, counts and shares as people type them."""

import numbers
import re
import reprlib
from fractions import Fraction

from .errors import InputError

KIB, MIB, GIB, TIB = (1024**power for power in range(1, 5))
SMALLEST_HEAP = 4 * MIB
LARGEST_HEAP = 512 * GIB

_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1}
for _power, _prefix in enumerate("kmgt", start=1):
    _UNITS |= dict.fromkeys((_prefix, f"{_prefix}i", f"{_prefix}ib"), 1024**_power)
    _UNITS[f"{_prefix}b"] = 1000**_power

# The lengths are bounded so that no text can ask for an enormous power or integer.
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?=\.?[0-9])[0-9_]{0,40}(?:\.[0-9]{0,40})?(?:e[+-]?[0-9]{1,3})?)"
    r"\s*(?P<unit>[a-z]+|%|)"
)


def _quantity(value: object, expected: str) -> tuple[Fraction, str]:
    """A number that is not negative, and its unit in lower case."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        found = {list: "a list", dict: "keys", type(None): "nothing"}.get(type(value))
        raise InputError(f"expected {expected}, but found {found or reprlib.repr(value)}")
    text = str(value).strip().lower()
    match = _QUANTITY.fullmatch(text)
    if not match:
        grouped = re.search(r"[0-9][,'\s][0-9]", text)
        advice = ": write thousands as 65_536 and decimals as 0.5" if grouped else ""
        raise InputError(f"{reprlib.repr(value)} is not {expected}{advice}")
    number = Fraction(match["number"].replace("_", ""))
    if number < 0:
        raise InputError(f"{value!r} is negative")
    return number, match["unit"]


def _whole(value: object, number: Fraction) -> int:
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}(?!e)\D*", str(value).strip().lower()):
        raise InputError(f"the point in {value!r} may mark thousands or decimals: leave it out")
    if number.denominator != 1:
        raise InputError(f"{value!r} is not a whole number")
    return number.numerator


def _in_64_bits(value: object, number: int) -> int:
    if number >= 2**64:
        raise InputError(f"{value!r} is too large: the most is 2^64 - 1")
    return number


def parse_size(value: object) -> int:
    """Bytes. With a unit, a part of a byte is dropped: 0.1 KiB is 102."""
    number, unit = _quantity(value, "a size such as 4096 or 4 KiB")
    if unit not in _UNITS:
        raise InputError(f"{value!r} has an unknown unit: use B, KiB, MiB, GiB, kB, MB or GB")
    scale = _UNITS[unit]
    return _in_64_bits(value, _whole(value, number) if scale == 1 else int(number * scale))


def parse_count(value: object) -> int:
    number, unit = _quantity(value, "a count such as 65536 or 1e6")
    if unit:
        raise InputError(f"{value!r} has a unit, but a count takes none: write 65536 or 1e6")
    return _in_64_bits(value, _whole(value, number))


def parse_weight(value: object) -> Fraction:
    """A plain number or a percentage."""
    number, unit = _quantity(value, "a number such as 0.5 or 50%")
    if unit not in ("", "%"):
        raise InputError(f"{value!r} is not a number such as 0.5 or 50%")
    return number / 100 if unit else number


def parse_share(value: object) -> Fraction:
    share = parse_weight(value)
    if share > 1:
        raise InputError(f"{value!r} is not a share between 0 and 1, such as 0.5 or 50%")
    return share


def format_size(size: float) -> str:
    for unit, scale in (("TiB", TIB), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= scale:
            return f"{size / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{size:.0f} B"


def check_heap_sizes(initial: int, limit: int | None) -> None:
    if limit is not None and limit < SMALLEST_HEAP:
        raise InputError(f"a limit of {limit:,} bytes is below the smallest heap, 4 MiB")
    if limit is not None and limit > LARGEST_HEAP:
        raise InputError(f"a limit of {format_size(limit)} is above the largest heap, 512 GiB")
    if limit is not None and initial > limit:
        raise InputError(f"initial ({initial:,} bytes) is above the limit ({limit:,} bytes)")
