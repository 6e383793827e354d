"""Python on machines with an AMD GPU, over a stand-in for the HIP runtime."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from toolchains import require_hip_python, rocm_runtime

from rocalloc import native

REPOSITORY = Path(__file__).parent.parent
STAND_IN = REPOSITORY / "tests" / "hip_stand_in" / "runtime.cpp"
GPUS = "[('Radeon gfx0', 'gfx1100'), ('MI300X', 'gfx942:sramecc+:xnack-')]\n"
UNUSUAL_NAME = "libamdhip64.so.99"
LIST_GPUS = "print([(gpu.name, gpu.arch) for gpu in backends.gpus('hip')])"
COMMAND_LINE = "from rocalloc.cli import main; main()"


@functools.cache
def stand_in_library(headers):
    flags = ["-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", "-isystem", headers]
    flags.append(f"-Wl,-soname={UNUSUAL_NAME}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["c++", *flags, STAND_IN, "-o", "library"], cwd=folder, check=True)
        return Path(folder, "library").read_bytes()


@pytest.fixture
def machine(tmp_path, missing_tool):
    """Runs Python where the only GPU's driver is `driver`, and ROCm is the stand-in or absent."""
    real, rocm = rocm_runtime(missing_tool), tmp_path / "rocm"
    (rocm / "lib").mkdir(parents=True)
    (rocm / "lib" / "libamdhip64.so").write_bytes(stand_in_library(real / "include"))
    (rocm / "bin").mkdir()
    (rocm / "bin" / "hipcc").write_text("#!/bin/sh\necho no compiler after all >&2; exit 1\n")
    (rocm / "bin" / "hipcc").chmod(0o755)

    def run(code, *arguments, driver="kfd", has_rocm=True, **variables):
        (tmp_path / driver).touch()
        prologue = (
            "import pathlib, rocalloc; from rocalloc import amd_runtime, backends\n"
            f"amd_runtime._DRIVER = pathlib.Path({str(tmp_path / 'kfd')!r})\n"
            f"amd_runtime._WSL_DRIVER = pathlib.Path({str(tmp_path / 'dxg')!r})\n"
            "backends._nvidia_gpus = tuple\n"
        )
        if not has_rocm:
            prologue += f"amd_runtime._LIBRARIES = ({UNUSUAL_NAME!r},)\n"
        environment = {**os.environ, "HIPCC": str(rocm / "bin" / "hipcc"), **variables}
        command = [sys.executable, "-c", prologue + code, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    run.libraries = f"{rocm / 'lib'}{os.pathsep}{real / 'lib'}"
    return run


@pytest.mark.parametrize("driver", ["kfd", "dxg"])
def test_gpus_are_found_without_hip_python_and_without_starting_hip(machine, driver):
    untouched = "assert 'libamdhip64' not in open('/proc/self/maps').read()"
    code = f"import sys; sys.modules['hip'] = None; {LIST_GPUS}; {untouched}"
    result = machine(code, driver=driver)
    assert (result.stdout, result.stderr) == (GPUS, "")


def test_the_command_line_builds_for_the_gpus_that_it_found(machine):
    assert machine(COMMAND_LINE, "build").stdout == "back end: hip gfx1100 gfx942\n"
    doctor = machine(COMMAND_LINE, "doctor").stdout
    assert "MI300X (gfx942:sramecc+:xnack-, 64 lanes a wave)" in doctor
    assert "runtime:  HIP 6.4\n" in doctor


def test_the_real_runtime_is_asked_in_the_same_way(machine, missing_tool):
    hidden = {"HIP_VISIBLE_DEVICES": "-1", "ROCM_PATH": str(rocm_runtime(missing_tool))}
    result = machine(LIST_GPUS, HIPCC="absent", **hidden)
    assert (result.stdout, result.stderr) == ("[]\n", "")


@pytest.mark.parametrize(
    ("status", "cause"),
    [("3", "hipGetDeviceCount failed with hipErrorOfTheStandIn"), ("crash", "runtime crashed")],
)
def test_a_broken_runtime_is_an_error_and_not_a_fallback(machine, status, cause):
    result = machine(COMMAND_LINE, "run", "mixed", HIP_STATUS=status)
    assert (result.returncode, result.stdout) == (3, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "sign"),
    [
        (["run", "mixed", "--threads", "64", "--json"], '"backend": "cpu"'),
        (["build"], "back end: cpu"),
        (["config", "--cflags"], "-DROCALLOC_CPU"),
        (["doctor"], "default back end: cpu"),
    ],
)
def test_with_no_rocm_the_command_line_says_so_and_emulates(machine, arguments, sign):
    result = machine(COMMAND_LINE, *arguments, has_rocm=False)
    assert result.returncode == 0
    assert sign in result.stdout
    assert result.stderr.count("ROCm was not found") == result.stderr.count("the emulator") == 1


@pytest.mark.parametrize("code", ["rocalloc.HostHeap()", "rocalloc.Server()", COMMAND_LINE])
def test_with_no_rocm_a_program_or_a_named_back_end_does_not_fall_back(machine, code):
    result = machine(code, "run", "mixed", "--backend", "hip", has_rocm=False)
    assert result.returncode != 0
    assert "ROCm was not found" in result.stderr


def test_wsl_with_no_rocm_shows_no_amd_gpu(machine):
    """Its one device file serves the GPUs of every vendor."""
    assert machine(LIST_GPUS, driver="dxg", has_rocm=False).stdout == "[]\n"


@pytest.mark.parametrize(("options", "status"), [([], 1), (["--backend", "cpu"], 0)])
def test_the_suite_fails_if_it_leaves_a_gpu_untested(machine, options, status):
    one_test = f"{REPOSITORY}/tests/test_public_surface.py::test_python_names_and_parameters"
    code = "import pytest, sys; sys.exit(pytest.main())"
    result = machine(code, "-p", "no:cacheprovider", one_test, *options, has_rocm=False)
    assert result.returncode == status, result.stdout
    assert "1 passed" in result.stdout
    assert ("a GPU is present and was not tested" in result.stdout) == bool(status)


@pytest.fixture(params=["installed", "other"])
def with_hip_python(request, machine, missing_tool):
    """Runs Python with hip-python over the stand-in. Heaps are the emulator's."""
    require_hip_python(missing_tool)
    path = os.environ["PYTHONPATH"]
    if request.param == "other":
        if not (folder := os.environ.get("ROCALLOC_TEST_HIP_PYTHON")):
            missing_tool("a second hip-python (ROCALLOC_TEST_HIP_PYTHON names its folder)")
        path = f"{folder}{os.pathsep}{path}"
    native.library("cpu")

    def run(code):
        emulate = "backends.choose_backend = lambda name=None: name or 'cpu'\n"
        variables = {"LD_LIBRARY_PATH": machine.libraries, "ROCM_PATH": "", "ROCM_HOME": ""}
        result = machine(emulate + code, PYTHONPATH=path, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


def test_the_example_compiles_for_its_device_and_launches(with_hip_python):
    code = f"import runpy; runpy.run_path({str(REPOSITORY / 'examples' / 'from_hip_python.py')!r})"
    gfx942 = "0x4c"  # in LLVM's AMDGPU user guide
    assert with_hip_python(code) == [
        f"machine {gfx942}",
        "function make_lists",
        "launch of 64 with pointer pointer pointer",
        "read 512",
    ]


def test_hip_python_takes_streams_arrays_and_the_override(with_hip_python):
    code = """
import numpy as np
from hip import hip
from rocalloc import arrays
from rocalloc.adapters.hip import bind_override, check
from rocalloc.streams import stream_handle

assert stream_handle(hip.ihipStream_t.fromObj(64)) == 64
with arrays.outputs(hip, "hip", 0, None) as empty:
    made = empty(5, np.dtype((np.float32, 3)))
assert (made.address, made.array.shape, made.array.typestr) == (int(made.array), (5, 3), "<f4")
try:
    with arrays.outputs(hip, "hip", 0, None) as empty:
        raise KeyError(empty(2, np.dtype(np.int64)))
except KeyError:
    pass
with rocalloc.HostHeap("8 MiB") as heap:
    bind_override(check(hip.hipModuleLoadData(bytearray(64))), heap)
    print(f"bound {heap.handle:#x}", flush=True)
"""
    bound, handle, *others = sorted(with_hip_python(code))
    assert bound == handle
    assert others == ["freed", "machine 0"]


def test_a_rocm_that_only_hip_python_can_find_is_used(machine, missing_tool):
    require_hip_python(missing_tool)
    # hip-python loads it by one name, and it is then known by the name that was sought.
    hidden = {"has_rocm": False, "LD_LIBRARY_PATH": machine.libraries, "ROCM_PATH": ""}
    assert machine(LIST_GPUS, **hidden).stdout == GPUS
