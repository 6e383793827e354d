"""`rocalloc doctor`."""

import os
import platform
import textwrap
from typing import Annotated

import typer

from .. import backends, configs
from .._version import __version__
from ..build import Builder
from ..cache import cache_dir
from ..errors import Error, InputError, UnavailableError
from ..paths import include_dir
from ..toolchain import find_compiler
from . import BackendOption, EmulateOption, report_compiling, select_backend


def _compiler(backend: str) -> str:
    try:
        compiler = find_compiler(backend)
        return f"{compiler.path}: {compiler.version}"
    except UnavailableError as error:
        return f"missing: {error}"


def _devices(backend: str) -> list[str]:
    if backend == "cpu":
        return [f"emulated waves: {', '.join(backends.EMULATIONS)}"]
    try:
        found = [
            f"{gpu.name} ({gpu.arch}, {configs.target(gpu.arch).wave_size} lanes a wave)"
            for gpu in backends.gpus(backend)
        ]
    except Error as error:
        return [f"unusable: {error}"]
    vendor = backends.VENDORS[backend]
    remedy = "install its driver, or build for one elsewhere with `rocalloc build --arch`"
    return found or [f"missing: no {vendor} GPU is visible. If there is one, {remedy}"]


def _cache() -> str:
    nearest = next(path for path in (cache_dir(), *cache_dir().parents) if os.path.exists(path))  # noqa: PTH110
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return str(cache_dir())
    return f"{cache_dir()} (read-only: for a new build, set ROCALLOC_CACHE_DIR to another folder)"


def _selftest(backend: str) -> None:
    from ..selftest import selftest

    emulate = None
    if backend == "cpu":
        emulate = os.environ.get("ROCALLOC_EMULATE") or backends.EMULATIONS[0]
    builder = Builder(backend, progress=report_compiling)
    print("\nself-test:", backend, *([emulate] if emulate else builder.archs), flush=True)
    failed = []
    for finding in selftest(builder, emulate):
        verdict = "ok" if finding.passed else "FAILED"
        heading = f"  {finding.part:<11}{verdict:<7}{finding.seconds:4.1f} s  "
        print(heading + textwrap.indent(finding.detail, " " * len(heading)).lstrip(), flush=True)
        if not finding.passed:
            failed.append(finding.part)
    if failed:
        raise Error(
            f"the self-test failed in: {', '.join(failed)}. Paste all of this into a bug report"
        )


def doctor(
    selftest: Annotated[
        bool,
        typer.Option("--selftest", help="Also run primitives, RPC, growth and a short stress."),
    ] = False,
    backend: BackendOption = None,
    emulate: EmulateOption = None,
) -> None:
    """Show the compilers and devices found, and the next step for each that is missing."""
    if not selftest and (backend or emulate):
        raise InputError("--backend and --emulate choose what --selftest runs on: add --selftest")
    print(f"rocalloc {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(f"headers: {include_dir()}")
    print(f"cache:   {_cache()}")
    for name in backends.BACKENDS:
        print(f"\n{name}\n  compiler: {_compiler(name)}")
        for device in _devices(name):
            print(f"  device:   {device}")
    if selftest:
        _selftest(select_backend(backend, emulate))
        return
    default = backends.choose_backend()
    find_compiler(default)
    print(f"\ndefault back end: {default}. Try it with `rocalloc run mixed`.")
