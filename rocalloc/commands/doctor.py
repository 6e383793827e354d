"""`rocalloc doctor`."""

import os
import platform

from .. import backends, configs
from .._version import __version__
from ..cache import cache_dir
from ..errors import Error, UnavailableError
from ..paths import include_dir
from ..toolchain import find_compiler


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


def doctor() -> None:
    """Show the compilers and devices found, and the next step for each that is missing."""
    print(f"rocalloc {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(f"headers: {include_dir()}")
    print(f"cache:   {_cache()}")
    for backend in backends.BACKENDS:
        print(f"\n{backend}\n  compiler: {_compiler(backend)}")
        for device in _devices(backend):
            print(f"  device:   {device}")
    default = backends.choose_backend()
    find_compiler(default)
    print(f"\ndefault back end: {default}. Try it with `rocalloc run mixed`.")
