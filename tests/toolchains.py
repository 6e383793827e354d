"""How the tests reach the vendors' headers, libraries and compilers."""

import functools
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from rocalloc.build import SANITIZE_FLAGS

FAKE_HIP = Path(__file__).resolve().parent / "fake_hip"

# Tests that use the same flags share one build of the library.
SANITIZERS = {
    "address": SANITIZE_FLAGS,
    # The check of virtual calls opens pipes, which ThreadSanitizer then reports as races.
    "thread": (
        *("-fsanitize=thread,undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"),
        *("-g1", "-Og"),
    ),
}


def quick_flags(backend):
    """For a test's own source. An emulated kernel spends its time in the library anyway."""
    return ("-Og",) if backend == "cpu" else ()


def cuda_toolkit():
    plan = subprocess.run(
        ["nvcc", "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True
    )
    return Path(re.search(r"^#\$ TOP=(.*)", plan.stderr, re.MULTILINE)[1])


@functools.cache
def quick_device_flags():
    """For a build whose kernels never run: newer nvccs can check them and generate nothing."""
    options = subprocess.check_output(["nvcc", "--help"], text=True)
    return ["-fdevice-syntax-only"] if "-fdevice-syntax-only" in options else []


def cuda_include_dir():
    return (cuda_toolkit() / "include").resolve()


def rocm_runtime(missing_tool):
    """The prefix of a ROCm 6 or later runtime. It needs no compiler and no GPU."""
    prefix = Path(os.environ.get("ROCALLOC_TEST_ROCM") or os.environ.get("ROCM_PATH", "/opt/rocm"))
    if not (prefix / "include" / "hsa").is_dir():
        missing_tool("the ROCm 6 runtime (ROCALLOC_TEST_ROCM names its prefix)")
    return prefix


def require_hip_python(missing_tool):
    """Goes by the list of packages, so that a broken install fails its tests."""
    if not list(metadata.distributions(name="hip-python")):
        missing_tool("hip-python")


def compile_with_hiprtc(code, missing_tool):
    """The finished process, whose standard output is the code object for gfx942."""
    libraries = rocm_runtime(missing_tool) / "lib"
    require_hip_python(missing_tool)
    script = (
        "import sys; from rocalloc.adapters.hip import compile_code;"
        "sys.stdout.buffer.write(compile_code(sys.stdin.read(), 'gfx942'))"
    )
    # hip-python finds hipRTC by the loader's path, which is fixed when a process starts.
    return subprocess.run(
        [sys.executable, "-c", script],
        input=code.encode(),
        env={**os.environ, "LD_LIBRARY_PATH": str(libraries)},
        capture_output=True,
    )
