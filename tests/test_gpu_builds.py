"""The real GPU compilers accept the library and the public header. Nothing here needs a device."""

import ctypes
import os
import re
from pathlib import Path

import pytest
from toolchains import compile_with_hiprtc

import rocalloc
from rocalloc.build import Builder
from rocalloc.toolchain import find_compiler

SOURCES = Path(__file__).parent / "compile"
PROGRAM = Path(__file__).parent.parent / "examples" / "lists.hip"
NO_CHECKS = "ROCALLOC_NO_CHECKS"
KERNELS = {
    "public_calls.hip": [b"use_heap", b"use_host", b"use_wave"],
    "containers.hip": [b"write_rows", b"extend_strings"],
}

# One target with each wave size, which the oldest supported hipcc knows.
BUILDS = [
    pytest.param("cuda", ["sm_90"], marks=pytest.mark.needs("nvcc"), id="nvcc"),
    pytest.param("hip", ["gfx90a", "gfx1030"], marks=pytest.mark.needs("hipcc"), id="hipcc"),
]


@pytest.mark.parametrize(("name", "archs"), BUILDS)
def test_the_library_and_a_program_build_and_link(name, archs, cli, tmp_path):
    library = Builder(name, archs).library()
    ctypes.CDLL(library, os.RTLD_NOW)  # every symbol resolves, with or without a driver
    choice = [f"--arch={arch}" for arch in archs]
    result = cli("build", PROGRAM, "-o", tmp_path / "lists", "--backend", name, *choice)
    assert result.returncode == 0, result.stderr
    for built in (library, tmp_path / "lists"):
        assert all(arch.encode() in built.read_bytes() for arch in archs)


def compile_cubin(output, *flags):
    """Returns what ptxas says of each function."""
    flags = ["-std=c++17", "-arch=sm_90", "-cubin", "-Xptxas=-v", *flags]
    source = [f"-I{rocalloc.include_dir()}", "-x", "cu", SOURCES / "kernels.hip"]
    return find_compiler("cuda").run([*flags, *source, "-o", output], "compile")


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("cubin") / "kernels"
    return path, compile_cubin(path)


@pytest.mark.needs("nvcc")
def test_malloc_and_free_take_few_registers_on_nvidia(cubin):
    _, log = cubin
    registers = dict(re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", log, re.DOTALL))
    assert set(registers) == {"allocate", "release", "churn"}
    # This churn's size never changes, so the compiler keeps its class in one more register.
    most = {"allocate": 48, "release": 40, "churn": 49}
    assert all(int(registers[kernel]) <= most[kernel] for kernel in most), registers


@pytest.mark.needs("nvcc")
def test_a_churn_of_changing_sizes_takes_48_registers_on_nvidia(tmp_path):
    flags = ["-std=c++17", "-arch=sm_90", "-cubin", "-Xptxas=-v", f"-I{rocalloc.include_dir()}"]
    source = ["-DCHURN", SOURCES.parent / "call_site.cu"]
    log = find_compiler("cuda").run([*flags, *source, "-o", tmp_path / "kernel"], "compile")
    assert int(re.search(r"Used (\d+) registers", log)[1]) <= 48


@pytest.mark.needs("nvcc")
def test_free_and_the_wait_for_tickets_have_no_stack_on_nvidia(cubin):
    _, log = cubin
    frames = re.findall(r"properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill", log)
    for name in ("^release$", "pursue_chunks"):
        assert {tuple(sizes) for each, *sizes in frames if re.search(name, each)} == {("0", "0")}
    assert "stack size" not in re.search(r"'release'.*?(Used .*?)$", log, re.DOTALL | re.M)[1]


@pytest.mark.needs("nvcc")
def test_the_containers_leave_room_for_half_the_threads_on_nvidia(tmp_path):
    """One register more costs a quarter of the blocks that run at once."""
    flags = ["-std=c++17", "-arch=sm_90", "-cubin", "-Xptxas=-v", f"-I{rocalloc.include_dir()}"]
    log = find_compiler("cuda").run(
        [*flags, "-x", "cu", SOURCES / "containers.hip", "-o", tmp_path / "kernels"], "compile"
    )
    assert max(map(int, re.findall(r"Used (\d+) registers", log))) <= 64


@pytest.mark.needs("nvcc")
@pytest.mark.slow
def test_no_checks_makes_the_code_smaller_on_nvidia(cubin, tmp_path):
    compile_cubin(tmp_path / "lean", f"-D{NO_CHECKS}")
    assert (tmp_path / "lean").stat().st_size < cubin[0].stat().st_size


@pytest.mark.needs("nvcc")
def test_cudas_own_headers_may_follow_the_compatibility_header(tmp_path):
    """They declare names that it defines as macros."""
    compiler, source = find_compiler("cuda"), tmp_path / "both.cu"
    source.write_text("""
#include <rocalloc_compat.h>
#include <any>
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void use_wave_calls(unsigned* words, double* numbers) {
  words[0] = __ballot(words[1]) + __any(words[2]) + __all(words[3]) + __shfl(words[4], 1);
  numbers[0] = __shfl_up(numbers[1], 1u) + __shfl_down(numbers[2], 1, 16) + __shfl_xor(1.0f, 2);
}
""")
    flags = [*compiler.compile_flags(source), "-arch=sm_90", f"-I{rocalloc.include_dir()}"]
    assert compiler.run([*flags, "-c", source, "-o", tmp_path / "both.o"], "compile") == ""


@pytest.mark.needs("hipcc")
def test_hipcc_compiles_with_no_checks(tmp_path):
    compiler, source = find_compiler("hip"), SOURCES / "release.hip"
    flags = [*compiler.compile_flags(source), "--offload-arch=gfx90a", f"-D{NO_CHECKS}"]
    flags += ["-include", "hip/hip_runtime.h", f"-I{rocalloc.include_dir()}"]
    compiler.run([*flags, "-c", source, "-o", tmp_path / "lean.o"], "compile")
    assert NO_CHECKS.encode() in (tmp_path / "lean.o").read_bytes()  # in the reason for a stop


@pytest.mark.parametrize(
    ("name", "prelude"),
    [*((name, "") for name in KERNELS), ("public_calls.hip", f"#define {NO_CHECKS}\n")],
    ids=[*KERNELS, "no_checks"],
)
def test_nvrtc_compiles_the_public_header(name, prelude, missing_tool):
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        missing_tool("NVRTC, with cuda-bindings,")
    source = prelude.encode() + (SOURCES / name).read_bytes()
    _, program = nvrtc.nvrtcCreateProgram(source, b"kernels.cu", 0, [], [])
    options = [option.encode() for option in (*rocalloc.compile_options(), "-arch=compute_75")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.decode().strip("\0")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    assert all(b".entry " + kernel in ptx for kernel in KERNELS[name])


@pytest.mark.parametrize("name", KERNELS)
def test_hiprtc_compiles_the_public_header(name, missing_tool):
    result = compile_with_hiprtc((SOURCES / name).read_text(), missing_tool)
    assert result.returncode == 0, result.stderr.decode()
    assert all(kernel + b".kd" in result.stdout for kernel in KERNELS[name])


def test_hiprtc_compiles_with_no_checks(missing_tool):
    code = f"#define {NO_CHECKS}\n" + (SOURCES / "release.hip").read_text()
    result = compile_with_hiprtc(code, missing_tool)
    assert result.returncode == 0, result.stderr.decode()
    assert NO_CHECKS.encode() in result.stdout  # in the reason for a stop
