"""Measures with progress shown, and sends results to the screen and to files."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from rich.console import RenderableType
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from .. import native
from .._version import __version__
from ..commands import fail, print_json, stderr, stdout
from ..errors import Error, InputError, UnavailableError
from . import tables
from .compare import compare
from .findings import faults, findings, floor_ratios
from .programs import Job
from .results import Failure, Machine, Results
from .runner import run_job

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_UNLIMITED_WIDTH = 1000


def check_destinations(output: Path | None, plot: Path | None) -> None:
    """Finds now what would otherwise fail after a long run."""
    for path in filter(None, [output, plot]):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if plot and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"--plot {plot}: the name must end in {' or '.join(_PLOT_SUFFIXES)}")
    if plot and not find_spec("matplotlib"):
        raise UnavailableError("--plot needs matplotlib: pip install 'rocalloc[plot]'")


def _ask_machine(backend: str) -> Machine:
    library = native.library(backend)
    device = library.device_info(library.choose_device(None))
    return Machine(
        backend=backend,
        device=device.name,
        arch=device.arch,
        wave_size=device.wave_size,
        emulated=backend == "cpu",
    )


def measure(backend: str, jobs: Sequence[Job], timeout: float) -> Results:
    """Ctrl-C ends the run, and what has been measured is kept."""
    results = Results(version=1, rocalloc_version=__version__, measurements=[])
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=stderr, transient=True, disable=not stderr.is_terminal
    ) as progress:
        task = progress.add_task("", total=sum(len(job.rows) for job in jobs))
        done = 0
        current = ""

        def starting(job: Job, row: str) -> None:
            nonlocal current
            current = row
            place = done + job.rows.index(row)
            progress.update(task, description=f"{job.allocator}: {row}", completed=place)

        for job in jobs:
            try:
                if not stderr.is_terminal:
                    work = job.rows[0] if len(job.rows) == 1 else f"{len(job.rows)} rows"
                    stderr.print(f"measuring {job.allocator}: {work}", markup=False)
                run_job(job, results, timeout, partial(starting, job))
            except KeyboardInterrupt:
                stop = Failure(row=current, allocator=job.allocator, error="interrupted")
                results.failures.append(stop)
                break
            done += len(job.rows)
    # The RPC rows' programs do not describe the device.
    if results.measurements and not results.machine:
        results.machine = _ask_machine(backend)
    return results


def _print(parts: Iterable[RenderableType]) -> None:
    # A file or a pipe has no edge to wrap a table at.
    if not stdout.is_terminal:
        stdout.width = _UNLIMITED_WIDTH
    for part in parts:
        stdout.print(part)


def _document(results: Results) -> dict[str, object]:
    document = results.model_dump()
    for entry, ratio in zip(document["measurements"], floor_ratios(results), strict=True):
        entry["floor_ratio"] = ratio
    return {**document, "findings": list(map(asdict, findings(results)))}


def report(results: Results, as_json: bool, output: Path | None, plot: Path | None) -> None:
    problem = "; ".join(faults(results))
    document = _document(results) | ({"ok": False, "error": problem} if problem else {"ok": True})
    if not as_json:
        _print(tables.show_results(results))
    if output:
        try:
            output.write_text(json.dumps(document, indent=1) + "\n")
        except OSError as error:
            fail(InputError(f"cannot write {output}: {error.strerror}"), as_json, document)
    if plot:
        from .plots import plot as draw

        try:
            draw(results, plot)
        except InputError as error:
            fail(Error(f"{problem}; {error}") if problem else error, as_json, document)
    if problem:
        fail(Error(problem), as_json, document)
    if as_json:
        print_json(document)


def report_changes(old: Results, new: Results, as_json: bool) -> None:
    changes = compare(old, new)
    if as_json:
        print_json({"version": 1, "ok": True, "changes": list(map(asdict, changes))})
    else:
        _print(tables.show_changes(old, new, changes))
