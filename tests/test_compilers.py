"""Divergent callers of the heap, however the GPU's compiler is told to treat them."""

import subprocess
from pathlib import Path

import pytest

from rocalloc.build import Builder

SOURCE = Path(__file__).parent / "native" / "heap_divergence.hip"

# nvcc's own -O is for host code, so the device's level is set for each of its two stages.
FLAGS = {
    "cuda": {
        "unoptimised": ["-Xcicc=-O0", "-Xptxas=-O0"],
        "optimised": ["-O3", "-Xptxas=-O3", "--extra-device-vectorization"],
        "device-debug": ["-G"],
        "relocatable": ["-rdc=true"],
        "link-time": ["-rdc=true", "-gencode=arch=compute_{number},code=lto_{number}"],
    },
    "hip": {
        "unoptimised": ["-O0"],
        "optimised": ["-O3"],
        "device-debug": ["-O1", "-g"],
        "relocatable": ["-fgpu-rdc"],
        "link-time": ["-fgpu-rdc", "-foffload-lto"],
    },
}


def build(builder, style):
    number = builder.archs[0].removeprefix("sm_")
    flags = [flag.format(number=number) for flag in FLAGS[builder.backend][style]]
    link_flags = ["-dlto"] if (builder.backend, style) == ("cuda", "link-time") else []
    return builder.program(SOURCE.stem, [SOURCE], flags=flags, link_flags=link_flags)


@pytest.mark.gpu
@pytest.mark.parametrize("style", FLAGS["cuda"])
def test_divergent_callers_pass(backend, style):
    program = build(Builder(backend), style)
    result = subprocess.run([program], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
