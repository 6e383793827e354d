"""Runs a job's program, and carries on with the next row after a crash or a hang."""

import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO

from .programs import Job
from .results import Failure, Line, Machine, Measurement, Results, RowStart, parse_line

_ERROR_LINES = 5
# Of a job's time, so that one row that hangs does not cost all the rest.
_LONGEST_SILENCE = 0.2
_OUT_OF_TIME = "not finished: the adapter's time was up"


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


def _lines_of(command: Sequence[str], timeout: float, deadline: float) -> Iterator[Line]:
    def patience() -> float:
        return max(min(timeout, deadline - time.monotonic()), 0)

    lines: SimpleQueue[Line | None] = SimpleQueue()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, errors="replace"
        )
        Thread(target=_forward, args=(process.stdout, lines), daemon=True).start()
        try:
            while line := lines.get(timeout=patience()):
                yield line
            if status := process.wait(timeout):
                raise _ProgramFailed(_describe_exit(status, errors))
        except (Empty, subprocess.TimeoutExpired):
            silent = f"stopped after {timeout:g} s with no result"
            raise _ProgramFailed(silent if patience() else _OUT_OF_TIME) from None
        finally:
            process.kill()
            process.wait()


def run_job(job: Job, results: Results, timeout: float, starting: Callable[[str], object]) -> None:
    """Adds to `results` line by line, so that an interrupted run keeps what it has measured."""
    deadline = time.monotonic() + job.seconds
    timeout = min(timeout, _LONGEST_SILENCE * job.seconds)
    remaining = job.rows
    while remaining and time.monotonic() < deadline:
        row = remaining[0]
        starting(row)
        try:
            command = [*job.command, *(remaining if job.takes_rows else ())]
            for line in _lines_of(command, timeout, deadline):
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
    results.failures += [
        Failure(row=row, allocator=job.allocator, error=_OUT_OF_TIME) for row in remaining
    ]
