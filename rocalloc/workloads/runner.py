"""Runs a workload from start to end, and judges the result."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import asdict, dataclass, field

from .. import native
from .._version import __version__
from ..build import Builder
from ..errors import Error, OutOfMemoryError
from ..heap import HostHeap, Stats
from ..sizes import MIB, SMALLEST_HEAP, format_size
from .capacity import check_capacity
from .kernels import Kernels
from .loader import Source
from .page_map import PageMap, page_map
from .phases import Executor
from .schema import Alloc, Phase, Rpc, Workload

_STATS_KEYS = ("live_blocks", "live_bytes", "occupied_bytes", "committed_bytes", "host_calls")
_DRIVER_RESERVE = 256 * MIB


@dataclass(frozen=True)
class PhaseResult:
    op: str
    calls: int
    failed: int
    corrupt: int
    seconds: float
    requested_bytes: int
    stats: Stats
    pages: PageMap | None

    def to_json(self) -> dict[str, object]:
        own = ("op", "calls", "failed", "corrupt", "seconds", "requested_bytes")
        stats = asdict(self.stats)
        return {key: getattr(self, key) for key in own} | {key: stats[key] for key in _STATS_KEYS}


@dataclass
class Result:
    workload: Workload
    backend: str
    device: native.DeviceInfo
    phases: list[PhaseResult] = field(default_factory=list)
    error: Error | None = None

    def to_json(self) -> dict[str, object]:
        return {
            "version": 1,
            "workload": self.workload.name,
            "backend": self.backend,
            "device": self.device.name,
            "wave_size": self.device.wave_size,
            "rocalloc_version": __version__,
            "seed": self.workload.seed,
            "threads": self.workload.threads,
            "ok": self.error is None,
            "phases": [phase.to_json() for phase in self.phases],
        }


def _host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _fills(phase: Phase) -> bool:
    return isinstance(phase, Alloc) and phase.until_full


def _heap_limit(workload: Workload, memory: int, slot_bytes: int) -> int | None:
    """A heap that is to be filled must leave room for the slots that record its blocks."""
    if not any(map(_fills, workload.phases)):
        return workload.heap.limit
    spare = max(
        memory - slot_bytes * 3 // 2 - _DRIVER_RESERVE, workload.heap.initial, SMALLEST_HEAP
    )
    return min(workload.heap.limit or spare, spare)


def _judge(result: Result, phase: Phase, held_blocks: int) -> None:
    """Raises a fault, which ends the run. Nulls are only noted, since the heap stays usable."""
    last = result.phases[-1]
    where = f"phase {len(result.phases)} ({phase.op})"
    if isinstance(phase, Rpc) and (last.failed or last.corrupt):
        raise Error(f"{where}: {last.failed:,} calls failed, {last.corrupt:,} got a wrong reply")
    if last.corrupt:
        raise Error(f"{where}: {last.corrupt:,} blocks were misaligned or changed by another owner")
    if last.stats.live_blocks != held_blocks:
        counted = f"the heap counts {last.stats.live_blocks:,} live blocks"
        raise Error(f"{where}: {counted}, but the threads hold {held_blocks:,}")
    if last.failed and not _fills(phase) and not result.error:
        limit = result.workload.heap.limit
        advice = f"Raise the heap's limit of {format_size(limit)}, or use" if limit else "Use"
        nulls = f"{last.failed:,} of {last.calls:,} calls gave null"
        result.error = OutOfMemoryError(f"{where}: out of memory, {nulls}. {advice} fewer threads")


def run_workload(
    workload: Workload,
    source: Source,
    builder: Builder,
    *,
    checked: bool = False,
    mapped_phases: int = 0,
    activity: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> Result:
    """What goes wrong once the heap exists is put in the result, beside the phases that ran."""
    backend = builder.backend
    if backend == "cpu":
        check_capacity(workload, source, backend, _host_memory())  # before a wait for the build
    kernels = Kernels(builder)
    info = kernels.device_info()
    memory = min(info.free_bytes, _host_memory()) if backend == "cpu" else info.free_bytes
    limit = _heap_limit(workload, memory, check_capacity(workload, source, backend, memory))

    result = Result(workload, backend, info)
    lanes = info.resident_waves * info.wave_size
    with (
        HostHeap(limit, workload.heap.initial, backend, checked=checked) as heap,
        closing(Executor(workload, heap, kernels, limit or memory, lanes)) as executor,
    ):
        try:
            for index, phase in enumerate(workload.phases):
                with activity(f"phase {index + 1} of {len(workload.phases)}: {phase.op}"):
                    totals, seconds = executor.run(index, phase)
                    counts = totals["calls"], totals["failed"], totals["corrupt"]
                    mapped = index < mapped_phases
                    pages = page_map(heap.regions(), heap.blocks()) if mapped else None
                    state = totals["requested_bytes"], heap.stats(), pages
                    result.phases.append(PhaseResult(phase.op, *counts, seconds, *state))
                    _judge(result, phase, totals["live_blocks"])
                    heap.verify()
        except Error as error:
            result.error = error
    return result
