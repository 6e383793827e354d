"""`rocalloc run`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from ..build import Builder
from ..errors import InputError
from ..paths import shipped_workloads
from . import (
    BackendOption,
    EmulateOption,
    JsonOption,
    ScheduleSeedOption,
    activity,
    check_output_path,
    fail,
    print_json,
    report_compiling,
    select_backend,
    stderr,
    stdout,
)


def run(
    workload: Annotated[
        str,
        typer.Argument(
            help=f"A workload file, or one that is shipped: {', '.join(shipped_workloads())}.",
            autocompletion=lambda: [*shipped_workloads(), *map(str, Path().glob("*.y*ml"))],
        ),
    ],
    backend: BackendOption = None,
    threads: Annotated[
        str | None, typer.Option(metavar="N", help="Replaces the workload's own count.")
    ] = None,
    checked: Annotated[bool, typer.Option("--checked", help="Use a checked heap.")] = False,
    emulate: EmulateOption = None,
    schedule_seed: ScheduleSeedOption = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", dir_okay=False, help="Write a page that shows the heap."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a workload on the real allocator, and check every block."""
    from ..workloads import loader, runner, schema, table
    from ..workloads.report import MAPPED_PHASES, write_report

    spec, source = loader.load(loader.find(workload))
    if threads is not None:
        try:
            spec = spec.model_copy(update={"threads": schema.parse_threads(threads)})
        except ValueError as error:
            raise InputError(f"--threads: {error}") from None
    if report:
        check_output_path(report, source.path)
    builder = Builder(select_backend(backend, emulate, schedule_seed), progress=report_compiling)

    # Python would hold Ctrl-C back until the kernel ends.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    result = runner.run_workload(
        spec,
        source,
        builder,
        checked=checked,
        mapped_phases=MAPPED_PHASES if report else 0,
        activity=activity,
    )
    if not as_json:
        table.show(result, stdout)
    if report:
        try:
            write_report(result, report)
        except InputError as error:
            if result.error:
                stderr.print(error, soft_wrap=True)
            result.error = result.error or error
    if result.error:
        fail(result.error, as_json, result.to_json())
    if as_json:
        print_json(result.to_json())
