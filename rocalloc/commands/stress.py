"""`rocalloc stress`."""

import math
import os
from dataclasses import asdict
from typing import Annotated

import typer

from .. import backends
from ..build import Builder
from ..errors import Error, InputError
from . import BackendOption, JsonOption, fail, print_json, report_compiling, select_backend, stderr

_DEFAULT_SCHEDULES = 600


def stress(
    backend: BackendOption = None,
    emulate: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(backends.EMULATIONS),
            help="The waves that the cpu back end emulates. Default: each in turn.",
            autocompletion=lambda: list(backends.EMULATIONS),
        ),
    ] = None,
    schedules: Annotated[
        int | None,
        typer.Option(min=1, max=2**62, help=f"How many to play. Default: {_DEFAULT_SCHEDULES}."),
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Play for this long.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63, help="The first schedule's seed.")] = 0,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="Processes. Default: one a core, or one on a GPU."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Play seeded random programs of every call on small heaps, and check all that they do."""
    from rich.progress import MofNCompleteColumn, Progress

    from ..stress import build, explore

    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"--seconds is {seconds}: it must be a number above 0")
    if schedules is None and seconds is None:
        schedules = _DEFAULT_SCHEDULES
    backend = select_backend(backend, emulate)
    emulated = backend == "cpu"
    modes = [emulate] if emulate or not emulated else list(backends.EMULATIONS)
    program = build(Builder(backend, progress=report_compiling))
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("schedules", total=schedules)
        result = explore(
            program,
            backend,
            modes,
            seed=seed,
            schedules=schedules,
            seconds=seconds,
            jobs=jobs or (len(os.sched_getaffinity(0)) if emulated else 1),
            progress=lambda played: bar.advance(task, played),
        )

    played = sum(tally.schedules for tally in result.tallies.values())
    document: dict[str, object] = {
        "backend": backend,
        "seed": seed,
        "schedules": played,
        "seconds": round(result.seconds, 3),
        "modes": [{"emulate": mode, **asdict(tally)} for mode, tally in result.tallies.items()],
    }
    if not as_json:
        for mode, tally in result.tallies.items():
            name = f"{backend}, {mode}" if mode else backend
            print(f"{name}:", ", ".join(f"{n:,} {what}" for what, n in asdict(tally).items()))
    if fault := result.fault:
        failure = {"failed_seed": fault.seed, "replay": fault.replay}
        fail(Error(str(fault)), as_json, {**document, **failure})
    if as_json:
        print_json({"version": 1, **document, "ok": True})
    else:
        print(f"all {played:,} held, in {result.seconds:.1f} s")
