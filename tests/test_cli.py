"""The command line: its output and exit statuses."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import rocalloc
from rocalloc.build import Builder
from rocalloc.workloads import kernels

REPOSITORY = Path(__file__).parent.parent
PROGRAM = """
#include <rocalloc_compat.h>
#include <rocalloc_host.h>
__global__ void leak(rocalloc::Heap heap) { static_cast<char*>(heap.malloc(16))[0] = 1; }
int main() {
  rocalloc::Options options;
  options.limit = 16 << 20;
  rocalloc::HostHeap owner(options);
  hipLaunchKernelGGL(leak, 1, 42, 0, 0, owner.heap());
  return static_cast<int>(owner.stats().live_blocks);
}
"""


@pytest.fixture
def program(tmp_path):
    source = tmp_path / "my program.cpp"  # as HIP sources are often named
    source.write_text(PROGRAM)
    return source


def test_importing_the_package_loads_no_heavy_library():
    script = "import rocalloc, sys; print({'numpy', 'pydantic', 'typer', 'yaml'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_version_and_completion(cli):
    assert cli("--version").stdout == f"rocalloc {rocalloc.__version__}\n"
    asked = {
        "_ROCALLOC_COMPLETE": "complete_bash",
        "COMP_WORDS": "rocalloc run mi",
        "COMP_CWORD": 2,
    }
    assert cli(env=asked).stdout.split() == ["mixed"]


def test_the_table_names_the_setting_and_keeps_its_digits_when_narrow(cli, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("name: '[/b] :x: é'\nthreads: 1234\nphases: [alloc: {size: 1}]", "utf-8")
    options = "--backend", "cpu", "--emulate", "amd-wave32", "--schedule-seed", 5
    result = cli("run", path, *options, env={"COLUMNS": 30, "PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(r"[/b] :x: \xe9: 1,234 threads, seed 1, cpu back end")
    assert "32 lanes a wave" in result.stdout
    assert result.stdout.splitlines()[2].split()[:4] == ["alloc", "1,234", "0", "0"]


def test_running_out_of_memory_is_status_4_with_the_phases(cli, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("threads: 9\nheap: {limit: 4 MiB}\nphases: [alloc: {size: 1 GiB}]")
    result = cli("run", path, "--backend", "cpu", "--json")
    document = json.loads(result.stdout)
    assert (result.returncode, document["ok"], document["phases"][0]["failed"]) == (4, False, 9)
    assert "limit of 4 MiB" in document["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mixd"], "The shipped workloads are"),
        ([REPOSITORY], "Is a directory"),
        ([REPOSITORY / "pyproject.toml"], "pyproject.toml:2:"),
        (["mixed", "--threads", "0"], "--threads: 0 is too small"),
        (["mixed", "--threads", "2e9", "--backend", "cpu"], "mixed.yaml:8: alloc: too large"),
        (["mixed", "--backend", "metal"], "unknown back end"),
        (["mixed", "--backend", "cpu", "--emulate", "intel"], "cannot emulate"),
        (["mixed", "--backend", "cpu", "--schedule-seed", "-1"], "schedule seed '-1'"),
        (["mixed", "--report", "no/such/page.html"], "no folder"),
        (["mixed", "--colour"], "No such option"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_status_2_with_json_that_says_why(cli, arguments, cause):
    result = cli("run", *arguments, "--json")
    document = json.loads(result.stdout)
    assert (result.returncode, document["ok"]) == (2, False)
    assert cause in document["error"]
    assert result.stderr == f"error: {document['error']}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["build", "--backend", "cuda", "--arch", "gfx90a"], "for the hip back end"),
        (["build", "-o", "out"], "go together"),
        (["build", __file__, "-o", __file__], "overwrite"),
        (["config"], "give --cflags"),
        (["config", "--cflags", "--arch", "h100"], "unsupported architecture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_do_not_fit_are_status_2(cli, arguments, cause):
    result = cli(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.one_mode
def test_build_makes_a_program(cli, backend, program):
    result = cli("build", program.name, "-o", "out", "--backend", backend, cwd=program.parent)
    assert result.returncode == 0, result.stderr
    assert subprocess.run([program.parent / "out"]).returncode == 42


def test_a_failed_build_shows_the_compilers_message(cli, program):
    program.write_text("int main() { return undeclared_name; }")
    result = cli("build", program, "-o", program.parent / "out", "--backend", "cpu")
    assert result.returncode == 2
    assert "my program.cpp:1:" in result.stderr and "undeclared_name" in result.stderr


def test_a_program_written_for_hipcc_alone_gets_hints(cli, program):
    program.write_text("__global__ void idle() {}\nint main() { idle<<<1, 1>>>(); }")
    result = cli("build", program, "-o", program.parent / "out", "--backend", "cpu")
    *_, launch, header = result.stderr.splitlines()
    assert "hipLaunchKernelGGL" in launch and "<rocalloc_compat.h>" in header


def test_config_gives_the_flags_that_build_a_program(cli, program):
    flags = shlex.split(cli("config", "--cflags", "--libs", "--backend", "cpu").stdout)
    subprocess.run(["c++", "-x", "c++", program, *flags, "-o", program.parent / "out"], check=True)
    assert subprocess.run([program.parent / "out"]).returncode == 42


@pytest.mark.parametrize(
    "archs",
    [
        pytest.param(["sm_90"], marks=[pytest.mark.needs("nvcc"), pytest.mark.slow], id="nvcc"),
        pytest.param(["gfx90a"], marks=[pytest.mark.needs("hipcc"), pytest.mark.slow], id="hipcc"),
        pytest.param([], id="this machine"),
    ],
)
def test_build_leaves_nothing_for_run_to_compile(cli, archs):
    result = cli("build", *(f"--arch={arch}" for arch in archs))
    assert result.returncode == 0, result.stderr
    compiled = []
    builder = Builder(archs=archs, progress=compiled.append)
    assert result.stdout.splitlines()[-1] == str(builder.library())
    for name in kernels.MODULES:
        kernels.build_module(builder, name)
    assert compiled == []


def test_a_full_disk_is_a_message_and_not_a_traceback():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-u", "-m", "rocalloc", "config", "--cmake-dir"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (3, "error: [Errno 28] No space left on device\n")


def test_a_report_that_cannot_be_written_does_not_lose_the_result(cli):
    options = "--backend", "cpu", "--threads", 1, "--report", "/dev/full", "--json"
    result = cli("run", "mixed", *options)
    document = json.loads(result.stdout)
    assert (result.returncode, document["ok"], len(document["phases"])) == (2, False, 6)
    assert document["error"] == "cannot write /dev/full: No space left on device"
