"""What a workload file may say. docs/workloads.md is its manual."""

import difflib
import re
import reprlib
from collections import Counter
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    model_validator,
)

from ..sizes import MIB, check_heap_sizes, parse_count, parse_share, parse_size, parse_weight
from .distribution import Distribution

MAX_THREADS = 2**31 - 1
MAX_BLOCK = 1024
MAX_ALIGNMENT = 2 * MIB
MAX_PHASES = 10_000
MAX_NAME_LENGTH = 256


class KeyMistakeError(ValueError):
    """A mistake that lies at one key of the value being checked."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(cause)
        self.key = key


def _unknown(kind: str, word: str, right: Collection[str]) -> str:
    cause = f"unknown {kind} {reprlib.repr(word)}"
    if not right:
        return f"{cause}: this takes none"
    if re.fullmatch(r"[0-9]{3}\D*", word):
        return f"{cause}: a comma ends a value, so write thousands as 65_536"
    if ":" in word:
        return f"{cause}: YAML needs a space after a key's ':'"
    (nearest,) = difflib.get_close_matches(word[:40].lower(), right, n=1, cutoff=0)
    return f"{cause}. Did you mean {nearest!r}? The choices are {', '.join(right)}"


def _one_of(*choices: str) -> AfterValidator:
    def check(word: str) -> str:
        if word not in choices:
            raise ValueError(_unknown("value", word, choices))
        return word

    return AfterValidator(check)


def _count_in(least: int, most: int = 2**64 - 1) -> Callable[[object], int]:
    def parse(value: object) -> int:
        count = parse_count(value)
        if count < least:
            raise ValueError(f"{count} is too small: the least is {least}")
        if count > most:
            raise ValueError(f"{count:,} is too large: the most is {most:,}")
        return count

    return parse


def _alignment(value: object) -> int:
    alignment = parse_size(value)
    if alignment.bit_count() != 1 or alignment > MAX_ALIGNMENT:
        raise ValueError(f"{value!r} is not a power of two up to 2 MiB")
    return alignment


def _version(value: object) -> int:
    if parse_count(value) != 1:
        raise ValueError(f"this rocalloc reads version 1, not {value}")
    return 1


def _name(text: str) -> str:
    if len(text) > MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f]", text.strip()):
        raise ValueError(f"a name is one line of at most {MAX_NAME_LENGTH} printable characters")
    return text.strip()


parse_threads = _count_in(1, MAX_THREADS)
Size = Annotated[int, PlainValidator(parse_size)]
Count = Annotated[int, PlainValidator(_count_in(1))]
Share = Annotated[Fraction, PlainValidator(parse_share)]


class _Keys(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: object) -> object:
        if data is None:
            return {}
        if not isinstance(data, dict):
            found = "a list" if isinstance(data, list) else reprlib.repr(data)
            keys = ", ".join(cls.model_fields) or "none"
            raise ValueError(f"expected `key: value` pairs (keys: {keys}), but found {found}")
        for key in data:
            if key not in cls.model_fields:
                raise KeyMistakeError(key, _unknown("key", key, cls.model_fields))
        return data


def _weights(value: object) -> dict[int, Fraction]:
    if not isinstance(value, dict):
        raise ValueError("expected `size: weight` pairs, such as {16: 900, 4 KiB: 3}")
    weights: dict[int, Fraction] = {}
    for key, weight in value.items():
        try:
            size = parse_size(key)
            if size in weights:
                raise ValueError(f"the size of {size} bytes is repeated")
            weights[size] = parse_weight(weight)
        except ValueError as error:
            raise KeyMistakeError(key, str(error)) from None
    if not any(weights.values()):
        raise ValueError("no size has a weight above 0")
    return weights


class _SizeKeys(_Keys):
    min: Size | None = None
    max: Size | None = None
    distribution: Annotated[str, _one_of("uniform", "log_uniform")] = "uniform"
    weights: Annotated[dict[int, Fraction] | None, PlainValidator(_weights)] = None

    def resolve(self) -> Distribution:
        if self.weights is not None:
            if self.model_fields_set != {"weights"}:
                raise ValueError("give either weights or a range, not both")
            return Distribution.weighted(self.weights)
        if self.min is None or self.max is None:
            raise ValueError(f"the key {'min' if self.min is None else 'max'!r} is missing")
        if self.min > self.max:
            raise KeyMistakeError("min", f"{self.min} bytes is above max, {self.max} bytes")
        if self.distribution == "uniform":
            return Distribution.uniform(self.min, self.max)
        if self.min == 0:
            raise KeyMistakeError("min", "a log_uniform range must start above 0")
        return Distribution.log_uniform(self.min, self.max)


_size_list: TypeAdapter[list[int]] = TypeAdapter(Annotated[list[Size], Field(min_length=1)])


def _sizes(value: object) -> Distribution:
    if isinstance(value, dict):
        return _SizeKeys.model_validate(value).resolve()
    sizes = _size_list.validate_python(value) if isinstance(value, list) else [parse_size(value)]
    return Distribution.weighted(Counter(sizes))


Sizes = Annotated[Distribution, PlainValidator(_sizes)]


class Phase(_Keys):
    op: ClassVar[str]


class Alloc(Phase):
    op = "alloc"
    size: Sizes
    per_thread: Count = 1
    active: Share = Fraction(1)
    align: Annotated[int, PlainValidator(_alignment)] = 0
    zero: bool = False
    until_full: bool = False

    @model_validator(mode="after")
    def _check_it_ends(self) -> "Alloc":
        if self.until_full and not (self.size.largest and self.active):
            raise KeyMistakeError("until_full", "with a size or active of 0, the heap never fills")
        return self


class Free(Phase):
    op = "free"
    fraction: Share = Fraction(1)
    by: Annotated[str, _one_of("owner", "other")] = "owner"


class Churn(Phase):
    op = "churn"
    size: Sizes
    rounds: Count
    active: Share = Fraction(1)


class Realloc(Phase):
    op = "realloc"
    size: Sizes
    fraction: Share = Fraction(1)


class Trim(Phase):
    op = "trim"


class Rpc(Phase):
    op = "rpc"
    rounds: Count = 1
    active: Share = Fraction(1)


# Each reads {op: keys}, so that the path of a mistake holds the op.
_PHASES: dict[str, TypeAdapter[dict[str, Any]]] = {
    kind.op: TypeAdapter(dict[str, kind])  # type: ignore[valid-type]
    for kind in (Alloc, Free, Churn, Realloc, Trim, Rpc)
}


def _phase(value: object) -> Any:
    entry = {value: None} if isinstance(value, str) else value
    if not entry or not isinstance(entry, dict):
        raise ValueError(f"expected a phase: one of {', '.join(_PHASES)}")
    op, *others = entry
    if op not in _PHASES:
        raise KeyMistakeError(op, _unknown("phase", op, _PHASES))
    if others:
        advice = "start it with '- '" if others[0] in _PHASES else f"indent it further than {op!r}"
        raise KeyMistakeError(others[0], f"an item of phases has one key: {advice}")
    return _PHASES[op].validate_python(entry)[op]


class HeapSizes(_Keys):
    initial: Size = 0
    limit: Size | None = None

    @model_validator(mode="after")
    def _check_sizes(self) -> "HeapSizes":
        try:
            check_heap_sizes(self.initial, self.limit)
        except ValueError as error:
            raise KeyMistakeError("limit", str(error)) from None
        return self


class Workload(_Keys):
    version: Annotated[int, PlainValidator(_version)] = 1
    name: Annotated[str, AfterValidator(_name)] | None = None
    seed: Annotated[int, PlainValidator(parse_count)] = 1
    threads: Annotated[int, PlainValidator(parse_threads)]
    block: Annotated[int, PlainValidator(_count_in(1, MAX_BLOCK))] = 256
    heap: HeapSizes = HeapSizes()
    phases: Annotated[
        list[Annotated[Phase, PlainValidator(_phase)]], Field(min_length=1, max_length=MAX_PHASES)
    ]
