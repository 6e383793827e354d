"""Builds programs on a vendor's real runtime, over the driver in fake_driver/."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

from toolchains import SANITIZERS, cuda_include_dir, quick_flags

from rocalloc.build import Builder

FAKE = Path(__file__).parent / "fake_driver"
NATIVE = FAKE.parent / "native"
# fake_driver/releases.h says how they differ.
ROCM_RELEASES = ("6.2", "6.4", "7.0", "7.2", "7.14")
DRIVERS = {
    "cuda": (FAKE / "driver.cpp", FAKE / "cuda.cpp"),
    "rocm": (FAKE / "driver.cpp", FAKE / "rocm.cpp", FAKE / "program_api.cpp"),
}
# For the tests' own sources, which take longer to optimise than to run.
UNOPTIMISED = ("-O0", "-g1")


def cases_in(*sources):
    text = "".join(source.read_text() for source in sources)
    return re.findall(r"^TEST_CASE\((\w+)\)", text, re.MULTILINE)


@functools.cache
def build(vendor, sources, rocm=None, sanitizer=None):
    """With no sanitizer, the objects of `sources` are those that the other tests compile."""
    headers = [rocm / "include"] if rocm else []
    # The headers that a source could include are in its key. With CUDA's, ROCm shares its objects.
    if sanitizer and shutil.which("nvcc"):
        headers.append(cuda_include_dir())
    return Builder("cpu", flags=SANITIZERS.get(sanitizer, ())).program(
        f"{sources[0].stem}-on-{vendor}",
        [*sources, *DRIVERS[vendor]],
        flags=UNOPTIMISED if sanitizer else quick_flags("cpu"),
        include_dirs=headers,
        # The vendor's runtime comes first, and so takes the place of the emulator's.
        link_flags=["-Wl,--allow-multiple-definition"],
    )


def run(program, *arguments, release="", **variables):
    # A checked heap, which AddressSanitizer turns on, has other sizes.
    environment = {**os.environ, "ROCALLOC_CHECKED": "0", "FAKE_ROCM_RELEASE": release, **variables}
    return subprocess.run(
        [program, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )
