"""Where the tests find the vendors' headers and libraries."""

import os
import re
import subprocess
from pathlib import Path

from rocalloc.build import SANITIZE_FLAGS

# Tests that use the same flags share one build of the library.
SANITIZERS = {
    "address": SANITIZE_FLAGS,
    # The check of virtual calls opens pipes, which ThreadSanitizer then reports as races.
    "thread": (
        *("-fsanitize=thread,undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all"),
        *("-g1", "-O1"),
    ),
}


def cuda_include_dir():
    plan = subprocess.run(
        ["nvcc", "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True
    )
    return Path(re.search(r"^#\$ TOP=(.*)", plan.stderr, re.MULTILINE)[1], "include").resolve()


def rocm_runtime(missing_tool):
    """The prefix of a ROCm 6 or later runtime. It needs no compiler and no GPU."""
    prefix = Path(os.environ.get("ROCALLOC_TEST_ROCM") or os.environ.get("ROCM_PATH", "/opt/rocm"))
    if not (prefix / "include" / "hsa").is_dir():
        missing_tool("the ROCm 6 runtime (ROCALLOC_TEST_ROCM names its prefix)")
    return prefix
