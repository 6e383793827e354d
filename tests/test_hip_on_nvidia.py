"""HIP_PLATFORM=nvidia, over a stand-in for ROCm's hipcc and headers."""

import json
import subprocess

import pytest
from toolchains import FAKE_HIP

import rocalloc
from rocalloc import BuildError, UnavailableError
from rocalloc.build import Builder
from rocalloc.toolchain import find_compiler

pytestmark = pytest.mark.needs("nvcc")

HIPCC = FAKE_HIP / "bin" / "hipcc"
OURS, THEIRS = "#include <rocalloc_compat.h>\n", "#include <hip/hip_runtime.h>\n"
# It needs a name that only HIP has, and one that only we supply.
PROGRAM = """
__global__ void vote(unsigned* mask) { *mask = __shfl(__ballot(1), 0); }
int main(int count, char**) {
  if (count == 1) return 42;
  hipLaunchKernelGGL(vote, 1, 1, 0, 0, nullptr);
  return hipDeviceReset();
}
"""


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("HIP_PLATFORM", "nvidia")
    monkeypatch.setenv("HIPCC", str(HIPCC))
    monkeypatch.delenv("NVCC", raising=False)


def release(major, minor):
    return [f"-DFAKE_HIP_MAJOR={major}", f"-DFAKE_HIP_MINOR={minor}"]


def plain_nvcc(tmp_path, text, *flags):
    """With HIP's headers on the path and no macro to say so, which is all that hipcc does."""
    (tmp_path / "user.cu").write_text(text)
    command = [
        "nvcc",
        "-arch=sm_90",
        f"-I{rocalloc.include_dir()}",
        f"-I{FAKE_HIP}/include",
        *flags,
    ]
    result = subprocess.run([*command, "user.cu"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    ("includes", "flags"),
    [(OURS + THEIRS, []), (THEIRS + OURS, release(6, 4))],
    ids=["ours first", "theirs first"],
)
def test_our_header_steps_aside_in_either_order(includes, flags, tmp_path):
    plain_nvcc(tmp_path, includes + "#include <rocalloc.h>\n" + PROGRAM, "-ptx", *flags)


def test_plain_nvcc_passes_over_headers_that_are_too_old_for_it(tmp_path):
    headers = plain_nvcc(tmp_path, OURS, "-M", *release(5, 2))
    assert "/hip_on_cuda.h" in headers and "nvidia_hip_runtime.h" not in headers


def test_a_program_builds_through_hipcc_with_its_headers(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCALLOC_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "sources.json").write_text(json.dumps({"common": [], "cuda": []}))
    (tmp_path / "user.hip").write_text(OURS + PROGRAM)
    builder = Builder("cuda", ["sm_90"], root=tmp_path)
    program = builder.program(
        "user", [tmp_path / "user.hip"], include_dirs=[rocalloc.include_dir()]
    )
    assert subprocess.run([program]).returncode == 42
    assert b"/the/toolkit/lib64" in program.read_bytes()  # for the loader to find CUDA's runtime


def test_headers_that_are_too_old_get_a_hint(tmp_path):
    (tmp_path / "user.cu").write_text(OURS)
    flags = [f"-I{rocalloc.include_dir()}", *release(5, 2), "-M"]
    with pytest.raises(BuildError, match=r"CUDA 13 those of HIP 7\.2"):
        find_compiler("cuda").run([*flags, tmp_path / "user.cu"], "compile")


def test_the_variables_choose_the_compiler(monkeypatch):
    through_hipcc = find_compiler("cuda")
    assert through_hipcc.version.startswith("HIP version: 7.2.0, over Cuda compilation tools")
    monkeypatch.setenv("NVCC", "nvcc")
    assert not find_compiler("cuda").is_hip_on_nvidia
    monkeypatch.delenv("HIP_PLATFORM")
    monkeypatch.setenv("NVCC", str(HIPCC))
    assert find_compiler("cuda").is_hip_on_nvidia
    monkeypatch.delenv("NVCC")
    plain = find_compiler("cuda")
    assert not plain.is_hip_on_nvidia
    assert plain.identity != through_hipcc.identity


def test_a_missing_hipcc_names_the_variable_that_asked_for_it(monkeypatch):
    monkeypatch.delenv("HIPCC")
    monkeypatch.setattr("shutil.which", lambda program: None)
    with pytest.raises(UnavailableError, match=r"needs hipcc.*HIP_PLATFORM=nvidia"):
        find_compiler("cuda")
