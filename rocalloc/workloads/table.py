"""A run's result as a table."""

from rich.console import Console
from rich.table import Table

from ..sizes import format_size
from .runner import PhaseResult, Result

COLUMNS = ("phase", "calls", "null", "corrupt", "time", "blocks", "asked", "occupied", "committed")


def format_seconds(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cells(phase: PhaseResult) -> list[str]:
    stats = phase.stats
    sizes = (phase.requested_bytes, stats.occupied_bytes, stats.committed_bytes)
    return [
        phase.op,
        *(f"{count:,}" for count in (phase.calls, phase.failed, phase.corrupt)),
        format_seconds(phase.seconds),
        f"{stats.live_blocks:,}",
        *map(format_size, sizes),
    ]


def setting(result: Result) -> str:
    return (
        f"{counted(result.workload.threads, 'thread')}, seed {result.workload.seed}, "
        f"{result.backend} back end: {result.device.name}, {result.device.wave_size} lanes a wave"
    )


def verdict(result: Result) -> str:
    stats = result.phases[-1].stats
    return (
        f"ok: every block held its contents and the heap verified; "
        f"{counted(stats.live_blocks, 'block')} left, {counted(stats.host_calls, 'host call')}"
    )


def show(result: Result, console: Console) -> None:
    console.print(f"{result.workload.name}: {setting(result)}", soft_wrap=True)
    table = Table(box=None, pad_edge=False)
    for name in COLUMNS:
        table.add_column(name, justify="left" if name == "phase" else "right")
    for phase in result.phases:
        table.add_row(*cells(phase))
    # A narrow terminal wraps long lines, where rich would cut digits off.
    table.width = console.measure(table, options=console.options.update_width(1000)).maximum
    console.print(table, crop=False)
    if not result.error:
        console.print(verdict(result), style="green", soft_wrap=True)
