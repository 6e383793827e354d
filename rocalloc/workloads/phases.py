"""Carries out phases on a heap, and keeps the record of which thread holds which block."""

import math
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction

from ..heap import HostHeap
from .capacity import footprint
from .kernels import SLOT_BYTES, Job, Kernels
from .schema import Alloc, Churn, Free, Phase, Realloc, Rpc, Trim, Workload

_CHECK_BLOCK = 256
_ROUNDS_TO_FILL = 8  # the last round's slots are partly wasted
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # of 2^64


@dataclass(frozen=True)
class _Table:
    """`rows` slots for each thread."""

    slots: int
    first_row: int
    rows: int


def other_threads(threads: int) -> tuple[int, int]:
    """A stride and shift for which t -> (t * stride + shift) % threads scatters all threads.

    It is one to one if the stride is coprime to `threads`, and moves every thread if stride - 1
    shares with `threads` a factor that the shift lacks.
    """
    start = threads * _GOLDEN_RATIO >> 64
    for stride in range(start, min(start + 1000, threads)):
        if math.gcd(stride, threads) == 1 and math.gcd(stride - 1, threads) > 1:
            return stride, 1
    return 1, max(1, threads // 2)


class Executor:
    """`capacity` is the most that the heap can reach, and `lanes` what the device runs at once."""

    def __init__(
        self, workload: Workload, heap: HostHeap, kernels: Kernels, capacity: int, lanes: int
    ) -> None:
        self._workload = workload
        self._heap = heap
        self._kernels = kernels
        self._capacity = capacity
        self._lanes = lanes
        self._tables: list[_Table] = []
        self._table_memory = ExitStack()
        self._rows = 0

    def close(self) -> None:
        self._tables.clear()
        self._table_memory.close()

    def run(self, index: int, phase: Phase) -> tuple[Counter[str], float]:
        """Runs the phase, then checks every live block. Returns the counters and the seconds."""
        seed = (self._workload.seed * _GOLDEN_RATIO + (index << 44)) % 2**64
        job = Job(heap=self._heap.handle, threads=self._workload.threads, seed=seed, parts=1)
        with self._kernels.counting(job) as totals:
            seconds = self._perform(job, phase)
            for table in self._tables:
                self._inspect("check", job, table)
        if not totals["live_blocks"]:
            self.close()
        return totals, seconds

    def _perform(self, job: Job, phase: Phase) -> float:
        match phase:
            case Alloc():
                job.share, job.alignment, job.zero = _share(phase.active), phase.align, phase.zero
                with self._kernels.drawing(job, phase.size):
                    if phase.until_full:
                        return self._fill_heap(job, phase)
                    return self._allocate(job, phase.per_thread)
            case Free():
                job.share = _share(phase.fraction)
                if phase.by == "other":
                    job.stride, job.shift = other_threads(job.threads)
                return sum(self._launch("free", _at(job, table)) for table in self._tables)
            case Realloc():
                job.share = _share(phase.fraction)
                with self._kernels.drawing(job, phase.size):
                    return sum(self._obtain("realloc", job, table) for table in self._tables)
            case Churn():
                job.share, job.rows = _share(phase.active), phase.rounds
                with self._kernels.drawing(job, phase.size):
                    return self._launch("churn", job)
            case Rpc():
                job.share, job.rows = _share(phase.active), phase.rounds
                return self._launch("rpc", job)
            case Trim():
                start = time.perf_counter()
                self._heap.trim()
                return time.perf_counter() - start
        raise AssertionError(phase)

    def _allocate(self, job: Job, rows: int) -> float:
        memory = self._kernels.memory(rows * job.threads * SLOT_BYTES)
        table = _Table(self._table_memory.enter_context(memory), self._rows, rows)
        self._tables.append(table)
        self._rows += rows
        return self._obtain("alloc", job, table)

    def _fill_heap(self, job: Job, phase: Alloc) -> float:
        blocks = self._capacity / footprint(phase)
        rows = math.ceil(blocks / (job.threads * phase.active * _ROUNDS_TO_FILL))
        first_row, seconds, calls = self._rows, 0.0, -1
        with self._kernels.memory(job.threads) as job.has_failed:
            while calls < (calls := self._kernels.totals(job)["calls"]):
                seconds += self._allocate(job, rows)
        # How many rounds it took depends on the device, and must not change later phases' sizes.
        self._rows = first_row + 2**32
        return seconds

    def _obtain(self, kernel: str, job: Job, table: _Table) -> float:
        seconds = self._launch(kernel, _at(job, table))
        self._inspect("fill", job, table)
        return seconds

    def _launch(self, kernel: str, job: Job) -> float:
        return self._kernels.launch(kernel, job, job.threads, self._workload.block)

    def _inspect(self, kernel: str, job: Job, table: _Table) -> None:
        slots = table.rows * job.threads
        # A few huge blocks would otherwise be read by a few threads.
        job.parts = max(1, self._lanes // slots)
        self._kernels.launch(kernel, _at(job, table), slots * job.parts, _CHECK_BLOCK)


def _share(share: Fraction) -> int:
    return math.ceil(share * 2**32)


def _at(job: Job, table: _Table) -> Job:
    job.slots, job.first_row, job.rows = table.slots, table.first_row, table.rows
    return job
