"""Refuses, before any work, a job that this machine could not hold or finish."""

from ..sizes import format_size
from .kernels import SLOT_BYTES
from .loader import Source
from .schema import Alloc, Churn, Free, Realloc, Rpc, Workload

# Calls, and visits to slots. Either bound would take some tens of minutes.
MAX_STEPS_EMULATED = 2**28
MAX_STEPS_ON_GPU = 2**42
_SMALLEST_BLOCK = 16


def footprint(phase: Alloc | Realloc) -> float:
    """About the memory that one of the phase's blocks takes."""
    return max(phase.size.mean, getattr(phase, "align", 0), _SMALLEST_BLOCK)


def check_capacity(workload: Workload, source: Source, backend: str, memory: int) -> int:
    """Goes by expected values, and returns the most bytes that the run's slots will take.

    To ask for more than the heap's own limit is no mistake here: that gives nulls.
    """
    have = f"the {backend} device has {format_size(memory)}"
    if workload.heap.initial > memory:
        raise source.error(("heap", "initial"), f"too large for this machine: {have}")
    limit = workload.heap.limit or float("inf")
    most_steps = MAX_STEPS_EMULATED if backend == "cpu" else MAX_STEPS_ON_GPU
    slots = most_slots = blocks = live_bytes = steps = 0.0

    for index, phase in enumerate(workload.phases):
        if isinstance(phase, Alloc):
            added = float(workload.threads * phase.per_thread)
            each = phase.active * footprint(phase)  # for a slot
            if phase.until_full:
                room = memory - live_bytes - slots * SLOT_BYTES
                added = max(0, min((limit - live_bytes) / each, room // (each + SLOT_BYTES)))
                added = max(added, workload.threads * SLOT_BYTES / (each + SLOT_BYTES))
            slots += added
            blocks += added * phase.active
            live_bytes += added * each
        elif isinstance(phase, Free):
            slots = slots if phase.fraction < 1 else 0
            blocks *= 1 - phase.fraction
            live_bytes *= 1 - phase.fraction
        elif isinstance(phase, Realloc):
            live_bytes += phase.fraction * (blocks * footprint(phase) - live_bytes)
        elif isinstance(phase, Churn | Rpc):
            steps += workload.threads * (1 + phase.rounds * phase.active)
        steps += slots
        most_slots = max(most_slots, slots)
        live_bytes = min(live_bytes, limit)

        where = ("phases", index, phase.op)
        too_large = f"too large for this machine: with {workload.threads:,} threads it"
        if (needed := slots * SLOT_BYTES + live_bytes) > memory:
            raise source.error(where, f"{too_large} needs {format_size(needed)}, and {have}")
        if steps > most_steps:
            bound = f"the {backend} back end allows {most_steps:.2g}"
            raise source.error(where, f"{too_large} takes {steps:.2g} steps, and {bound}")
    return int(most_slots * SLOT_BYTES)
