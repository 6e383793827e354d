"""Runs the cuda and hip runtimes, under the real HostHeap, on a driver that fails on demand."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest
from toolchains import SANITIZERS, cuda_include_dir, rocm_runtime

from rocalloc.build import Builder

FAKE = Path(__file__).parent / "fake_driver"
CASES = [
    case
    for source in (FAKE / "faults.hip", FAKE.parent / "native" / "runtime.hip")
    for case in re.findall(r"^TEST_CASE\((\w+)\)", source.read_text(), re.MULTILINE)
]
ONLY = {
    "a_thread_with_no_context_is_left_with_none": "cuda",
    "memory_that_the_host_could_not_copy_from_gives_a_fixed_heap": "rocm",
    "a_driver_that_hangs_in_the_probe_gives_a_fixed_heap": "rocm",
}
TOOLS = {"cuda": "nvcc", "rocm": "hipcc"}


@functools.cache
def build(vendor, headers, flags):
    builder = Builder("cpu", flags=flags)
    emulator = [source for source in builder.sources("cpu") if source.name != "cpu.cpp"]
    sources = [FAKE / "faults.hip", FAKE / "driver.cpp", FAKE / f"{vendor}.cpp", *emulator]
    return builder.program(f"faults-{vendor}", sources, include_dirs=[headers], groups=["common"])


@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize(
    ("vendor", "case"),
    [
        pytest.param(vendor, case, marks=pytest.mark.needs(tool))
        for vendor, tool in TOOLS.items()
        for case in CASES
        if ONLY.get(case, vendor) == vendor
    ],
)
def test_on_a_fake_driver(vendor, case, sanitizer, missing_tool):
    headers = cuda_include_dir() if vendor == "cuda" else rocm_runtime(missing_tool) / "include"
    program = build(vendor, headers, SANITIZERS[sanitizer])
    environment = {**os.environ, "ROCALLOC_CHECKED": "0"}  # the audits count whole blocks
    result = subprocess.run(
        [program, case], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
