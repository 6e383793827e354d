"""Builds override.hip without and with <rocalloc_override.h>, and prints the speed-up."""

import subprocess
import sys
from pathlib import Path

import rocalloc
from rocalloc.build import Builder

SOURCE = Path(__file__).with_suffix(".hip")


def run(name: str, builder: Builder, flags: list[str]) -> tuple[str, float]:
    program = builder.program("override", [SOURCE], flags=flags)
    total, seconds = subprocess.check_output([program], text=True).split()
    print(f"{name}: sum {total} in {float(seconds) * 1000:.3f} ms")
    return total, float(seconds)


def main() -> None:
    builder = Builder()
    if builder.backend == "cpu":
        raise rocalloc.UnavailableError("the override needs a GPU")
    relocatable = (
        ["-rdc=true", "-DROCALLOC_OVERRIDE_IN_EVERY_FILE"] if builder.backend == "cuda" else []
    )
    expected, before = run("before", builder, [])
    total, after = run("after", builder, ["-DUSE_ROCALLOC", *relocatable])
    if total != expected:
        raise rocalloc.Error("the sums differ")
    print(f"speed-up: {before / after:.0f} x")


if __name__ == "__main__":
    try:
        main()
    except rocalloc.Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
