"""Runs a job's program, and carries on with the next row after a crash or a hang."""

import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO

from .programs import Job
from .results import Failure, Line, Machine, Measurement, Results, RowStart, parse_line

_ERROR_LINES = 5


class _ProgramFailed(Exception):
    pass


def _forward(output: IO[str], lines: "SimpleQueue[Line | None]") -> None:
    with output:
        for text in output:
            if line := parse_line(text):
                lines.put(line)
    lines.put(None)


def _describe_exit(status: int, errors: IO[bytes]) -> str:
    errors.seek(0)
    said = errors.read().decode(errors="replace").strip().splitlines()[-_ERROR_LINES:]
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return "\n".join([f"the program ended: {how}", *said])


def _lines_of(command: Sequence[str], timeout: float) -> Iterator[Line]:
    lines: SimpleQueue[Line | None] = SimpleQueue()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace"
        )
        Thread(target=_forward, args=(process.stdout, lines), daemon=True).start()
        try:
            while line := lines.get(timeout=timeout):
                yield line
            if status := process.wait(timeout):
                raise _ProgramFailed(_describe_exit(status, errors))
        except (Empty, subprocess.TimeoutExpired):
            raise _ProgramFailed(f"stopped after {timeout:g} s with no result") from None
        finally:
            process.kill()
            process.wait()


def run_job(job: Job, results: Results, timeout: float, starting: Callable[[str], object]) -> None:
    """Adds to `results` line by line, so that an interrupted run keeps what it has measured."""
    remaining = job.rows
    while remaining:
        row = remaining[0]
        starting(row)
        try:
            for line in _lines_of([*job.command, *(remaining if job.takes_rows else ())], timeout):
                match line:
                    case Machine():
                        results.machine = line
                    case RowStart() if line.start in remaining:
                        row = line.start
                        starting(row)
                    case Measurement():
                        if job.is_adapter:
                            line.allocator = job.allocator
                        results.measurements.append(line)
            return
        except _ProgramFailed as error:
            results.failures.append(Failure(row=row, allocator=job.allocator, error=str(error)))
            remaining = remaining[remaining.index(row) + 1 :]
