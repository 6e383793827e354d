"""Where the files that ship with the package are: inside it in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def _shipped(in_wheel: str, in_checkout: str) -> Path:
    installed = _PACKAGE / in_wheel
    return installed if installed.is_dir() else _PACKAGE.parent / in_checkout


def include_dir() -> Path:
    """The folder that holds rocalloc.h and the other headers."""
    return _shipped("hip", "hip")


def cmake_dir() -> Path:
    return _shipped("cmake", "cmake")


def shipped_workloads() -> dict[str, Path]:
    files = _shipped("configs/workloads", "workloads").glob("*.yaml")
    return {file.stem: file for file in sorted(files)}
